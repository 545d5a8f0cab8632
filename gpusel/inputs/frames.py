"""The values of a data frame: a view if it is one piece of memory, else a source that stacks its columns."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.checksum import QUICK_BYTES, checksum
from gpusel.engine.job import GENES, Window
from gpusel.engine.sources.base import LocalSource
from gpusel.errors import InputTypeError, X, Y
from gpusel_kernels.arrays import Array
from gpusel_kernels.threads import available_threads, parallel, shares, worthwhile


class _Columns(LocalSource):
    """A column is a NumPy view, or the frame's own column, which is converted only while it is read."""

    def __init__(self, columns: list[Any], dtype: np.dtype[Any], convert: Callable[[Any], Array]) -> None:
        super().__init__((len(columns[0]), len(columns)), dtype, GENES)
        self._columns, self._convert = columns, convert

    def contents(self, quick: bool) -> Hashable:
        backend = Backend("numpy", available_threads())
        windows = self.split(Window.whole(self.shape), GENES, 2**20)
        if quick and self.stored * self.dtype.itemsize > QUICK_BYTES:
            windows = windows[:: max(len(windows) // 8, 1)]
        return tuple(checksum(self.read(window, backend)) for window in windows)

    def read(self, window: Window, backend: Backend) -> Array:
        rows, columns = window.rows, self._columns[window.columns]
        block = np.empty((window.length(1), window.length(0)), dtype=self.dtype)

        def stack(genes: slice) -> None:
            parts = [c[rows] if isinstance(c, np.ndarray) else self._convert(c[rows]) for c in columns[genes]]
            np.concatenate(parts, out=block[genes].ravel(), casting="unsafe")

        threads = worthwhile(backend.threads, 16 * window.length(0))
        parallel(stack, shares(len(columns), threads), threads)
        return block.T


def _not_numbers(column: object, dtype: object) -> TypeError:
    return InputTypeError(
        f"Column {column!r} of ",
        X,
        f" holds {dtype} values, not numbers. Drop it, or pass its name as ",
        Y,
        ".",
    )


def from_pandas(frame: Any) -> Any:
    import pandas as pd

    dtypes = frame.dtypes
    kinds = dtypes.unique()
    for dtype in kinds:
        if dtype.kind not in "biuf":
            raise _not_numbers(next(name for name, own in dtypes.items() if own == dtype), dtype)
    if frame.empty:
        return np.empty(frame.shape)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in kinds):
        return frame.sparse.to_coo().tocsc()
    plain = all(isinstance(dtype, np.dtype) for dtype in kinds)
    if (
        plain
        and len(kinds) == 1
        and np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy())
    ):
        return frame.to_numpy()
    columns = [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in frame.items()]
    common = np.result_type(*kinds) if plain else np.dtype(np.float64)
    return _Columns(columns, common, lambda part: pd.Series(part).to_numpy(dtype=np.float64, na_value=np.nan))


def from_polars(frame: Any) -> Any:
    import polars as pl

    dtypes = frame.dtypes
    kinds = set(dtypes)
    for dtype in kinds:
        if not (dtype.is_numeric() or dtype == pl.Boolean):
            raise _not_numbers(frame.columns[dtypes.index(dtype)], dtype)
    if frame.is_empty():
        return np.empty(frame.shape)
    floats = kinds <= {pl.Float32, pl.Float64}
    columns = [c.to_numpy() if floats and c.n_chunks() == 1 and not c.has_nulls() else c for c in frame]
    common = np.dtype(np.float32 if kinds == {pl.Float32} else np.float64)
    return _Columns(columns, common, lambda part: part.cast(pl.Float64).to_numpy())
