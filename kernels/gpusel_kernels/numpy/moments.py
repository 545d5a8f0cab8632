"""Each gene's range, and its sums by class, in one walk."""

from functools import partial
from threading import Lock

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.groups import Groups
from gpusel_kernels.moments import set_origin, sum_batches
from gpusel_kernels.numpy.pieces import Entries, column_counts, down_columns, walk_dense, walk_sparse
from gpusel_kernels.protocol import Moments


def moments(
    block: Block, groups: Groups, batches: Groups | None, scale: Array | None, out: Moments, threads: int
) -> None:
    set_origin(block, groups, scale, out.origin, threads)
    if isinstance(block, Sparse):
        walk_sparse(partial(_add_entries, out, Lock()), block, groups, scale, threads)
    else:
        walk_dense(partial(_add_rows, out), block, groups, scale, threads)
    if batches is not None:
        sum_batches(moments, block, batches, scale, out, threads)


def _add_rows(out: Moments, values: Array, code: int, genes: slice) -> None:
    low, high = down_columns(np.minimum, values), down_columns(np.maximum, values)
    least = low.min()
    if np.isnan(least):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        out.missing[genes] += column_counts(np.isnan(values))
    np.fmin(out.low[genes], low, out=out.low[genes])
    np.fmax(out.high[genes], high, out=out.high[genes])
    out.nonzero[code, genes] += len(values) if least > 0 else column_counts(values != 0)
    deltas = values.astype(np.float64, copy=False)
    deltas -= out.origin[genes]
    sums, squares = out.sums[:, code, genes]
    sums += down_columns(np.add, deltas)
    squares += np.einsum("ij,ij->j", deltas, deltas)


def _add_entries(out: Moments, lock: Lock, entries: Entries) -> None:
    """The lock guards the ranges, which threads that take different classes share."""
    values, genes, slots = entries.values.astype(np.float64, copy=False), entries.genes, entries.slots
    low, high, missing = (array[entries.window[1]] for array in (out.low, out.high, out.missing))
    least = values.min(initial=np.inf)
    entries.add(out.sums[0], slots, values)
    entries.add(out.sums[1], slots, values * values)
    nonzero = entries.add(out.nonzero, slots if least > 0 else slots[values != 0])
    has_zero = nonzero.sum(axis=0) < entries.n_samples
    with lock:
        np.minimum(low, 0, out=low, where=has_zero)
        np.maximum(high, 0, out=high, where=has_zero)
        if np.isnan(least):
            missing += np.bincount(genes[np.isnan(values)], minlength=len(missing))
    # Few values can move a bound, and usually none is below 0.
    bounds = [(high, np.greater, np.maximum), (low, np.less, np.minimum)]
    for bound, beyond, fold in bounds[: 1 if least >= low.max() else 2]:
        moved = np.flatnonzero(beyond(values, bound.take(genes)))
        with lock:
            fold.at(bound, genes[moved], values[moved])
