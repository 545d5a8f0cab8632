"""Each sample's total, range, and counts of non-zero and fractional values."""

from typing import Any

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse, stored_by_gene
from gpusel_kernels.cpu.compile import balanced, bisect, frozen, index, inline, kernel, parts
from gpusel_kernels.cpu.simd import (
    add_to,
    convert,
    floor,
    keep,
    lane_max,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    pack,
    prefetch,
    splat,
    store,
    strided,
    unequal,
    without_nan,
)
from gpusel_kernels.protocol import SampleTotals
from gpusel_kernels.threads import parallel, shares, worthwhile

_LANES = 16
_TILE, _SPARSE_TILE = 2048, 8192
"""How many samples of a block stored by gene are walked together, so that their accumulators stay in cache."""
_WINDOW = 8
"""How many dense genes share one visit to those accumulators."""


def samples(block: Block, out: SampleTotals, threads: int) -> None:
    n_samples, n_genes = block.shape
    like, totals = np.empty(0, dtype=comparison_type(block.dtype)), tuple(out)
    spans = shares(n_samples, worthwhile(threads, block.size, dense=not isinstance(block, Sparse)))
    if isinstance(block, Sparse):
        x, indices, indptr = parts(block)
        if block.by_gene:
            parallel(lambda s: _sparse_genes(x, indices, indptr, s.start, s.stop, totals), spans, threads)
            return
        step, starts, lengths, spans = 1, indptr, np.diff(indptr), balanced(indptr, threads)
    else:
        x, row_step, step = flatten(block)
        x = frozen(x)
        if stored_by_gene(block):
            parallel(
                lambda s: _dense_genes(x, row_step, step, n_genes, s.start, s.stop, like, totals),
                spans,
                threads,
            )
            return
        starts, lengths = frozen(np.arange(n_samples) * row_step), np.full(n_samples, n_genes)
    parallel(
        lambda s: _rows(x, step, starts, lengths, n_genes, s.start, s.stop, like, totals), spans, threads
    )


Arrays = tuple[Array, ...]


@inline
def _empty(like: Array, out: Arrays) -> Any:
    """Vectors like the fields of `SampleTotals`, before any value."""
    real, count = load(like, 0, 0, _LANES), load(out[3], 0, 0, _LANES)
    return load(out[0], 0, 0, _LANES), splat(np.inf, real), splat(-np.inf, real), count, count


@inline
def _fold(state: Any, values: Any, out: Arrays) -> Any:
    total, low, high, nonzero, fractional = state
    known = without_nan(values)
    nonzero, fractional = nonzero + unequal(known, splat(0, known)), fractional + unequal(floor(known), known)
    return total + convert(known, out[0]), minimum(low, values), maximum(high, values), nonzero, fractional


@kernel
def _rows(
    x: Array,
    step: int,
    starts: Array,
    lengths: Array,
    n_genes: int,
    first: int,
    last: int,
    like: Array,
    out: Arrays,
) -> None:
    """Sample i has `lengths[i]` values, `step` apart from `x[starts[i]]`, and zeros for its other genes."""
    total, low, high, nonzero, fractional = out
    for row in range(first, last):
        state = _empty(like, out)
        at, length = starts[row], lengths[row]
        for _ in range(length // _LANES):
            prefetch(x, at + 1024 * step)
            state = _fold(state, convert(strided(x, at, step, _LANES), like), out)
            at += _LANES * step
        rest = length % _LANES
        if rest:
            state = _fold(state, keep(convert(strided(x, at, step, rest), like), rest, np.nan), out)
        total[row] += lane_sum(state[0])
        low[row] = min(low[row], min(lane_min(state[1]), 0.0 if length < n_genes else np.inf))
        high[row] = max(high[row], max(lane_max(state[2]), 0.0 if length < n_genes else -np.inf))
        nonzero[row] += lane_sum(state[3])
        fractional[row] += lane_sum(state[4])


@kernel
def _dense_genes(
    x: Array, row_step: int, step: int, n_genes: int, first: int, last: int, like: Array, out: Arrays
) -> None:
    total, low, high, nonzero, fractional = out
    for top in range(first, last, _TILE):
        for left in range(0, n_genes, _WINDOW):
            for row in range(top, min(top + _TILE, last), _LANES):
                state, count = _empty(like, out), min(last - row, _LANES)
                for gene in range(left, min(left + _WINDOW, n_genes)):
                    at = row * row_step + gene * step
                    prefetch(x, at + _WINDOW * step)
                    state = _fold(state, convert(strided(x, at, row_step, count), like), out)
                add_to(total, row, count, state[0])
                store(low, row, count, minimum(load(low, row, count, _LANES), convert(state[1], low)))
                store(high, row, count, maximum(load(high, row, count, _LANES), convert(state[2], high)))
                add_to(nonzero, row, count, state[3])
                add_to(fractional, row, count, state[4])


@kernel
def _sparse_genes(data: Array, indices: Array, indptr: Array, first: int, last: int, out: Arrays) -> None:
    """Each gene keeps a cursor, so that the samples can be taken a tile at a time."""
    (total, low, high, nonzero, fractional), n_genes = out, len(indptr) - 1
    cursors = np.empty(n_genes + 1, dtype=np.int64)
    for gene in range(n_genes + 1):
        cursors[gene] = bisect(indices, indptr[gene], indptr[min(gene + 1, n_genes)], first)
    # A sample has four floats: its total, its fractional values, its greatest value and its negated least.
    # Its count has the stored values in the upper 32 bits, and the non-zero ones in the lower.
    slots, counts = np.empty((_SPARSE_TILE, 4)), np.empty(_SPARSE_TILE, dtype=np.int64)
    for top in range(first, last, _SPARSE_TILE):
        bottom = min(top + _SPARSE_TILE, last)
        for slot in range(bottom - top):
            store(slots, 4 * slot, 4, pack((0.0, 0.0, -np.inf, -np.inf)))
            counts[slot] = 0
        for gene in range(n_genes):
            entry, stop, ahead = cursors[gene], indptr[gene + 1], cursors[gene + 1] - cursors[gene]
            while entry < stop and indices[index(entry)] < bottom:
                prefetch(data, entry + ahead)
                prefetch(indices, entry + ahead)
                slot, value = indices[index(entry)] - top, np.float64(data[index(entry)])
                if value == value:
                    added = load(slots, 4 * slot, 4, 4) + pack(
                        (value, np.float64(np.floor(value) < value), 0.0, 0.0)
                    )
                    store(
                        slots,
                        4 * slot,
                        4,
                        maximum(added, splat(value, added) * pack((np.nan, np.nan, 1.0, -1.0))),
                    )
                counts[index(slot)] += (1 << 32) + (abs(value) > 0)
                entry += 1
            cursors[gene] = entry
        for row in range(top, bottom):
            own, count = slots[row - top], counts[row - top]
            zero = 0.0 if count >> 32 < n_genes else -np.inf
            total[row] += own[0]
            fractional[row] += np.int32(own[1])
            nonzero[row] += count & 0xFFFFFFFF
            high[row], low[row] = max(high[row], max(own[2], zero)), min(low[row], 0 - max(own[3], zero))
