"""Cell Ranger's folders and .h5 files, versions 2 and 3 onwards."""

import io
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.formats import backing
from gpusel.files.names import Texts
from gpusel.files.request import Request
from gpusel.files.source import contents, extension
from gpusel.files.tables.layout import lines, split


def read(path: Path, request: Request) -> Dataset:
    """Read a Matrix Market file with the two lists beside it, as a CSR matrix of cells x genes."""
    from scipy.io import mminfo, mmread
    from threadpoolctl import threadpool_limits

    matrices = sorted(p for p in path.iterdir() if extension(p) == ".mtx") if path.is_dir() else [path]
    # GEO puts the sample's accession before each of the three names.
    prefixes = {matrix.name.rpartition("matrix.mtx")[0] for matrix in matrices}
    if len(prefixes) != 1:
        found = names.listing(matrix.name for matrix in matrices) or "none"
        raise InputError(
            f"a 10x folder has one matrix.mtx, and this has {found}; give the path of the matrix"
        )
    folder, prefix = matrices[0].parent, prefixes.pop()
    barcodes, features = _rows(folder, prefix, "barcodes"), _rows(folder, prefix, "features", "genes")
    text = contents(matrices[0])[:]
    if b"\0" in text or not text.endswith(b"\n"):
        text = text.replace(b"\0", b"?") + b"\n"  # Either can crash SciPy's parser.
    shape = mminfo(io.BytesIO(text))[:2]
    # Cell Ranger writes genes x cells, and some other tools cells x genes.
    turned = not (0 <= len(features) - shape[0] <= 1 and 0 <= len(barcodes) - shape[1] <= 1)
    n_genes, n_cells = shape[::-1] if turned and 0 <= len(features) - shape[1] <= 1 else shape
    with threadpool_limits(request.threads, "scipy"):
        X = mmread(io.BytesIO(text), spmatrix=False)
    X = sparse.csr_matrix(X.T if (n_genes, n_cells) == shape else X)
    ids, *others = _columns(features, n_genes)
    symbols, kinds = others[0] if others else ids, others[1] if others[1:] else None
    return _genes_only(X, _columns(barcodes, n_cells)[0], ids, symbols, kinds)


def _rows(folder: Path, prefix: str, *stems: str) -> list[list[str]]:
    for stem, suffix, gz in product(stems, (".tsv", ".txt", ".csv"), (".gz", "")):
        if (file := folder / f"{prefix}{stem}{suffix}{gz}").exists():
            return [split(line, "," if suffix == ".csv" else "\t") for *_, line in lines(contents(file))]
    raise InputError(f"{prefix}{stems[0]}.tsv is missing; put it beside the matrix")


def _columns(rows: list[list[str]], count: int) -> list[Texts]:
    """The columns of a list of `count` names, without the header and row numbers that R and pandas add."""
    if len(rows) == count + 1 and names.headed(rows[0], rf"|{names.ANY_ID}|x|0|v\d|cellbarcodes?").any():
        rows = rows[1:]
    columns = [np.array(column, object) for column in zip(*rows, strict=True)]
    return columns[1:] if columns[1:] and names.counts_rows(columns[0]) else columns


def read_h5(path: Path, root: Any, request: Request) -> Dataset:
    """Read the matrix of the open file as a CSR matrix of cells x genes."""
    groups = [group for group in root.values() if not hasattr(group, "dtype") and "barcodes" in group]
    if len(groups) != 1:
        raise InputError("it is not a Cell Ranger matrix of one genome")
    group = groups[0]
    X = backing.matrix(backing.backed_tenx(path, group.name), request)
    fields = (
        ["features/id", "features/name", "features/feature_type"]
        if "features" in group
        else ["genes", "gene_names"]
    )
    return _genes_only(X, *(group[name].asstr("utf-8")[()] for name in ["barcodes", *fields]))


def _genes_only(X: Any, barcodes: Texts, ids: Texts, symbols: Texts, kinds: Texts | None = None) -> Dataset:
    """The gene expression features, without antibodies, guides or peaks."""
    if loaded := sparse.issparse(X):
        X.check_format(full_check=True)
    if X.shape != (len(barcodes), len(ids)):
        raise InputError(
            f"its matrix has {X.shape[0]:,} cells and {X.shape[1]:,} features, but it names {len(barcodes):,} "
            f"({names.listing(barcodes, 1)}) and {len(ids):,} ({names.listing(ids, 1)}); remove any header "
            "line from those lists, and use the files of one run"
        )
    if kinds is None or (genes := kinds == "Gene Expression").all() or not genes.any():
        return Dataset(X, ids, barcodes, symbols)
    note = f"Left out {(~genes).sum():,} features of type {names.listing(np.unique(kinds[~genes]))}."
    X = X[:, genes] if loaded else X.reopen(genes=genes)
    return Dataset(X, ids[genes], barcodes, symbols[genes], notes=(note,))
