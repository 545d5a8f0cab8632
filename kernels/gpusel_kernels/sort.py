"""Ordering values on the host, for the `numpy` and `cuda` backends."""

import numpy as np

from gpusel_kernels.arrays import Array


def argsort(values: Array) -> Array:
    if values.dtype != np.float32:
        return np.argsort(values)
    # Packed with its position into one integer, a float32 gets NumPy's SIMD sort, and a stable one.
    bits = (values + 0).view(np.int32)
    packed = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(len(values))
    packed.sort()
    return packed & 0xFFFFFFFF
