"""Pictures of a selection without labels."""

import numpy as np
from matplotlib.axes import Axes

from gpusel.methods.selection import Selection
from gpusel.plot.canvas import BLUE, RED, Target, axes, plain


def objective(picked: Selection, *, ax: Target = None) -> Axes:
    """The objective at each number of genes that the search had to try, and the one that it chose.

    Parameters
    ----------
    picked : Selection
        By `pca_loading`, with k left for it to choose.
    ax : Axes or Figure, optional

    Returns
    -------
    Axes
    """
    if picked.objective is None:
        raise ValueError("This selection has no objective: pick without labels or k, and with omega.")
    ax = axes(ax, 6.5, 3.4)
    ax.plot(*picked.objective, "o:", color=BLUE, markersize=4, linewidth=1, label="tried")
    ax.set(xlabel="genes kept", ylabel=f"objective, omega {picked.settings['omega']:g}")
    return _marked(ax, picked)


def importances(picked: Selection, *, ax: Target = None) -> Axes:
    """Every gene's importance, in falling order, and where the picks end.

    Parameters
    ----------
    picked : Selection
        From a method without labels.
    ax : Axes or Figure, optional

    Returns
    -------
    Axes
    """
    if picked.importances is None:
        raise ValueError(
            f"Only methods without labels give importances; this selection is by {picked.method}."
        )
    ax, falling = axes(ax, 6.5, 3.4), np.sort(picked.importances)[::-1]
    ax.plot(np.arange(1, len(falling) + 1), falling, color=BLUE)
    ax.set(xlabel="rank", ylabel="importance")
    return _marked(ax, picked)


def _marked(ax: Axes, picked: Selection) -> Axes:
    ax.axvline(len(picked), color=RED, linewidth=1, label=f"{len(picked):,} genes picked")
    ax.legend(frameon=False, fontsize=9)
    plain(ax)
    return ax
