"""Parquet tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpusel.files.dataset import Dataset
from gpusel.files.labels.columns import categorical
from gpusel.files.request import Request
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.margins import annotation_columns
from gpusel.files.tables.table import Table, Values
from gpusel.files.tables.text import numbers_as_text
from gpusel_kernels.threads import available_threads, parallel

_BATCH = 256  # One call into Arrow converts at most this many columns.


def read(path: Path, request: Request) -> Dataset:
    """Read a table, with a pandas index as its first column."""
    with pq.ParquetFile(path, memory_map=True) as file:
        # Arrow's pool has a thread a core, and cannot be bounded for one call.
        table = file.read(use_threads=request.threads >= available_threads())
        ranged = b'"kind": "range"' in (table.schema.metadata or {}).get(b"pandas", b"")[:1000]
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
    if ranged:  # pandas stores an index of consecutive numbers as its bounds alone.
        bounds = table.schema.pandas_metadata["index_columns"][0]
        numbers = np.arange(bounds["start"], bounds["stop"], bounds["step"])
        if (bounds["name"] is not None or numbers[:2].tolist() != [0, 1]) and len(
            numbers
        ) == table.num_rows > 1:
            text.append((str(bounds["name"] or ""), numbers.astype(str).astype(object)))
    ids = max(len(index), 1)
    for i in [*index, *(i for i in np.flatnonzero(~numeric).tolist() if i not in index)]:
        cells = table.column(i).cast(pa.string()).fill_null("").to_numpy()
        text.append(("" if header[i].startswith("__index_level_") else header[i], cells))
    kept = np.flatnonzero(numeric)
    single = all(types[i] == pa.float32() for i in kept)
    values: Values = np.empty((table.num_rows, len(kept)), np.float32 if single else np.float64, order="F")

    def copy(first: int) -> None:
        row = 0
        for batch in table.select(kept[first : first + step].tolist()).to_batches():
            block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            values[row : row + len(block), first : first + step] = block
            row += len(block)

    step = max(1, min(_BATCH, (1 << 18) // max(table.num_rows, 1)))
    parallel(copy, range(0, len(kept), step), request.threads)
    data = to_dataset(
        Table(values, header[numeric], text, flaws=numbers_as_text(text, ids, request)), request
    )
    categories = {}
    for name in data.annotations:
        if name in header and pa.types.is_dictionary((column := table.column(name)).type):
            order = column.combine_chunks().dictionary.cast(pa.string()).to_pylist()
            categories[name] = categorical(data.annotations[name], order)
    return replace(data, annotations=data.annotations | categories)
