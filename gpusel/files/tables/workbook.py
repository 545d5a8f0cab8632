"""A spreadsheet as text, so that it follows the same rules as a CSV file."""

import csv
import io
from pathlib import Path

from gpusel.files.source import optional

EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")


def as_text(path: Path) -> tuple[bytes, tuple[str, ...]]:
    """The largest worksheet as TSV, and a note if there were others."""
    calamine = optional("python_calamine", "excel")
    with path.open("rb") as file:
        book = calamine.load_workbook(file)
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_cell, row) for row in sheet.to_python())
    note = f"Read {sheet.name!r}, the largest of the {len(sheets)} worksheets in {path.name}."
    return text.getvalue().encode(), (note,) if len(sheets) > 1 else ()


def _cell(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else " ".join(str(value).splitlines())
