"""Launch `cupyx.jit.rawkernel` kernels on the CPU."""

import ctypes
import functools
import math
import mmap
import operator
import threading

import numpy as np
from cupyx.jit import _compile, _cuda_typerules, _cuda_types, _interface

from . import real
from .arrays import ndarray
from .cuda import ATTRIBUTES
from .functions import ufunc
from .machine import MACHINE, KernelFault, Specialisation
from .translate import Program
from .values import on_current_device

MAX_THREADS = ATTRIBUTES["MaxThreadsPerBlock"]
MAX_SHARED = ATTRIBUTES["MaxSharedMemoryPerBlock"]
STACK_BYTES = 64 * 1024 + 320  # not a power of two, so that the stacks fall on different cache lines

_stacks = np.frombuffer(mmap.mmap(-1, MAX_THREADS * STACK_BYTES, flags=mmap.MAP_PRIVATE), np.uint8)
_one_at_a_time = threading.Lock()
_program = functools.cache(Program)


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint * 3) for name in ("grid", "block")),
        *((name, ctypes.c_void_p) for name in ("args", "stacks")),
        *((name, ctypes.c_long) for name in ("stack_bytes", "static_bytes", "dynamic_bytes", "fibers")),
        ("fault", ctypes.c_char * 256),
    )


def take_over_jit():
    """Make the real `cupyx.jit` transpile with no device and launch here."""
    transpile_expression = _compile._transpile_expr_internal

    def with_real_ufuncs(expression, environment):
        result = transpile_expression(expression, environment)
        if isinstance(result, _compile.Constant) and isinstance(result.obj, ufunc):
            return _compile.Constant(result.obj.real)
        return result

    _compile._transpile_expr_internal = with_real_ufuncs
    _interface._JitRawKernel.__call__ = launch
    real.cupy._core._get_warpsize = lambda: 32
    real.cupy._core._full_mask = lambda: 0xFFFFFFFF
    real.cupy.cuda.device.get_compute_capability = lambda: "90"


def launch(kernel, grid, block, args, shared_mem=0, stream=None):
    MACHINE.require()
    grid, block = _dimensions(grid, "Grid"), _dimensions(block, "Block")
    if math.prod(block) > MAX_THREADS:
        raise ValueError(f"a block of {block} has more than {MAX_THREADS} threads")
    types = tuple(_ctype(kernel, value) for value in args)
    packed = [_pack(value, ctype) for value, ctype in zip(args, types, strict=True)]
    pointers = np.array([values.ctypes.data for values in packed], np.intp)
    with _one_at_a_time:
        specialisation = _specialise(kernel, types)
        program = _program(specialisation)
        if shared_mem < 0 or program.static_bytes + shared_mem > MAX_SHARED:
            raise ValueError(
                f"{program.static_bytes} static and {shared_mem} dynamic bytes of shared memory "
                f"do not fit in {MAX_SHARED}"
            )
        state = _Launch(
            *(grid, block, pointers.ctypes.data, _stacks.ctypes.data),
            *(STACK_BYTES, program.static_bytes, shared_mem, program.needs_fibers),
        )
        program.run(ctypes.byref(state))
        MACHINE.specialisations[specialisation] += 1
        MACHINE.count(launches=1)
    if state.fault:
        line, _, fault = state.fault.decode().partition(":")
        statement = specialisation.code.split("\n")[int(line) - 1].strip()
        raise KernelFault(f"{specialisation.name}: {fault}, at: {statement}")


def _dimensions(sizes, kind):
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise TypeError(f"the {kind.lower()} must be a tuple of 1 to 3 integers, not {sizes!r}")
    sizes = (*map(operator.index, sizes), 1, 1)[:3]
    limits = tuple(ATTRIBUTES[f"Max{kind}Dim{axis}"] for axis in "XYZ")
    if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=True)):
        raise ValueError(f"the {kind.lower()} {sizes} is empty or larger than {limits}")
    return sizes


def _ctype(kernel, value):
    if isinstance(value, ndarray):
        values = on_current_device(value)
        low, high = np.lib.array_utils.byte_bounds(values)
        return _cuda_types.CArray(values.dtype, values.ndim, values.flags.c_contiguous, high - low <= 1 << 31)
    if np.isscalar(value):
        return _cuda_typerules.get_ctype_from_scalar(kernel._mode, value)
    raise TypeError(f"{type(value)} is not supported for RawKernel")


def _pack(value, ctype):
    if isinstance(value, ndarray):
        return np.array([value.data.ptr, *value.shape, *value.strides], np.int64)
    return np.array(value, np.float32 if ctype.dtype == np.float16 else ctype.dtype)


def _specialise(kernel, types):
    if types not in kernel._cached_codes:
        kernel._cached_codes[types] = _compile.transpile(
            kernel._func, ['extern "C"', "__global__"], kernel._mode, types, _cuda_types.void
        )
    result = kernel._cached_codes[types]
    return Specialisation(result.func_name, tuple(map(str, types)), result.code, result.options)
