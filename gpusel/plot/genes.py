"""Pictures of the picked genes' values. Only those genes are held in memory."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from gpusel.checks import one_of, whole_number
from gpusel.methods.markers.terms import ratio
from gpusel.methods.selection import Selection
from gpusel.picked import PickedValues
from gpusel.plot.batches import TRACK, Blocks, key_size, track
from gpusel.plot.canvas import BAR_ROOM, MANY_MARKS, Target, axes, colour_bar, grid, key, label, room, ticks
from gpusel.statistics.by_class import region_edges
from gpusel.types import Names, Positions

_ROWS = 100
_DOTTED_GENES = 60
_COLUMNS = 400
_CLASSES = 12
"""Beyond these many samples or classes, a heat map shows means."""
_LIMIT = 2.5
"""The colours of a heat map end at this many standard deviations."""
_KEY_SHARES = (0.1, 0.4, 0.7, 1)


def heatmap(
    picked: Selection,
    X: Any,
    y: Any = None,
    *,
    batch: Any = None,
    n_genes: int | None = None,
    means: bool | None = None,
    ax: Target = None,
    **options: Any,
) -> Axes:
    """The picked genes (rows) by class (columns). Each gene is standardised over the columns.

    Parameters
    ----------
    picked : Selection
    X, y
        What `gpusel.select` got, such as a `Prepared` in place of both. The values are normalised and filled
        as they were then. They are not adjusted for batches.
    batch : sequence of shape (n_samples,) or str, optional
        Sort each class by batch, and show the batches in a track. By default those of a `Prepared`.
    n_genes : int, optional
        Show this many of the first picks. By default up to 100, with as many for each class.
    means : bool, optional
        One column for each class's mean, and not for each sample. By default, beyond 400 samples or
        12 classes. A class has a column for each of its batches, unless that makes over 400 in all.
    ax : Axes or Figure, optional
    **options
        `layer`, `use_raw`, `gene_symbols`, `backend`, `n_threads`, `memory_limit` and `devices`, as for
        `gpusel.select`, and its `covariates` if they are columns of a frame.

    Returns
    -------
    Axes
    """
    values, classes = _labelled(picked, X, y, options | {"batch": batch})
    genes, owners = _by_class(values, n_genes, _ROWS)
    groups, batches, blocks = values.groups, values.design.batches, Blocks.of(values.design)
    if means is None:
        means = groups.size > _COLUMNS or len(classes) > _CLASSES
    # `widths` has the number of columns that each block takes.
    if not means:
        table, unit = values.dense(genes)[blocks.groups.order], "one column a sample"
        widths = blocks.groups.sizes
    elif batches is not None and blocks.groups.n_classes <= _COLUMNS:
        table, unit = values.summary(genes, blocks.groups).means, "means by class and batch"
        widths = np.ones(len(table))
    else:
        table, unit = values.summary(genes, groups).means, "class means"
        widths = blocks.groups.sizes / groups.sizes[blocks.classes]
    bounds = np.append(0, np.cumsum(np.bincount(blocks.classes, widths))) - 0.5
    table = table - table[0]  # A constant gene then is exactly 0.
    table = ratio(table - table.mean(axis=0), table.std(axis=0))

    names = values.names(genes)
    width = float(np.clip(max(0.24 * len(classes), min(0.35 * len(table), 6.5)), 2.4, 11))
    upright = room(classes) > width * np.diff(bounds).min() / len(table)
    key_width, key_height = (0, 0) if batches is None else key_size(batches.classes)
    height = float(np.clip(0.135 * len(genes), BAR_ROOM + key_height, 17))
    margins = max(room(names), 0.7) + max(key_width, 0.8) + 0.3, upright * room(classes) + 0.6
    ax = axes(ax, width + margins[0], height + margins[1] + TRACK * (batches is not None))
    image = ax.imshow(table.T, cmap="RdBu_r", vmin=-_LIMIT, vmax=_LIMIT, aspect="auto", interpolation="none")
    if batches is not None:
        track(ax, batches.classes, blocks.batches, widths, height / len(genes), BAR_ROOM)
    if len(table) > len(classes):
        ax.vlines(bounds[1:-1], *ax.get_ylim(), color="0.15", linewidth=0.9)
        ax.hlines(np.flatnonzero(np.diff(owners)) + 0.5, *bounds[[0, -1]], color="0.35", linewidth=0.4)
    ax.set(xlim=bounds[[0, -1]], frame_on=False)
    ticks(ax.yaxis, names)
    ticks(ax.xaxis, list(classes), (bounds[1:] + bounds[:-1]) / 2, upright)
    ax.xaxis.tick_top()
    ax.set_xlabel(f"{_which(genes, picked)}; {unit}", fontsize=8, color="0.35")
    colour_bar(ax, image, "z-score")
    return ax


def dotplot(
    picked: Selection,
    X: Any,
    y: Any = None,
    *,
    n_genes: int | None = None,
    scaled: bool = True,
    ax: Target = None,
    **options: Any,
) -> Axes:
    """The picked genes (columns) by class (rows), for single cells.

    A dot's area is the share of the class in which the gene is not 0, and its colour is the mean over the
    whole class. A grey band marks the genes that were picked for each class. Those of a panel have none,
    and go with the class in which they are highest.

    Parameters
    ----------
    n_genes : int, optional
        Show this many of the first picks. By default up to 60, with as many for each class.
    scaled : bool, default True
        Divide each gene's means by the highest of them. Negative means are first shifted to start at 0.

    The other parameters are those of `heatmap`.

    Returns
    -------
    Axes
    """
    values, classes = _labelled(picked, X, y, options)
    genes, owners = _by_class(values, n_genes, _DOTTED_GENES)
    means, detected = values.summary(genes, values.groups)
    if scaled:
        means = means - means.min(axis=0, initial=0)
        means = ratio(means, means.max(axis=0))

    names, pitch = values.names(genes), min(0.2, 10 / min(len(genes), 70), 16 / len(genes), 16 / len(classes))
    if isinstance(ax, Axes) and ax.figure is not None:  # Its labels and keys have yet to take their share.
        pitch = min(
            pitch, 0.9 * min(ax.bbox.width / len(genes), ax.bbox.height / len(classes)) / ax.figure.dpi
        )
    height = max(max(pitch, min(0.22, 12 / len(classes))) * len(classes), BAR_ROOM + 0.9)
    ax = axes(ax, max(pitch * len(genes), 1.5) + room(classes) + 1.3, height + room(names) + 0.5)
    rows, columns = np.indices(means.shape).reshape(2, -1)
    diameter = 0.95 * 72 * pitch
    dots = ax.scatter(
        columns, rows, diameter**2 * detected.ravel(), means.ravel(), cmap="Reds", vmin=means.min(initial=0),
        edgecolors="0.3", linewidths=1.5 * pitch, rasterized=means.size > 6 * MANY_MARKS,
    )  # fmt: skip
    if picked.classes is not None and picked.separation is None:
        row_of = {str(name): row for row, name in enumerate(classes)}
        for owner, first, count in zip(
            *np.unique(owners, return_index=True, return_counts=True), strict=True
        ):
            if (row := row_of.get(str(picked.classes[owner]))) is not None:
                ax.add_patch(
                    Rectangle((first - 0.5, row - 0.5), count, 1, color="0.91", linewidth=0, zorder=0)
                )
    ax.set(xlim=(-0.7, len(genes) - 0.3), ylim=(len(classes) - 0.4, -0.6))
    ax.spines[:].set_color("0.75")
    ticks(ax.yaxis, list(classes))
    ticks(ax.xaxis, names, upright=True)
    ax.set_xlabel(_which(genes, picked), fontsize=8, color="0.35")
    colour_bar(ax, dots, "scaled mean" if scaled else "mean")
    marks = [
        Line2D(
            [], [], linestyle="", marker="o", color="0.5", markeredgewidth=0, markersize=diameter * share**0.5
        )
        for share in _KEY_SHARES
    ]
    key(ax, "detected in", marks, [f"{share:.0%}" for share in _KEY_SHARES], BAR_ROOM, diameter)
    return ax


def regions(
    picked: Selection,
    X: Any,
    y: Any = None,
    *,
    gene: str | int | None = None,
    ax: Target = None,
    **options: Any,
) -> Axes:
    """One gene's histogram: the samples of each class in each region, shaded by their share of the class.

    Parameters
    ----------
    gene : str or int, optional
        A name, a symbol or a column; it need not be among the picks. By default the first pick.

    The other parameters are those of `heatmap`.

    Returns
    -------
    Axes
    """
    values, classes = _labelled(picked, X, y, options)
    column, n_regions = np.array([_column(values, gene)]), picked.settings.get("n_regions", 5)
    groups = values.groups
    own = values.dense(column)[groups.rows]
    low, high = own.min(axis=0), own.max(axis=0)
    places = np.searchsorted(region_edges(low, high, n_regions)[:, 0], own[:, 0], side="right")
    counts = np.zeros((len(classes), n_regions))
    np.add.at(counts, (groups.codes[groups.rows], places), 1)
    edges = np.linspace(low[0], high[0], n_regions + 1)
    ax = grid(ax, counts, counts / groups.sizes[:, None], list(classes), [""] * n_regions)
    step = -(-n_regions // 6)
    digits = max(0, 2 - int(np.floor(np.log10(edges[-1] - edges[0] or 1))))
    ticks(ax.xaxis, [f"{edge:.{digits}f}" for edge in edges[::step]], np.arange(n_regions + 1)[::step] - 0.5)
    ax.tick_params(axis="x", length=3)
    ax.set_xlabel("log-normalised count" if picked.settings["normalize"] else "value", fontsize=9)
    ax.set_title(label(values.names(column)[0]), parse_math=False, fontsize=10)
    return ax


def _labelled(picked: Selection, X: Any, y: Any, options: dict[str, Any]) -> tuple[PickedValues, Names]:
    values = X if isinstance(X, PickedValues) else PickedValues(picked, X, y, labelled=True, **options)
    if values.classes is None:
        raise ValueError("This picture shows genes by class: pass the labels as y.")
    return values, values.classes


def _by_class(values: PickedValues, count: int | None, most: int) -> tuple[Positions, Positions]:
    """The first picks, class by class with the raised genes first, and the code of each one's class.

    Unless `count` is given, there are up to `most`, in whole rounds of the classes. A panel's genes
    separate pairs and belong to no one class, so each goes with the class in which it is highest.
    """
    picked = values.picked
    if not len(picked):
        raise ValueError("The selection has no genes to show, as none passed its filters.")
    if count is None:
        turns = len(set(picked.details["class"])) if picked.classes is not None else 1
        count = most if len(picked) <= most else most // turns * turns or most
    genes = picked.indices[: whole_number("n_genes", count, 1)]
    if picked.classes is None:
        return genes, np.zeros_like(genes)
    if picked.separation is not None:
        owners = values.summary(genes, values.groups).means.argmax(axis=0)
        return genes[np.argsort(owners, kind="stable")], np.sort(owners)
    codes = {name: code for code, name in enumerate(picked.classes)}
    owners = np.array([codes[name] for name in picked.details["class"][:count]])
    lower = picked.details["direction"][:count] == "down"
    if len(codes) == 2:  # A gene that is lower in one of two classes marks the other.
        owners, lower = owners ^ lower, np.zeros_like(lower)
    order = np.lexsort((lower, owners))
    return genes[order], owners[order]


def _which(genes: Positions, picked: Selection) -> str:
    if len(genes) < len(picked):
        return f"The first {len(genes):,} of {len(picked):,} picks"
    return f"All {len(genes):,} picks" if len(genes) > 1 else "The one pick"


def _column(values: PickedValues, gene: str | int | None) -> int:
    matrix = values.matrix
    if gene is None:
        return int(_by_class(values, 1, 1)[0][0])
    if not isinstance(gene, str):
        return whole_number("gene", gene, 0, matrix.source.shape[1] - 1)
    known = [np.asarray(names, dtype=object) for names in (matrix.genes, matrix.symbols) if names is not None]
    if not known:
        raise ValueError("X has no gene names; pass the gene's column.")
    one_of("gene", gene, np.concatenate(known).tolist())
    columns = np.flatnonzero(np.any([names == gene for names in known], axis=0))
    if len(columns) > 1:
        raise ValueError(f"{gene!r} names columns {columns[:5].tolist()}; pass one of them.")
    return int(columns[0])
