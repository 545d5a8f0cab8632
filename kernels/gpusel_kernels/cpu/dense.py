"""How kernels walk a dense block: a window of rows at a time, across a tile of genes, 16 genes a step."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, flatten
from gpusel_kernels.blocks import stored_by_gene
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.logs import Logs, Reader
from gpusel_kernels.cpu.simd import convert, gather, load, prefetch
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel, shares, spans, worthwhile

LANES = 16
_NARROW = 256
"""Rows of at most this many genes are too short to visit out of order."""
_NEARBY = 256
"""How many adjacent rows stay in cache together, if they are narrow or stored by gene."""
_WIDE = 16, 2**15, 128
"""The `window`, `tile` and `ahead` of a patch with long rows."""


class Patch(NamedTuple):
    """Some rows across the genes `first .. last`. A value is `x[offsets[i] + gene * step]`."""

    x: Array
    offsets: Array
    rows: Array
    """The sample of each row. Samples of one class come in runs."""
    step: int
    first: int
    last: int
    window: int
    """How many rows to take across a tile before the next ones."""
    tile: int
    ahead: int
    """How far ahead in `x` to prefetch."""


def padded_width(block: Array, groups: Groups) -> int:
    """The genes in an accumulator. Where rows are short, whole vectors are much faster than partial ones."""
    n_genes = block.shape[1]
    return -(-n_genes // LANES) * LANES if groups.size > 64 * n_genes else n_genes


def padded(per_gene: Array, width: int) -> Array:
    """A copy that starts on a cache line, with `width` genes."""
    result = aligned_zeros((*per_gene.shape[:-1], width), per_gene.dtype)
    result[..., : per_gene.shape[-1]] = per_gene
    return result


def walk(
    visit: Callable[[Iterator[Patch], slice, Sequence[Array]], None],
    block: Array,
    groups: Groups,
    scale: Array | None,
    totals: Sequence[Array],
    threads: int,
) -> None:
    """Call `visit(patches, genes, totals)` in each thread, to add its patches of those genes to the totals.

    Threads take different genes if there are enough. If not they take different rows, and add to copies of the
    totals, which are `padded_width` wide.
    """
    n_genes, by_gene = block.shape[1], stored_by_gene(block)
    wide, threads = not by_gene and n_genes > _NARROW, worthwhile(threads, groups.size * n_genes)
    across = min(threads, -(-n_genes // (4 * _NARROW if wide else LANES if by_gene else _NARROW)))
    across = threads // -(-threads // across)  # Rows are shared evenly among the threads that are left over.
    gene_shares = spans(n_genes, -(-n_genes // (across * LANES)) * LANES)
    row_shares, width = shares(groups.size, threads // across), padded_width(block, groups)
    copies = [
        [aligned_zeros((*total.shape[:-1], width), total.dtype) for total in totals]
        for _ in row_shares[width == n_genes :]
    ]
    targets = [totals, *copies] if width == n_genes else copies
    order, logs = (
        groups.order if wide else groups.rows,
        None if scale is None else Logs(block, scale, threads),
    )
    x, row_step, step = flatten(block)

    def patch(x: Array, offsets: Array, rows: Array, step: int, genes: slice, row_step: int) -> Patch:
        shape = (
            _WIDE if wide else (len(rows), LANES, 64) if by_gene else (_NARROW, _NARROW, _NEARBY * row_step)
        )
        return Patch(frozen(x), offsets, rows, step, genes.start, genes.stop, *shape)

    def in_runs(rows: Array) -> Array:
        """Positions in `rows`, such that those of a class come together where that costs nothing."""
        if wide or 4 * groups.n_classes > _NEARBY:
            return np.arange(len(rows))
        return _regrouped(groups.codes[rows], groups.n_classes)

    def patches(rows: Array, genes: slice) -> Iterator[Patch]:
        if logs is None:
            rows = rows[in_runs(rows)]
            yield patch(x, rows * row_step, rows, step, genes, row_step)
            return
        reader, length = Reader(logs), genes.stop - genes.start
        if not by_gene:
            for some in spans(len(rows), logs.piece // length):
                kept = rows[some][in_runs(rows[some])]
                ends = np.arange(len(kept) + 1) * length
                values = reader.read(x, step, kept * row_step + genes.start * step, ends, kept)
                yield patch(values, ends[:-1] - genes.start, kept, 1, genes, 0)
            return
        # Genes are read whole between two samples, with any that are left out.
        for kept in np.split(rows, np.flatnonzero(np.diff((rows - rows[0]) // (logs.piece // LANES))) + 1):
            top, height = kept[0], int(kept[-1] + 1 - kept[0])
            breadth = min(logs.piece // height // LANES * LANES, length)
            samples = np.tile(np.arange(top, top + height, dtype=np.int32), breadth)
            kept = kept[in_runs(kept)]
            for left in range(genes.start, genes.stop, breadth):
                some = slice(left, min(left + breadth, genes.stop))
                starts = top * row_step + np.arange(left, some.stop) * step
                values = reader.read(x, row_step, starts, np.arange(len(starts) + 1) * height, samples)
                yield patch(values, kept - top - left * height, kept, height, some, 0)

    def run(task: tuple[int, slice]) -> None:
        share, genes = task
        visit(patches(order[row_shares[share]], genes), genes, targets[share])

    parallel(run, product(range(len(row_shares)), gene_shares), threads)
    for copy in copies:
        for total, part in zip(totals, copy, strict=True):
            total += part[..., :n_genes]


@kernel
def _regrouped(codes: Array, n_classes: int) -> Array:
    """The positions of `codes` in order, except that nearby ones go class by class."""
    result, starts = np.empty(len(codes), dtype=np.int64), np.empty(n_classes, dtype=np.int64)
    for top in range(0, len(codes), _NEARBY):
        nearby = range(index(top), index(min(top + _NEARBY, len(codes))))
        for code in range(n_classes):
            starts[code] = 0
        for i in nearby:
            starts[index(codes[i])] += 1
        at = top
        for code in range(n_classes):
            starts[code], at = at, at + starts[code]
        for i in nearby:
            result[index(starts[index(codes[i])])] = i
            starts[index(codes[i])] += 1
    return result


@inline
def fetch(patch: Patch, row: int, gene: int, count: int, like: Array) -> Any:
    """`count` genes of one row, in the float type of `like`."""
    at = patch.offsets[index(row)] + gene * patch.step
    if patch.step != 1:
        return convert(gather(patch.x, at, patch.step, count, LANES), like)
    prefetch(patch.x, at + patch.ahead)
    return convert(load(patch.x, at, count, LANES), like)
