"""Ordering values with array operations, for the `numpy` and `cuda` backends."""

import numpy as np

from gpusel_kernels.arrays import Array, on_device


def argsort(values: Array) -> Array:
    """The rising order along the last axis. Equal float32 values keep their order."""
    if on_device(values) or values.dtype != np.float32:
        return values.argsort(axis=-1)  # CuPy's sort is always stable.
    # Packed with its position into one integer, a float32 gets NumPy's SIMD sort, and a stable one.
    bits = (values + 0).view(np.int32)
    packed = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(values.shape[-1])
    packed.sort()
    return packed & 0xFFFFFFFF
