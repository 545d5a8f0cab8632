"""Checking and cutting the structure of a sparse block."""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, bisect, index, kernel, parts
from gpusel_kernels.cpu.simd import prefetch
from gpusel_kernels.threads import parallel, shares

_BAND = 1024
"""How many new lines `cut` fills at a time. Each keeps four cache lines busy, so a band takes 256 KB."""
_LEAST_VISIT = 16
"""Bands are widened until the average line has this many values in each."""
_AHEAD = 4
"""How many lines ahead memory is fetched."""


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
    # Values are only moved, so one compiled kernel serves all types of one size.
    raw, width = data.view(f"u{data.itemsize}"), last - first
    tasks = list(enumerate(balanced(indptr, threads)))
    bounds = np.empty((block.n_lines, 2), dtype=np.int64)
    counts = np.zeros((len(tasks), width), dtype=np.int64)

    def count(task: tuple[int, slice]) -> None:
        nth, lines = task
        _count(indices, indptr[lines.start : lines.stop + 1], first, bounds[lines], counts[nth])

    parallel(count, tasks, threads)
    new_indptr = np.append(0, np.cumsum(counts.sum(axis=0)))
    cursors = new_indptr[:-1] + np.cumsum(counts, axis=0) - counts
    new_data = np.empty(new_indptr[-1], dtype=raw.dtype)
    new_indices = np.empty(new_indptr[-1], dtype=np.int32)
    n_bands = max(min(-(-width // _BAND), len(new_data) // (_LEAST_VISIT * max(block.n_lines, 1))), 1)

    def fill(task: tuple[int, slice]) -> None:
        nth, lines = task
        for band in shares(width, n_bands):
            limit = first + band.stop
            _fill(raw, indices, lines.start, first, limit, bounds[lines], cursors[nth], new_data, new_indices)

    parallel(fill, tasks, threads)
    return block.T.holding(new_data.view(data.dtype), new_indices, new_indptr, block.n_lines)


@kernel
def _count(indices: Array, indptr: Array, first: int, bounds: Array, counts: Array) -> None:
    """Count the values at each position from `first` on, and note in `bounds` where each line has them.

    A search through a line would wait for memory at every step. Lines tend to be alike, so the search starts
    where recent lines had their first such value, and that place is fetched a few lines ahead.
    """
    last, share, length = first + len(counts), 0.0, 0
    for line in range(len(bounds)):
        if line + _AHEAD < len(bounds):
            start, stop = indptr[line + _AHEAD], indptr[line + _AHEAD + 1]
            guess = start + int(share * (stop - start))
            for at in range(guess - 32, guess + min(length, 256) + 32, 16):
                prefetch(indices, at)
        start, stop = indptr[line], indptr[line + 1]
        guess = start + int(share * (stop - start))
        low, high = max(guess - 32, start), min(guess + 32, stop)
        if low > start and indices[index(low - 1)] >= first:
            low, high = start, low
        elif high < stop and indices[index(high)] < first:
            low, high = high, stop
        entry = bounds[line, 0] = bisect(indices, low, high, first)
        share += ((entry - start) / max(stop - start, 1) - share) / 8
        while entry < stop and indices[index(entry)] < last:
            counts[index(indices[index(entry)] - first)] += 1
            entry += 1
        bounds[line, 1], length = entry, entry - bounds[line, 0]


@kernel
def _fill(
    data: Array,
    indices: Array,
    top: int,
    first: int,
    limit: int,
    bounds: Array,
    cursors: Array,
    new_data: Array,
    new_indices: Array,
) -> None:
    """Move the values at positions under `limit` of the lines from `top` on, and advance `bounds` past them."""
    length = 0
    for line in range(len(bounds)):
        ahead = bounds[min(line + _AHEAD, len(bounds) - 1), 0]
        for at in range(ahead, ahead + min(length, 256) + 16, 16):
            prefetch(indices, at)
            prefetch(data, at)
        entry, stop = bounds[line, 0], bounds[line, 1]
        while entry < stop and indices[index(entry)] < limit:
            slot = index(indices[index(entry)] - first)
            at = cursors[slot]
            new_data[index(at)] = data[index(entry)]
            new_indices[index(at)] = top + line
            cursors[slot] = at + 1
            prefetch(new_data, at + 16)
            prefetch(new_indices, at + 16)
            entry += 1
        bounds[line, 0], length = entry, entry - bounds[line, 0]
