"""Parquet tables."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpusel.files.dataset import Dataset
from gpusel.files.request import Request
from gpusel.files.tables.axes import annotation_columns, refuse_numbers_as_text, to_dataset
from gpusel.files.tables.margins import Table

_BATCH = 256  # Columns converted by one call into Arrow.


def read(path: Path, request: Request) -> Dataset:
    """Read a table, with a pandas index as its first column."""
    with pq.ParquetFile(path, memory_map=True) as file:
        table = file.read()
    header = np.array(table.column_names, object)
    types = table.schema.types
    kinds = {kind: pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in set(types)}
    numeric = np.array([kinds[kind] for kind in types], bool) & ~annotation_columns(header, request)
    # pandas stores its index last, and lists it in metadata that is slow to parse for a wide table.
    index = []
    if table.num_columns and types[-1] not in (pa.float32(), pa.float64()):
        stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
        index = [table.schema.get_field_index(name) for name in stored if isinstance(name, str)]
        numeric[index] = False
    text = []
    for i in [*index, *(i for i in np.flatnonzero(~numeric).tolist() if i not in index)]:
        cells = table.column(i).cast(pa.string()).fill_null("").to_numpy()
        text.append(("" if header[i].startswith("__index_level_") else header[i], cells))
    refuse_numbers_as_text(text[max(len(index), 1) :], text, request)
    kept = np.flatnonzero(numeric)
    single = all(types[i] == pa.float32() for i in kept)
    values = np.empty((table.num_rows, len(kept)), np.float32 if single else np.float64, order="F")

    def copy(first: int) -> None:
        row = 0
        for batch in table.select(kept[first : first + step].tolist()).to_batches():
            block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            values[row : row + len(block), first : first + step] = block
            row += len(block)

    step = max(1, min(_BATCH, (1 << 18) // max(table.num_rows, 1)))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(copy, range(0, len(kept), step)))
    return to_dataset(Table(values, header[numeric], text), request)
