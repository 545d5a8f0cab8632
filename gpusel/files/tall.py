"""The fast path for large, regular tables of up to some thousands of columns, through polars."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpusel.files.cells import Body

MIN_BYTES = 32 << 20  # Below this, importing polars costs more than it saves.
MAX_COLUMNS = 5000  # polars pays for each column in each chunk; `cells.parse` does not.


def parse(
    body: Body, path: Path | None, numeric: NDArray[np.bool_], missing: list[str]
) -> tuple[NDArray[Any], list[Any]] | None:
    """What `cells.parse` gives, or None if the table is one for `cells.parse` to read or refuse."""
    if body.end - body.start < MIN_BYTES or len(numeric) > MAX_COLUMNS or not find_spec("polars"):
        return None
    import polars as pl

    mapped = path and not isinstance(body.data, bytes) and not body.data[body.end :].strip()
    schema = {str(i): pl.Float64 if is_number else pl.String for i, is_number in enumerate(numeric)}
    try:
        frame = pl.read_csv(
            path if mapped else body.data[body.start : body.end],
            skip_lines=body.data[: body.start].count(b"\n") if mapped else 0,
            has_header=False,
            separator=body.separator,
            schema=schema,
            null_values=missing or None,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None
    columns = frame.get_columns()
    text = [column for column, is_number in zip(columns, numeric, strict=True) if not is_number]
    numbers = [column for column, is_number in zip(columns, numeric, strict=True) if is_number]
    # polars takes NA for a missing name, and fills blank and short lines with nulls.
    if not text or text[0].null_count() or text[0].str.starts_with("#").any():
        return None
    values = np.empty((frame.height, len(numbers)), order="F")

    def copy(position: int) -> None:
        values[:, position] = numbers[position].to_numpy()

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        if columns[-1].null_count():
            separators = sum(pool.map(lambda block: body.count(body.separator, block), body.blocks()))
            if separators != frame.height * (frame.width - 1):
                return None
        list(pool.map(copy, range(len(numbers))))
    arrays = (column.fill_null("").to_arrow().cast(pa.string()) for column in text)
    return values, [pc.utf8_trim_whitespace(array) for array in arrays]
