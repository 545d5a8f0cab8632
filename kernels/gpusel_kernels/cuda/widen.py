"""From float32 to float64. CuPy compiles with flush-to-zero, so its own conversion loses subnormals."""

from typing import Any

import cupy
import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.cuda.compile import blocks_for, rawkernel, thread_number

_THREADS = 256
_LEAST = np.float64(2.0**-149)


def widen(array: Array) -> Array:
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return widen(array.T).T
    bits = cupy.ascontiguousarray(array.view(np.int32)).ravel()
    result = cupy.empty(array.shape)
    if array.size:
        _widen[blocks_for(array.size, _THREADS), _THREADS](bits.view(np.float32), bits, result.ravel())
    return result


@rawkernel(device=True)
def exactly(value: Any, bits: Any) -> Any:
    """A value as a float64. If it reads as 0, its float32 `bits` say what it really is."""
    small = np.float64(bits & 0x7FFFFF) * _LEAST
    return np.float64(value) if value != 0 else -small if bits < 0 else small


@rawkernel()
def _widen(values: Array, bits: Array, result: Array) -> None:
    at = thread_number()
    if at < len(result):
        result[at] = exactly(values[at], bits[at])
