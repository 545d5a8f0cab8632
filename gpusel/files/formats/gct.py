"""GCT 1.2 and 1.3."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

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
        raise ValueError("it does not start as a GCT file does, with #1.2 or #1.3 and a line of sizes")
    genes, samples, gene_fields, sample_fields = map(int, [*sizes, "1", "0"][:4])
    table = parse_table(
        data, request, path=path, start=top[1][1], id_columns=1 + gene_fields, label_rows=sample_fields
    )
    dataset = to_dataset(table, replace(request, genes_in="rows"))
    if (len(table.values), int(np.count_nonzero(table.columns != ""))) != (genes, samples):
        raise ValueError(
            f"it declares {genes:,} genes and {samples:,} samples but has {dataset.X.shape[1]:,} and "
            f"{dataset.X.shape[0]:,}; fetch it again if it is cut short, or correct its second line"
        )
    if dataset.symbols is None and len(sizes) == 2 and len(table.values) == dataset.X.shape[1]:
        # Description has symbols in some files, such as GTEx's, and sentences or "na" in others.
        described = table.text[1][1]
        distinct = 2 * len(set(described)) > genes and (described != dataset.genes).any()
        if distinct and names.looks_like(described, r"\S{1,30}").mean() > 0.9:
            return replace(dataset, symbols=described)
    return dataset
