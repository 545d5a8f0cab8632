"""The stand-in for `cupyx.scipy.sparse`: parts on the device, worked on by SciPy."""

import numpy as np
import scipy.sparse

from . import real
from .cuda import synchronize
from .values import unwrap, unwrap_index, upload, wrap

REAL = real.MODULES["cupyx.scipy.sparse"]
PARTS = {
    "csr": ("data", "indices", "indptr"),
    "csc": ("data", "indices", "indptr"),
    "coo": ("data", "row", "col"),
}
IN_PLACE = ("eliminate_zeros", "sort_indices", "sum_duplicates")


class _Sparse:
    __array_priority__ = 101
    ndim = 2

    def __init__(self, arg1, shape=None, dtype=None, copy=False):
        if scipy.sparse.issparse(arg1):
            self._adopt(arg1.asformat(self.format).astype(dtype or arg1.dtype, copy=False), upload)
            return
        if isinstance(arg1, list | np.ndarray):
            raise ValueError("Unsupported initializer format")
        if isinstance(arg1, tuple) and not np.isscalar(arg1[0]):
            synchronize()  # to check the indices
        made = self._twin(_to_scipy(arg1), shape=shape, dtype=dtype, copy=copy)
        self._adopt(made, wrap)

    def _adopt(self, matrix, move):
        if matrix.dtype.char not in "?fdFD":
            raise ValueError(f"cupyx.scipy.sparse does not support dtype {matrix.dtype}")
        self.shape = matrix.shape
        for name in PARTS[self.format]:
            setattr(self, name, move(getattr(matrix, name)))

    def _assemble(self, parts):
        matrix = self._twin(self.shape, dtype=self.dtype)
        if self.format == "coo":
            matrix.data, matrix.coords, matrix.has_canonical_format = parts[0], tuple(parts[1:]), False
        else:
            matrix.data, matrix.indices, matrix.indptr = parts
        return matrix

    def _parts(self):
        return [getattr(self, name) for name in PARTS[self.format]]

    dtype = property(lambda self: self.data.dtype)
    device = property(lambda self: self.data.device)
    nnz = size = property(lambda self: self.data.size)
    T = property(lambda self: self.transpose())

    def get(self, stream=None):
        return self._assemble([part.get() for part in self._parts()])

    def __getattr__(self, name):
        if name.startswith("_") or name in PARTS[self.format] or not hasattr(self._real, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name in ("has_canonical_format", "has_sorted_indices"):
            synchronize()
            return getattr(_to_scipy(self), name)
        return lambda *args, **kwargs: self._call(name, *args, **kwargs)

    def _call(self, name, *args, **kwargs):
        real.bind(getattr(self._real, name), self, *args, **kwargs)
        if name in ("__matmul__", "__rmatmul__", "dot") and self.format != "coo":
            self.sum_duplicates()  # CuPy does this to the caller's matrix
        matrix = _to_scipy(self)
        if name not in ("sort_indices", "transpose") and not matrix.has_canonical_format:
            matrix = matrix.copy()  # SciPy merges duplicates within the buffers; CuPy makes new ones
        with np.errstate(all="ignore"):
            result = getattr(matrix, name)(*_to_scipy(args), **kwargs)
        if name in IN_PLACE:
            self._adopt(matrix, wrap)
        if result is matrix:
            return self
        return result if name in ("getnnz", "count_nonzero") and np.isscalar(result) else _from_scipy(result)

    def __getitem__(self, index):
        if self.format == "coo":
            raise TypeError(f"{type(self).__name__!r} object is not subscriptable")
        index, _ = unwrap_index(index)
        synchronize()  # to size the result
        return _from_scipy(_to_scipy(self)[index if len(index) > 1 else index[0]])

    def __repr__(self):
        return f"<emulated {type(self).__name__} of shape {self.shape} with {self.nnz} stored values>"


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "matmul", "rmatmul", "neg", "abs"):
    setattr(_Sparse, f"__{_name}__", lambda self, *args, name=f"__{_name}__": self._call(name, *args))


def _to_scipy(value):
    if isinstance(value, _Sparse):
        return value._assemble(unwrap(value._parts()))
    if type(value) in (tuple, list):
        return type(value)(map(_to_scipy, value))
    if scipy.sparse.issparse(value):
        raise TypeError(f"Unsupported type {type(value)}")
    return unwrap(value)


def _from_scipy(result):
    if not scipy.sparse.issparse(result):
        return wrap(result)
    matrix = object.__new__(NAMES[type(result).__name__])
    matrix._adopt(result, wrap)
    return matrix


def _function(name):
    def function(*args, **kwargs):
        real.bind(getattr(REAL, name), *args, **kwargs)
        return _from_scipy(getattr(scipy.sparse, name)(*_to_scipy(args), **kwargs))

    return function


def _names():
    names = {"issparse": lambda x: isinstance(x, _Sparse), "hstack": _function("hstack")}
    names |= {"isspmatrix": lambda x: isinstance(x, names["spmatrix"]), "vstack": _function("vstack")}
    for kind in ("matrix", "array"):
        base = names[f"sp{kind}"] = type(f"sp{kind}", (_Sparse,), {"__module__": REAL.__name__})
        for layout in PARTS:
            if hasattr(REAL, name := f"{layout}_{kind}"):
                members = {
                    "format": layout,
                    "_real": getattr(REAL, name),
                    "_twin": getattr(scipy.sparse, name),
                }
                names[name] = type(name, (base,), {"__module__": REAL.__name__, **members})
    for layout in PARTS:
        names[f"isspmatrix_{layout}"] = lambda x, name=f"{layout}_matrix": isinstance(x, names[name])
    return {name: value for name, value in names.items() if hasattr(REAL, name)}


NAMES = _names()
