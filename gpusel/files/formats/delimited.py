"""CSV, TSV and featureCounts files."""

from pathlib import Path

from gpusel.files.dataset import Dataset
from gpusel.files.formats import geo
from gpusel.files.request import Request
from gpusel.files.source import contents
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.layout import with_newlines
from gpusel.files.tables.text import parse_table


def read(path: Path, request: Request) -> Dataset:
    """Read a text table. GEO series matrices have no extension of their own, so they come here too."""
    data = with_newlines(contents(path))
    if b"!Series_" in data[:16] or b"!Sample_" in data[:16]:
        return geo.parse(data, request)
    return to_dataset(parse_table(data, request, path=path), request)
