"""Pictures of how well the classes are told apart, pair by pair."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpusel.methods.selection import Selection
from gpusel.picked import require_selection
from gpusel.plot.canvas import BLUE, Target, axes, label, plain, room

if TYPE_CHECKING:
    import pandas as pd

    from gpusel.evaluation.result import Evaluation

_ORANGE = "#e08214"


def hardest_pairs(
    result: "Evaluation | Selection",
    method: str | None = None,
    k: int | None = None,
    *,
    n: int = 10,
    ax: Target = None,
) -> Axes:
    """The `n` pairs of classes that are hardest to tell apart, the worst at the top.

    Parameters
    ----------
    result : Evaluation or Selection
        An evaluation shows the share of each class's held-out samples that were taken for the other. A selection
        by "panel" shows how far apart its genes put the two, in the samples that they were picked on.
    method, k : optional
        For an evaluation. By default those with the best balanced accuracy.
    n : int, default 10
    ax : Axes or Figure, optional

    Returns
    -------
    Axes
    """
    if isinstance(result, Selection):
        if method is not None or k is not None:
            raise TypeError("method and k choose within an Evaluation. A Selection has only one of each.")
        pairs = result.hardest_pairs(n)
        ax = _rows_of_pairs(ax, pairs, 0.7)
        ax.barh(pairs.index, pairs["separation"], 0.6, color=BLUE)
        ax.set_xlabel("separation (standard deviations)", fontsize=9)
        return ax
    method, k = result.best(method, k)
    pairs = result.hardest_pairs(method, k, n)
    ax = _rows_of_pairs(ax, pairs, 1.25)
    ax.set_title(f"{label(method)}, {k:,} genes", parse_math=False, fontsize=10)
    if pairs.empty:
        ax.text(0.5, 0.5, "No sample was misclassified", ha="center", transform=ax.transAxes, fontsize=9)
        ax.set_axis_off()
        return ax
    ax.barh(pairs.index - 0.18, 100 * pairs["a_as_b"], 0.36, color=BLUE, label="first taken for second")
    ax.barh(pairs.index + 0.18, 100 * pairs["b_as_a"], 0.36, color=_ORANGE, label="second taken for first")
    ax.set_xlabel("held-out samples of the class (%)", fontsize=9)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8, handlelength=1)
    return ax


def _rows_of_pairs(target: Target, pairs: "pd.DataFrame", margin: float) -> Axes:
    """Axes with a row for each pair. `margin` is the height of all else, in inches."""
    names = [f"{label(a)}  |  {label(b)}" for a, b in zip(pairs["class_a"], pairs["class_b"], strict=True)]
    width = sum(room(["", *pairs[side]]) for side in ("class_a", "class_b"))
    ax = axes(target, width + 4.2 * margin + 0.5, 0.27 * len(names) + margin)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    plain(ax)
    ax.yaxis.grid(visible=False)
    ax.tick_params(labelsize=8)
    ax.yaxis.set_tick_params(length=0)
    return ax


def expected_confusion(picked: Selection, *, ax: Target = None) -> Axes:
    """The confusion that a panel expects to be left after each gene, as a share of that with no genes.

    This is what "panel" minimises, on the samples that it picks from. It shows where further genes stop helping,
    and is not an error rate: `error` draws that.

    Parameters
    ----------
    picked : Selection
        By "panel".
    ax : Axes or Figure, optional

    Returns
    -------
    Axes
    """
    require_selection(picked)
    if picked.separation is None:
        raise ValueError(f"Only panel has an expected confusion; this selection is by {picked.method}.")
    ax, left = axes(ax, 4.2, 3.4), 100 * (1 - np.cumsum(np.append(0, picked.scores)))
    ax.plot(left, color=BLUE, marker="o", markersize=3 * (len(left) <= 65))
    ax.set(xlim=(0, None), ylim=(0, 100))
    ax.set_xlabel("genes", fontsize=9)
    ax.set_ylabel("expected confusion left (%)", fontsize=9)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.tick_params(labelsize=8)
    plain(ax)
    return ax
