"""Cell Ranger's folders and .h5 files, versions 2 and 3 onwards."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.formats import backing
from gpusel.files.request import Request
from gpusel.files.source import contents, extension
from gpusel.files.tables.layout import lines


def read(path: Path, request: Request) -> Dataset:
    """Read the gene expression features as a CSR matrix of cells x genes."""
    X, barcodes, ids, symbols, kinds = (
        _h5(path, request) if extension(path) in (".h5", ".hdf5") else _folder(path)
    )
    if loaded := sparse.issparse(X):
        X.check_format(full_check=True)
    if X.shape != (len(barcodes), len(ids)):
        raise ValueError(
            f"its matrix has {X.shape[0]:,} cells and {X.shape[1]:,} features, but it names "
            f"{len(barcodes):,} and {len(ids):,}; use the files of one run"
        )
    if kinds is None or (genes := kinds == "Gene Expression").all() or not genes.any():
        return Dataset(X, ids, barcodes, symbols)
    note = f"Left out {(~genes).sum():,} features of type {names.listing(np.unique(kinds[~genes]))}."
    X = X[:, genes] if loaded else X.reopen(genes=genes)
    return Dataset(X, ids[genes], barcodes, symbols[genes], notes=(note,))


def _folder(path: Path) -> tuple[Any, ...]:
    from scipy.io import mmread

    # GEO puts the sample's accession before each of the three names.
    matrices = sorted(p for p in path.iterdir() if extension(p) == ".mtx") if path.is_dir() else [path]
    prefixes = {matrix.name.rpartition("matrix.mtx")[0] for matrix in matrices}
    if len(prefixes) != 1:
        found = names.listing(matrix.name for matrix in matrices) or "none"
        raise ValueError(
            f"a 10x folder has one matrix.mtx, and this has {found}; give the path of the matrix"
        )
    folder, prefix = matrices[0].parent, prefixes.pop()

    def columns(*stems: str) -> list[NDArray[Any]]:
        for file in (folder / f"{prefix}{stem}.tsv{gz}" for stem in stems for gz in (".gz", "")):
            if file.exists():
                rows = [line.split("\t") for *_, line in lines(contents(file))]
                return [np.array(column, object) for column in zip(*rows, strict=True)]
        raise ValueError(f"{prefix}{stems[0]}.tsv is missing; put it beside the matrix")

    barcodes, features = columns("barcodes")[0], columns("features", "genes")
    text = contents(matrices[0])[:]
    if b"\0" in text or not text.endswith(b"\n"):
        text = text.replace(b"\0", b"?") + b"\n"  # Either can crash SciPy's parser.
    X = sparse.csr_matrix(mmread(io.BytesIO(text), spmatrix=False).T)
    return X, barcodes, features[0], features[:2][-1], features[2] if len(features) > 2 else None


def _h5(path: Path, request: Request) -> tuple[Any, ...]:
    import h5py

    with h5py.File(path, "r") as file:
        groups = [group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group]
        if len(groups) != 1:
            raise ValueError("it is not a Cell Ranger matrix of one genome")
        group = groups[0]
        X = backing.matrix(backing.backed_tenx(path, group.name), request)
        fields = ["genes", "gene_names", None]
        if "features" in group:
            fields = ["features/id", "features/name", "features/feature_type"]
        return X, *(group[name].asstr("utf-8")[()] if name else None for name in ["barcodes", *fields])
