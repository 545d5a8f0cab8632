"""NumPy's .npy and .npz, and SciPy's sparse .npz. Nothing is ever unpickled."""

from collections.abc import Mapping
from dataclasses import replace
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


def read(path: Path, request: Request) -> Dataset:
    """Map a .npy; load a .npz of `X` with any of `y`, `genes`, `samples`, `symbols` and `train`."""
    with path.open("rb") as file:
        magic = file.read(6)
        file.seek(0)
        if magic == b"\x93NUMPY":
            _refuse_pickle(file)
            return _unnamed(
                np.load(path, None if request.backed is False else "r", allow_pickle=False), request
            )
        if not magic.startswith(b"PK"):
            raise InputError("it is not a NumPy file; write it with numpy.save or numpy.savez")
        with np.load(file, allow_pickle=False) as stored:
            for name in stored.zip.namelist():
                if name.removesuffix(".npy") in ("X", *FIELDS) or len(stored) == 1:
                    with stored.zip.open(name) as member:
                        _refuse_pickle(member)
            if "format" in stored and "shape" in stored:
                from scipy.sparse import load_npz

                X = load_npz(path)
                return _unnamed(X if X.format in ("csr", "csc") else X.tocsr(), request)
            if "X" in stored:
                data = named(stored["X"].T if request.genes_in == "rows" else stored["X"], stored)
                unread = [name for name in stored if name not in ("X", *FIELDS)]
                note = f"Did not read {names.listing(unread)}; the other arrays that are read are {', '.join(FIELDS)}."
                return replace(data, notes=(note,)) if unread else data
            if len(stored) == 1:
                return _unnamed(stored[stored.files[0]], request)
            raise InputError(f"it has no array named 'X', only {stored.files}; save the matrix as X")


def _refuse_pickle(array: IO[bytes]) -> None:
    version = np.lib.format.read_magic(array)
    header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    if header(array)[2].hasobject:
        raise InputError("it holds pickled objects, which are unsafe to load; save names with .astype(str)")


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


def named(X: Any, stored: Mapping[str, NDArray[Any]]) -> Dataset:
    """A matrix with whichever of `FIELDS` are stored with it."""
    text: dict[str, Any] = {
        name: stored[name].astype(str) for name in ("genes", "samples", "symbols") if name in stored
    }
    y, train = stored.get("y"), stored.get("train")
    if y is not None:
        y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    if train is not None and not np.isin(train, (0, 1)).all():
        raise InputError("its 'train' is not a mask; save True or False for each sample")
    train = None if train is None else train.astype(bool)
    return Dataset(X, y=y, train=train, annotations={} if y is None else {"y": y}, **text)
