"""The stand-ins for CuPy's functions: checked against the real ones, worked out by NumPy."""

import contextlib
import functools
import sys
import types

import numpy as np

from . import real
from .arrays import DLPACK_CUDA, ndarray
from .machine import MACHINE
from .values import call, flushing, operands, poison, run, unwrap, unwrap_index, upload, wrap

# These answer on the host, from shapes, types and addresses.
HOST_FUNCTIONS = {
    *("can_cast", "iscomplexobj", "isfortran", "isrealobj", "isscalar", "may_share_memory", "ndim"),
    *("result_type", "shape", "shares_memory", "size"),
}


class ufunc:
    def __init__(self, real_ufunc, function):
        self.real, self._function, self.__name__ = real_ufunc, function, function.__name__

    def __call__(self, *args, **kwargs):
        for name in kwargs.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments: CuPy's ufuncs take no `{name}`")
        return run(flushing(self._function, self.real.nin), operands(args), kwargs)

    def __reduce__(self):
        return offer, (self.__name__,)

    def __getattr__(self, name):
        if name not in ("accumulate", "at", "outer", "reduce", "reduceat"):
            return getattr(self.real, name)
        real_method, method = getattr(self.real, name), getattr(self._function, name)

        def checked(*args, **kwargs):
            # The real method raises NotImplementedError for an unsupported ufunc before it uses an argument.
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                real_method(*[None] * len(args))
            if name == "at":
                args = (
                    args[0],
                    tuple(wrap(i) if np.ndim(i) else i for i in unwrap_index(args[1])[0]),
                    *args[2:],
                )
            return call(name, real_method, method, args, kwargs)

        return checked


def offer(name, real_module=real.cupy, module=np):
    """Return the stand-in for a name that a CuPy module shares with its NumPy twin."""
    theirs, ours = getattr(real_module, name), getattr(module, name)
    if type(theirs) is real.cupy.ufunc:
        return ufunc(theirs, ours)
    if theirs is ours or type(theirs) in (int, float):
        return theirs
    if not callable(theirs) or isinstance(theirs, type):
        raise AttributeError(name)

    def function(*args, **kwargs):
        if name in HOST_FUNCTIONS:
            return ours(*(x._values if isinstance(x, ndarray) else x for x in args), **kwargs)
        result = call(name, theirs, ours, args, kwargs)
        if module is np.linalg and name == "eigh":
            return result[0], wrap(np.asfortranarray(unwrap(result[1])), keep_order=True)  # as cuSOLVER does
        return result

    function.__name__ = function.__qualname__ = name
    function.__module__ = real_module.__name__
    return function


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    if isinstance(obj, list | tuple) and obj and all(isinstance(part, ndarray) for part in obj):
        obj = wrap(np.array(unwrap(list(obj))))
    if not isinstance(obj, ndarray):
        MACHINE.count(synchronisations=int(blocking))
        return upload(np.array(obj, copy=None, ndmin=ndmin), dtype, order or "K")
    copy = True if copy or obj._device != MACHINE.require() else None
    options = {"dtype": dtype, "copy": copy, "order": order or "K", "ndmin": ndmin}
    return run(np.array, (obj,), options, any_device=True, keep_order=True)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order, blocking=blocking)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out, blocking) if isinstance(a, ndarray) else np.asarray(a, order=order)


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def empty_like(*args, **kwargs):
    made = offer("empty_like")(*args, **kwargs)
    poison(made._values)
    return made


def from_dlpack(array, /, *, device=None, copy=None):
    if array.__dlpack_device__()[0] != DLPACK_CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy. Use `cupy.array` instead.")
    shared = array.__dlpack__(stream=1).emulated
    return shared.copy("K") if copy else shared.view()


def get_array_module(*args):
    sparse = sys.modules["cupyx.scipy.sparse"]
    return sys.modules["cupy"] if any(isinstance(x, ndarray) or sparse.issparse(x) for x in args) else np


def as_strided(x, shape=None, strides=None):
    values = unwrap(x, any_device=True)
    return wrap(np.lib.stride_tricks.as_strided(values, shape, strides))


def syrk(trans, a, out, alpha=1.0, beta=0.0, lower=False):
    """As in cuBLAS, only one triangle of `out` is written."""
    assert a.dtype == out.dtype and a.flags.forc and out.flags.forc
    values, target = {"N": unwrap(a), "T": unwrap(a).T}[trans], unwrap(out)
    triangle = np.tri(len(values), dtype=bool)
    np.copyto(target, alpha * values @ values.T + beta * target, where=triangle if lower else triangle.T)
    return out


def empty_pinned(shape, dtype=float, order="C"):
    MACHINE.require()
    return poison(np.empty(shape, dtype, order))


def zeros_pinned(shape, dtype=float, order="C"):
    MACHINE.require()
    return np.zeros(shape, dtype, order)


def like(make):
    return lambda a, dtype=None: make(a.shape, dtype or a.dtype, "F" if a.flags.fnc else "C")


def alloc_pinned_memory(size):
    return memoryview(empty_pinned(size, np.uint8))


def scatter(name):
    return lambda a, slices, value: offer(name).at(a, slices, value)


def _draws(generator, names):
    """NumPy's random numbers, which are not the ones that a device draws from the same seed."""

    def draw(name, *args, dtype=None, **kwargs):
        drawn = run(getattr(generator, name), args, kwargs)
        return drawn if dtype is None else drawn.astype(dtype)

    return {name: functools.partial(draw, name) for name in names.split()}


_MODERN = "integers poisson random standard_normal uniform"
_LEGACY = "choice normal permutation poisson rand randint randn seed standard_normal uniform"
RANDOM = {
    "default_rng": lambda seed=None: types.SimpleNamespace(**_draws(np.random.default_rng(seed), _MODERN)),
    "RandomState": lambda seed=None: types.SimpleNamespace(**_draws(np.random.RandomState(seed), _LEGACY)),
    **_draws(np.random.RandomState(), f"{_LEGACY} random"),
}
