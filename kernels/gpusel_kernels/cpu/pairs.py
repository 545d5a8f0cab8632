"""Wins between all pairs of classes: each gene is sorted once, and swept with a running count for each class."""

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu.compile import bisect, frozen, index, inline, kernel, parts
from gpusel_kernels.cpu.ranks import _read_dense, _read_sparse
from gpusel_kernels.cpu.simd import load, store
from gpusel_kernels.cpu.sort import BITS, BUCKETS, POSITION, ZERO, sorted_keys
from gpusel_kernels.groups import Groups

_LANES = 32
"""The classes whose running counts one sweep keeps in vector registers."""


def pair_margins(block: Block, cells: Groups, weights: Array) -> Array:
    n_genes, n_classes, real = block.shape[1], weights.shape[1], comparison_type(block.dtype)
    if isinstance(block, Sparse):
        values, codes = np.empty(block.size, dtype=real), np.empty(block.size, dtype=np.int32)
        bounds = np.zeros(n_genes + 1, dtype=np.int64)
        _read_sparse(*parts(block), frozen(cells.codes), values, codes, bounds)
    else:
        x, row_step, step = flatten(block)
        values, codes = np.empty((n_genes, cells.size), dtype=real), cells.codes[cells.rows]
        bounds = np.arange(n_genes + 1) * cells.size
        _read_dense(frozen(x), cells.rows * row_step, step, 0, values)
    # The rows of the table are laid out in `_sweep`.
    table = aligned_zeros((n_classes + 4, _LANES), np.int32 if cells.sizes.max() ** 2 < 2**31 else np.int64)
    table[-1, 0] = 1
    out = np.zeros((n_genes, n_classes, n_classes))
    _margins(values.ravel(), codes, bounds, not isinstance(block, Sparse), cells.sizes, weights, table, out)
    return out


@kernel
def _margins(
    values: Array, codes: Array, bounds: Array, dense: bool, sizes: Array, weights: Array,
    table: Array, out: Array,
) -> None:  # fmt: skip
    """`codes` has a cell for each value or, if `dense`, one list that serves every gene."""
    n_rows, (n_batches, n_classes, _) = sizes.sum(), weights.shape
    keys, spare = np.empty(n_rows, dtype=np.int64), np.empty(n_rows, dtype=np.int64)
    buckets, steps = np.empty(BUCKETS, dtype=np.int32), np.empty(n_rows, dtype=np.int32)
    batch_of = np.arange(len(sizes)) // n_classes
    firsts = np.zeros(n_batches, dtype=np.int64)
    for batch in range(1, n_batches):
        firsts[batch] = firsts[batch - 1] + sizes[(batch - 1) * n_classes : batch * n_classes].sum()
    ends, latest, counts = np.empty_like(firsts), np.empty_like(firsts), np.empty((2, len(sizes)), np.int64)
    for gene in range(len(out)):
        start, stop = bounds[gene], bounds[gene + 1]
        line = sorted_keys(values[start:stop], keys[: stop - start], spare[: stop - start], buckets)
        cells = codes if dense else codes[start:stop]
        zeros_start = bisect(line, 0, len(line), ZERO << BITS)
        zeros_stop = bisect(line, zeros_start, len(line), (ZERO + 1) << BITS)
        # The non-zero values are dealt out to their batches in rising order. A step is twice the value's class,
        # plus 1 if it ties with the one before. `counts` has each cell's negative values and its positive ones.
        counts[:], latest[:] = 0, -1
        for batch in range(n_batches):
            ends[batch] = firsts[batch]
        for first, last, side in (0, zeros_start, 0), (zeros_stop, len(line), 1):
            end, before = ends[0], latest[0]
            for i in range(index(first), index(last)):
                cell, value = cells[index(line[i] & POSITION)], line[i] >> BITS
                counts[side, index(cell)] += 1
                if n_batches == 1:  # Registers are faster than the arrays.
                    steps[index(end)], end, before = 2 * cell + (value == before), end + 1, value
                else:
                    own = index(batch_of[index(cell)])
                    code = cell - batch_of[index(cell)] * n_classes
                    steps[index(ends[own])] = 2 * code + (value == latest[own])
                    ends[own], latest[own] = ends[own] + 1, value
            if n_batches == 1:
                ends[0] = end
        for batch in range(n_batches):
            if ends[batch] > firsts[batch]:
                for left in range(0, n_classes, _LANES):
                    _sweep(steps[firsts[batch] : ends[batch]], left, table)
                    _add_wins(table, counts, sizes, batch * n_classes, left, weights[batch], out[gene])
        for a in range(n_classes):
            out[gene, a, a] = 0
            for b in range(a):
                margin = out[gene, a, b] - out[gene, b, a]
                out[gene, a, b], out[gene, b, a] = margin, -margin


@inline
def _sweep(steps: Array, left: int, table: Array) -> None:
    """Add to `table[a, b - left]` how often a value of class a is greater than one of class b.

    Two rows of scratch follow those of the classes. The last two rows are zeros but for a single 1, so that a
    load near them gives a vector with a 1 in any one lane, or in none.
    """
    scratch = (len(table) - 4) * _LANES
    seen = load(table, scratch + 2 * _LANES, _LANES, _LANES)
    for step in steps:
        code, lane = step >> 1, (step >> 1) - left
        # The first row of scratch keeps the counts from before the run of ties. No branch has to be foreseen.
        store(table, scratch + (step & 1) * _LANES, _LANES, seen)
        below = load(table, scratch, _LANES, _LANES)
        store(table, code * _LANES, _LANES, load(table, code * _LANES, _LANES, _LANES) + below)
        seen = seen + load(
            table, scratch + 3 * _LANES - np.int64(min(index(lane), index(_LANES))), _LANES, _LANES
        )


@inline
def _add_wins(
    table: Array, counts: Array, sizes: Array, first: int, left: int, weights: Array, out: Array
) -> None:
    """Move a sweep's wins into `out`, with those against zeros. `first` is the batch's first cell."""
    for a in range(index(len(out))):
        negative, positive = counts[0, index(first) + a], counts[1, index(first) + a]
        if negative + positive:
            for lane in range(index(min(_LANES, len(out) - left))):
                b = index(left) + lane
                cell = index(first) + b
                zeros = sizes[cell] - counts[0, cell] - counts[1, cell]
                out[a, b] += weights[a, b] * (table[a, lane] + (positive - negative) * zeros)
            for lane in range(_LANES):
                table[a, lane] = 0
