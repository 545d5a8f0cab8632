"""NumPy's .npy and .npz, and SciPy's sparse .npz. Nothing is ever unpickled."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gpusel.engine.sources.disk.opening import on_disk
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.request import Axis, Request

FIELDS = ("y", "genes", "samples", "symbols", "train")
_PICKLED = "it holds pickled objects, which are unsafe to load; save names and labels with .astype(str)"


def read(path: Path, request: Request) -> Dataset:
    """Map a .npy, or load a .npz that holds one matrix, or `X` with arrays that describe it."""
    with path.open("rb") as file:
        magic = file.read(6)
        file.seek(0)
        if magic == b"\x93NUMPY":
            if _is_pickle(file):
                raise InputError(_PICKLED)
            X = np.load(path, None if request.backed is False else "r", allow_pickle=False)
            return _unnamed(X, request)
        if not magic.startswith(b"PK"):
            raise InputError("it is not a NumPy file; write it with numpy.save or numpy.savez")
        with np.load(file, allow_pickle=False) as stored:
            if "format" in stored and "shape" in stored:
                from scipy.sparse import load_npz

                X = load_npz(path)
                return _unnamed(X if X.format in ("csr", "csc") else X.tocsr(), request)
            pickled = {name for name in stored if _is_pickle(stored.zip.open(f"{name}.npy"))}
            if pickled & {"X", *FIELDS} or len(pickled) == len(stored):
                raise InputError(_PICKLED)
            if "X" in stored:
                X = stored["X"].T if request.genes_in == "rows" else stored["X"]
                others = {name: None if name in pickled else stored[name] for name in stored if name != "X"}
                return named(X, others)
            if len(stored) == 1:
                return _unnamed(stored[stored.files[0]], request)
            raise InputError(f"it has no array named 'X', only {stored.files}; save the matrix as X")


def _is_pickle(array: IO[bytes]) -> bool:
    version = np.lib.format.read_magic(array)
    header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    return header(array)[2].hasobject


def backed(path: Path, strides: tuple[int, ...]) -> OnDisk:
    """The matrix of a .npy, turned to have these strides, as a source that another process can reopen."""
    X = np.load(path, mmap_mode="r", allow_pickle=False)
    source = on_disk(X if X.strides == strides else X.T)
    assert source is not None
    source.reopen = partial(backed, path.absolute(), strides)
    return source


def orientation(shape: tuple[int, ...], request: Request) -> tuple[Axis, tuple[str, ...]]:
    """Where the genes of an array without names are, and a note if that had to be worked out."""
    if len(shape) != 2:
        raise InputError(f"it has shape {shape}; give a matrix")
    genes_in = request.orientation_by_size(shape)
    return genes_in, () if request.genes_in else (f"Genes are in {genes_in}.",)


def _unnamed(X: Any, request: Request) -> Dataset:
    genes_in, notes = orientation(X.shape, request)
    return Dataset(X.T if genes_in == "rows" else X, notes=notes)


def named(X: Any, stored: Mapping[str, NDArray[Any] | None]) -> Dataset:
    """A matrix with the arrays that are stored with it: `FIELDS`, and any with one value a sample.

    An array that could not be read is None.
    """
    arrays = {
        name: array.astype(str) if array.dtype.kind == "S" else array
        for name, array in stored.items()
        if array is not None
    }
    genes, samples, symbols = (
        arrays.pop(name).astype(str) if name in arrays else None for name in ("genes", "samples", "symbols")
    )
    if (train := arrays.pop("train", None)) is not None:
        if not np.isin(train, (0, 1)).all():
            raise InputError("its 'train' is not a mask; save True or False for each sample")
        train = train.astype(bool)
    if "y" in arrays:
        arrays["y"] = arrays["y"].ravel()
    annotations = {name: array for name, array in arrays.items() if array.shape == X.shape[:1]}
    unread = [name for name in stored if name not in (*FIELDS, *annotations)]
    notes = (f"Did not read {names.listing(unread)}.",) if unread else ()
    return Dataset(X, genes, samples, symbols, arrays.get("y"), notes, train, annotations)
