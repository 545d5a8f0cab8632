"""HDF5 files and Zarr stores, which hold a Cell Ranger matrix, an AnnData or plain arrays."""

from dataclasses import replace
from pathlib import Path
from typing import Any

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
        element = root[key] if key else root
        if key == "X":
            fields = {name: _array(members[name]) for name in arrays.FIELDS if name in members}
            genes_in, data = request.genes_in, arrays.named(None, fields)
        else:
            genes_in, notes = arrays.orientation(element.shape, request)
            data = Dataset(None, notes=notes)
        return replace(data, X=backing.matrix(backing.backed(path, key, genes_in == "rows"), request))


def _array(element: Any) -> Any:
    if element.dtype.kind in "OS" and hasattr(element, "asstr"):
        return element.asstr("utf-8")[...].astype(str)
    return element[...].astype(object).astype(str) if element.dtype.kind == "T" else element[...]
