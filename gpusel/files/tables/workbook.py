"""Worksheets as text, so that a spreadsheet follows the same rules as a CSV file."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpusel.errors import InputError, Name, Option
from gpusel.files import formats, names
from gpusel.files.source import optional, reading


@dataclass(frozen=True)
class Worksheet:
    """`alone` says that the workbook has no other worksheet, hidden or not."""

    name: str
    rows: list[list[object]]
    alone: bool

    def text(self) -> bytes:
        """The cells as TSV."""
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(map(_cell, row) for row in self.rows)
        return text.getvalue().encode()

    def is_matrix(self) -> bool:
        """Whether its first rows hold several columns of numbers."""
        rows = [[cell for cell in row if cell != ""] for row in self.rows[:200]]
        numbers = [names.looks_like(row, r"-?\d[\d.,]*(e[+-]?\d+)?").sum() for row in rows]
        return sum(count > 1 and 3 * count > len(row) for count, row in zip(numbers, rows, strict=True)) > 1


def is_workbook(path: Path) -> bool:
    return formats.module_of(path) == "excel"


def check_names(wanted: tuple[str, ...], paths: Iterable[Path | None]) -> None:
    """Refuse a worksheet that none of these files has."""
    have: list[str] = []
    for path in paths:
        if wanted and path and is_workbook(path):
            with reading(path), path.open("rb") as file:
                have += optional("python_calamine", "excel").load_workbook(file).sheet_names
    if unknown := [name for name in wanted if name.casefold() not in map(str.casefold, have)]:
        found = f"the worksheets are {names.listing(have, 20)}" if have else "no file is a workbook"
        raise InputError(Name("worksheet"), f" names {unknown[0]!r}, but {found}")


def worksheets(path: Path, wanted: tuple[str, ...], taken: str | None = None) -> list[Worksheet]:
    """The wanted worksheets or, if the workbook has none of them, the visible ones. `taken` is left out."""
    calamine = optional("python_calamine", "excel")
    with path.open("rb") as file:
        book = calamine.load_workbook(file)
    tabs = [tab for tab in book.sheets_metadata if tab.typ == calamine.SheetTypeEnum.WorkSheet]
    free = [tab for tab in tabs if tab.name != taken] or tabs
    chosen = [tab for tab in free if tab.name.casefold() in map(str.casefold, wanted)]
    found = []
    for tab in chosen or [tab for tab in free if tab.visible == calamine.SheetVisibleEnum.Visible]:
        sheet = book.get_sheet_by_name(tab.name, load_merged_cells=path.suffix.lower() != ".ods")
        if sheet.start is None:
            continue
        rows = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            # A merged cell holds its value in the top left corner. One that spans the table from its first
            # column is a title, which would pass for a header if it were repeated.
            columns = range(left, min(right + 1, len(rows[0]))) if left > sheet.start[1] else [left]
            for row in rows[top : bottom + 1]:
                for column in columns:
                    row[column] = rows[top][left]
        found.append(Worksheet(tab.name, [row[sheet.start[1] :] for row in rows], len(tabs) == 1))
    if not found:
        raise InputError("it is empty; give a file with a table in it")
    return found


def matrix(path: Path, wanted: tuple[str, ...], shared: bool) -> Worksheet:
    """The worksheet with the values. If the workbook is `shared`, `wanted` may name only the labels'."""
    found = worksheets(path, wanted)
    if len(found) == 1 and not shared:
        return found[0]
    fitting = [sheet for sheet in found if sheet.is_matrix()]
    if not fitting and shared and wanted:
        return matrix(path, (), shared)
    if len(fitting or found) > 1:
        raise which_worksheet((sheet.name for sheet in fitting or found), "values")
    return (fitting or found)[0]


def which_worksheet(worksheets: Iterable[str], holding: str) -> InputError:
    listed = names.listing(worksheets, 12)
    return InputError(
        f"the worksheets {listed} may each hold the {holding}; choose with ", Option("worksheet")
    )


def _cell(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else " ".join(str(value).splitlines())
