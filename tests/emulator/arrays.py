"""The stand-in for `cupy.ndarray`."""

import operator
import sys
import types

import numpy as np

from . import real
from .cuda import Device
from .machine import MACHINE
from .values import (
    Resident,
    buffer_of,
    call,
    flushing,
    on_current_device,
    operands,
    poison,
    run,
    unwrap,
    unwrap_index,
    upload,
    wrap,
)

DLPACK_CUDA = 2


class ndarray(Resident):
    """An array on an emulated device. Indices out of range raise here; on a device they wrap around."""

    __module__ = "cupy"
    __slots__ = ()
    __array_priority__ = 100
    __hash__ = None
    __class_getitem__ = classmethod(types.GenericAlias)

    def __new__(cls, shape, dtype=float, memptr=None, strides=None, order="C"):
        if memptr is not None or strides is not None:
            raise NotImplementedError("the emulator makes no arrays from raw pointers")
        return wrap(poison(np.empty(shape, dtype, order)), keep_order=True)

    def __init__(self, *args, **kwargs):
        """Take any arguments, as CuPy's does: AnnData's views pass theirs on."""

    @property
    def device(self):
        return Device(self._device)

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._values.ctypes.data, device=self.device, device_id=self._device)

    @property
    def base(self):
        return None if self._values.base is None else wrap(buffer_of(self._values))

    def get(self, stream=None, order="C", out=None, blocking=True):
        MACHINE.count(downloads=1, downloaded_bytes=self.nbytes, synchronisations=int(blocking))
        if out is None:
            return self._values.copy(order)
        self._check_host_twin(out)
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        self._check_host_twin(arr)
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        MACHINE.count(uploads=1, uploaded_bytes=self.nbytes)
        self._values[...] = arr

    def _check_host_twin(self, values):
        if not isinstance(values, np.ndarray) or values.dtype != self.dtype:
            raise TypeError(f"expected a numpy.ndarray of {self.dtype}")
        if values.shape != self.shape:
            raise ValueError(f"Shape mismatch: {self.shape} on the device, {values.shape} on the host")

    def copy(self, order="C"):
        return wrap(self._values.copy(order), keep_order=True)

    def view(self, dtype=None, type=None):
        array = object.__new__(type or ndarray)
        array._values, array._device = self._values.view(dtype or self.dtype), self._device
        return array

    def __getitem__(self, index):
        index, picks = unwrap_index(index)
        if not picks and not any(part is ... for part in index):
            index += (...,)  # a single element is a view too
        return wrap(unwrap(self, any_device=not picks)[index])

    def __setitem__(self, index, value):
        index, picks = unwrap_index(index)
        if picks and isinstance(value, list | np.ndarray):
            value = upload(value)
        with np.errstate(all="ignore"):
            on_current_device(self)[index] = unwrap(*operands([value]))

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return repr(self._values)

    def __reduce__(self):
        return upload, (self.get(order="A"),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, function, method, *inputs, **kwargs):
        if function in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal):
            # NumPy makes a 0-d array of a scalar on the left of a comparison.
            inputs = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        kwargs = {name: value[0] if name == "out" else value for name, value in kwargs.items()}
        return getattr(getattr(sys.modules["cupy"], function.__name__), method)(*inputs, **kwargs)

    def __array_function__(self, function, kinds, args, kwargs):
        module = sys.modules.get(function.__module__.replace("numpy", "cupy", 1))
        ours = getattr(module, function.__name__, function)
        if ours is function or not all(issubclass(kind, ndarray) for kind in kinds):
            return NotImplemented
        return ours(*args, **kwargs)

    @property
    def __cuda_array_interface__(self):
        return {**self._values.__array_interface__, "stream": 1}

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return types.SimpleNamespace(emulated=self)  # not a capsule, so only the stand-in can take it


def _method(name):
    real_method, method = getattr(real.cupy.ndarray, name), getattr(np.ndarray, name)
    return lambda *args, **kwargs: call(name, real_method, method, args, kwargs)


def _on_host(name):
    return lambda self, *args: getattr(self.get(), name)(*args)


def _operator(function, reflected=False):
    def apply(self, *others):
        if any(_takes_over(other) for other in others):
            return NotImplemented
        return run(function, operands((*others, self) if reflected else (self, *others)), {})

    return apply


def _takes_over(other):
    """Tell whether `other`, such as a sparse matrix or a Dask array, handles operators itself."""
    return not isinstance(other, ndarray | np.ndarray | np.generic) and hasattr(other, "__array_priority__")


def _add_members():
    members = {}
    for name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
        members[name] = property(operator.attrgetter(f"_values.{name}"))
    for name in ("T", "mT", "real", "imag"):
        members[name] = property(lambda self, name=name: wrap(getattr(self._values, name)))
    for name in ("item", "tolist", "tobytes", "__bool__", "__int__", "__float__", "__format__"):
        members[name] = _on_host(name)
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        members[f"__{name}__"] = _operator(flushing(getattr(operator, name), 2))
    for name in (
        *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
        *("and", "or", "xor", "lshift", "rshift"),
    ):
        function = flushing(getattr(operator, f"__{name}__"), 2)
        members[f"__{name}__"] = _operator(function)
        members[f"__r{name}__"] = _operator(function, reflected=True)
        members[f"__i{name}__"] = _operator(getattr(operator, f"__i{name}__"))
    for name in set(dir(real.cupy.ndarray)) - set(dir(ndarray)) - set(members):
        if name[0] != "_" and callable(getattr(np.ndarray, name, None)):
            members[name] = _method(name)
    for name, member in members.items():
        setattr(ndarray, name, member)


_add_members()
Resident.array_class = ndarray
