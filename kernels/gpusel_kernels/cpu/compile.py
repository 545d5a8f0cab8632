"""How the CPU kernels are compiled, and how arrays are handed to them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.threads import worthwhile

index = np.uint64
"""Kernels index with unsigned values, which spares numba's test for a negative index."""
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
"""Division by zero does not raise, and no time is spent on a wrapper for callers in C."""


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, without the GIL, and cache on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # If no folder is writable, each process compiles for itself.
        compiled.enable_caching()
    return compiled


def reordering_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be added in any order, which lets them vectorise. NaN is still seen."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into each kernel that calls it. Python cannot call it."""
    return numba.njit(forceinline=True, fastmath=False, no_cpython_wrapper=True, **_OPTIONS)(function)


def frozen(array: Array) -> Array:
    """A contiguous read-only view: no kernel can write to it, and read-only input needs no second build."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def parts(block: Sparse) -> tuple[Array, Array, Array]:
    """`data`, `indices` and `indptr` for a kernel. `indptr` is always int64, which saves a second build."""
    return frozen(block.data), frozen(block.indices), frozen(block.indptr.astype(np.int64, copy=False))


def balanced(ends: Array, threads: int) -> list[slice]:
    """Share items among threads by weight, given the running total of the weights from 0."""
    count = worthwhile(threads, int(ends[-1]))
    inner = np.searchsorted(ends, np.arange(1, count) * int(ends[-1]) // count).tolist()
    bounds = [0, *inner, len(ends) - 1]
    return [slice(bounds[i], bounds[i + 1]) for i in range(count) if bounds[i] < bounds[i + 1]]


@inline
def bisect(values: Array, start: int, stop: int, target: int) -> int:
    """The first position in `start .. stop` whose value is at least `target`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[index(middle)] < target:
            start = middle + 1
        else:
            stop = middle
    return start
