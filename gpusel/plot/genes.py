"""Pictures of the picked genes' values. Only those genes are held in memory."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpusel.checks import one_of, whole_number
from gpusel.methods.markers.terms import ratio
from gpusel.methods.results import Selection
from gpusel.picked import PickedValues
from gpusel.plot.canvas import Target, axes, grid, label, room, ticks
from gpusel.statistics.by_class import Need, on_host
from gpusel_kernels.arrays import Array, beside, to_host
from gpusel_kernels.regions import region_counts

_GENES = 100
_SAMPLES = 400
_CLASSES = 12
"""Beyond these, a heat map shows class means."""
_LIMIT = 2.5


def heatmap(
    picked: Selection,
    X: Any,
    y: Any = None,
    *,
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
        What `gpusel.select` got. The values are normalised and filled as they were then.
    n_genes : int, optional
        Show this many of the first picks. By default up to 100, with as many for each class.
    means : bool, optional
        One column for each class's mean, and not for each sample. By default, beyond 400 samples or
        12 classes.
    ax : Axes or Figure, optional
    **options
        `layer`, `use_raw`, `gene_symbols`, `backend`, `n_threads`, `memory_limit` and `devices`, as for
        `gpusel.select`.

    Returns
    -------
    Axes
    """
    values, classes = _labelled(picked, X, y, options)
    groups = values.groups
    if n_genes is None:
        n_genes = _GENES // len(classes) * len(classes) or _GENES
    genes, owners = _by_class(picked, whole_number("n_genes", n_genes, 1))
    if means is None:
        means = len(groups.rows) > _SAMPLES or len(classes) > _CLASSES
    if means:
        table = to_host(values.prepared.statistics().sums)[:, genes] / groups.sizes[:, None]
        bounds = np.arange(len(classes) + 1) - 0.5
    else:
        table, bounds = values.dense(genes)[groups.order], groups.starts - 0.5
    table = table - table[0]  # so that a constant gene is exactly 0
    table = ratio(table - table.mean(axis=0), table.std(axis=0))

    names, width = values.names(genes), float(np.clip(0.24 * len(classes), 3 if means else 6, 11))
    upright = room(classes) > width * np.diff(bounds).min() / len(table)
    height = np.clip(0.135 * len(genes), 1.6, 17) + upright * room(classes) + 0.8
    ax = axes(ax, width + room(names) + 1.3, height)
    image = ax.imshow(table.T, cmap="RdBu_r", vmin=-_LIMIT, vmax=_LIMIT, aspect="auto", interpolation="none")
    ax.vlines(bounds[1:-1], -0.5, len(genes) - 0.5, color="white" if means else "0.2", linewidth=0.7)
    ax.hlines(np.flatnonzero(np.diff(owners)) + 0.5, *bounds[[0, -1]], color="0.45", linewidth=0.4)
    ticks(ax.yaxis, names)
    ticks(ax.xaxis, list(classes), (bounds[1:] + bounds[:-1]) / 2, upright)
    ax.xaxis.tick_top()
    count = f"first {len(genes):,} of {len(picked):,}" if len(genes) < len(picked) else f"{len(genes):,}"
    ax.set_xlabel(f"The {count} picks; {'class means' if means else 'one column a sample'}", fontsize=9)
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(1, 2.2 / height), aspect=14, anchor=(0, 1), pad=0.02)
    bar.set_label("standard deviations", fontsize=8)
    bar.ax.tick_params(labelsize=8)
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
    prepared = values.prepared
    stats = on_host(prepared.statistics(Need.REGIONS, n_regions)).genes(column)
    with beside(stats.sums):
        counts = np.concatenate([to_host(regions) for regions in region_counts(stats.above, stats.sizes)])[
            :, :, 0
        ].T
    edges = np.linspace(prepared.low[column[0]], prepared.high[column[0]], n_regions + 1)
    ax = grid(ax, counts, counts / values.groups.sizes[:, None], list(classes), [""] * n_regions)
    step = -(-n_regions // 6)
    digits = max(0, 2 - int(np.floor(np.log10(edges[-1] - edges[0] or 1))))
    ticks(ax.xaxis, [f"{edge:.{digits}f}" for edge in edges[::step]], np.arange(n_regions + 1)[::step] - 0.5)
    ax.tick_params(axis="x", length=3)
    ax.set_xlabel("log-normalised count" if prepared.target_sum else "value", fontsize=9)
    ax.set_title(label(values.names(column)[0]), parse_math=False, fontsize=10)
    return ax


def _labelled(picked: Selection, X: Any, y: Any, options: dict[str, Any]) -> tuple[PickedValues, Array]:
    values = X if isinstance(X, PickedValues) else PickedValues(picked, X, y, **options)
    if values.classes is None:
        raise ValueError("This picture shows genes by class: pass the labels as y.")
    return values, values.classes


def _by_class(picked: Selection, count: int) -> tuple[Array, Array]:
    """The first picks, class by class with the raised genes first, and the code of each one's class."""
    genes = picked.indices[:count]
    if picked.classes is None:
        return genes, np.zeros(len(genes))
    codes = {name: code for code, name in enumerate(picked.classes)}
    owners = np.array([codes[name] for name in picked.details["class"][:count]])
    order = np.lexsort((picked.details["direction"][:count] != "up", owners))
    return genes[order], owners[order]


def _column(values: PickedValues, gene: str | int | None) -> int:
    picked, matrix = values.picked, values.matrix
    if gene is None:
        return int(picked.indices[0])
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
