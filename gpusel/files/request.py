"""What the caller asked for, as the readers see it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.labels.sheet import Sheet
from gpusel.files.names import AnyTexts
from gpusel.types import Mask

Axis: TypeAlias = Literal["rows", "columns"]


@dataclass(frozen=True)
class Request:
    """The options of `read`. `sheets` holds the file of labels, with one entry for each of its worksheets."""

    labels: Path | None = None
    sheets: tuple[Sheet, ...] = ()
    label_column: str | None = None
    sample_column: str | None = None
    gene_column: str | None = None
    value_column: str | None = None
    gene_symbols: str | None = None
    worksheet: tuple[str, ...] = ()
    ignore_column: tuple[str, ...] = ()
    keep_column: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    known_genes: tuple[str, ...] = ()
    absent: Literal["zero", "missing"] | None = None
    na_class: bool = False
    genes_in: Axis | None = None
    layer: str | None = None
    use_raw: bool = False
    backed: bool | None = None
    memory_limit: int | None = None
    threads: int = 1

    @cached_property
    def sheet_names(self) -> pa.Array:
        """The cells of the sheet that may name a sample, spelt loosely."""
        return names.loose([name for sheet in self.sheets for name in sheet.ids])

    @cached_property
    def asked(self) -> list[str]:
        """The columns that the caller named as holding no values.

        A name that the sheet answers to is not among them, because a gene may have that name too.
        """
        described = (name for name in (self.label_column, *self.annotations) if name)
        own = [name for name in described if not self.in_sheet(name)]
        ids = (self.sample_column, self.gene_column, self.gene_symbols)
        return [*own, *self.ignore_column, *filter(None, ids)]

    def in_sheet(self, column: str) -> bool:
        """Whether the sheet has a column of this name."""
        return any(names.find_column(column, sheet.headings) is not None for sheet in self.sheets)

    def listed(self, cells: AnyTexts) -> Mask:
        """Which of these the sheet names."""
        if not len(self.sheet_names):
            return np.zeros(len(cells), bool)
        return names.among(names.loose(cells), self.sheet_names)

    def orientation_by_size(self, shape: tuple[int, ...]) -> Axis:
        """Where the genes are, when only the numbers of labels and of known genes can tell."""
        if self.genes_in:
            return self.genes_in
        rows, columns = shape
        sizes = {size for sheet in self.sheets for size in sheet.sizes}
        if rows != columns:
            if len(fits := sizes & {rows, columns}) == 1:
                return "columns" if rows in fits else "rows"
            if not fits and len(self.known_genes) in shape:
                return "rows" if len(self.known_genes) == rows else "columns"
            if sizes and not fits:
                raise InputError(
                    f"it has {rows:,} rows and {columns:,} columns, but {self.sheets[0].name} has "
                    f"{max(sizes):,} lines; give one label a sample"
                )
        raise InputError(
            "cannot tell whether genes are rows or columns; pass ",
            Option("genes_in", "rows"),
            " or ",
            Option("genes_in", "columns"),
        )


def column_named(name: str, columns: Iterable[str], kind: str = "column") -> str:
    """The column that an option names, or an error that lists those there are."""
    columns = list(columns)
    if (found := names.find_column(name, columns)) is None:
        raise InputError(f"it has no {kind} {name!r}; it has {names.listing(columns, 20) or 'none'}")
    return found
