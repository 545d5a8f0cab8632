"""The fast path for large, regular tables of up to some thousands of columns, through polars."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpusel.files.tables.parsing import Body

MIN_BYTES = 32 << 20  # Below this, importing polars costs more than it saves.
MAX_COLUMNS = 5000  # polars pays for each column in each chunk; `parsing.parse` does not.


def parse(
    body: Body, path: Path | None, numeric: NDArray[np.bool_], missing: list[str]
) -> tuple[NDArray[Any], list[Any]] | None:
    """What `parsing.parse` gives, or None if the table is one for `parsing.parse` to read or refuse."""
    if body.end - body.start < MIN_BYTES or len(numeric) > MAX_COLUMNS or not find_spec("polars"):
        return None
    if len(missing) > 1 or not numeric.any():
        return None
    import polars as pl

    mapped = path and not isinstance(body.data, bytes) and not body.data[body.end :].strip()
    numbers = {str(i) for i in np.flatnonzero(numeric)}
    schema = {name: pl.Float64 if name in numbers else pl.String for name in map(str, range(len(numeric)))}
    try:
        frame = pl.read_csv(
            path if mapped else body.data[body.start : body.end],
            skip_lines=body.data[: body.start].count(b"\n") if mapped else 0,
            has_header=False,
            separator=body.separator,
            schema=schema,
            null_values=dict.fromkeys(numbers, missing[0]) if missing else None,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None
    text = [frame[name] for name in schema if name not in numbers]
    # polars keeps comments, and fills blank and short lines with nulls.
    if not text or text[0].null_count() or text[0].str.starts_with("#").any():
        return None
    if frame[:, -1].null_count():
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            separators = sum(pool.map(lambda block: body.count(body.separator, block), body.blocks()))
        if separators != frame.height * (frame.width - 1):
            return None
    # NumPy asks for huge pages, so this is several times faster than polars' own conversion of a frame.
    values = np.empty((frame.height, len(numbers)), order="F")
    columns = (column for column in frame if column.name in numbers)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(lambda target, column: np.copyto(target, column.to_numpy()), values.T, columns))
    arrays = (column.fill_null("").to_arrow().cast(pa.string()) for column in text)
    return values, [pc.utf8_trim_whitespace(array) for array in arrays]
