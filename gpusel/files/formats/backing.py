"""Matrices in HDF5 files and Zarr stores: small ones are loaded, and large ones stay where they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gpusel.engine.memory import free_memory
from gpusel.engine.sources.disk.layouts import Subset
from gpusel.engine.sources.disk.opening import from_element, from_group
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.files.request import Request
from gpusel.files.source import optional

_LOADED_BYTES = 2**30


def _root(path: Path) -> Any:
    if path.is_dir():
        return optional("zarr", "zarr").open(path, mode="r")
    import h5py

    return h5py.File(path, "r")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The root of the file or store."""
    root = _root(path)
    try:
        yield root
    finally:
        if hasattr(root, "close"):
            root.close()


def stays(element: Any, request: Request) -> bool:
    """Whether an array, or a group with a sparse matrix, is left on disk."""
    if request.backed is not None:
        return request.backed
    arrays = [element] if hasattr(element, "dtype") else [element["data"], element["indices"]]
    room = min(free_memory(), request.memory_limit or 4 * _LOADED_BYTES)
    return bool(sum(array.nbytes for array in arrays) > min(_LOADED_BYTES, room // 4))


def backed(path: Path, key: str, transposed: bool = False) -> OnDisk:
    """The matrix at `key`, or the root itself. The file is open for as long as the matrix is referred to."""
    root = _root(path)
    source = from_element(str(path), root[key] if key else root, transposed)
    source.reopen = partial(backed, path.absolute(), key, transposed)
    return source


def backed_tenx(path: Path, key: str, genes: Any = None) -> OnDisk:
    """Cell Ranger stores genes x cells by column, which is cells x genes by row."""
    group = _root(path)[key]
    n_genes, n_cells = map(int, group["shape"][()])
    source = from_group(str(path), group, (n_cells, n_genes), by_gene=False)
    if genes is not None:
        source = Subset(source, slice(None), genes)
    source.reopen = partial(backed_tenx, path.absolute(), key, genes=genes)
    return source
