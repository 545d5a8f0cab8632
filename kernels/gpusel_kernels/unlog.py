"""Undoing `log(1 + x)`, for the `numpy` and `cuda` backends."""

import numpy as np

from gpusel_kernels.arrays import Array, namespace, to_float64


def unlog(values: Array, factor: float, threads: int) -> Array:
    result = to_float64(values)
    if factor != 1:
        result *= factor
    with np.errstate(over="ignore"):
        return namespace(result).expm1(result, out=result)
