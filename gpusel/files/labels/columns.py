"""Give the columns that describe the samples their types: numbers, text or categories."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gpusel.files import names
from gpusel.files.dataset import Column

NA = ("NA", "N/A", "n/a")
# This list is shorter than that for values, as "-" and "null" are classes of receptor status and genotype.
_BLANK = {"", "#N/A", "NaN", "nan", "<NA>", "?", "[Not Available]", "[Not Applicable]", "[Unknown]", "'--"}
_WHOLE = r"(0|-?[1-9]\d{0,17})(\.0)?"
_NUMBER = r"[+-]?((0|[1-9]\d{0,14})([.,]\d+)?|\.\d+)(e[+-]\d+)?"  # A leading zero marks an id, such as 007.


def categorical(cells: Column, order: Sequence[str]) -> Column:
    """Cells as the categories that the file declares. An empty cell has none."""
    import pandas as pd

    declared = [name for name in dict.fromkeys([*order, *cells]) if name != ""]
    return pd.Categorical.from_codes(pd.Index(declared).get_indexer(cells), declared)


def _is_objects(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == object


def as_labels(column: Column, na_class: bool) -> Column:
    """Cells with None for the missing ones, and as integers if that is what the rest are."""
    if not _is_objects(column):
        return column
    blank = _BLANK if na_class else _BLANK.union(NA)
    cells = [None if cell != cell or cell in blank else cell for cell in column.tolist()]
    present = [cell for cell in set(cells) if cell is not None]
    if all(isinstance(cell, str) for cell in present) and names.looks_like(present, _WHOLE).all():
        cells = [None if cell is None else int(cell.removesuffix(".0")) for cell in cells]
    mixed = None in cells or any(isinstance(cell, str) for cell in cells)
    return np.array(cells, object if mixed else None)


def as_numbers(labels: Column) -> Column:
    """What `as_labels` gave, as floats with NaN for None if every other cell is a number."""
    if not _is_objects(labels) or not (present := list(classes(labels))):
        return labels
    if not names.looks_like(present, _NUMBER).all() or names.looks_like(present, r"[1-9]\d*,\d{3}").any():
        return labels  # The second kind may be a decimal or have a thousands separator.
    return np.array([np.nan if cell is None else float(str(cell).replace(",", ".")) for cell in labels])


def classes(column: Column) -> Counter[object]:
    """How many samples have each label."""
    return Counter(cell for cell in column.tolist() if cell is not None and cell == cell)
