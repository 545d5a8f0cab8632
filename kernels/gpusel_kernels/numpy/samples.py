"""Each sample's total, range, and counts of non-zero and fractional values."""

from collections.abc import Iterator

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse, stored_by_gene
from gpusel_kernels.numpy.pieces import PIECE, column_counts, line_spans
from gpusel_kernels.protocol import SampleTotals
from gpusel_kernels.threads import parallel, spans

_LONG_ROW = 1000
"""From this many genes on, counting each row in a call of its own is quicker than adding them up together."""


def samples(block: Block, out: SampleTotals, threads: int) -> None:
    (n_samples, n_genes), by_gene = block.shape, stored_by_gene(block)
    stored = np.zeros(n_samples, dtype=np.int64)

    def run_dense(lines: slice) -> None:
        rows, genes = (slice(None), lines) if by_gene else (lines, slice(None))
        assert not isinstance(block, Sparse)
        for fold, total, terms in _terms(block[rows, genes], out):
            if terms.dtype == bool:
                long_rows = not by_gene and n_genes >= _LONG_ROW
                own = [*map(np.count_nonzero, terms)] if long_rows else column_counts(terms.T)
            else:
                own = fold.reduce(terms, axis=1, dtype=total.dtype if fold is np.add else None)
            fold(total[rows], own, out=total[rows])

    def run_sparse(lines: slice) -> None:
        assert isinstance(block, Sparse)
        piece = block.lines(lines.start, lines.stop)
        if by_gene:
            rows = piece.indices.astype(np.intp)
            np.add.at(stored, rows, 1)
            for fold, total, terms in _terms(piece.data, out):
                fold.at(total, rows, terms.astype(total.dtype))
            return
        stored[lines] = np.diff(piece.indptr)
        filled = np.flatnonzero(stored[lines])
        for fold, total, terms in _terms(piece.data, out):
            own = fold.reduceat(terms, piece.indptr[filled], dtype=total.dtype if fold is np.add else None)
            fold.at(total[lines], filled, own.astype(total.dtype))

    threads = 1 if by_gene else threads  # Every gene adds to the same totals.
    if not isinstance(block, Sparse):
        parallel(run_dense, spans(block.shape[by_gene], PIECE // block.shape[not by_gene]), threads)
        return
    parallel(run_sparse, line_spans(block, PIECE), threads)
    np.minimum(out.low, 0, out=out.low, where=stored < n_genes)
    np.maximum(out.high, 0, out=out.high, where=stored < n_genes)


def _terms(values: Array, out: SampleTotals) -> Iterator[tuple[np.ufunc, Array, Array]]:
    """For each accumulator: the function that folds into it, the accumulator, and each value's term."""
    with np.errstate(all="ignore"):  # The caller refuses values that overflow, once it has the ranges.
        yield np.fmin, out.low, values
        yield np.fmax, out.high, values
        if values.dtype.kind == "f":
            if (holes := np.isnan(values)).any():
                values = np.where(holes, 0, values)
            yield np.add, out.fractional, np.floor(values) != values
        yield np.add, out.total, values
        yield np.add, out.nonzero, values != 0
