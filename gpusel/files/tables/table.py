"""A table as the file has it, before its rows and columns are taken for genes and samples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.names import Texts
from gpusel.files.request import Request, column_named
from gpusel.files.tables.parsing import MISSING, as_index
from gpusel.types import Mask

Values = NDArray[np.floating]


@dataclass(frozen=True)
class Table:
    """The columns of a table, split by what they hold.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The columns of numbers.
    columns : ndarray of shape (n_columns,) or None
        Their headings.
    text : list of (str, ndarray of shape (n_rows,))
        Each other column, with its heading.
    by_column : dict of str to ndarray of shape (n_columns,)
        The rows that describe the columns of numbers, such as a row of classes.
    flaws : dict of str to InputError
        By heading, the error for each column that mixes words with numbers. It is raised only if the
        column turns out to be needed.
    """

    values: Values
    columns: Texts | None
    text: list[tuple[str, Texts]]
    by_column: dict[str, Texts] = field(default_factory=dict)
    flaws: dict[str, InputError] = field(default_factory=dict)

    @property
    def headings(self) -> list[str]:
        """The headings of the text columns."""
        return [name for name, _ in self.text]

    def position(self, name: str, kind: str = "column") -> int:
        """Where in `text` the column that an option names is."""
        return self.headings.index(column_named(name, self.headings, kind))

    def without_columns(self, dropped: Mask) -> "Table":
        columns = None if self.columns is None else self.columns[~dropped]
        by_column = {name: row[~dropped] for name, row in self.by_column.items()}
        return replace(self, values=self.values[:, ~dropped], columns=columns, by_column=by_column)

    def without_rows(self, dropped: Mask) -> "Table":
        values = self.values[as_index(~dropped)]
        values = values if values.flags.forc else values.copy("K")
        return replace(self, values=values, text=[(name, cells[~dropped]) for name, cells in self.text])

    def empty_columns(self) -> Mask:
        empty = np.asarray(np.isnan(self.values[:100]).all(0))
        empty[empty] = np.isnan(self.values[:, empty]).all(0)
        return empty

    def check(self, unneeded: Collection[str] = ()) -> None:
        """Raise the first flaw in a column that is needed."""
        for name, error in self.flaws.items():
            if name not in unneeded:
                raise error


def as_text(values: Values) -> Texts:
    """Numbers as the cells that they were read from."""
    return np.array([repr(value).removesuffix(".0") for value in values.tolist()], object)


def pick_symbols(columns: Mapping[str, Texts], genes: Texts | None, request: Request) -> Texts | None:
    """The symbols among the per-gene columns. A gene without one keeps its id."""
    headings = list(columns)
    if request.gene_symbols:
        name = column_named(request.gene_symbols, headings, "gene column")
    elif (found := names.headed(headings, names.SYMBOL)).any():
        name = headings[found.argmax()]
    else:
        return None
    symbols = np.array([str(symbol) for symbol in columns[name]], object)
    return symbols if genes is None else np.where(names.among(symbols, [*MISSING, "---"]), genes, symbols)
