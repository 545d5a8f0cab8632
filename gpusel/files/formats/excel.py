"""Excel and OpenDocument spreadsheets."""

from dataclasses import replace
from pathlib import Path

from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.request import Request
from gpusel.files.tables import workbook
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.text import parse_table


def read(path: Path, request: Request) -> Dataset:
    """Read the largest worksheet."""
    text, notes = workbook.as_text(path)
    data = to_dataset(parse_table(text, request), request)
    if data.genes is not None and len(
        dates := data.genes[names.looks_like(data.genes, r"\d{4}-\d\d-\d\d.*")]
    ):
        notes += (f"The spreadsheet has turned gene names into dates: {names.listing(dates)}.",)
    return replace(data, notes=notes + data.notes)
