"""GEO series matrices."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.request import Request
from gpusel.files.source import Bytes
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.layout import find_layout, split
from gpusel.files.tables.text import parse_table


def parse(data: Bytes, request: Request) -> Dataset:
    """Read the table, with each sample characteristic as an annotation."""
    start, end = data.find(b"!series_matrix_table_begin", 0), data.rfind(b"!series_matrix_table_end", 0)
    if not 0 <= start < end:
        raise InputError("the series matrix is cut short before the end of its table; download it again")
    if data[start : min(end, start + (1 << 22))].strip().count(b"\n") < 2:
        raise InputError("this series matrix has no values; use the series' supplementary file of counts")
    table = parse_table(data, request, start=start, end=end, id_columns=1)
    # Any text column past the ids is a sample that the caller set aside.
    header = find_layout(data, start).header[1:]
    count, kept = len(header), ~names.among(header, table.headings[1:])
    # For each key, this holds the values that each sample gives it, in their order.
    fields: dict[str, list[list[str]]] = {}
    for line in data[:start].decode(errors="replace").split("\n"):
        if not line.startswith("!Sample_"):
            continue
        field, *cells = split(line.removeprefix("!Sample_"), "\t")
        for sample, cell in enumerate(cells[:count]):
            name, value = field.removesuffix("_ch1"), cell
            if field.startswith("characteristics"):
                # Samples list their characteristics in any order, so each cell is filed under its own key.
                if ":" in cell:
                    name, value = cell.split(":", 1)
                    name += " (ch2)" * field.endswith("_ch2")
            elif name not in ("title", "source_name", "source_name_ch2"):
                break
            if cell.strip():
                if name not in fields:
                    fields[name] = [[] for _ in range(count)]
                fields[name][sample].append(value.strip())
    columns = [(name, cells) for name, values in fields.items() for cells in zip_longest(*values)]
    headings = names.told_apart([name for name, _ in columns])
    by_column = {
        name: np.array(cells, object)[kept] for name, (_, cells) in zip(headings, columns, strict=True)
    }
    return to_dataset(replace(table, by_column=by_column), replace(request, genes_in="rows"))
