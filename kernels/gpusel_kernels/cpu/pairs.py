"""Wins between all pairs of classes: each gene is sorted once, and swept with a running count for each class."""

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.ranks import read_dense, sort_classes
from gpusel_kernels.cpu.simd import load, store
from gpusel_kernels.cpu.sort import BITS, BUCKETS, POSITION, ZERO
from gpusel_kernels.groups import Groups

_LANES = 32
"""The classes whose running counts one sweep keeps in vector registers."""


def pair_margins(block: Block, cells: Groups, weights: Array) -> Array:
    n_genes, n_classes, real = block.shape[1], weights.shape[1], comparison_type(block.dtype)
    if isinstance(block, Sparse):
        values = block.data.astype(real, copy=False)
        rows = block.indices
        bounds = block.indptr.astype(np.int64)
    else:
        x, row_step, step = flatten(block)
        values, rows = np.empty((n_genes, cells.size), dtype=real), cells.rows
        bounds = np.arange(n_genes + 1) * cells.size
        read_dense(frozen(x), rows * row_step, step, 0, values)
    # The rows of the table are laid out in `_sweep`.
    table = aligned_zeros((n_classes + 4, _LANES), np.int32 if cells.sizes.max() ** 2 < 2**31 else np.int64)
    table[-1, 0] = 1
    out = np.zeros((n_genes, n_classes, n_classes))
    genes = (
        frozen(values.ravel()),
        frozen(rows.astype(np.int32, copy=False)),
        bounds,
        not isinstance(block, Sparse),
    )
    _margins(*genes, frozen(cells.codes), cells.sizes, weights, table, out)
    return out


@kernel
def _margins(
    values: Array, rows: Array, bounds: Array, dense: bool, codes: Array, sizes: Array, weights: Array,
    table: Array, out: Array,
) -> None:  # fmt: skip
    """`rows` has the sample of each value or, if `dense`, one list that serves every gene."""
    n_rows, (n_batches, n_classes, _) = len(codes), weights.shape
    keys, spare = np.empty(n_rows + 1, dtype=np.int64), np.empty(n_rows + 2, dtype=np.int64)
    buckets, steps = np.empty(BUCKETS, dtype=np.int32), np.empty(n_rows, dtype=np.int32)
    batch_of, firsts = np.empty(len(sizes), dtype=np.int64), np.zeros(n_batches + 1, dtype=np.int64)
    for cell in range(len(sizes)):
        batch = batch_of[cell] = cell // n_classes
        firsts[batch + 1] = max(firsts[batch + 1], firsts[batch]) + sizes[cell]
    ends, latest, counts = np.empty_like(firsts), np.empty_like(firsts), np.empty((2, len(sizes)), np.int64)
    for gene in range(len(out)):
        start, stop = bounds[gene], bounds[gene + 1]
        line = sort_classes(values[start:stop], rows[0 if dense else start :], codes, keys, spare, buckets)
        # The values are dealt out to their batches in rising order. A step is twice the value's class, plus 1
        # if it ties with the one before. `counts` has each cell's negative values and its positive ones.
        counts[:], before = 0, -1
        for batch in range(n_batches):
            ends[batch], latest[batch] = firsts[batch], -1
        for i in range(len(line)):
            cell, value = line[i] & POSITION, line[i] >> BITS
            counts[index(value > ZERO), index(cell)] += 1
            if n_batches == 1:  # Registers are faster than the arrays.
                steps[i], ends[0], before = 2 * cell + (value == before), i + 1, value
            else:
                own = batch_of[index(cell)]
                steps[index(ends[own])] = 2 * (cell - own * n_classes) + (value == latest[own])
                ends[own], latest[own] = ends[own] + 1, value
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
