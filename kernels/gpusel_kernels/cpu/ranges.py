"""Each gene's range."""

from itertools import product

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse, stored_by_gene
from gpusel_kernels.cpu.compile import balanced, frozen, index, inline, kernel, parts
from gpusel_kernels.cpu.dense import LANES, fetch, plan
from gpusel_kernels.cpu.simd import (
    at_least,
    convert,
    lane_sum,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    unordered,
)
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Ranges
from gpusel_kernels.threads import parallel

Partial = tuple[Array, Array, Array]
_RUN, _AHEAD = 8, 512


def ranges(block: Block, groups: Groups, out: Ranges, threads: int) -> None:
    for low, high, missing in (_sparse if isinstance(block, Sparse) else _dense)(block, groups, threads):
        np.minimum(out.low, low, out=out.low)
        np.maximum(out.high, high, out=out.high)
        np.add(out.missing, missing, out=out.missing)


def _start(block: Block) -> Partial:
    low = np.full(block.shape[1], np.inf, dtype=comparison_type(block.dtype))
    return low, -low, np.zeros(block.shape[1], dtype=np.int32)


def _dense(block: Array, groups: Groups, threads: int) -> list[Partial]:
    x, row_step, step = flatten(block)
    walk = plan(block, groups.size, threads)
    partials = [_start(block) for _ in walk.row_shares]

    def run(task: tuple[int, slice]) -> None:
        share, genes = task
        offsets = groups.rows[walk.row_shares[share]] * row_step
        _walk(frozen(x), offsets, step, genes.start, genes.stop, walk.window, walk.tile, *partials[share])

    parallel(run, product(range(len(partials)), walk.gene_shares), walk.threads)
    return partials


@kernel
def _walk(
    x: Array,
    offsets: Array,
    step: int,
    first: int,
    last: int,
    window: int,
    tile: int,
    low: Array,
    high: Array,
    missing: Array,
) -> None:
    for left in range(first, last, tile):
        for top in range(0, len(offsets), window):
            bottom = min(top + window, len(offsets))
            for gene in range(left, min(left + tile, last), LANES):
                if gene + LANES <= last:
                    _strip(x, offsets, top, bottom, step, gene, LANES, low, high, missing)
                else:
                    _strip(x, offsets, top, bottom, step, gene, last - gene, low, high, missing)


@inline
def _strip(
    x: Array,
    offsets: Array,
    top: int,
    bottom: int,
    step: int,
    gene: int,
    count: int,
    low: Array,
    high: Array,
    missing: Array,
) -> None:
    least, most = load(low, gene, count, LANES), load(high, gene, count, LANES)
    holes = load(missing, gene, count, LANES)
    for i in range(top, bottom):
        values = fetch(x, offsets[index(i)] + gene * step, step, count, low)
        least, most, holes = minimum(least, values), maximum(most, values), holes + unordered(values, values)
    store(low, gene, count, least)
    store(high, gene, count, most)
    store(missing, gene, count, holes)


def _sparse(block: Sparse, groups: Groups, threads: int) -> list[Partial]:
    data, indices, indptr = parts(block)
    lines = balanced(indptr, threads)
    if stored_by_gene(block):
        shared, codes, n_rows = _start(block), frozen(groups.codes), groups.size
        parallel(
            lambda s: _by_gene(data, indices, indptr, s.start, s.stop, codes, n_rows, *shared), lines, threads
        )
        return [shared]

    def run(share: slice) -> Partial:
        partial = _start(block)
        _by_sample(data, indices, indptr, groups[share].rows + share.start, *partial)
        return partial

    return parallel(run, lines, threads)


@inline
def _include(value: float, gene: int, low: Array, high: Array, missing: Array) -> None:
    if value < low[gene]:
        low[gene] = value
    if value > high[gene]:
        high[gene] = value
    if value != value:
        missing[gene] += 1


@kernel
def _by_sample(
    data: Array, indices: Array, indptr: Array, rows: Array, low: Array, high: Array, missing: Array
) -> None:
    # A value in 0 .. ceiling[gene] can change nothing: the gene has reached it, and is known to hold a zero.
    ceiling = np.full_like(high, -np.inf)
    streak = np.zeros(len(low), dtype=np.int32)  # for how many rows, from the first, the gene was stored
    for nth, row in enumerate(rows):
        start, stop = indptr[row], indptr[row + 1]
        while start < stop:
            start = _skip(data, indices, start, stop, ceiling)
            for entry in range(index(start), index(min(start + _RUN, stop))):
                gene, value = index(indices[entry]), data[entry]
                if not (value <= ceiling[gene] and value >= 0):
                    _include(value, gene, low, high, missing)
                    if streak[gene] == nth:
                        streak[gene] += 1
                    else:
                        ceiling[gene] = high[gene]
            start += _RUN
    for column in range(len(low)):
        if streak[column] < len(rows):
            _include(0.0, column, low, high, missing)


@kernel
def _skip(data: Array, indices: Array, start: int, stop: int, ceiling: Array) -> int:
    """Pass over runs of values that can change nothing."""
    while start + _RUN <= stop:
        prefetch(data, start + _AHEAD)
        prefetch(indices, start + _AHEAD)
        quiet = True
        for k in range(_RUN):
            value = data[index(start + k)]
            quiet &= (value <= ceiling[index(indices[index(start + k)])]) & (value >= 0)
        if not quiet:
            break
        start += _RUN
    return start


@kernel
def _by_gene(
    data: Array, indices: Array, indptr: Array, first: int, last: int, codes: Array, n_rows: int,
    low: Array, high: Array, missing: Array,
) -> None:  # fmt: skip
    everyone = n_rows == len(codes)
    for gene in range(first, last):
        stored, stop = 0, indptr[gene + 1]
        for top in range(indptr[gene], stop, LANES):
            if top + LANES <= stop:
                values = convert(load(data, top, LANES, LANES), low)
                inside = at_least(values, splat(low[gene], values)) * at_least(
                    splat(high[gene], values), values
                )
                if everyone and lane_sum(inside) == LANES:
                    stored += LANES
                    continue
            for entry in range(index(top), index(min(top + LANES, stop))):
                if codes[index(indices[entry])] >= 0:
                    stored += 1
                    _include(data[entry], index(gene), low, high, missing)
        if stored < n_rows:
            _include(0.0, gene, low, high, missing)
