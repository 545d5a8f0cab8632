"""From an object of NumPy, h5py, Zarr or anndata that stands for a matrix on disk, to its source."""

import sys
from typing import Any

from gpusel.engine.sources.disk.layouts import DenseOnDisk, SparseOnDisk
from gpusel.engine.sources.disk.stores import Store, hdf5_store, mapped, naming
from gpusel.engine.sources.disk.streaming import OnDisk


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` for a library that we do not import: if nobody has, the value cannot be one of its own."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def on_disk(X: Any) -> OnDisk | None:
    """The source for X, or None if X is not in a file."""
    if (store := mapped(X)) is not None:
        return DenseOnDisk(str(getattr(X, "filename", None) or "the mapped file"), store)
    if is_a(X, "anndata.abc", "CSRDataset") or is_a(X, "anndata.abc", "CSCDataset"):
        X = X.group
    if is_a(X, "h5py", "HLObject"):
        if not X:
            raise ValueError("X is in an HDF5 file that has been closed. Keep it open during the call.")
        name = X.file.filename
    elif is_a(X, "zarr", "Array") or is_a(X, "zarr", "Group"):
        name = str(X.store_path).removeprefix("file://")
    else:
        return None
    with naming(name):
        return from_element(name, X)


def from_element(name: str, element: Any, transposed: bool = False) -> OnDisk:
    """An HDF5 or Zarr array, or a group in AnnData's sparse layout."""
    if hasattr(element, "dtype"):
        return DenseOnDisk(name, _store(element), transposed)
    attributes = element.attrs
    form = attributes.get("encoding-type", attributes.get("h5sparse_format", ""))
    form = (form.decode() if isinstance(form, bytes) else form).removesuffix("_matrix")
    if form not in ("csr", "csc"):
        raise ValueError(
            f"{element.name!r} is a group, but not a sparse matrix; pass the matrix, such as its X"
        )
    n_samples, n_genes = map(int, attributes["shape" if "shape" in attributes else "h5sparse_shape"])
    return from_group(name, element, (n_samples, n_genes), form == "csc")


def from_group(name: str, group: Any, shape: tuple[int, int], by_gene: bool) -> OnDisk:
    data, indices = _store(group["data"]), _store(group["indices"])
    return SparseOnDisk(name, data, indices, group["indptr"][...], shape, by_gene)


def _store(array: Any) -> Store:
    return hdf5_store(array) if is_a(array, "h5py", "Dataset") else Store(array)
