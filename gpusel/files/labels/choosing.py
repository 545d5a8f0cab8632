"""Choose the labels among the per-sample columns."""

from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.labels.sheet import SampleColumns
from gpusel.files.tables.parsing import NUMBER

# Fewer than for values: "-" and "null" are real classes of receptor status and genotype.
_NO_LABEL = {"", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "<NA>", "?"}
_ASK = "name one with --label-column (label_column=)"


def typed(column: NDArray[Any]) -> NDArray[Any]:
    """A column of cells with None for the missing ones, and as integers if that is what the rest are."""
    if column.dtype != object:
        return column
    cells = [None if cell != cell or cell in _NO_LABEL else cell for cell in column.tolist()]
    present = [cell for cell in set(cells) if cell is not None]
    if (
        all(isinstance(cell, str) for cell in present)
        and names.looks_like(present, r"(0|-?[1-9]\d{0,17})(\.0)?").all()
    ):
        cells = [None if cell is None else int(cell.removesuffix(".0")) for cell in cells]
    mixed = None in cells or any(isinstance(cell, str) for cell in cells)
    return np.array(cells, object if mixed else None)


def named(columns: SampleColumns, name: str) -> str:
    """The column that the caller named."""
    if (found := names.find_column(name, columns)) is not None:
        return found
    if not columns:
        raise ValueError(
            f"it has no column {name!r} that describes samples; give a sample sheet with --labels"
        )
    near = "".join(f" (did you mean {close!r}?)" for close in get_close_matches(name, list(columns), 1))
    raise ValueError(f"it has no label column {name!r}{near}; choose among {_describe(columns)}")


def obvious(columns: SampleColumns, required: bool) -> str | None:
    """The only column that can be meant, or None if none holds classes and none is `required`."""
    if required and len(columns) == 1:
        return next(iter(columns))
    candidates = [name for name, column in columns.items() if _holds_classes(column)]
    likely = [name for name in candidates if not names.is_headed(name, f"{names.COVARIATE}|{names.ANY_ID}")]
    for pattern in (names.CLASS, names.LABEL, ".*"):
        fitting = [name for name in likely if names.is_headed(name, pattern)]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            break
    if not likely and not required:
        return None
    shown = {name: columns[name] for name in candidates} or columns
    raise ValueError(f"it is not clear which column has the labels; {_ASK}: {_describe(shown)}")


def without_copies(data: Dataset, sheet: SampleColumns) -> Dataset:
    """The data without "genes" that have the name and the values of a column of the sheet."""
    if not sheet or data.genes is None or not isinstance(data.X, np.ndarray):
        return data
    kept = np.ones(len(data.genes), bool)
    for i in np.flatnonzero(names.among(data.genes, list(sheet))):
        cells = sheet[data.genes[i]]
        numbers = names.looks_like(cells, NUMBER)
        kept[i] = not (
            numbers.any() and np.allclose(cells[numbers].astype(float), data.X[numbers, i], atol=0)
        )
    if kept.all():
        return data
    note = f"Columns of the sheet, so not genes: {names.listing(data.genes[~kept])}."
    symbols = None if data.symbols is None else data.symbols[kept]
    return replace(
        data, X=data.X[:, kept], genes=data.genes[kept], symbols=symbols, notes=(*data.notes, note)
    )


def check_spelling(labels: NDArray[Any]) -> list[str]:
    """Refuse classes that differ only in letter case. Those as short as genotypes (Aa, aa) get a note."""
    spellings: dict[str, str] = {}
    notes = []
    for label in _classes(labels):
        if isinstance(label, str) and (other := spellings.setdefault(label.casefold(), label)) != label:
            if len(label) > 2 or label.casefold() in ("wt", "ko"):
                raise ValueError(
                    f"labels {other!r} and {label!r} differ only in case; spell each class one way"
                )
            notes.append(f"{other!r} and {label!r} are different classes.")
    return notes


def _classes(column: NDArray[Any]) -> Counter[Any]:
    return Counter(cell for cell in column.tolist() if cell is not None and cell == cell)


def _holds_classes(column: NDArray[Any]) -> bool:
    classes = _classes(column)
    if not 1 < len(classes) < classes.total():
        return False
    numbers = names.looks_like(list(classes), r"-?[\d.,]+(e[+-]?\d+)?").all()
    return not numbers or bool(names.looks_like(list(classes), r"-?\d+(\.0)?").all() and len(classes) <= 100)


def _describe(columns: SampleColumns) -> str:
    shown = [
        f"{name!r} ({names.listing(_classes(column), 4)})" for name, column in list(columns.items())[:15]
    ]
    return "; ".join(shown) + ("; ..." if len(columns) > 15 else "")
