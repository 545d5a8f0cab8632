"""Sorting one gene's values.

A key holds a value, rounded to float32, above its position. A radix sort of those is several times faster
than NumPy's sort on some processors. float64 values that round alike are then put in order among themselves.
"""

from typing import Any

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.cpu.compile import index, inline, kernel

BITS = 31
POSITION = 2**BITS - 1
ZERO = 2**31
"""The value field of a zero."""
BUCKETS = 2 * 2**11


def argsort(values: Array) -> Array:
    keys, spare = np.empty((2, len(values)), dtype=np.int64)
    return sorted_keys(np.array(values), keys, spare, np.empty(BUCKETS, dtype=np.int32)) & POSITION


@kernel
def sorted_keys(values: Array, keys: Array, spare: Array, buckets: Array) -> Array:
    """Keys in the order of the values, whose value fields tie only if the values do. The rest is scratch."""
    rounded, least, most = False, 2 * ZERO, 0
    for i in range(len(values)):
        narrow = np.float32(values[i])
        bits = np.int64(np.float32(narrow).view(np.int32))
        field: Any = -bits if bits < 0 else bits + ZERO
        keys[i], least, most = field << BITS | i, min(least, field), max(most, field)
        rounded |= narrow != values[i]
    if len(keys) <= 64:
        _count_sort(keys, spare)
        keys = spare
    else:
        # Two passes over the leading digits leave little to do, unless the values bunch far from an outlier.
        width, skipped = 8 if len(keys) <= 512 else 11, 0
        while (most - least) >> (skipped + 2 * width):
            skipped += 1
        _radix_sort(keys, spare, buckets, least << BITS, BITS + skipped, width)
        if skipped and not _insertion_sort(keys, 2 * len(keys)):
            _radix_sort(keys, spare, buckets, 0, BITS, 8)
            _radix_sort(keys, spare, buckets, 0, BITS + 16, 8)
    if rounded:
        _separate(keys, values)
    return keys


@inline
def _count_sort(keys: Array, out: Array) -> None:
    for key in keys:
        below = 0
        for i in range(len(keys)):
            below += keys[i] < key
        out[index(below)] = key


@kernel
def _radix_sort(keys: Array, spare: Array, buckets: Array, origin: int, shift: int, width: int) -> None:
    """A stable sort by two digits of `(key - origin) >> shift`."""
    size, digit = 1 << width, (1 << width) - 1
    for slot in range(2 * size):
        buckets[slot] = 0
    for i in range(len(keys)):
        digits = (keys[i] - origin) >> shift
        buckets[index(digits & digit)] += 1
        buckets[index(size + (digits >> width & digit))] += 1
    low = high = 0
    for slot in range(size):
        buckets[slot], low = low, low + buckets[slot]
        buckets[index(size + slot)], high = high, high + buckets[index(size + slot)]
    for nth in range(2):
        for i in range(len(keys)):
            slot = nth * size + ((keys[i] - origin) >> (shift + nth * width) & digit)
            at = buckets[index(slot)]
            spare[index(at)], buckets[index(slot)] = keys[i], at + 1
        keys, spare = spare, keys


@inline
def _insertion_sort(keys: Array, moves: int) -> bool:
    """Gives up once it has made this many moves. Either way, equal values keep their order."""
    for i in range(1, len(keys)):
        key = keys[index(i)]
        if key < keys[index(i - 1)]:
            while i > 0 and key < keys[index(i - 1)]:
                keys[index(i)] = keys[index(i - 1)]
                i, moves = i - 1, moves - 1
            keys[index(i)] = key
            if moves < 0:
                return False
    return True


@kernel
def _separate(keys: Array, values: Array) -> None:
    """Order each run of equal fields by exact value, then renumber the fields."""
    start = 0
    for i in range(1, len(keys) + 1):
        if i == len(keys) or keys[i] > keys[i - 1] | POSITION:
            if i - start > 1:
                _shell_sort(keys[start:i], values)
            start = i
    number, previous = 0, 0.0
    for i in range(len(keys)):
        position = keys[i] & POSITION
        value = values[index(position)]
        number += value != previous
        previous = value
        keys[i] = (ZERO + number if value > 0 else number if value < 0 else ZERO) << BITS | position


@kernel
def _shell_sort(run: Array, values: Array) -> None:
    """numba's own argsort takes seconds to compile."""
    disordered = False
    for i in range(1, len(run)):
        disordered |= values[index(run[i] & POSITION)] < values[index(run[i - 1] & POSITION)]
    gap = len(run) if disordered else 1
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, len(run)):
            key = run[i]
            while i >= gap and values[run[i - gap] & POSITION] > values[key & POSITION]:
                run[i] = run[i - gap]
                i -= gap
            run[i] = key
