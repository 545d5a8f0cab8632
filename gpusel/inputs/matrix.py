"""From what a caller passes as X to a source with names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np

from gpusel.checks import is_a, is_anndata, is_frame, one_of
from gpusel.engine.sources.base import Source, check_2d
from gpusel.engine.sources.disk.layouts import Submatrix
from gpusel.engine.sources.disk.opening import on_disk
from gpusel.engine.sources.memory import DenseSource, SparseSource, corrupt
from gpusel.engine.view import Matrix
from gpusel.errors import InputError, InputTypeError, Name, Option
from gpusel.files.dataset import Dataset
from gpusel.inputs.frames import from_pandas, from_polars
from gpusel_kernels.arrays import beside, on_device
from gpusel_kernels.blocks import Sparse

MAX_LENGTH = 2_000_000_000
_DLPACK_CUDA = (2, 13)
"""DLPack's numbers for a GPU's own memory, and for managed memory."""


@dataclass(frozen=True)
class Data:
    matrix: Matrix
    annotations: Any = field(default_factory=dict)
    """Per-sample columns that `y` may name."""
    index: Any = None
    """The pandas index that a Series of labels is matched with."""


def as_data(
    X: Any,
    y: Any = None,
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    also: Sequence[Any] = (),
) -> Data:
    """If `y`, or a per-sample argument in `also`, names a column of a data frame, that is not a gene."""
    if isinstance(X, Data):
        return X
    if is_anndata(X):
        data = _from_anndata(X, layer, use_raw, gene_symbols)
    elif layer is not None or use_raw or gene_symbols is not None:
        raise InputTypeError(f"layer, use_raw and gene_symbols need an AnnData, not a {type(X).__name__}.")
    elif isinstance(X, Dataset):
        data = Data(Matrix(as_source(X.X), X.genes, X.samples, X.symbols), X.annotations, X.samples)
    elif is_frame(X):
        data = _from_frame(X, [name for name in (y, *also) if isinstance(name, str)])
    else:
        data = Data(Matrix(as_source(X)))
    for length, noun in zip(data.matrix.source.shape, ("samples (rows)", "genes (columns)"), strict=True):
        if not 0 < length <= MAX_LENGTH:
            raise InputError(Name("X"), f" has {length or 'no'} {noun}; it needs from 1 to {MAX_LENGTH:,}.")
    return data


def as_source(X: Any) -> Source:
    """A bare matrix, without a copy wherever its layout allows."""
    if isinstance(X, Source):
        return X
    if (stored := on_disk(X)) is not None:
        return stored
    if is_a(X, "dask.array", "Array"):
        from gpusel.engine.sources.dask.chunks import OnDask

        check_2d(X.shape)
        return OnDask(X, as_source)
    if any(is_a(X, module, "sparray", "spmatrix") for module in ("scipy.sparse", "cupyx.scipy.sparse")):
        return _from_sparse(X)
    if isinstance(X, str | PathLike):
        raise TypeError("X is a path. Read the file first: gpusel.read(path).")
    if is_a(X, "torch", "Tensor"):
        X = X.detach()
    if not on_device(X):
        if (
            hasattr(X, "__dlpack_device__")
            and not isinstance(X, np.ndarray)
            and X.__dlpack_device__()[0] in _DLPACK_CUDA
        ):
            import cupy

            with cupy.cuda.Device(X.__dlpack_device__()[1]):
                X = cupy.from_dlpack(X)
        elif np.ma.is_masked(X):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        else:
            X = np.asarray(X)
    if X.ndim == 0 and X.dtype == object:
        raise TypeError(f"X must be a matrix, a data frame or an AnnData, not a {type(X.item()).__name__}.")
    check_2d(X.shape)
    return DenseSource(X.view(np.uint8) if X.dtype == bool else X)


def _from_sparse(X: Any) -> Source:
    check_2d(X.shape)
    if X.format == "coo":
        for positions, length in zip((X.row, X.col), X.shape, strict=True):
            with beside(positions):
                if len(positions) != len(X.data) or (
                    len(positions) and not 0 <= positions.min() <= positions.max() < length
                ):
                    raise corrupt(f"each value needs an index from 0 to {length - 1:,}")
    if X.format not in ("csr", "csc"):
        with beside(getattr(X, "data", None)):
            X = (X.copy() if X.format == "coo" and on_device(X.data) else X).tocsr()
    if X.indices.dtype.kind != "i" or X.indptr.dtype.kind != "i":
        raise corrupt("its indices and indptr must be signed integers")
    data = X.data.view(np.uint8) if X.dtype == bool else X.data
    block = Sparse(data, X.indices, X.indptr, (int(X.shape[0]), int(X.shape[1])), X.format == "csc")
    return SparseSource(block, X.dtype == bool)


def _from_frame(frame: Any, named: list[str]) -> Data:
    is_pandas = is_a(frame, "pandas", "DataFrame")
    annotations = {}
    for name in dict.fromkeys(named):
        column = annotations[name] = frame[one_of("label column", name, list(frame.columns))]
        if len(column.shape) > 1:
            raise InputError(
                Name("X"), f" has {column.shape[1]} columns named {name!r}. Drop or rename all but one."
            )
        frame = frame.drop(columns=name) if is_pandas else frame.drop(name)
    source = as_source((from_pandas if is_pandas else from_polars)(frame))
    if is_pandas:
        return Data(Matrix(source, frame.columns, frame.index), annotations, frame.index)
    return Data(Matrix(source, np.array(frame.columns, dtype=object)), annotations)


def _backed_view(view: Any, layer: str | None, use_raw: bool) -> Source | None:
    """anndata would load the view's matrix, and has no public way to say which part of the file it is."""
    whole = view._adata_ref
    if use_raw and not whole.isbacked:
        return None
    source = on_disk(whole.raw.X if use_raw else whole.X if layer is None else whole.layers[layer])
    return source and Submatrix(source, view._oidx, slice(None) if use_raw else view._vidx)


def _loaded(column: Any) -> Any:
    """A column of `obs` or `var` as a pandas Series. `read_lazy` leaves them on disk, as xarray's arrays."""
    return column.to_series() if is_a(column, "xarray", "DataArray") else column


def _from_anndata(adata: Any, layer: str | None, use_raw: bool, gene_symbols: str | None) -> Data:
    if use_raw and layer is not None:
        raise InputError("Pass either ", Name("layer"), " or ", Option("use_raw", True), ", not both.")
    if use_raw and adata.raw is None:
        raise InputError(Option("use_raw", True), ", but the AnnData has no .raw.")
    holder = adata.raw if use_raw else adata
    if layer is not None:
        one_of("layer", layer, [k for k in adata.layers if k])
    X = _backed_view(adata, layer, use_raw) if adata.is_view else None
    if X is None:
        X = holder.X if layer is None else adata.layers[layer]
    if X is None:
        raise InputError("The AnnData has no .X; name a layer with ", Option("layer"), ".")
    matrix = Matrix(as_source(X), holder.var_names, adata.obs_names)
    if gene_symbols is not None:
        column = _loaded(holder.var[one_of("gene_symbols column", gene_symbols, list(holder.var.columns))])
        matrix = replace(matrix, genes=np.where(column.isna(), holder.var_names, column.astype(object)))
    return Data(matrix, adata.obs, adata.obs_names)
