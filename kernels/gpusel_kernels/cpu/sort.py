"""Sorting one gene's values.

A key holds a value, rounded to float32, above its position. A radix sort of those is several times faster
than NumPy's sort on some processors. float64 values that round alike are then put in order among themselves.
"""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.cpu.compile import index, inline, kernel

BITS = 31
POSITION = 2**BITS - 1
ZERO = 2**31
"""The value field of a zero."""
BUCKETS = 3 * 2**11


@kernel
def sorted_keys(values: Array, keys: Array, spare: Array, buckets: Array) -> Array:
    """Keys in the order of the values, whose value fields tie only if the values do. The rest is scratch."""
    rounded = False
    for i in range(len(values)):
        narrow = np.float32(values[i])
        bits = np.int64(np.float32(narrow).view(np.int32))
        keys[i] = (-bits if bits < 0 else bits + ZERO) << BITS | i
        rounded |= narrow != values[i]
    if len(keys) <= 96:
        _count_sort(keys, spare)
        keys = spare
    elif len(keys) <= 1024:
        _radix_sort(keys, spare, buckets, 8, 4)
    else:
        _radix_sort(keys, spare, buckets, 11, 3)
        keys = spare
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


@inline
def _radix_sort(keys: Array, spare: Array, buckets: Array, width: int, passes: int) -> None:
    """Ends in `spare` after an odd number of passes."""
    digit = (1 << width) - 1
    for slot in range(passes << width):
        buckets[slot] = 0
    for i in range(len(keys)):
        for nth in range(passes):
            buckets[index((nth << width) + (keys[i] >> (BITS + nth * width) & digit))] += 1
    for nth in range(passes):
        start = 0
        for slot in range(nth << width, (nth + 1) << width):
            buckets[index(slot)], start = start, start + buckets[index(slot)]
        for i in range(len(keys)):
            slot = (nth << width) + (keys[i] >> (BITS + nth * width) & digit)
            at = buckets[index(slot)]
            spare[index(at)], buckets[index(slot)] = keys[i], at + 1
        keys, spare = spare, keys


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
