"""Helpers that treat NumPy and CuPy arrays alike, without importing CuPy."""

import sys
from contextlib import AbstractContextManager, nullcontext
from math import prod
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy or CuPy array. CuPy has no types of its own, and mirrors NumPy, so NumPy's stand for both."""


def on_device(array: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def namespace(array: object) -> Any:
    """The module, NumPy or CuPy, that works on this array."""
    return sys.modules["cupy"] if on_device(array) else np


def to_host(array: Array) -> Array:
    return cast(Any, array).get() if on_device(array) else array


def device_of(array: object) -> int | None:
    """The number of the GPU that holds an array, or None for one on the host."""
    return cast(Any, array).device.id if on_device(array) else None


def all_to_host(*arrays: Array) -> list[Array]:
    """Several arrays of one side, on the host. From a GPU they come in one transfer, which is one wait."""
    if not on_device(arrays[0]):
        return list(arrays)
    xp = namespace(arrays[0])
    with beside(arrays[0]):
        joined = xp.concatenate(
            [xp.ascontiguousarray(array).ravel().view(np.uint8) for array in arrays]
        ).get()
    parts = np.split(joined, np.cumsum([array.nbytes for array in arrays[:-1]], dtype=np.int64))
    return [part.copy().view(a.dtype).reshape(a.shape) for part, a in zip(parts, arrays, strict=True)]


def to_float64(array: Array) -> Array:
    """An exact float64 copy."""
    if on_device(array) and array.dtype == np.float32:
        from gpusel_kernels.cuda.widen import widen

        return widen(array)
    return array.astype(np.float64)


def comparison_type(dtype: np.dtype[Any]) -> Any:
    """The float type in which kernels compare values of this dtype: float32 where that is exact."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def round_up(edges: Array, dtype: Any) -> Array:
    """The least `dtype` values at or above float64 `edges`, so that `x >= edge` keeps its answer."""
    if dtype == np.float64:
        return np.ascontiguousarray(edges)
    with np.errstate(over="ignore", under="ignore"):
        rounded = edges.astype(np.float32, order="C")
    bits = rounded.view(np.int32)
    # The next float32 up has bits one greater if it is positive, and one less if it is negative.
    bits += (rounded < edges) * ((bits >> 31) | 1)
    return rounded


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """A host array that starts on a cache line, which NumPy's own do not."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, dtype=np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def flatten(block: Array) -> tuple[Array, int, int]:
    """The memory under a 2-D array with no negative stride: a 1-D view, its row step and its column step."""
    if block.flags.c_contiguous:
        return block.reshape(-1), block.shape[1], 1
    row_step, column_step = (stride // block.itemsize for stride in block.strides)
    span = (block.shape[0] - 1) * row_step + (block.shape[1] - 1) * column_step + 1
    flat = namespace(block).lib.stride_tricks.as_strided(block, (span,), (block.itemsize,))
    return flat, row_step, column_step


def owners(indptr: Array, count: int) -> Array:
    """For each of `count` entries, the segment of `indptr` that holds it."""
    xp = namespace(indptr)
    if xp is np:
        return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    starts = xp.zeros(count + 1, dtype=np.int32)
    xp.add.at(starts, indptr[1:-1], 1)
    return xp.cumsum(starts[:count], dtype=np.int32)


def concatenated_ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The positions `starts[i] .. stops[i]` one after another, and where each range begins among them."""
    xp = namespace(starts)
    indptr = xp.zeros(len(starts) + 1, dtype=np.int64)
    indptr[1:] = xp.cumsum(stops - starts)
    count = int(indptr[-1])
    return xp.arange(count) + (starts - indptr[:-1])[owners(indptr, count)], indptr


def beside(array: object) -> AbstractContextManager[object]:
    """A context in which new CuPy arrays land on the device that holds this one."""
    return sys.modules["cupy"].cuda.Device(device_of(array)) if on_device(array) else nullcontext()
