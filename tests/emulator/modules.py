"""Assemble the stand-in modules and put them in the place of CuPy's."""

import importlib.machinery
import sys
import types

import numpy as np
import scipy.special

from . import cuda, functions, kernels, real, sparse
from .arrays import ndarray
from .machine import MACHINE


def replace_cupy():
    kernels.take_over_jit()
    for name in real.MODULES:
        # The transpiler still imports from cupyx.jit and from CuPy's private modules.
        if not name.startswith(("cupy._", "cupyx.jit")):
            del sys.modules[name]
    _add_cupy()
    _add_cuda()
    _add_cupyx()


def _add_cupy():
    pool = cuda.MemoryPool()
    _module(
        "cupy",
        twin=np,
        ndarray=ndarray,
        asanyarray=functions.asarray,
        is_available=lambda: MACHINE.device_count > 0,
        get_default_memory_pool=lambda: pool,
        get_default_pinned_memory_pool=lambda: types.SimpleNamespace(free_all_blocks=lambda: None),
        **_take(real.cupy, "__version__ _environment"),
        **_take(functions, "array asarray asnumpy empty empty_like from_dlpack get_array_module ufunc"),
    )
    _module("cupy.linalg", twin=np.linalg)
    _module("cupy.random", **functions.RANDOM)
    _module("cupy.cublas", syrk=functions.syrk)
    _module("cupy.lib")
    _module("cupy.lib.stride_tricks", as_strided=functions.as_strided)


def _add_cuda():
    theirs = real.cupy.cuda
    _module(
        "cupy.cuda",
        is_available=lambda: MACHINE.device_count > 0,
        get_device_id=cuda.RUNTIME["getDevice"],
        alloc_pinned_memory=functions.alloc_pinned_memory,
        **_take(cuda, "Device Event Stream get_current_stream get_elapsed_time"),
    )
    _module("cupy.cuda.runtime", **cuda.RUNTIME, **_take(theirs.runtime, "CUDARuntimeError"))
    _module("cupy.cuda.nvrtc", getSupportedArchs=lambda: (75, 80, 86, 89, 90, 100, 120))
    _module("cupy.cuda.memory", **_take(theirs.memory, "OutOfMemoryError"))
    _module("cupy.cuda.driver", **_take(theirs.driver, "CUDADriverError"))
    _module("cupy.cuda.compiler", **_take(theirs.compiler, "CompileException"))
    _module("cupy.cuda.device", Device=cuda.Device, get_device_id=cuda.RUNTIME["getDevice"])
    _module("cupy.cuda.stream", **_take(cuda, "Event Stream get_current_stream get_elapsed_time"))


def _add_cupyx():
    _module(
        "cupyx",
        empty_like_pinned=functions.like(functions.empty_pinned),
        zeros_like_pinned=functions.like(functions.zeros_pinned),
        scatter_add=functions.scatter("add"),
        **_take(real.cupyx, "errstate geterr seterr jit"),
        **_take(functions, "empty_pinned zeros_pinned"),
    )
    _module("cupyx.scipy")
    _module("cupyx.scipy.special", twin=scipy.special)
    _module("cupyx.scipy.sparse", **sparse.NAMES)


def _take(source, names):
    return {name: getattr(source, name) for name in names.split()}


def _module(name, twin=None, **members):
    """Register a module with `members`, and with whatever else the real one shares with its NumPy `twin`."""
    parent, _, child = name.rpartition(".")
    theirs = real.MODULES.get(name)
    module = sys.modules[name] = types.ModuleType(name)

    def find(attribute):
        if attribute.startswith("_") or not hasattr(theirs, attribute):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        try:
            found = functions.offer(attribute, theirs, twin)
        except AttributeError:
            raise AttributeError(f"{name}.{attribute} is not emulated: add it to tests/emulator") from None
        return vars(module).setdefault(attribute, found)

    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    vars(module).update(members, __getattr__=find, __spec__=spec, __path__=[])
    if parent:
        setattr(sys.modules[parent], child, module)
