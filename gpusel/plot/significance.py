"""The volcano plot. It is drawn from the tests that a selection carries, and reads no data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpusel.checks import whole_number
from gpusel.methods.selection import Selection
from gpusel.picked import gene_names, require_selection
from gpusel.plot import canvas
from gpusel.plot.canvas import BLUE, MANY_MARKS, RED, Target, axes, room
from gpusel.plot.repel import PointNames
from gpusel.statistics.evidence import SIGNIFICANT
from gpusel.types import Floats, Positions

_PALE = np.array(["#c4c4c4", "#9dc3e0", "#eea99b"])
_STRONG = np.array(["#555555", BLUE, RED])
"""The colours of other genes and of picks: not significant, lower in the class, and higher."""
_CLEAR = 400
"""Names keep clear of this many of the first picks, and of the highest of the other genes."""
_LONG_NAME = 0.8
"""In inches. An Ensembl id is longer, and a symbol shorter."""


def volcano(picked: Selection, label: Any = None, *, n_names: int | None = None, ax: Target = None) -> Axes:
    """Every gene's fold change and p-value in one class, with the genes picked for that class marked.

    Genes with an FDR under 0.05 are red if they are higher in the class, and blue if lower. Those whose p-value
    is too small for a float are triangles along the top.

    Parameters
    ----------
    picked : Selection
        From a method that uses labels.
    label : optional
        The class. By default the first that is not the reference. Of two classes without a reference, the
        second is shown against the first, with all picks.
    n_names : int, optional
        Name this many of the first picks, as far as there is room. By default 10, or 6 if names are long.
    ax : Axes or Figure, optional

    Returns
    -------
    Axes

    See Also
    --------
    gpusel.Selection.all_genes : The numbers that are drawn.
    """
    require_selection(picked)
    if label is None and picked.classes is not None:
        label = comparisons(picked)[0]
    table = picked.all_genes(label)
    change, p, fdr = (table[name].to_numpy() for name in ("log2_fold_change", "p_value", "fdr"))
    other, picks = _against(picked, label)
    ax = axes(ax, 4.6, 4)
    ax.set_title(f"{canvas.label(label)} vs {canvas.label(other)}", parse_math=False, fontsize=10)
    ax.set_xlabel("log₂ fold change", fontsize=9)
    ax.set_ylabel("−log₁₀ p-value", fontsize=9)  # noqa: RUF001
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    if np.isnan(p).any() and not (p < 1).any():
        ax.text(0.5, 0.5, "No p-values: too few replicates", ha="center", transform=ax.transAxes, fontsize=9)
        ax.set(xticks=[], yticks=[])
        return ax

    points = np.column_stack([change, _heights(p)])
    known, significant = np.isfinite(change) & np.isfinite(p), fdr < SIGNIFICANT
    kinds, picks = significant * np.where(change > 0, 2, 1), picks[known[picks]]
    others = np.setdiff1d(np.flatnonzero(known), picks)
    for genes, colours, size, rim in (others, _PALE, 7, 0), (picks[::-1], _STRONG, 22, 0.4):
        for part, marker in (genes[p[genes] > 0], "o"), (genes[p[genes] == 0], "^"):
            ax.scatter(
                points[part, 0], points[part, 1], size, colours[kinds[part]], marker=marker, edgecolors="white",
                linewidths=rim, rasterized=len(part) > MANY_MARKS,
            )  # fmt: skip
    reach, top = np.abs(points[known]).max(axis=0, initial=0)
    ax.set(xlim=np.array([-1.2, 1.2]) * (reach or 1), ylim=np.array([-0.015, 1.2]) * max(top, 3))
    if significant.any():
        ax.axhline(points[significant, 1].min(), color="0.4", linewidth=0.6, linestyle=(0, (4, 3)))
        up, down = ((significant & side).sum() for side in (change > 0, change < 0))
        note = f"FDR < {SIGNIFICANT} (above the line): {down:,} down, {up:,} up"
    else:
        note = f"No gene has an FDR under {SIGNIFICANT}"
    if (p == 0).any():
        note += "\n▲ p-value too small to compute"
    if not known.all():
        note += f"\n{(~known).sum():,} genes have no fold change or p-value"
    ax.annotate(
        note, (0.5, 0), (0, -3), xycoords=ax.xaxis.label, textcoords="offset points", ha="center", va="top",
        fontsize=8, color="0.35",
    )  # fmt: skip
    names = gene_names(table["gene"].iloc[picks], table.iloc[picks].get("symbol"))
    if n_names is None:
        n_names = 6 if names and room(names[:10]) > _LONG_NAME else 10
    names = names[: whole_number("n_names", n_names, 0)]
    highest = others[np.argsort(-points[others, 1])[:_CLEAR]]
    PointNames(ax, names, points[picks[: len(names)]], points[picks[:_CLEAR]], points[highest])
    return ax


def comparisons(picked: Selection) -> list[Any]:
    """The classes that have a volcano plot of their own. Two classes without a reference share one."""
    labels = list(picked.significant_by_class)
    return labels[1:] if len(labels) == 2 and picked.settings["reference"] is None else labels


def _against(picked: Selection, label: Any) -> tuple[Any, Positions]:
    """What a class is compared with, and the picks that belong to that comparison."""
    assert picked.classes is not None
    if len(picked.classes) == 2:
        return next(other for other in picked.classes if str(other) != str(label)), picked.indices
    own = np.array([str(owner) == str(label) for owner in picked.details["class"]], dtype=bool)
    reference = picked.settings["reference"]
    return "the rest" if reference is None else reference, picked.indices[own]


def _heights(p: Floats) -> Floats:
    """Minus the logarithm of each p-value. Those that have underflowed to 0 go just above all others."""
    with np.errstate(divide="ignore"):
        heights = -np.log10(p)
    return np.where(p == 0, 1.04 * heights[p > 0].max(initial=-np.log10(np.finfo(float).tiny)), heights)
