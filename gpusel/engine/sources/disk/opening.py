"""From an object of NumPy, h5py, Zarr or anndata that stands for a matrix on disk, to its source."""

from typing import Any

from gpusel.checks import is_a
from gpusel.engine.sources.disk.layouts import DenseOnDisk, SparseOnDisk
from gpusel.engine.sources.disk.lost_chunks import check_chunks
from gpusel.engine.sources.disk.stores import Store, hdf5_store, mapped
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.errors import InputError, X, naming


def on_disk(matrix: Any) -> OnDisk | None:
    """The source for a matrix, or None if it is not in a file."""
    if (store := mapped(matrix)) is not None:
        return DenseOnDisk(str(getattr(matrix, "filename", None) or "the mapped file"), store)
    if is_a(matrix, "anndata.abc", "CSRDataset", "CSCDataset"):
        matrix = matrix.group
    if is_a(matrix, "h5py", "HLObject"):
        if not matrix:
            raise InputError(X, " is in an HDF5 file that has been closed. Keep it open during the call.")
        name = matrix.file.filename
    elif is_a(matrix, "zarr", "Array", "Group"):
        name = str(matrix.store_path).removeprefix("file://")
    else:
        return None
    with naming(name):
        return from_element(name, matrix)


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
    indptr = group["indptr"][...]
    if is_a(group, "zarr", "Group"):
        check_chunks(group, indptr)
    return SparseOnDisk(name, data, indices, indptr, shape, by_gene)


def _store(array: Any) -> Store:
    return hdf5_store(array) if is_a(array, "h5py", "Dataset") else Store(array)
