"""HDF5 files and Zarr stores, which hold a Cell Ranger matrix, an AnnData or plain arrays."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gpusel.errors import InputError, Name
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.formats import arrays, backing, h5ad, tenx
from gpusel.files.request import Request


def read(path: Path, request: Request) -> Dataset:
    with backing.opened(path) as root:
        members = {} if hasattr(root, "dtype") else {key: root[key] for key in root}
        if "obs" in members and "var" in members:
            return h5ad.read(path, root, request)
        for option in ("layer", "use_raw", "gene_column"):
            if getattr(request, option):
                raise InputError("it is not an AnnData, so leave out ", Name(option))
        if any(not hasattr(member, "dtype") and "barcodes" in member for member in members.values()):
            return tenx.read_h5(path, root, request)
        matrices = [key for key, member in members.items() if getattr(member, "ndim", 0) == 2]
        if not hasattr(root, "dtype") and "X" not in matrices and len(matrices) != 1:
            raise InputError(
                "it is neither a Cell Ranger matrix nor an AnnData, and has no array named 'X', only "
                f"{names.listing(members) or 'nothing'}; save the matrix as X"
            )
        key = "X" if "X" in matrices else "".join(matrices)
        if key == "X":
            X = backing.matrix(backing.backed(path, key, request.genes_in == "rows"), request)
            return arrays.named(X, {name: _array(member) for name, member in members.items() if name != "X"})
        genes_in, notes = arrays.orientation((root[key] if key else root).shape, request)
        return Dataset(backing.matrix(backing.backed(path, key, genes_in == "rows"), request), notes=notes)


def _array(element: Any) -> NDArray[Any] | None:
    """The values of a member that is a list, or None for a group, a scalar or another matrix."""
    if sum(length > 1 for length in getattr(element, "shape", ())) > 1 or not getattr(element, "shape", ()):
        return None
    if element.dtype.kind in "OS" and hasattr(element, "asstr"):
        return element.asstr("utf-8")[...].astype(str)
    return element[...].astype(object).astype(str) if element.dtype.kind == "T" else element[...]
