"""Checking and cutting the structure of a sparse block."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cuda.compile import WARP, bisect, blocks_for, rawkernel, thread_number
from gpusel_kernels.cuda.walks import offsets

_THREADS = 256


def _warp_per_line(block: Sparse) -> tuple[int, int]:
    return blocks_for(block.n_lines * WARP, _THREADS), _THREADS


def check_indices(block: Sparse, threads: int) -> tuple[bool, bool]:
    faults = cupy.zeros(2, dtype=np.int32)
    _check[_warp_per_line(block)](block.indices, offsets(block), np.int64(block.line_length), faults)
    outside, falling = faults.get()
    return not outside, not falling


@rawkernel()
def _check(indices: Array, indptr: Array, length: Any, faults: Array) -> None:
    line = thread_number() // WARP
    if line + 1 >= len(indptr):
        return
    start = np.int64(indptr[line])
    stop = np.int64(indptr[line + 1])
    outside = False
    falling = False
    for top in range(start + (thread_number() & (WARP - 1)), stop, 4 * WARP):
        for k in jit.range(4, unroll=True):
            at = min(top + k * WARP, stop - 1)
            position = indices[at]
            outside |= (position < 0) | (position >= length)
            falling |= (position <= indices[max(at - 1, start)]) & (at > start)
    if outside:
        jit.atomic_or(faults, 0, 1)
    if falling:
        jit.atomic_or(faults, 1, 1)


def cut(block: Sparse, first: int, last: int, threads: int) -> Sparse:
    """Keeps the orientation: the sort behind the ranks groups values by gene anyway."""
    starts = cupy.empty(block.n_lines, dtype=np.int64)
    counts = cupy.zeros(block.n_lines + 1, dtype=np.int64)
    arguments = block.indices, block.indptr, np.int64(first), np.int64(last), starts, counts
    _locate[blocks_for(block.n_lines, _THREADS), _THREADS](*arguments)
    indptr = cupy.cumsum(counts)
    size = int(indptr[-1])
    data, indices = cupy.empty(size, dtype=block.dtype), cupy.empty(size, dtype=np.int32)
    _copy[_warp_per_line(block)](block.data, block.indices, starts, np.int64(first), data, indices, indptr)
    return block.holding(data, indices, indptr, last - first)


@rawkernel()
def _locate(indices: Array, indptr: Array, first: Any, last: Any, starts: Array, counts: Array) -> None:
    line = thread_number()
    if line < len(starts):
        start = bisect(indices, indptr[line], indptr[line + 1], first)
        starts[line] = start
        counts[line + 1] = bisect(indices, start, indptr[line + 1], last) - start


@rawkernel()
def _copy(
    data: Array, indices: Array, starts: Array, first: Any, new_data: Array, new_indices: Array, indptr: Array
) -> None:
    line = thread_number() // WARP
    if line < len(starts):
        offset = starts[line] - indptr[line]
        for at in range(indptr[line] + (thread_number() & (WARP - 1)), indptr[line + 1], WARP):
            new_data[at] = data[at + offset]
            new_indices[at] = np.int32(indices[at + offset] - first)
