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
    """Read the worksheet that holds the values."""
    shared = request.labels is not None and request.labels.resolve() == path.resolve()
    sheet = workbook.matrix(path, request.worksheet, shared)
    notes: tuple[str, ...] = () if sheet.alone else (f"Read the worksheet {sheet.name!r} of {path.name}.",)
    data = to_dataset(parse_table(sheet.text(), request), request)
    if data.genes is not None and len(
        dates := data.genes[names.looks_like(data.genes, r"\d{4}-\d\d-\d\d.*")]
    ):
        notes += (f"The spreadsheet has turned gene names into dates: {names.listing(dates)}.",)
    return replace(data, notes=notes + data.notes)
