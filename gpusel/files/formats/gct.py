"""GCT 1.2 and 1.3."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.request import Request
from gpusel.files.source import contents
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.layout import lines, with_newlines
from gpusel.files.tables.text import parse_table


def read(path: Path, request: Request) -> Dataset:
    """Read a GCT file and check it against the size that it declares."""
    data = with_newlines(contents(path))
    top = list(islice(lines(data), 2))
    sizes = top[1][2].split() if len(top) == 2 and top[0][2].startswith("#1.") else []
    if len(sizes) not in (2, 4) or not all(size.isdigit() for size in sizes):
        raise InputError("it does not start as a GCT file does, with #1.2 or #1.3 and a line of sizes")
    genes, samples, gene_fields, sample_fields = map(int, [*sizes, "1", "0"][:4])
    table = parse_table(
        data,
        request,
        start=top[1][1],
        id_columns=1 + gene_fields,
        label_rows=sample_fields if len(sizes) == 4 else None,
    )
    found = len(table.values), int(np.count_nonzero(table.columns != "")) + len(table.text) - 1 - gene_fields
    if found != (genes, samples):
        raise InputError(
            f"it declares {genes:,} genes and {samples:,} samples but has {found[0]:,} and "
            f"{found[1]:,}; fetch it again if it is cut short, or correct its second line"
        )
    if len(sizes) == 4:  # GCT 1.3 writes -666 for a null, among the values and the fields alike.
        table.values[table.values == -666] = np.nan
        for cells in (*table.by_column.values(), *(cells for _, cells in table.text[1:])):
            cells[names.looks_like(cells, r"-666(\.0*)?|na", ignore_case=False)] = ""
    dataset = to_dataset(table, replace(request, genes_in="rows"))
    if dataset.symbols is None and len(sizes) == 2 and len(table.values) == dataset.X.shape[1]:
        # Description has symbols in some files, such as GTEx's, and sentences or "na" in others.
        described = table.text[1][1]
        distinct = 2 * len(set(described)) > genes and (described != dataset.genes).any()
        if distinct and names.looks_like(described, r"\S{1,30}").mean() > 0.9:
            return replace(dataset, symbols=described)
    return dataset
