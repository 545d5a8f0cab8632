"""The passage of values between emulated devices and NumPy, which does the work."""

import numpy as np

from . import real
from .cuda import synchronize
from .machine import MACHINE

NUMBERS = (int, float, complex, np.number, np.bool_)

# Functions and methods, by name.
VIEWS = {"broadcast_to", "expand_dims", "moveaxis", "reshape", "squeeze", "swapaxes", "transpose"}
SYNCHRONISING = {
    *("argwhere", "bincount", "compress", "extract", "flatnonzero", "histogram", "intersect1d", "nanargmax"),
    *("nanargmin", "nanmax", "nanmin", "nonzero", "setdiff1d", "trim_zeros", "union1d", "unique"),
    *("unique_all", "unique_counts", "unique_inverse", "unique_values"),
}
FLUSHING = {"amax", "amin", "count_nonzero", "max", "mean", "min", "nanmax", "nanmin", "sum"}
HOST_PARAMETERS = ("axis", "minlength", "newshape", "shape")


class Resident:
    """NumPy values on a device. `array_class`, a subclass, gives them CuPy's interface."""

    __slots__ = ("__weakref__", "_device", "_values")
    array_class: type


def buffer_of(values):
    while getattr(values, "base", None) is not None:
        values = values.base
    return values


def wrap(result, keep_order=False):
    """Make device arrays of NumPy's results. New ones are in C order, as CuPy's are."""
    if isinstance(result, tuple | list):
        parts = [wrap(part, keep_order) for part in result]
        return getattr(result, "_make", type(result))(parts)
    if not isinstance(result, (np.ndarray, np.generic, *NUMBERS)):
        return result
    values = np.asarray(result)
    device = MACHINE.owner(buffer_of(values))
    if device is None:
        if values.dtype.char not in "?bBhHiIlLqQefdFD":
            raise ValueError(f"Unsupported dtype {values.dtype}")
        if not values.flags.owndata or not (keep_order or values.flags.c_contiguous):
            values = values.copy("K" if keep_order else "C")
        device = MACHINE.allocate(values)
    array = object.__new__(Resident.array_class)
    array._values, array._device = values, device
    return array


def on_current_device(array):
    if array._device != MACHINE.require():
        raise ValueError(
            f"The device where the array resides ({array._device}) "
            f"is different from the current device ({MACHINE.current.device})"
        )
    return array._values


def unwrap(value, any_device=False):
    """Give NumPy the values behind device arrays, and refuse arrays on the host."""
    if isinstance(value, Resident):
        return value._values if any_device else on_current_device(value)
    if type(value) in (tuple, list):
        return type(value)(unwrap(part, any_device) for part in value)
    if hasattr(type(value), "__array__") and not isinstance(value, np.generic):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def run(function, args, kwargs, *, any_device=False, keep_order=False):
    """Call a NumPy function on device arrays. A device gives no floating-point warnings."""
    with np.errstate(all="ignore"):
        result = function(*unwrap(args, any_device), **{k: unwrap(v, any_device) for k, v in kwargs.items()})
    for given in (kwargs.get("out"), *args):
        if isinstance(given, Resident) and given._values is result:
            return given
    return wrap(result, keep_order)


def flushing(function, inputs):
    """Make a function read float32 subnormals as 0 in its first `inputs` arguments, as CuPy's kernels do."""

    def flush(x):
        if getattr(x, "dtype", None) != np.float32:
            return x
        tiny = (abs(x) < np.finfo(np.float32).smallest_normal) & (x != 0)
        return np.where(tiny, x * 0, x) if tiny.any() else x

    return lambda *args, **kwargs: function(*map(flush, args[:inputs]), *args[inputs:], **kwargs)


def call(name, real_function, function, args, kwargs):
    """Check a call against the real function's signature, and have NumPy's function do the work."""
    given = real.bind(real_function, *args, **kwargs)
    for parameter, value in given.items():
        parts = value if isinstance(value, tuple | list) else [value]
        if parameter in HOST_PARAMETERS and any(isinstance(part, Resident) for part in parts):
            raise TypeError(f"{name}(): `{parameter}` must be on the host")
        if parameter in ("a", "x", "x1", "x2") and parts is value:
            raise TypeError(f"{name}(): `{parameter}` must be a cupy.ndarray, not {type(value)}")
    if name in ("sort", "argsort"):
        if given.get("kind") not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        kwargs = kwargs if given.get("kind") else {**kwargs, "kind": "stable"}
    if name in FLUSHING or (name == "astype" and np.dtype(given["dtype"]) != np.float32):
        function = flushing(function, 1)
    sized_by_values = (name == "where" and len(given) == 1) or isinstance(given.get("repeats"), Resident)
    if name in SYNCHRONISING or sized_by_values:
        synchronize()
    keep_order = "order" in given or name.endswith("_like") or name in ("asfortranarray", "astype", "copy")
    return run(function, args, kwargs, any_device=name in VIEWS, keep_order=keep_order)


def poison(values):
    """Fill new memory with values that spoil any result that reads them."""
    kind = values.dtype.kind
    values.fill(np.iinfo(values.dtype).max // 7 * 5 if kind in "iu" else np.nan if kind in "fc" else True)
    return values


def upload(values, dtype=None, order="K"):
    values = np.array(values, dtype=dtype, order=order)
    array = wrap(values.astype(values.dtype.newbyteorder("="), copy=False), keep_order=True)
    MACHINE.count(uploads=1, uploaded_bytes=values.nbytes)
    return array


def operands(values):
    """Refuse anything but device arrays and scalars, as CuPy's ufuncs do."""
    for value in values:
        if not isinstance(value, (Resident, *NUMBERS)):
            raise TypeError(f"Unsupported type {type(value)}")
    return tuple(values)


def unwrap_index(index):
    """Return the index for NumPy, and whether it picks by array. CuPy takes host arrays here."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, slice):
            part = slice(
                *(int(x) if isinstance(x, Resident) else x for x in (part.start, part.stop, part.step))
            )
        elif isinstance(part, list | np.ndarray):
            part = upload(part, None if np.size(part) else np.intp)
        if isinstance(part, Resident):
            part = on_current_device(part)
            if part.dtype == bool:
                synchronize()
        parts.append(part)
    return tuple(parts), any(isinstance(part, np.ndarray) for part in parts)
