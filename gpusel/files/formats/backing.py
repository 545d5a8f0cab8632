"""Matrices in HDF5 files and Zarr stores: small ones are loaded, and large ones stay where they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gpusel.engine.memory import free_memory
from gpusel.engine.sources.disk.layouts import Submatrix
from gpusel.engine.sources.disk.opening import from_element, from_group
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.files.request import Request
from gpusel.files.source import optional

_LOADED_BYTES = 2**30


def _root(path: Path) -> Any:
    if path.is_dir():
        return optional("zarr", "zarr").open(path, mode="r")
    import h5py

    # Chunks are read in order, so a larger cache of them would only take memory.
    return h5py.File(path, "r", rdcc_nbytes=2**20)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The root of the file or store."""
    root = _root(path)
    try:
        yield root
    finally:
        if hasattr(root, "close"):
            root.close()


def stays(source: OnDisk, request: Request) -> bool:
    """Whether a matrix is left on disk."""
    if request.backed is not None:
        return request.backed
    room = min(free_memory(), request.memory_limit or 4 * _LOADED_BYTES)
    return source.nbytes > min(_LOADED_BYTES, room // 4)


def matrix(source: OnDisk, request: Request) -> Any:
    """The source itself if it stays on disk, and otherwise its values."""
    return source if stays(source, request) else source.in_memory()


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
        source = Submatrix(source, slice(None), genes)
    source.reopen = partial(backed_tenx, path.absolute(), key, genes=genes)
    return source
