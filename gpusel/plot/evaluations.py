"""Pictures of what `gpusel.evaluate` returns."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpusel.methods.markers.terms import ratio
from gpusel.plot.canvas import BLUE, Target, axes, grid, key, label, plain, ticks
from gpusel.types import Floats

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
    return _against_k(evaluation, balanced, False, ax)


def error(evaluation: "Evaluation", *, balanced: bool = True, ax: Target = None) -> Axes:
    """The error against the number of genes, with a line for each method; for one k, a point for each.

    Where the evaluation has them, open marks show the error from the picked genes' own counts, for up to three
    lines. The parameters are those of `accuracy`, which this mirrors.

    Returns
    -------
    Axes
    """
    return _against_k(evaluation, balanced, True, ax)


def _against_k(evaluation: "Evaluation", balanced: bool, as_error: bool, target: Target) -> Axes:
    table, counts, methods = evaluation.to_frame(), evaluation.k, evaluation.methods
    name = "balanced_accuracy" if balanced else "accuracy"
    title = f"{'balanced ' * balanced}{'error' if as_error else 'accuracy'} (%)"

    def percent(column: str) -> Floats:
        """Of shape (methods, gene counts)."""
        return np.asarray(100 * table[column]).reshape(len(methods), -1)

    means, spreads, own = percent(name), percent(f"{name}_sd"), None
    if as_error:
        means = 100 - means
        if evaluation.own_counts is not None and (len(counts) == 1 or len(methods) <= _BANDS):
            own = 100 - percent(f"own_counts_{name}")
    low, high = np.clip(means - spreads, 0, 100), np.clip(means + spreads, 0, 100)
    marks, names = [], []
    if len(counts) == 1:
        ax, places = axes(target, 6.5, 0.3 * len(methods) + 1), np.arange(len(methods))
        ax.hlines(places, low[:, 0], high[:, 0], color=BLUE, alpha=0.4, linewidth=3)
        ax.plot(means[:, 0], places, "o", color=BLUE, clip_on=False)
        if own is not None:
            ax.plot(own[:, 0], places, "o", color=BLUE, fillstyle="none", markersize=8, clip_on=False)
        ticks(ax.yaxis, methods)
        ax.yaxis.set_tick_params(pad=8)
        ax.set(xlabel=f"{title} with {counts[0]:,} genes", ylim=(len(methods) - 0.5, -0.5))
        ax.set_xlim(0, None if as_error and means.any() else 100)
    else:
        ax = axes(target, 7.5, 4)
        for i, method in enumerate(methods):
            colour, marker = colormaps["tab10"](i % 10), _MARKERS[i % len(_MARKERS)]
            marks += ax.plot(counts, means[i], marker=marker, markersize=5, color=colour, label=method)
            names.append(label(method))
            if own is not None:
                ax.plot(counts, own[i], ":", marker=marker, markersize=5, color=colour, fillstyle="none")
            if len(methods) <= _BANDS:
                ax.fill_between(counts, low[i], high[i], color=colour, alpha=0.12, linewidth=0)
        ax.set(xscale="log" if counts[-1] > 4 * counts[0] else "linear", xlabel="genes", ylabel=title)
        if as_error:
            ax.set_ylim(0, max(ax.get_ylim()[1], 1))
        ax.minorticks_off()
        shown = counts[:: -(-len(counts) // 12)]
        ax.set_xticks(shown, [f"{count:,}" for count in shown])
    if own is not None:
        marks.append(Line2D([], [], color="0.3", linestyle=":", marker="o", fillstyle="none"))
        names.append("from own counts")
    if marks:
        key(ax, "", marks, names, 0)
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
    ax.set_title(f"{label(method)}, {k:,} genes", parse_math=False, fontsize=10)
    return ax
