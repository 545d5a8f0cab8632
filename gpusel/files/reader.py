"""`read`: choose the format, then attach the labels."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gpusel.errors import InputError, InputTypeError, Name, Option
from gpusel.files import formats
from gpusel.files.dataset import Dataset
from gpusel.files.source import reading

if TYPE_CHECKING:
    from gpusel.files.request import Request


def read(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    label_column: str | Literal[False] | None = None,
    sample_column: str | None = None,
    gene_column: str | None = None,
    value_column: str | None = None,
    worksheet: str | Iterable[str] | None = None,
    ignore_column: str | Iterable[str] | None = None,
    keep_column: str | Iterable[str] | None = None,
    absent: Literal["zero", "missing"] | None = None,
    na_class: bool = False,
    genes_in: Literal["rows", "columns"] | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    known_genes: Iterable[str] | None = None,
    annotations: str | Iterable[str] = (),
    backed: bool | None = None,
    memory_limit: float | str | None = None,
    n_threads: int | None = None,
) -> Dataset:
    """Read an expression file and its labels.

    Parameters
    ----------
    path : path
        A wide or long table (CSV, TSV, xlsx, Parquet), a GEO series matrix, GCT, ARFF, a 10x folder or
        .h5, .h5ad, .zarr, plain HDF5, GEMS .mat, .npy or .npz. It may also be a folder with one file a
        sample, or a pattern for such files, such as ``"rsem/*.genes.results"``.
    labels : path, optional
        A sample sheet, which is matched by name; or a CLS file, a file of one label a line or a .npy,
        which are matched by position.
    label_column : str or False, optional
        The column of the sheet, the file or its metadata that has the labels. False reads no labels.
    sample_column : str, optional
        The column that names the samples, in the sheet, the file or both.
    gene_column : str, optional
        The column that names the genes.
    value_column : str, optional
        The measure to read where a sample has several, such as "TPM", or STAR's "reverse".
    worksheet : str or iterable of str, optional
        The worksheets to read, of the file, the sample sheet or both.
    ignore_column : str or iterable of str, optional
        Columns or rows that are not genes, samples, names or labels.
    keep_column : str or iterable of str, optional
        Columns or rows that are genes or samples, whatever they look like.
    absent : {"zero", "missing"}, optional
        What a gene is in a sample whose file, or whose rows of a long table, do not list it.
    na_class : bool, default False
        Whether the label NA is a class. By default it marks a sample without a label.
    genes_in : {"rows", "columns"}, optional
        Where the genes are in a table or array.
    layer : str, optional
        The layer of an .h5ad to read in place of ``X``.
    use_raw : bool, default False
        Read ``raw.X`` of an .h5ad.
    gene_symbols : str, optional
        The per-gene column that has the symbols.
    known_genes : iterable of str, optional
        Gene names to expect, such as a model's. They settle where the genes are.
    annotations : str or iterable of str, optional
        Columns that describe the samples, and so are not genes if the table has them.
    backed : bool, optional
        Whether the matrix of an .h5ad, HDF5 or .npy file or a Zarr store stays on disk, to be streamed. By
        default it does if it is over 1 GiB or a quarter of the free memory, and a .npy always does.
    memory_limit : int or str, optional
        Such a matrix also stays on disk if it is over a quarter of this size, such as "2GB".
    n_threads : int, optional
        The most threads to parse with. By default, one a core.

    Returns
    -------
    Dataset
        Its `X` has shape (n_samples, n_genes), and its `notes` say what the reader decided.

    Raises
    ------
    ValueError
        If a file is damaged or ambiguous. The message names the file and the cause.
    OSError
        If a file cannot be opened.

    See Also
    --------
    example : The data set that ships with gpusel.

    Notes
    -----
    Values are neither filled nor normalised. Most files need no option. Where two readings fit, the error
    names both and the option that settles it.
    """
    from gpusel.engine.memory import parse_size
    from gpusel.files.labels.attaching import labelled
    from gpusel.files.request import Request
    from gpusel_kernels.threads import available_threads

    for name, value in (("path", path), ("labels", "" if labels is None else labels)):
        if not isinstance(value, str | os.PathLike):
            raise InputTypeError(Name(name), f" must be the path of a file, not {type(value).__name__}")
    for name, column in (
        ("label_column", None if label_column is False else label_column),
        ("sample_column", sample_column),
        ("gene_column", gene_column),
        ("value_column", value_column),
    ):
        if not isinstance(column, str | None):
            raise InputTypeError(Name(name), f" must be a column's name, not {column!r}")
    for name, word, words in (
        ("genes_in", genes_in, ("rows", "columns")),
        ("absent", absent, ("zero", "missing")),
    ):
        if word not in (None, *words):
            raise InputError(Name(name), f" must be {words[0]!r} or {words[1]!r}, not {word!r}")
    if backed not in (None, True, False):
        raise InputTypeError(Name("backed"), f" must be True, False or None, not {backed!r}")
    if n_threads is not None and n_threads < 1:
        raise InputError(Name("n_threads"), f" must be at least 1, not {n_threads!r}")
    path = Path(path).expanduser()
    request = Request(
        labels=None if labels is None else Path(labels).expanduser(),
        label_column=label_column or None,
        sample_column=sample_column,
        gene_column=gene_column,
        value_column=value_column,
        gene_symbols=gene_symbols,
        worksheet=_names(worksheet),
        ignore_column=_names(ignore_column),
        keep_column=_names(keep_column),
        annotations=_names(annotations),
        known_genes=_names(known_genes),
        absent=absent,
        na_class=na_class,
        genes_in=genes_in,
        layer=layer,
        use_raw=use_raw,
        backed=backed,
        memory_limit=None if memory_limit is None else parse_size(memory_limit),
        threads=n_threads or available_threads(),
    )
    request = _with_sheets(path, request)
    with reading(path):
        data = formats.read(path, request)
        _check(data)
    with reading(request.labels or path):
        return labelled(data, request, choose=label_column is not False)


def _names(value: str | Iterable[str] | None) -> tuple[str, ...]:
    return () if value is None else (value,) if isinstance(value, str) else tuple(map(str, value))


def _with_sheets(path: Path, request: "Request") -> "Request":
    """The request with its file of labels read, which helps to make sense of the matrix."""
    from gpusel.files.labels.sheet import read_sheets
    from gpusel.files.tables import workbook

    labels = request.labels
    workbook.check_names(request.worksheet, [path, labels])
    if labels is None:
        return request
    with reading(labels):
        formats.refuse_unread(labels)
        shared = workbook.is_workbook(labels) and labels.resolve() == path.resolve()
        taken = workbook.matrix(path, request.worksheet, shared).name if shared else None
        return replace(request, sheets=read_sheets(labels, request.worksheet, taken))


def _check(data: Dataset) -> None:
    """Refuse a matrix that is not one, or that its names do not fit."""
    X = data.X
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise InputError(f"it holds {X.dtype} values of shape {X.shape}; give a matrix of numbers")
    if hasattr(X, "check_format"):
        X.check_format(full_check=True)
    for name, axis in (("samples", 0), ("y", 0), ("train", 0), ("genes", 1), ("symbols", 1)):
        if (array := getattr(data, name)) is not None and array.shape != (X.shape[axis],):
            turned = array.shape == (X.shape[1 - axis],)
            fix = ("; if its genes are in rows, pass ", Option("genes_in", "rows")) if turned else ()
            raise InputError(
                f"its {name} of shape {array.shape} cannot go with a matrix of shape {X.shape}", *fix
            )
