"""Cutting a block into pieces whose temporaries stay in cache."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse, spread
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel, spans

PIECE = 2**17


def line_spans(block: Sparse, values: int) -> list[slice]:
    """Runs of lines that hold about this many stored values."""
    marks = np.arange(values, block.size, values).astype(block.indptr.dtype)
    bounds = np.unique([0, *np.searchsorted(block.indptr, marks), block.n_lines]).tolist()
    return [slice(*ends) for ends in pairwise(bounds)]


def gene_spans(n_genes: int, n_rows: int, threads: int) -> list[slice]:
    """Runs of genes that make a piece with this many rows, at least one for each thread if they are wide."""
    return spans(n_genes, min(PIECE // n_rows, max(-(-n_genes // threads), 256)))


def walk_dense(
    visit: Callable[[Array, int, slice], None],
    block: Array,
    groups: Groups,
    scale: Array | None,
    threads: int,
) -> None:
    """Call `visit(values, class, genes)` on copies of some rows of one class. Threads take different genes."""
    bounds, classes = groups.chunks(max(255, PIECE // block.shape[1]))

    def run(genes: slice) -> None:
        with np.errstate(all="ignore"):  # The caller refuses values that overflow, once it has the ranges.
            for (start, stop), code in zip(pairwise(bounds), classes, strict=True):
                rows = groups.order[start:stop]
                values = block[rows, genes]
                visit(values if scale is None else _logs(values, scale[rows, None]), code, genes)

    parallel(run, gene_spans(block.shape[1], int(np.diff(bounds).max()), threads), threads)


def column_counts(mask: Array) -> Array:
    """How many entries of each column are true."""
    return mask.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(mask)))


class Entries(NamedTuple):
    """Stored values that add to one window of each (classes, genes) accumulator."""

    values: Array
    genes: Array
    """The gene of each value, counted from the window's first."""
    slots: Array
    """The place of each value in the flattened window."""
    window: tuple[slice, slice]
    n_samples: int
    """How many samples the values come from."""

    def add(self, accumulator: Array, slots: Array, weights: Array | None = None) -> Array:
        """Add weights, or ones, to some slots of the window. Returns what was added, shaped like the window."""
        target = accumulator[self.window]
        added = np.bincount(slots, weights, target.size).reshape(target.shape)
        np.add(target, added, out=target, casting="unsafe")
        return added


def walk_sparse(
    visit: Callable[[Entries], None], block: Sparse, groups: Groups, scale: Array | None, threads: int
) -> None:
    """Call `visit` on the stored values of the samples that take part. Threads take different windows."""
    height = max(PIECE, block.shape[1]) * block.shape[0] // max(block.size, 1)

    def run_class(code: int) -> None:
        members = groups.order[groups.starts[code] : groups.starts[code + 1]]
        for span in spans(len(members), height):
            piece = block.take_lines(members[span])
            values = (
                piece.data if scale is None else _logs(piece.data, spread(piece, scale[members[span]], 0))
            )
            genes, window = piece.indices.astype(np.intp), (slice(code, code + 1), slice(None))
            with np.errstate(all="ignore"):
                visit(Entries(values, genes, genes, window, piece.n_lines))

    def run_genes(lines: slice) -> None:
        piece = block.lines(lines.start, lines.stop)
        values, (rows, genes) = piece.data, piece.coordinates()
        if groups.size < block.shape[0]:
            kept = groups.codes[rows] >= 0
            values, rows, genes = values[kept], rows[kept], genes[kept]
        values = values if scale is None else _logs(values, scale[rows])
        slots = groups.codes[rows].astype(np.intp) * piece.n_lines + genes
        with np.errstate(all="ignore"):
            visit(Entries(values, genes, slots, (slice(None), lines), groups.size))

    if block.by_gene:
        parallel(run_genes, line_spans(block, PIECE), threads)
    else:
        parallel(run_class, range(groups.n_classes), threads)


def _logs(values: Array, scale: Array) -> Array:
    with np.errstate(all="ignore"):
        scaled = values * scale
        return np.log1p(scaled, out=scaled)
