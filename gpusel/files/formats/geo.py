"""GEO series matrices."""

from dataclasses import replace

import numpy as np

from gpusel.files.dataset import Dataset
from gpusel.files.labels.sheet import SampleColumns
from gpusel.files.request import Request
from gpusel.files.source import Bytes
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.layout import records
from gpusel.files.tables.text import parse_table


def parse(data: Bytes, request: Request) -> Dataset:
    """Read the table, with each sample characteristic as an annotation."""
    start, end = data.find(b"!series_matrix_table_begin", 0), data.rfind(b"!series_matrix_table_end", 0)
    if not 0 <= start < end:
        raise ValueError("the series matrix is cut short before the end of its table; download it again")
    if data[start : min(end, start + (1 << 22))].strip().count(b"\n") < 2:
        raise ValueError("this series matrix has no values; use the series' supplementary file of counts")
    table = parse_table(data, request, start=start, end=end, id_columns=1)
    count = table.values.shape[1]
    columns: SampleColumns = {}
    for row in records(data[:start].decode(errors="replace"), "\t"):
        if not row or not row[0].startswith("!Sample_"):
            continue
        field = row[0].removeprefix("!Sample_")
        for sample, cell in enumerate(row[1 : count + 1]):
            name, value = field.removesuffix("_ch1"), cell
            if field.startswith("characteristics"):
                # Samples list their characteristics in any order, so each cell is filed under its own key.
                if ":" in cell:
                    name, value = cell.split(":", 1)
                    name += " (ch2)" * field.endswith("_ch2")
            elif name not in ("title", "source_name", "source_name_ch2"):
                break
            if value.strip():
                if name not in columns:
                    columns[name] = np.full(count, None, object)
                columns[name][sample] = value.strip()
    return to_dataset(replace(table, by_column=columns), replace(request, genes_in="rows"))
