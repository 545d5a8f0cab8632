"""How kernels walk a dense block: a window of rows at a time, across a tile of genes, 16 genes a step."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, flatten
from gpusel_kernels.blocks import stored_by_gene
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.logs import Logs, Reader
from gpusel_kernels.cpu.simd import convert, prefetch, strided
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel, shares, spans, worthwhile

LANES = 16
_NARROW = 256
"""Rows of at most this many genes are too short to visit out of order."""
_NEARBY = 256
"""How many adjacent rows stay in cache together, if they are narrow or stored by gene."""
_ROWS = 2**14
"""The most rows in a patch, so that their offsets stay in cache."""
_WINDOW, _TILE, _AHEAD = 16, 2**15, 128
"""The `window`, `tile` and `ahead` of a patch with long rows."""


class Patch(NamedTuple):
    """Some rows across the genes `first .. last`. A value is `x[offsets[i] + gene * step]`."""

    x: Array
    offsets: Array
    codes: Array
    """The group of each row. Rows of one group come in runs."""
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
    n_genes, route = block.shape[1], _Route(block, groups)
    threads = worthwhile(threads, groups.size * n_genes, dense=True)
    most_across = -(-n_genes // (4 * _NARROW if route.wide else LANES if route.by_gene else _NARROW))
    row_shares = shares(groups.size, -(-threads // most_across))
    gene_shares = spans(n_genes, -(-n_genes // (threads // len(row_shares) * LANES)) * LANES)
    width = padded_width(block, groups)
    copies = [
        [aligned_zeros((*total.shape[:-1], width), total.dtype) for total in totals]
        for _ in row_shares[width == n_genes :]
    ]
    targets = [totals, *copies] if width == n_genes else copies
    order = groups.order if route.wide else groups.rows
    logs = None if scale is None else Logs(block, scale, threads)

    def run(task: tuple[int, slice]) -> None:
        share, genes = task
        rows = order[row_shares[share]]
        patches = route.in_place(rows, genes) if logs is None else route.normalized(rows, genes, logs)
        visit(patches, genes, targets[share])

    parallel(run, product(range(len(row_shares)), gene_shares), threads)
    for copy in copies:
        for total, part in zip(totals, copy, strict=True):
            total += part[..., :n_genes]


class _Route:
    """Makes the patches that cover some rows and genes of a block."""

    def __init__(self, block: Array, groups: Groups) -> None:
        self.groups, self.by_gene = groups, stored_by_gene(block)
        self.wide = not self.by_gene and block.shape[1] > _NARROW
        self.x, self.row_step, self.step = flatten(block)

    def in_place(self, rows: Array, genes: slice) -> Iterator[Patch]:
        for some in spans(len(rows), _ROWS):
            kept, codes = self._in_runs(rows[some])
            yield self._patch(self.x, kept * self.row_step, codes, self.step, genes, self.row_step)

    def normalized(self, rows: Array, genes: slice, logs: Logs) -> Iterator[Patch]:
        """Each patch is a small copy, laid out like the block, which the next one overwrites."""
        reader, length = Reader(logs), genes.stop - genes.start
        if not self.by_gene:
            for some in spans(len(rows), logs.piece // length):
                kept, codes = self._in_runs(rows[some])
                ends = np.arange(len(kept) + 1) * length
                values = reader.read(
                    self.x, self.step, kept * self.row_step + genes.start * self.step, ends, kept
                )
                yield self._patch(values, ends[:-1] - genes.start, codes, 1, genes, 0)
            return
        # Genes are copied whole from one sample to another, with any samples between that are left out.
        for near in np.split(rows, np.flatnonzero(np.diff((rows - rows[0]) // (logs.piece // LANES))) + 1):
            (kept, codes), top, height = self._in_runs(near), near[0], int(near[-1] + 1 - near[0])
            breadth = min(logs.piece // height // LANES * LANES, length)
            samples = np.tile(np.arange(top, top + height, dtype=np.int32), breadth)
            for left in range(genes.start, genes.stop, breadth):
                right = min(left + breadth, genes.stop)
                starts = top * self.row_step + np.arange(left, right) * self.step
                values = reader.read(
                    self.x, self.row_step, starts, np.arange(right - left + 1) * height, samples
                )
                yield self._patch(values, kept - top - left * height, codes, height, slice(left, right), 1)

    def _in_runs(self, rows: Array) -> tuple[Array, Array]:
        """Rows and their groups. Those of a group come together where that keeps memory in order."""
        if self.wide or 4 * self.groups.n_classes > _NEARBY:
            return rows, self.groups.codes[rows]
        return _regrouped(frozen(rows), frozen(self.groups.codes), self.groups.n_classes)

    def _patch(self, x: Array, offsets: Array, codes: Array, step: int, genes: slice, row_step: int) -> Patch:
        if self.wide:
            window, tile, ahead = _WINDOW, _TILE, _AHEAD
        else:
            window, tile = (len(codes), LANES) if self.by_gene else (_NEARBY, _NARROW)
            ahead = (_NEARBY + LANES) * row_step
        return Patch(frozen(x), offsets, codes, step, genes.start, genes.stop, window, tile, ahead)


@kernel
def _regrouped(rows: Array, codes: Array, n_groups: int) -> tuple[Array, Array]:
    """Rows in order, except that nearby ones go group by group, and the group of each."""
    moved, groups = np.empty(len(rows), dtype=np.int64), np.empty(len(rows), dtype=np.int32)
    starts = np.empty(n_groups, dtype=np.int64)
    for top in range(0, len(rows), _NEARBY):
        nearby = range(index(top), index(min(top + _NEARBY, len(rows))))
        for code in range(n_groups):
            starts[code] = 0
        for i in nearby:
            starts[index(codes[index(rows[i])])] += 1
        at = top
        for code in range(n_groups):
            starts[code], at = at, at + starts[code]
        for i in nearby:
            group = codes[index(rows[i])]
            place = index(starts[index(group)])
            moved[place], groups[place] = rows[i], group
            starts[index(group)] += 1
    return moved, groups


@inline
def fetch(patch: Patch, row: int, gene: int, count: int, like: Array) -> Any:
    """`count` genes of one row, in the float type of `like`."""
    offset = patch.offsets[index(row)]
    at = offset + gene * patch.step
    # Where genes lie apart, 16 adjacent rows each prefetch for a different one.
    soon = at + patch.ahead + (0 if patch.step == 1 else (offset & (LANES - 1)) * patch.step)
    prefetch(patch.x, soon)
    if patch.x.itemsize == 8:
        prefetch(patch.x, soon + LANES // 2)
    return convert(strided(patch.x, at, patch.step, count), like)
