"""Each gene's range."""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse, stored_by_gene
from gpusel_kernels.groups import Groups
from gpusel_kernels.numpy.pieces import PIECE, gene_spans, line_spans
from gpusel_kernels.protocol import Ranges
from gpusel_kernels.threads import parallel, spans


def ranges(block: Block, groups: Groups, out: Ranges, threads: int) -> None:
    if isinstance(block, Sparse):
        _sparse(block, groups, out)
        return
    everyone = groups.size == block.shape[0]
    height = min(groups.size, PIECE if stored_by_gene(block) else max(32, PIECE // block.shape[1]))

    def run(genes: slice) -> None:
        for rows in spans(groups.size, height):
            piece = block[rows if everyone else groups.rows[rows], genes]
            low, high = piece.min(axis=0), piece.max(axis=0)
            if np.isnan(low).any():
                low, high = np.fmin.reduce(piece), np.fmax.reduce(piece)
                out.missing[genes] += np.isnan(piece).sum(axis=0)
            np.fmin(out.low[genes], low, out=out.low[genes])
            np.fmax(out.high[genes], high, out=out.high[genes])

    parallel(run, gene_spans(block.shape[1], height, threads), threads)


def _sparse(block: Sparse, groups: Groups, out: Ranges) -> None:
    n_genes = block.shape[1]
    stored = np.zeros(n_genes, dtype=np.int64)
    for lines in line_spans(block, max(PIECE, n_genes)):
        values, genes = _entries(block, lines, groups)
        stored += np.bincount(genes, minlength=n_genes)
        if np.isnan(values).any():
            np.add(out.missing, np.bincount(genes[np.isnan(values)], minlength=n_genes), out=out.missing)
        # A gene known to hold a zero gets 0 as a bound, after which few values can move either bound.
        if not block.by_gene:
            _include_zero(out, stored < np.searchsorted(groups.rows, lines.stop))
        for bound, beyond, fold in (out.low, np.less, np.minimum), (out.high, np.greater, np.maximum):
            moved = np.flatnonzero(beyond(values, bound.take(genes)))
            fold.at(bound, genes[moved], values[moved])
    _include_zero(out, stored < groups.size)


def _entries(block: Sparse, lines: slice, groups: Groups) -> tuple[Array, Array]:
    """The values and genes that some lines store for the samples that take part."""
    piece = block.lines(lines.start, lines.stop)
    values, genes = piece.data.astype(np.float64), piece.indices
    if block.by_gene or groups.size < block.shape[0]:
        rows, genes = piece.coordinates()
        rows, genes = (rows, genes + lines.start) if block.by_gene else (rows + lines.start, genes)
        kept = groups.codes[rows] >= 0
        values, genes = values[kept], genes[kept]
    return values, genes.astype(np.intp)


def _include_zero(out: Ranges, genes: Array) -> None:
    np.minimum(out.low, 0, out=out.low, where=genes)
    np.maximum(out.high, 0, out=out.high, where=genes)
