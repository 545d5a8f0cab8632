"""Read a sample sheet, or another file of labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpusel.errors import InputError
from gpusel.files import formats, names
from gpusel.files.labels.cls import cls_labels
from gpusel.files.source import Bytes, contents, extension
from gpusel.files.tables import workbook
from gpusel.files.tables.layout import find_layout, is_filler, lines, records, with_newlines


@dataclass(frozen=True)
class Sheet:
    """The rows of a file of labels. Unless it is `bare`, the first may be a header."""

    name: str
    rows: list[list[Any]]
    bare: bool = False
    worksheet: str = ""

    @cached_property
    def columns(self) -> list[list[Any]]:
        return [list(column) for column in zip(*self.rows, strict=True)]

    @cached_property
    def headings(self) -> list[str]:
        """What the columns are called if the first row is a header."""
        return names.told_apart([str(cell) or f"column {i + 1}" for i, cell in enumerate(self.rows[0])])

    @cached_property
    def ids(self) -> list[str]:
        """Every cell that may be a sample's name."""
        if len(self.columns) == 1:
            return []
        naming = names.headed(self.rows[0], names.ANY_ID) | [2 * len(set(c)) > len(c) for c in self.columns]
        return [cell for i in np.flatnonzero(naming) for cell in self.columns[i] if cell]

    @property
    def sizes(self) -> set[int]:
        """The numbers of samples that it may describe."""
        count, first = len(self.rows), self.rows[0]
        if self.bare or (len(first) == 1 and first in self.rows[1:]):
            return {count}
        return (
            {count - 1} if names.headed(first, f"{names.LABEL}|{names.ANY_ID}").any() else {count, count - 1}
        )


def read_sheets(path: Path, wanted: tuple[str, ...], taken: str | None) -> tuple[Sheet, ...]:
    """The sheet in a file, or each one in a workbook. `taken` is a worksheet that holds the matrix."""
    if workbook.is_workbook(path):
        return _worksheets(path, workbook.worksheets(path, wanted, taken))
    if extension(path) == ".npy":
        labels = np.load(path, allow_pickle=False).squeeze()
        if labels.ndim != 1 or not len(labels):
            raise InputError(f"it has shape {labels.shape}; give one label a sample")
        labels = labels.astype(str) if labels.dtype.kind == "S" else labels
        return (Sheet(path.name, [[label] for label in labels.tolist()], bare=True),)
    if formats.module_of(path) == "parquet":
        import pandas as pd

        return (_parse(pd.read_parquet(path).to_csv(sep="\t").encode(), path.name),)
    data = with_newlines(contents(path))
    if extension(path) == ".cls":
        return (Sheet(path.name, [[label] for label in cls_labels(data)], bare=True),)
    return (_parse(data, path.name),)


def _worksheets(path: Path, tabs: list[workbook.Worksheet]) -> tuple[Sheet, ...]:
    sheets, errors = [], []
    for tab in tabs:
        name = path.name if tab.alone else f"{path.name} (worksheet {tab.name!r})"
        try:
            sheets.append(replace(_parse(tab.text(), name), worksheet=tab.name))
        except InputError as error:  # A worksheet of notes need not be a table.
            errors.append(error)
    if not sheets:
        raise errors[0]
    return tuple(sheets)


def _parse(data: Bytes, name: str) -> Sheet:
    layout = find_layout(data)
    header, separator = layout.header, layout.separator
    rest = [
        [cell.strip() for cell in row]
        for _, row in records(data[layout.body :].decode(), separator, len(header))
    ]
    rest = [row for row in rest if not is_filler(row, len(header))]
    if separator == " " and all(len({row[i] for row in rest if row[i:]}) < len(rest) for i in (0, 1)):
        # No column names the samples, so these are labels with spaces in them.
        return Sheet(name, [[line.strip('" ')] for *_, line in lines(data)])
    if not rest:
        return Sheet(name, [[label] for label in header], bare=True)
    for row in rest:
        if any(row[len(header) :]):
            raise InputError(f"row {row[0]!r} has more cells than the header; mend that row")
    rows = [header, *(row[: len(header)] + [""] * (len(header) - len(row)) for row in rest)]
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    return Sheet(name, [[row[i] for i in used] for row in rows])
