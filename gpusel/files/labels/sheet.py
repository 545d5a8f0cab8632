"""Sample sheets and other files of labels, and their match to the samples."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusel.files import names
from gpusel.files.source import Bytes, contents, extension
from gpusel.files.tables import workbook
from gpusel.files.tables.layout import find_layout, is_filler, lines, records, with_newlines

SampleColumns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Sheet:
    """The rows of a file of labels. Unless it is `bare`, the first may be a header."""

    name: str
    rows: list[list[Any]]
    bare: bool = False

    @cached_property
    def cells(self) -> Any:
        """Every cell that may be a sample's name."""
        columns = list(zip(*self.rows, strict=True))
        distinct = [column for column in columns if 2 * len(set(column)) > len(column) and len(columns) > 1]
        return names.texts([cell for column in distinct for cell in column if cell])

    @property
    def sizes(self) -> set[int]:
        """The numbers of samples that it may describe."""
        count, first = len(self.rows), self.rows[0]
        if self.bare or (len(first) == 1 and first in self.rows[1:]):
            return {count}
        return (
            {count - 1} if names.headed(first, f"{names.LABEL}|{names.ANY_ID}").any() else {count, count - 1}
        )


def read_sheet(path: Path) -> Sheet:
    """Read a sample sheet, a CLS file, a list of labels or a .npy."""
    kind = extension(path)
    if kind == ".npy":
        labels = np.load(path, allow_pickle=False).squeeze()
        if labels.ndim != 1 or not len(labels):
            raise ValueError(f"it has shape {labels.shape}; give one label a sample")
        labels = labels.astype(str) if labels.dtype.kind == "S" else labels
        return Sheet(path.name, [[label] for label in labels.tolist()], bare=True)
    data = workbook.as_text(path)[0] if kind in workbook.EXTENSIONS else with_newlines(contents(path))
    if kind == ".cls":
        return Sheet(path.name, [[label] for label in _cls_labels(data)], bare=True)
    layout = find_layout(data)
    header, separator = layout.header, layout.separator
    rest = [[cell.strip() for cell in row] for row in records(data[layout.body :].decode(), separator)]
    rest = [row for row in rest if not is_filler(row, len(header))]
    if separator == " " and all(len({row[i] for row in rest if row[i:]}) < len(rest) for i in (0, 1)):
        # No column names the samples, so these are labels with spaces in them.
        return Sheet(path.name, [[line.strip('" ')] for *_, line in lines(data)])
    if not rest:
        return Sheet(path.name, [[label] for label in header], bare=True)
    for row in rest:
        if any(row[len(header) :]):
            raise ValueError(f"row {row[0]!r} has more cells than the header; mend that row")
    rows = [header, *(row[: len(header)] + [""] * (len(header) - len(row)) for row in rest)]
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    return Sheet(path.name, [[row[i] for i in used] for row in rows])


def _cls_labels(data: Bytes) -> list[str]:
    """Labels in a CLS file are class names, or other marks that first appear in the order of the names."""
    rows = [line.replace("#", " ", 1).split() for *_, line in lines(data)]
    if len(rows) < 3 or not rows[0] or not rows[0][0].isdigit():
        raise ValueError(
            "it is not a categorical CLS file; it needs a line each of counts, classes and labels"
        )
    classes, labels = rows[1], [label for row in rows[2:] for label in row]
    if len(labels) != int(rows[0][0]):
        raise ValueError(
            f"it declares {rows[0][0]} samples and has {len(labels)} labels; correct one of them"
        )
    marks = list(dict.fromkeys(labels))
    if set(marks) <= set(classes):
        return labels
    # GenePattern takes a number as a position among the names; GSEA goes by first appearance.
    if all(mark.isdigit() for mark in marks) and marks != sorted(marks, key=int):
        raise ValueError(
            f"its labels appear in the order {names.listing(marks)}, which can name the classes in two ways; "
            "write the class names on its third line"
        )
    if len(marks) != len(classes):
        raise ValueError(f"it names {len(classes)} classes and uses {len(marks)}; correct its second line")
    named = dict(zip(marks, classes, strict=True))
    return [named[label] for label in labels]


def match(sheet: Sheet, samples: NDArray[Any] | None, count: int) -> tuple[SampleColumns, list[str]]:
    """The sheet's columns in the order of the samples, and notes on the match."""
    if samples is not None and len(set(samples)) > 2:
        across, down = sheet.rows[0], [row[0] for row in sheet.rows]
        if names.among(samples, across if len(across) > 1 else down).all():
            raise ValueError(
                "it needs one row a sample, with the name in one column and the label in another"
            )
    if samples is None or len(sheet.rows[0]) == 1:
        if count not in sheet.sizes:
            raise ValueError(
                f"it has {max(sheet.sizes):,} labels for {count:,} samples, and without names on both sides "
                "they go by position; give one a sample"
            )
        has_header = len(sheet.rows) > count
        note = f"Labels from {sheet.name} were matched by position, for want of names on both sides."
        return _columns(sheet.rows[0] if has_header else None, sheet.rows[has_header:]), [note]
    columns = [list(column) for column in zip(*sheet.rows, strict=True)]
    found = [_positions(samples, column) for column in columns]
    hits = [int((where >= 0).sum()) for where in found]
    # Samples named 1, 2, 3 also match a column of row numbers, which must yield to a column of names.
    numbering = [names.counts_rows(c[1:]) and names.is_headed(c[0], names.ROW_NUMBER) for c in columns]
    naming = [2 * n >= count and len(set(c)) == len(c) for n, c in zip(hits, columns, strict=True)]
    if any(fits and not no for fits, no in zip(naming, numbering, strict=True)):
        hits = [0 if no else n for n, no in zip(hits, numbering, strict=True)]
    key = int(np.argmax(hits))
    where, keys = found[key], columns[key]
    if 2 * hits[key] < min(count, len(keys) - 1) or not hits[key]:
        raise ValueError(
            f"only {hits[key]} of its names ({names.listing(keys)}) are among the samples "
            f"({names.listing(samples)}); use the same names in both files"
        )
    first_row: dict[str, list[Any]] = {}
    for name, row in zip(keys, sheet.rows, strict=True):
        if name and first_row.setdefault(name, row) != row:
            raise ValueError(f"sample {name!r} is on rows that differ; keep one row a sample")
    if repeated := [name for name, times in Counter(samples[where >= 0]).items() if times > 1]:
        raise ValueError(
            f"the data has several samples named {names.listing(repeated)}; give each its own name"
        )
    has_header = not (where == 0).any()
    blank = [None] * len(columns)
    rows = [sheet.rows[i] if i >= 0 else blank for i in where]
    matched = _columns(sheet.rows[0] if has_header else None, rows, skip=key)
    used = {keys[i] for i in where if i >= 0}
    notes = []
    if respelt := [
        f"{keys[i]} = {name}" for name, i in zip(samples, where, strict=True) if i >= 0 and keys[i] != name
    ]:
        notes.append(f"Names matched despite their spelling: {names.listing(respelt, 2)}.")
    if len(lost := samples[where < 0]):
        notes.append(f"Not in {sheet.name}, so unlabelled ({len(lost):,}): {names.listing(lost)}.")
    if spare := [name for name in keys[has_header:] if name not in used]:
        notes.append(f"In {sheet.name} but not in the data ({len(spare):,}): {names.listing(spare)}.")
    return matched, notes


def _positions(samples: NDArray[Any], keys: list[str]) -> NDArray[np.intp]:
    """The row of each sample, or -1. A name spelt another way counts if only one name is spelt like it."""
    row_of = {key: row for row, key in enumerate(keys) if key}
    where = np.array([row_of.get(name, -1) for name in samples], np.intp)
    if (where < 0).any():
        ours, theirs = names.loose(samples).to_pylist(), names.loose(list(row_of)).to_pylist()
        times, their_times = Counter(ours), Counter(theirs)
        alike = dict(zip(theirs, row_of.values(), strict=True))
        for i in np.flatnonzero(where < 0):
            if times[ours[i]] == their_times[ours[i]] == 1:
                where[i] = alike[ours[i]]
    return where


def _columns(header: list[str] | None, rows: list[list[Any]], skip: int = -1) -> SampleColumns:
    columns: SampleColumns = {}
    for i, cells in enumerate(zip(*rows, strict=True)):
        if i != skip:
            name = header[i] if header and header[i] else f"column {i + 1}"
            columns[f"{name} ({i + 1})" if name in columns else name] = np.array(cells, object)
    return columns
