"""Cutting a block into pieces whose temporaries stay in cache."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse, spread, take_samples
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel, spans, worthwhile

PIECE = 2**17
_CLASS_PIECE, _CLASS_ROWS = 2**19, 128
"""The most values, and the rows, in a dense piece of one class. With smaller ones, threads mostly queue for the GIL."""
_REORDERED = 2**21
"""The most values that are put in the order of the classes at a time."""
_FEW_CLASSES = 64
_JOINED = 16


def line_spans(block: Sparse, values: int) -> list[slice]:
    """Runs of lines that hold about this many stored values."""
    marks = np.arange(values, block.size, values).astype(block.indptr.dtype)
    bounds = np.unique([0, *np.searchsorted(block.indptr, marks), block.n_lines]).tolist()
    return [slice(*ends) for ends in pairwise(bounds)]


def gene_spans(n_genes: int, n_rows: int, threads: int, piece: int = PIECE) -> list[slice]:
    """Runs of genes that make a piece with this many rows, at least one for each thread if they are wide."""
    return spans(n_genes, min(piece // n_rows, max(-(-n_genes // threads), 256)))


def walk_dense(
    visit: Callable[[Array, int, slice], None],
    block: Array,
    groups: Groups,
    scale: Array | None,
    threads: int,
) -> None:
    """Call `visit(values, class, genes)` on copies of some rows of one class. Threads take different genes."""
    n_genes, threads = block.shape[1], worthwhile(threads, block.size, dense=True)
    # Picking a few rows out of many genes is slow if each gene lies apart, so such genes are reordered whole.
    whole = (
        block.flags.f_contiguous
        and n_genes > 1
        and groups.n_classes <= _FEW_CLASSES
        and len(block) <= _REORDERED
    )
    piece = min(max(block.size // (8 * threads), PIECE), _CLASS_PIECE)
    bounds, classes = groups.chunks(PIECE if whole else max(_CLASS_ROWS, piece // n_genes))

    def run(genes: slice) -> None:
        ordered = block.T[genes].take(groups.order, axis=1).T if whole else block
        with np.errstate(all="ignore"):  # The caller refuses values that overflow, once it has the ranges.
            for (start, stop), code in zip(pairwise(bounds), classes, strict=True):
                rows = groups.order[start:stop]
                if whole:
                    values = ordered[start:stop]
                elif genes.stop - genes.start == n_genes and block.flags.c_contiguous:
                    values = block.take(rows, axis=0)  # This is quicker for short rows.
                else:
                    values = block[rows, genes]
                visit(values if scale is None else _logs(values, scale[rows, None]), code, genes)

    if whole:
        width = min(_REORDERED, PIECE * groups.n_classes) // groups.size
        parallel(run, spans(n_genes, width), threads)
    else:
        parallel(run, gene_spans(n_genes, int(np.diff(bounds).max()), threads, piece), threads)


def down_columns(fold: np.ufunc, values: Array, dtype: DTypeLike | None = None) -> Array:
    """`fold.reduce` over the rows of (..., rows, genes). NumPy is slow on short rows, so it first joins those."""
    *others, height, width = values.shape
    if width < 256 <= height and values.flags.c_contiguous:
        even = height - height % _JOINED
        folded = fold.reduce(values[..., :even, :].reshape(*others, -1, _JOINED * width), -2, dtype)
        values = np.concatenate([folded.reshape(*others, _JOINED, width), values[..., even:, :]], axis=-2)
    return fold.reduce(values, -2, dtype)


def column_counts(mask: Array) -> Array:
    """How many entries of each column are true, in a mask of shape (..., rows, genes)."""
    return down_columns(np.add, mask.view(np.uint8), np.min_scalar_type(mask.shape[-2]))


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
        members = groups.members(code)
        for span in spans(len(members), height):
            piece = take_samples(block, members[span])
            assert isinstance(piece, Sparse)
            values = piece.data
            if scale is not None:
                values = _logs(values, spread(piece, scale[members[span]], 0))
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
