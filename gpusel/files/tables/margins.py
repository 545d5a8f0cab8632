"""A table, and the rows and columns in it that hold no expression values, such as totals."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusel.files import names
from gpusel.files.request import Request
from gpusel.files.tables.parsing import as_index

TextColumns = list[tuple[str, NDArray[Any]]]


@dataclass(frozen=True)
class Table:
    """A table as the file has it.

    `values` holds the numeric columns and `columns` their headings. `text` pairs each other column with
    its heading, and `by_column` holds the rows that describe the numeric columns.
    """

    values: NDArray[Any]
    columns: NDArray[Any] | None
    text: TextColumns
    by_column: dict[str, NDArray[Any]] = field(default_factory=dict)


def empty_columns(values: NDArray[Any]) -> NDArray[np.bool_]:
    empty: NDArray[np.bool_] = np.isnan(values[:100]).all(0)
    empty[empty] = np.isnan(values[:, empty]).all(0)
    return empty


def without_columns(table: Table, dropped: NDArray[np.bool_]) -> Table:
    columns = None if table.columns is None else table.columns[~dropped]
    by_column = {name: row[~dropped] for name, row in table.by_column.items()}
    return Table(table.values[:, ~dropped], columns, table.text, by_column)


def _ends_in_total(values: NDArray[Any]) -> bool:
    """Whether the last row is the sum of the others, whatever it is called."""
    if min(values.shape) < 4:
        return False
    with np.errstate(all="ignore"):  # One column settles it for nearly every table.
        parts = (values[:, :1], values[:, :100], values)
        adds_up = all(np.allclose(np.nansum(part[:-1], 0), part[-1], 1e-6, 0) for part in parts)
    return adds_up and bool(values[-1].any())


def take_last_label_rows(table: Table, request: Request) -> Table:
    """Rows of class numbers that were added below the genes describe the samples."""
    while table.text and len(table.values) > 1 and describes_samples(name := table.text[0][1][-1], request):
        row = np.array([repr(value).removesuffix(".0") for value in table.values[-1].tolist()], object)
        text = [(heading, cells[:-1]) for heading, cells in table.text]
        values = table.values[:-1] if table.values[:-1].flags.forc else table.values[:-1].copy("K")
        table = Table(values, table.columns, text, table.by_column | {name: row})
    return table


def describes_samples(name: str, request: Request) -> bool:
    """Whether a row's name says that it holds labels or a covariate."""
    if request.label_column and name.casefold() == request.label_column.casefold():
        return True
    return len(name) > 1 and names.is_headed(name, f"{names.LABEL}|{names.COVARIATE}")


def unlike_the_samples(table: Table, request: Request) -> NDArray[np.bool_]:
    """Columns of fractions that the sheet lacks, beside counts. They would stop the counts' normalisation."""
    head = table.values[: 1 + (1 << 18) // table.values.shape[1]]
    fractions: NDArray[np.bool_] = (head > np.floor(head)).any(0)
    if request.sheet and fractions.any() and not fractions.all():
        listed = names.among(names.loose(table.columns), names.loose(request.sheet.cells))
        if listed.any() and not fractions[listed].any():
            return fractions
    return np.zeros_like(fractions)


def without_extras(table: Table) -> tuple[Table, list[str]]:
    """Drop rows and columns that have neither a name nor values, and rows of totals."""
    notes = []
    if table.columns is not None and (unnamed := table.columns == "").any():
        if (unnamed & ~empty_columns(table.values)).any():
            raise ValueError("a column of numbers has no heading; name it or remove it")
        table = without_columns(table, unnamed)
    if table.columns is not None and _ends_in_total(table.values.T):
        notes.append(f"A column of totals was left out: {names.listing(table.columns[-1:])}.")
        table = without_columns(table, np.arange(len(table.columns)) == len(table.columns) - 1)
    if table.text:
        ids = table.text[0][1]
        extra = np.zeros(len(ids), bool)
        for end in (slice(8), slice(-8, None)):
            extra[end] = names.looks_like(ids[end], f"{names.COUNTER}|(grand )?totals?:?|sum|mean|average")
        extra[-1:] |= _ends_in_total(table.values)
        if extra.any():
            notes.append(f"Rows of totals were left out: {names.listing(ids[extra])}.")
        nameless = np.flatnonzero(ids == "")
        extra[nameless] |= np.isnan(table.values[nameless]).all(1)
        if extra.any():
            values = table.values[as_index(~extra)]
            values = values if values.flags.forc else values.copy("K")
            table = replace(table, values=values, text=[(name, cells[~extra]) for name, cells in table.text])
    return table, notes
