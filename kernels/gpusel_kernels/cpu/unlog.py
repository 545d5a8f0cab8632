"""Undoing `log(1 + x)`. NumPy's `expm1` takes one value at a time unless the processor has AVX-512."""

from functools import partial
from math import factorial, log

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.cpu.compile import frozen, kernel
from gpusel_kernels.threads import parallel, shares, worthwhile

_LN2 = log(2)
_ROUNDER = 1.5 * 2**52
"""Adding this rounds a float64 to a whole number, which is then in its low bits."""
_SERIES = tuple(1 / factorial(power) for power in range(13, 0, -1))
"""The Taylor coefficients of `expm1(r) / r`, highest first. They reach rounding error for `|r| <= ln(2) / 2`."""
_LIMIT = 700.0


def unlog(values: Array, factor: float, threads: int) -> Array:
    if values.ndim == 2 and values.strides[0] < values.strides[1]:
        return unlog(values.T, factor, threads).T
    flat, out = frozen(values).ravel(), np.empty(values.size)
    parts = shares(len(flat), worthwhile(threads, len(flat)))
    parallel(lambda part: _expm1(flat[part], float(factor), out[part]), parts, threads)
    return out.reshape(values.shape)


@partial(kernel, fastmath={"contract"})
def _expm1(values: Array, factor: float, out: Array) -> None:
    """With `x = k ln(2) + r`, `expm1(x)` is `2**k expm1(r) + 2**k - 1`. The loop has no call, so it vectorises."""
    for i in range(len(values)):
        x = values[i] * factor
        x = _LIMIT if x > _LIMIT else x
        x = -_LIMIT if x < -_LIMIT else x
        rounded = x * (1 / _LN2) + _ROUNDER
        r, series = x - (rounded - _ROUNDER) * _LN2, 0.0
        for coefficient in _SERIES:
            series = series * r + coefficient
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        out[i] = power * (series * r) + (power - 1)
