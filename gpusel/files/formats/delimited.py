"""CSV, TSV and featureCounts files."""

from pathlib import Path

from gpusel.files.dataset import Dataset
from gpusel.files.formats import geo, per_sample
from gpusel.files.request import Request
from gpusel.files.source import contents
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.layout import find_layout, with_newlines
from gpusel.files.tables.measures import one_sample
from gpusel.files.tables.text import parse_table


def read(path: Path, request: Request) -> Dataset:
    """Read a text table. GEO series matrices have no extension of their own, so they come here too."""
    data = with_newlines(contents(path))
    if b"!Series_" in data[:16] or b"!Sample_" in data[:16]:
        return geo.parse(data, request)
    layout = find_layout(data)
    if measures := per_sample.measures_of_one_sample(data, layout):
        if not request.known_genes:  # Only a model has a use for one sample.
            raise one_sample(measures)
        return per_sample.read(path, request)
    return to_dataset(parse_table(data, request, layout=layout), request)
