"""Pictures of what `gpusel.evaluate` returns."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from gpusel.methods.markers.terms import ratio
from gpusel.plot.canvas import BLUE, Target, axes, grid, plain, ticks

if TYPE_CHECKING:
    from gpusel.evaluation.result import Evaluation

_MARKERS = "os^Dv<P>X*ph"
_BANDS = 3
"""The most methods whose spreads can be told apart."""


def accuracy(evaluation: "Evaluation", *, balanced: bool = True, ax: Target = None) -> Axes:
    """Accuracy against the number of genes, with a line for each method; for one k, a point for each.

    Bars, and bands for up to three lines, reach one standard deviation over the splits.

    Parameters
    ----------
    evaluation : Evaluation
    balanced : bool, default True
        Weigh the classes equally.
    ax : Axes or Figure, optional

    Returns
    -------
    Axes
    """
    table, counts, methods = evaluation.to_frame(), evaluation.k, evaluation.methods
    name = "balanced_accuracy" if balanced else "accuracy"
    means, spreads = (100 * table[c].to_numpy().reshape(len(methods), -1) for c in (name, f"{name}_sd"))
    low, high = np.clip(means - spreads, 0, 100), np.clip(means + spreads, 0, 100)
    title = f"{name.replace('_', ' ')} (%)"
    if len(counts) == 1:
        ax, places = axes(ax, 6, 0.3 * len(methods) + 1), np.arange(len(methods))
        ax.hlines(places, low[:, 0], high[:, 0], color=BLUE, alpha=0.4, linewidth=3)
        ax.plot(means[:, 0], places, "o", color=BLUE, clip_on=False)
        ticks(ax.yaxis, methods)
        ax.set(xlabel=f"{title} with {counts[0]:,} genes", xlim=(0, 100), ylim=(len(methods) - 0.5, -0.5))
    else:
        ax = axes(ax, 7.5, 4)
        for i, method in enumerate(methods):
            colour, marker = colormaps["tab10"](i % 10), _MARKERS[i % len(_MARKERS)]
            ax.plot(counts, means[i], marker=marker, markersize=5, color=colour, label=method)
            if len(methods) <= _BANDS:
                ax.fill_between(counts, low[i], high[i], color=colour, alpha=0.12, linewidth=0)
        ax.set(xscale="log" if counts[-1] > 4 * counts[0] else "linear", xlabel="genes", ylabel=title)
        ax.minorticks_off()
        shown = counts[:: -(-len(counts) // 12)]
        ax.set_xticks(shown, [f"{count:,}" for count in shown])
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    plain(ax)
    return ax


def overlap(evaluation: "Evaluation", k: int | None = None, *, ax: Target = None) -> Axes:
    """How many of their `k` genes each two methods share, as a mean over the splits.

    Parameters
    ----------
    evaluation : Evaluation
    k : int, optional
        By default the one with the best balanced accuracy.
    ax : Axes or Figure, optional

    Returns
    -------
    Axes
    """
    k = evaluation.best(None, k)[1]
    shared = evaluation.overlap(k).to_numpy()
    ax = grid(ax, shared, shared / k, evaluation.methods, evaluation.methods)
    ax.set_title(f"Genes in common, of {k:,}", fontsize=10)
    return ax


def confusion(
    evaluation: "Evaluation", method: str | None = None, k: int | None = None, *, ax: Target = None
) -> Axes:
    """Test samples by true and predicted class, shaded by their share of the true class.

    Parameters
    ----------
    evaluation : Evaluation
    method, k : optional
        By default those with the best balanced accuracy.
    ax : Axes or Figure, optional

    Returns
    -------
    Axes
    """
    method, k = evaluation.best(method, k)
    counts, classes = evaluation.confusion(method, k).to_numpy(), list(evaluation.classes)
    ax = grid(ax, counts, ratio(counts, counts.sum(axis=1, keepdims=True)), classes, classes)
    ax.set(xlabel="predicted", ylabel="true")
    ax.set_title(f"{method}, {k:,} genes", fontsize=10)
    return ax
