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


class _FrameSource(LocalSource):
    """A column is a NumPy view, or the frame's own column, which is converted only while it is read."""

    def __init__(self, columns: list[Any], dtype: np.dtype[Any], convert: Callable[[Any], Array]) -> None:
        super().__init__((len(columns[0]), len(columns)), dtype, GENES)
        self._columns, self._convert = columns, convert
        self._plain = all(isinstance(column, np.ndarray) for column in columns)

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
            parts = columns[genes]
            if not self._plain or window.length(0) < self.shape[0]:
                parts = [c[rows] if isinstance(c, np.ndarray) else self._convert(c[rows]) for c in parts]
            np.concatenate(parts, out=block[genes].ravel(), casting="unsafe")

        threads = worthwhile(backend.threads, 16 * window.length(0))
        parallel(stack, shares(len(columns), threads), threads)
        return block.T


def _not_numbers(column: object, dtype: object) -> TypeError:
    advice = f" holds {dtype} values, not numbers. Drop it, or pass its name as "
    return InputTypeError(f"Column {column!r} of ", X, advice, Y, ".")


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
    if plain and len(kinds) == 1:
        # The two ends settle it for most frames of separate columns, at no cost for each of them.
        ends = [frame.iloc[:1, column].to_numpy() for column in (0, -1)]
        if ends[0].base is ends[1].base and np.may_share_memory(frame.iloc[:1].to_numpy(), ends[0]):
            return frame.to_numpy()
    # The public way makes a Series of each column, which takes far longer.
    if hasattr(frame, "_iter_column_arrays"):
        columns = list(frame._iter_column_arrays())
    else:
        columns = [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in frame.items()]
    common = np.result_type(*kinds) if plain else np.dtype(np.float64)
    return _FrameSource(
        columns, common, lambda part: pd.Series(part).to_numpy(dtype=np.float64, na_value=np.nan)
    )


def from_polars(frame: Any) -> Any:
    import polars as pl

    dtypes = frame.dtypes
    kinds = set(dtypes)
    for dtype in kinds:
        if not (dtype.is_numeric() or dtype == pl.Boolean):
            raise _not_numbers(frame.columns[dtypes.index(dtype)], dtype)
    if frame.is_empty():
        return np.empty(frame.shape)
    viewable = {pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}
    columns = frame.get_columns()
    common = np.dtype(np.float32 if kinds == {pl.Float32} else np.float64)
    if kinds <= viewable and all(column.n_chunks() == 1 and not column.has_nulls() for column in columns):
        columns = [column.to_numpy() for column in columns]
        common = np.result_type(*{column.dtype for column in columns})
    return _FrameSource(columns, common, lambda part: part.cast(pl.Float64).to_numpy())
