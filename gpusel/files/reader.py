"""`read`: choose the format, then attach the labels."""

import importlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gpusel.files.dataset import Dataset
from gpusel.files.source import extension, reading
from gpusel.files.tables import workbook

if TYPE_CHECKING:
    from gpusel.files.labels.sheet import Sheet

# The module that reads each extension; each has `read(path, request)`. Anything else is a text table.
FORMATS = {
    ".arff": "arff",
    ".gct": "gct",
    ".h5ad": "h5ad",
    ".mat": "gems",
    ".mtx": "tenx",
    **dict.fromkeys([".h5", ".hdf5", ".zarr"], "containers"),
    **dict.fromkeys([".npy", ".npz"], "arrays"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys(workbook.EXTENSIONS, "excel"),
}


def streams(path: Path) -> bool:
    """Whether the file's matrix can stay on disk."""
    return extension(path) == ".npy" or FORMATS.get(extension(path)) in ("h5ad", "containers")


def read(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    label_column: str | Literal[False] | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    known_genes: Iterable[str] | None = None,
    annotations: str | Iterable[str] = (),
    backed: bool | None = None,
    memory_limit: float | str | None = None,
) -> Dataset:
    """Read an expression file and its labels.

    Values are neither filled nor normalised.

    Parameters
    ----------
    path : path
        CSV, TSV or featureCounts text, a GEO series matrix, GCT or ARFF (all may be gzipped); xlsx,
        Parquet, a 10x folder or .h5, .h5ad, .zarr, plain HDF5, GEMS .mat, .npy or .npz.
    labels : path, optional
        A sample sheet, which is matched by name; or a CLS file, a file of one label a line or a .npy,
        which are matched by position.
    label_column : str or False, optional
        The column of the sheet, the file or its metadata that has the labels. It may be left out where
        only one can be meant. False reads no labels.
    genes_in : {"rows", "columns"}, optional
        Where the genes are in a table or array. Needed only where the names do not tell.
    layer : str, optional
        The layer of an .h5ad to read in place of ``X``.
    use_raw : bool, default False
        Read ``raw.X`` of an .h5ad.
    gene_symbols : str, optional
        The per-gene column that has the symbols.
    known_genes : iterable of str, optional
        Gene names to expect, such as a model's. They settle where the genes are.
    annotations : str or iterable of str, optional
        Columns of a table that hold numbers but no expression values, beside those that the reader knows.
    backed : bool, optional
        Whether the matrix of an .h5ad, HDF5 or .npy file or a Zarr store stays on disk, to be streamed. By
        default it does if it is over 1 GiB or a quarter of the free memory, and a .npy always does.
    memory_limit : int or str, optional
        Such a matrix also stays on disk if it is over a quarter of this size, such as "2GB".

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError
        If a file is damaged or ambiguous. The message names the file and the cause.
    OSError
        If a file cannot be opened.
    """
    from gpusel.engine.memory import parse_size
    from gpusel.files.labels.sheet import read_sheet
    from gpusel.files.request import Request

    for name, value in (("path", path), ("labels", "" if labels is None else labels)):
        if not isinstance(value, str | os.PathLike):
            raise TypeError(f"{name} must be the path of a file, not {type(value).__name__}")
    if not (label_column is None or label_column is False or isinstance(label_column, str)):
        raise TypeError(f"label_column must be a column's name or False, not {label_column!r}")
    if genes_in not in (None, "rows", "columns"):
        raise ValueError(f"genes_in must be 'rows' or 'columns', not {genes_in!r}")
    if backed not in (None, True, False):
        raise TypeError(f"backed must be True, False or None, not {backed!r}")
    limit = None if memory_limit is None else parse_size(memory_limit)
    path = Path(path).expanduser()
    if backed and not streams(path):
        raise ValueError(f"{path}: only .h5ad, HDF5, Zarr and .npy can stay on disk; leave out backed")
    module = FORMATS.get(extension(path), "tenx" if path.is_dir() else "delimited")
    if (layer or use_raw) and module not in ("h5ad", "containers"):
        raise ValueError(f"{path}: only .h5ad files have layers and raw values; leave out layer and use_raw")
    sheet = None
    if labels is not None:
        labels = Path(labels).expanduser()
        with reading(labels):
            sheet = read_sheet(labels)
    known = None if known_genes is None else [str(gene) for gene in known_genes] or None
    aside = (annotations,) if isinstance(annotations, str) else tuple(annotations)
    request = Request(
        sheet, label_column or None, genes_in, layer, use_raw, gene_symbols, known, backed, limit, aside
    )
    with reading(path):
        path.stat()
        data = importlib.import_module(f"gpusel.files.formats.{module}").read(path, request)
        _check(data)
    with reading(labels or path):
        return _labelled(data, sheet, label_column)


def _check(data: Dataset) -> None:
    """Refuse a matrix that is not one, or that its names do not fit."""
    X = data.X
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise ValueError(f"it holds {X.dtype} values of shape {X.shape}; give a matrix of numbers")
    if hasattr(X, "check_format"):
        X.check_format(full_check=True)
    for name, axis in (("samples", 0), ("y", 0), ("train", 0), ("genes", 1), ("symbols", 1)):
        if (array := getattr(data, name)) is not None and array.shape != (X.shape[axis],):
            turned = array.shape == (X.shape[1 - axis],)
            fix = "; if its genes are in rows, pass --genes-in rows (genes_in=)" * turned
            raise ValueError(
                f"its {name} of shape {array.shape} cannot go with a matrix of shape {X.shape}{fix}"
            )


def _labelled(data: Dataset, sheet: "Sheet | None", label_column: str | Literal[False] | None) -> Dataset:
    from gpusel.files.labels import choosing
    from gpusel.files.labels.sheet import match

    matched, notes = match(sheet, data.samples, data.X.shape[0]) if sheet else ({}, [])
    columns = {name: choosing.typed(column) for name, column in (data.annotations | matched).items()}
    data = choosing.without_copies(data, matched)
    y, name = None, None
    if label_column:
        name = choosing.named(columns, label_column)
    elif label_column is None and data.y is not None and not sheet:
        y = choosing.typed(data.y)
    elif label_column is None:
        name = choosing.obvious({key: columns[key] for key in matched or columns}, required=bool(sheet))
        if name is not None and len(matched) != 1:
            notes.append(f"Labels are from {name!r}.")
    if name is not None:
        y = columns[name]
        notes += choosing.check_spelling(y)
    return replace(data, y=y, annotations=columns, notes=(*data.notes, *notes))
