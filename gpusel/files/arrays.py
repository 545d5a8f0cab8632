"""NumPy's .npy and .npz, and SciPy's sparse .npz. Nothing is ever unpickled."""

from pathlib import Path
from typing import Any

import numpy as np

from gpusel.files.dataset import Dataset
from gpusel.files.request import Request


def read(path: Path, request: Request) -> Dataset:
    """Map a .npy; load a .npz of `X` with any of `y`, `genes`, `samples`, `symbols` and `train`."""
    with path.open("rb") as file:
        magic = file.read(6)
        if magic == b"\x93NUMPY":
            return _unnamed(np.load(path, mmap_mode="r", allow_pickle=False), request)
        if not magic.startswith(b"PK"):
            raise ValueError("it is not a NumPy file; write it with numpy.save or numpy.savez")
        file.seek(0)
        with np.load(file, allow_pickle=False) as stored:
            if "format" in stored and "shape" in stored:
                from scipy.sparse import load_npz

                X = load_npz(path)
                return _unnamed(X if X.format in ("csr", "csc") else X.tocsr(), request)
            if "X" in stored:
                return _named(stored, request)
            if len(stored) == 1:
                return _unnamed(stored[stored.files[0]], request)
            raise ValueError(f"it has no array named 'X', only {stored.files}; save the matrix as X")


def _unnamed(X: Any, request: Request) -> Dataset:
    if X.ndim != 2:
        raise ValueError(f"it has shape {X.shape}; give a matrix")
    genes_in = request.orientation_by_size(X.shape)
    notes = () if request.genes_in else (f"Genes are in {genes_in}.",)
    return Dataset(X.T if genes_in == "rows" else X, notes=notes)


def _named(stored: Any, request: Request) -> Dataset:
    X = stored["X"].T if request.genes_in == "rows" else stored["X"]
    text: dict[str, Any] = {
        name: stored[name].astype(str) for name in ("genes", "samples", "symbols") if name in stored
    }
    y, train = stored.get("y"), stored.get("train")
    if y is not None:
        y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    if train is not None and not np.isin(train, (0, 1)).all():
        raise ValueError("its 'train' is not a mask; save True or False for each sample")
    train = None if train is None else train.astype(bool)
    return Dataset(X, y=y, train=train, annotations={} if y is None else {"y": y}, **text)
