"""Sorting one gene's values.

A key is an int64 with a 32-bit *field*, which orders as the value does, above 31 bits of *payload*, such as
the value's position or its class. A radix sort of keys is several times faster than NumPy's sort on some
processors. The field of a float64 is its upper half, and `separate` then orders values that share a field.
"""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import overload

from gpusel_kernels.arrays import Array
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel

BITS = 31
"""The width of the payload."""
POSITION = 2**BITS - 1
"""The mask of the payload."""
ZERO = 2**31
"""The field of a zero."""
_DIGIT = 11
"""The most bits that one pass of the radix sort looks at."""
BUCKETS = 2 * 2**_DIGIT
"""The length of the int32 scratch array that the sorts take."""
_SHORT = 64
"""Up to this many keys are sorted by comparing all pairs."""


def argsort(values: Array) -> Array:
    keys = np.empty(values.shape, dtype=np.int64)
    spare, buckets = np.empty(values.shape[-1], dtype=np.int64), np.empty(BUCKETS, dtype=np.int32)
    for line, own in zip(np.atleast_2d(frozen(values)), np.atleast_2d(keys), strict=True):
        sorted_keys(line, own, spare, buckets)
    return np.bitwise_and(keys, POSITION, out=keys)


def field_of(value: float) -> int:
    """The field of a float32 or float64, in a kernel."""
    raise NotImplementedError


@overload(field_of, strict=False)
def _field_of(value: Any) -> Any:
    def narrow(value: Any) -> Any:
        bits = np.int64(np.float32(value).view(np.int32))
        return -bits if bits < 0 else bits + ZERO

    return narrow if value == types.float32 else lambda value: (_ordinal(value) >> 32) + ZERO


@inline
def _ordinal(value: float) -> Any:
    """An int64 that orders and ties as the float64 does."""
    bits = np.float64(value).view(np.int64)
    return -(bits & (2**63 - 1)) if bits < 0 else bits


def separate(keys: Array, values: Array, spare: Array, buckets: Array) -> None:
    """In a kernel, finish sorted keys whose payloads are positions in `values`.

    Afterwards two fields are equal only if their values are. That already holds for float32 values, for which
    no code is compiled.
    """
    raise NotImplementedError


@overload(separate, strict=False)
def _separate(keys: Any, values: Any, spare: Any, buckets: Any) -> Any:
    if values.dtype == types.float32:
        return lambda keys, values, spare, buckets: None
    return lambda keys, values, spare, buckets: _order_lower_halves(keys, values, spare, buckets)


@kernel
def sorted_keys(values: Array, keys: Array, spare: Array, buckets: Array) -> Array:
    """Fill `keys` in the order of the float values, with their positions as payloads, and return it.

    Fields tie only where values do, and equal values keep their order. `keys` and `spare` are as long as
    `values`.
    """
    for i in range(len(values)):
        keys[i] = field_of(values[i]) << BITS | i
    sort_keys(keys, spare, buckets)
    separate(keys, values, spare, buckets)
    return keys


@kernel
def sort_keys(keys: Array, spare: Array, buckets: Array) -> None:
    """Sort keys in place by their fields. Payloads that rose among equal fields still do."""
    n = len(keys)
    if n <= _SHORT:
        _count_sort(keys, spare)
        return
    least = most = np.uint32(keys[0] >> BITS)
    varying = np.int64(0)
    for i in range(n):
        field = np.uint32(keys[i] >> BITS)
        least, most, varying = min(least, field), max(most, field), varying | (keys[i] ^ keys[0])
    if least == most:
        return
    # The fields, less the least, differ only from bit `low` up to bit `high`.
    low, high = trailing_zeros(varying >> BITS), 64 - leading_zeros(np.int64(most - least))
    origin = np.int64(least) << BITS
    width = min((72 - leading_zeros(n)) >> 1, _DIGIT)
    if high - low <= width:  # Small whole numbers come this way.
        _one_pass(keys, spare, buckets, origin, BITS + low, high - low)
        return
    width = min(width, (high - low + 1) >> 1)
    start = max(high - 2 * width, low)
    # Two passes over the leading digits leave little to do, unless the values bunch far from an outlier.
    _radix_sort(keys, spare, buckets, origin, BITS + start, width)
    if start > low and not _insertion_sort(keys, 2 * n):
        for start in range(low, high, 2 * width):
            _radix_sort(keys, spare, buckets, origin, BITS + start, width)


@inline
def _count_sort(keys: Array, spare: Array) -> None:
    """Place each key by counting the smaller ones, which takes no branch."""
    for i in range(len(keys)):
        spare[i] = keys[i]
    for i in range(len(keys)):
        key, below = spare[i], 0
        for j in range(len(keys)):
            below += spare[j] < key + (j < i)  # An equal key counts if it came earlier.
        keys[index(below)] = key


@inline
def _one_pass(keys: Array, spare: Array, buckets: Array, origin: int, shift: int, width: int) -> None:
    """A stable sort by `(key - origin) >> shift`, which has `width` bits."""
    for slot in range(1 << width):
        buckets[slot] = 0
    for i in range(len(keys)):
        spare[i] = key = keys[i]
        buckets[index((key - origin) >> shift)] += 1
    total = 0
    for slot in range(1 << width):
        buckets[slot], total = total, total + buckets[slot]
    _scatter(spare, keys, len(keys), buckets, origin, shift, -1)


@kernel
def _radix_sort(keys: Array, spare: Array, buckets: Array, origin: int, shift: int, width: int) -> None:
    """A stable sort by the two lowest digits, of `width` bits each, of `(key - origin) >> shift`."""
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
    _scatter(keys, spare, len(keys), buckets, origin, shift, digit)
    _scatter(spare, keys, len(keys), buckets[size:], origin, min(shift + width, 63), digit)


@inline
def _scatter(keys: Array, out: Array, n: int, cursors: Array, origin: int, shift: int, digit: int) -> None:
    for i in range(n):
        key = keys[i]
        slot = index((key - origin) >> shift & digit)
        at = cursors[slot]
        out[np.uint32(at)], cursors[slot] = key, at + 1


@inline
def _insertion_sort(keys: Array, moves: int) -> bool:
    """Sort nearly sorted keys by their fields, stably. Returns False if that takes more than `moves`."""
    for i in range(1, len(keys)):
        key = keys[index(i)]
        if key | POSITION < keys[index(i - 1)]:
            while i > 0 and key | POSITION < keys[index(i - 1)]:
                keys[index(i)] = keys[index(i - 1)]
                i, moves = i - 1, moves - 1
            keys[index(i)] = key
            if moves < 0:
                return False
    return True


@kernel
def _order_lower_halves(keys: Array, values: Array, spare: Array, buckets: Array) -> None:
    """Replace each field by where its float64 value first appears, and sort the runs that are out of order."""
    n, i, number, previous = len(keys), 0, 0, -np.inf
    while i < n:
        position = keys[index(i)] & POSITION
        value = values[index(position)]
        if value < previous:
            start, stop, field = i, i, field_of(value)
            while start > 0 and field_of(values[index(keys[index(start - 1)] & POSITION)]) == field:
                start -= 1
            while stop < n and keys[index(stop)] >> BITS == field:
                stop += 1
            for j in range(index(start), index(stop)):
                position = keys[j] & POSITION
                keys[j] = (_ordinal(values[index(position)]) & 0xFFFFFFFF) << BITS | position
            sort_keys(keys[start:stop], spare, buckets)
            i, number, previous = start, start, -np.inf
        else:
            number = number if value == previous else i
            keys[index(i)] = (
                ZERO + 1 + number if value > 0 else number if value < 0 else ZERO
            ) << BITS | position
            i, previous = i + 1, value
