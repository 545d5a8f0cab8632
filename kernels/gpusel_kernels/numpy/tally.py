"""Counts and sums by class."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.groups import Groups
from gpusel_kernels.numpy.pieces import PIECE, gene_spans, line_spans
from gpusel_kernels.protocol import Tally
from gpusel_kernels.threads import parallel, spans


def tally(block: Block, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    edges = round_up(edges, comparison_type(block.dtype))
    kernel = _dense if not isinstance(block, Sparse) else _by_gene if block.by_gene else _by_sample
    kernel(block, groups, shift, edges, out, threads)


def _dense(block: Array, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    bounds, classes = groups.chunks(max(255, PIECE // block.shape[1]))
    height = int(np.diff(bounds).max())
    counter = np.min_scalar_type(height)

    def run(genes: slice) -> None:
        for (start, stop), code in zip(pairwise(bounds), classes, strict=True):
            piece = block[groups.order[start:stop], genes]
            for above, edge in zip(out.above, edges, strict=True):
                above[code, genes] += (piece >= edge[genes]).view(np.uint8).sum(axis=0, dtype=counter)
            deltas = piece.astype(np.float64, copy=False)
            deltas -= shift[genes]
            out.sums[0, code, genes] += deltas.sum(axis=0)
            if len(out.sums) > 1:
                out.sums[1, code, genes] += np.einsum("ij,ij->j", deltas, deltas)

    parallel(run, gene_spans(block.shape[1], height, threads), threads)


def _by_sample(block: Sparse, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    height = max(PIECE, block.shape[1]) * block.shape[0] // max(block.size, 1)

    def run(code: int) -> None:
        rows = groups.order[groups.starts[code] : groups.starts[code + 1]]
        for span in spans(len(rows), height):
            piece = block.take_lines(rows[span])
            genes = piece.indices.astype(np.intp)
            _add(piece.data, genes, genes, shift, edges, out, lambda array: array[code])

    parallel(run, range(groups.n_classes), threads)


def _by_gene(block: Sparse, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    def run(lines: slice) -> None:
        piece = block.lines(lines.start, lines.stop)
        rows, genes = piece.coordinates()
        codes = groups.codes[rows].astype(np.intp)
        kept = codes >= 0
        slots = (codes * piece.n_lines + genes)[kept]
        _add(piece.data[kept], genes[kept], slots, shift[lines], edges[:, lines], out, lambda a: a[:, lines])

    parallel(run, line_spans(block, PIECE), threads)


def _add(
    values: Array,
    genes: Array,
    slots: Array,
    shift: Array,
    edges: Array,
    out: Tally,
    window: Callable[[Array], Array],
) -> None:
    """Add stored values to the `slots` of a window on each (classes, genes) accumulator."""

    def scatter(accumulator: Array, weights: Array) -> None:
        target = window(accumulator)
        target += np.bincount(slots, weights, target.size).reshape(target.shape).astype(target.dtype)

    for above, edge in zip(out.above, edges, strict=True):
        limits = edge.take(genes)
        scatter(above, (values >= limits).view(np.int8) - (limits <= 0).view(np.int8))
    deltas = values - shift.take(genes)
    scatter(out.sums[0], deltas)
    if len(out.sums) > 1:
        scatter(out.sums[1], deltas * deltas)
