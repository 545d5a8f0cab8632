"""Checking and cutting the structure of a sparse block."""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, bisect, index, kernel, parts
from gpusel_kernels.cpu.simd import prefetch
from gpusel_kernels.threads import parallel


def check_indices(block: Sparse, threads: int) -> tuple[bool, bool]:
    _, indices, indptr = parts(block)
    verdicts = parallel(
        lambda lines: _check(indices, indptr[lines.start : lines.stop + 1], block.line_length),
        balanced(indptr, threads),
        threads,
    )
    in_range, rising = np.all(verdicts, axis=0)
    return bool(in_range), bool(rising)


@kernel
def _check(indices: Array, indptr: Array, length: int) -> tuple[bool, bool]:
    in_range, rising = True, True
    for line in range(len(indptr) - 1):
        start, stop = indptr[line], indptr[line + 1]
        if start == stop:
            continue
        falls = False
        for entry in range(start + 1, stop):
            falls |= indices[index(entry)] <= indices[index(entry - 1)]
        in_range &= indices[start] >= 0 and indices[stop - 1] < length
        if falls:
            rising = False
            for entry in range(start, stop):
                in_range &= 0 <= indices[entry] < length
    return in_range, rising


def cut(block: Sparse, first: int, last: int, threads: int) -> Sparse:
    """Transposes, by a counting sort in which each thread fills its own stretch of every new line."""
    data, indices, indptr = parts(block)
    shares = balanced(indptr, threads)
    bounds = np.empty((block.n_lines, 2), dtype=np.int64)
    counts = np.zeros((len(shares), last - first), dtype=np.int64)
    tasks = list(enumerate(shares))
    parallel(
        lambda t: _count(indices, indptr, t[1].start, t[1].stop, first, bounds, counts[t[0]]), tasks, threads
    )
    new_indptr = np.append(0, np.cumsum(counts.sum(axis=0)))
    cursors = new_indptr[:-1] + np.cumsum(counts, axis=0) - counts
    new = np.empty(new_indptr[-1], dtype=data.dtype), np.empty(new_indptr[-1], dtype=np.int32)
    parallel(
        lambda t: _fill(data, indices, t[1].start, t[1].stop, first, bounds, cursors[t[0]], *new),
        tasks,
        threads,
    )
    return block.T.holding(*new, new_indptr, block.n_lines)


@kernel
def _count(
    indices: Array, indptr: Array, top: int, bottom: int, first: int, bounds: Array, counts: Array
) -> None:
    for line in range(top, bottom):
        entry = bounds[line, 0] = bisect(indices, indptr[line], indptr[line + 1], first)
        stop = indptr[line + 1]
        while entry < stop and indices[index(entry)] < first + len(counts):
            counts[index(indices[index(entry)] - first)] += 1
            entry += 1
        bounds[line, 1] = entry


@kernel
def _fill(
    data: Array,
    indices: Array,
    top: int,
    bottom: int,
    first: int,
    bounds: Array,
    cursors: Array,
    new_data: Array,
    new_indices: Array,
) -> None:
    for line in range(top, bottom):
        for entry in range(index(bounds[line, 0]), index(bounds[line, 1])):
            position = index(indices[entry] - first)
            at = index(cursors[position])
            new_data[at], new_indices[at] = data[entry], line
            cursors[position] += 1
            prefetch(new_data, at + 8)
            prefetch(new_indices, at + 8)
