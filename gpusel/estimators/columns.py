"""What a selector's `transform` gives: some columns of X, in a container of the same kind."""

from typing import Any

import numpy as np

from gpusel.checks import is_a, is_anndata
from gpusel.engine.backends import Resources
from gpusel.engine.job import Tile, Window
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.engine.sources.memory import DenseSource, SparseSource
from gpusel.engine.steps import Fill, apply
from gpusel.engine.view import View, open_view
from gpusel.files.dataset import Dataset
from gpusel.inputs.matrix import Data, as_data
from gpusel.statistics.preparing import normalized, require_counts
from gpusel.statistics.scale import Samples
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import beside, namespace, on_device
from gpusel_kernels.blocks import Sparse, values_of
from gpusel_kernels.groups import Groups


def as_given(X: Any, data: Data, columns: Positions) -> Any:
    """Sparse data stays sparse, data on a GPU stays there, and a Dask array stays lazy."""
    source = data.matrix.source
    if is_a(X, "pandas", "DataFrame"):
        X = X.iloc[:, columns]
        if source.sparse:
            return X.sparse.to_coo().tocsr()
        return X.to_numpy(source.dtype, **({"na_value": np.nan} if source.dtype.kind == "f" else {}))
    if is_a(X, "polars", "DataFrame"):
        return X[:, columns.tolist()].to_numpy().reshape(len(X), len(columns))
    if isinstance(X, Dataset) or is_anndata(X):
        X = X.X
    if isinstance(source, DenseSource) and not isinstance(X, np.ndarray):
        X = source.block  # A tensor becomes an array.
    elif isinstance(source, SparseSource) and isinstance(X, Data):
        X = source.block.as_matrix()
    elif isinstance(X, Data) or (isinstance(source, OnDisk) and not isinstance(X, np.ndarray)):
        view = open_view(data.matrix, Resources("numpy"))
        return view.sparse(columns) if source.sparse and isinstance(source, OnDisk) else view.dense(columns)
    values = getattr(X, "data", None) if source.sparse and hasattr(X, "tocsr") else X
    with beside(values):
        if hasattr(X, "tocsr") and X.format not in ("csr", "csc"):
            X = (X.copy() if on_device(values) else X).tocsr()  # CuPy would sort the caller's matrix.
        return X[:, namespace(values).asarray(columns)]


def as_prepared(given: Any, view: View, target_sum: float | None, fills: Floats) -> Any:
    """What `as_given` gave, in float64, normalised by the totals of `view`, which has all genes, and filled."""
    given = given.compute() if is_a(given, "dask.array", "Array") else given
    if not given.shape[1]:
        return given
    narrow = open_view(as_data(given).matrix, Resources(), effort=0)
    if target_sum is not None:
        samples = Samples.in_view(view)
        require_counts(view, Groups.single(view.shape[0]), samples)
        narrow = normalized(narrow, samples.total, target_sum)
    source = narrow.matrix.source
    assert isinstance(source, DenseSource | SparseSource)
    with beside(values_of(source.block)):
        tile = Tile(source.block, Window.whole(source.shape))
        block = apply(narrow.then(Fill(fills)).steps, tile, view.backend.threads).block
        return type(given)(block.as_matrix()) if isinstance(block, Sparse) else block
