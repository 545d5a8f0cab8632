"""The values of a data frame: a view if it is one piece of memory, else a source that copies it in tiles."""

from typing import Any

import numpy as np

from gpusel.engine.in_memory import SlicedSource
from gpusel.engine.job import GENES, Window


def _not_numbers(column: object, dtype: object) -> TypeError:
    return TypeError(
        f"Column {column!r} of X holds {dtype} values, not numbers. Drop it, or pass its name as y."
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
    common = np.result_type(*kinds) if plain else np.dtype(np.float64)
    options = {} if plain else {"na_value": np.nan}

    def get(window: Window) -> Any:
        return frame.iloc[window.rows, window.columns].to_numpy(dtype=common, **options)

    return SlicedSource(frame.shape, common, GENES, get)


def from_polars(frame: Any) -> Any:
    import polars as pl

    dtypes = frame.dtypes
    kinds = set(dtypes)
    for dtype in kinds:
        if not (dtype.is_numeric() or dtype == pl.Boolean):
            raise _not_numbers(frame.columns[dtypes.index(dtype)], dtype)
    common = pl.Float32 if kinds == {pl.Float32} else pl.Float64

    def get(window: Window) -> Any:
        part = frame[window.rows, window.columns]
        return (part if kinds == {common} else part.cast(common)).to_numpy()

    return SlicedSource(frame.shape, np.dtype(np.float32 if common == pl.Float32 else np.float64), GENES, get)
