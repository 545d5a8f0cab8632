"""Give a data set its labels and annotations, and say where they came from."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd

from gpusel.errors import InputError, Name
from gpusel.files import names
from gpusel.files.dataset import Column, Dataset
from gpusel.files.labels import choosing
from gpusel.files.labels.columns import NA, as_labels, as_numbers, classes
from gpusel.files.labels.joining import Joined, join
from gpusel.files.request import Request
from gpusel.files.source import extension
from gpusel.files.tables import strays
from gpusel.files.tables.parsing import NUMBER


def labelled(data: Dataset, request: Request, choose: bool) -> Dataset:
    """The data with the sheet's columns among its annotations and, if `choose`, one column as `y`."""
    joined = _joined(data, request)
    data = _without_copies(data, joined, request)
    raw = data.annotations | joined.columns
    # A CLS file declares its classes, so NA is one of them.
    na_class = request.na_class or (request.labels is not None and extension(request.labels) == ".cls")
    columns = {name: as_labels(column, na_class) for name, column in raw.items()}
    annotations = {name: as_numbers(column) for name, column in columns.items() if name not in joined.clashes}
    notes = [*data.notes, *joined.how]
    name = _label_column(data, columns, joined, request) if choose else None
    if name in joined.clashes:
        raise InputError(
            f"sample {joined.clashes[name]!r} is on rows that differ in {name!r}; give it one label"
        )
    if joined.clashes:
        notes.append(f"Left out columns in which a sample's rows differ: {names.listing(joined.clashes)}.")
    y = None
    if name is not None:
        # Fractions that repeat, such as doses, are classes. Others stay numbers, to be refused as continuous.
        found = classes(columns[name])
        whole = all(isinstance(label, int) for label in found)
        y = columns[name] if whole or len(found) <= max(3, found.total() / 2) else annotations[name]
        y = y.remove_unused_categories() if isinstance(y, pd.Categorical) else y
        notes += [_account(name, y, raw[name], data), *_check_labels(name, y, raw[name])]
    return replace(data, y=y, annotations=annotations, notes=(*notes, *joined.unmatched))


def _joined(data: Dataset, request: Request) -> Joined:
    samples, own = data.samples, None
    if asked := request.sample_column:
        if (own := names.find_column(asked, data.annotations)) is not None:
            samples = np.array([str(cell) for cell in data.annotations[own]], object)
        elif not request.in_sheet(asked):
            have = [*data.annotations, *(name for sheet in request.sheets for name in sheet.headings)]
            raise InputError(
                Name("sample_column"), f" names {asked!r}, but the columns are {names.listing(have, 20)}"
            )
    return join(samples, data.X.shape[0], request, repeats=own is not None) if request.sheets else Joined()


def _label_column(data: Dataset, columns: dict[str, Column], joined: Joined, request: Request) -> str | None:
    if request.label_column:
        return choosing.named(columns, request.label_column)
    ignored = [names.find_column(name, columns) for name in request.ignore_column]
    offered = {name: columns[name] for name in joined.columns or columns if name not in ignored}
    if not request.sheets:  # A format that has labels of its own also lists them among its annotations.
        for name in offered:
            if data.annotations[name] is data.y:
                return name
    return choosing.obvious(offered, required=bool(request.sheets))


def _account(name: str, y: Column, cells: Column, data: Dataset) -> str:
    """Where the labels are from, and which samples have none."""
    lacking = np.flatnonzero(pd.isna(y))
    if not len(lacking):
        return f"Labels are from {name!r}; 0 samples have no label."
    which = names.listing(lacking + 1 if data.samples is None else data.samples[lacking])
    note = f"Labels are from {name!r}; {len(lacking):,} of {len(y):,} samples have no label: {which}."
    if written := [cell for cell in cells[lacking].tolist() if cell in NA]:
        note += f" Of these, {len(written):,} are marked {written[0]!r}; if that is a class, pass --na-class."
    return note


def _check_labels(name: str, y: Column, cells: Column) -> list[str]:
    """Refuse labels that were plainly typed carelessly. Short ones that may be genotypes get a note."""
    found = classes(y)
    blank = [cell == "" for cell in cells.tolist()]
    if 1 < len(found) == found.total() < len(y) and not blank[0] and sum(blank) >= len(found):
        raise InputError(
            f"{name!r} names each class once, above blank cells such as merged cells leave; "
            "write the class in every row"
        )
    spellings: dict[str, str] = {}
    notes = []
    for label in (label for label in found if isinstance(label, str)):
        plain = re.sub(r"[\s_]+|\.$", "", unicodedata.normalize("NFKC", label).casefold())
        if (other := spellings.setdefault(plain, label)) == label:
            continue
        if len(label) > 2 or plain in ("wt", "ko"):
            raise InputError(
                f"labels {other!r} and {label!r} differ only in case, spacing or a full stop; spell each class one way"
            )
        notes.append(f"{other!r} and {label!r} are different classes.")
    return notes


def _without_copies(data: Dataset, joined: Joined, request: Request) -> Dataset:
    """The data without "genes" that have the name and the values of a column of the sheet."""
    if not joined.columns or data.genes is None or not isinstance(data.X, np.ndarray):
        return data
    shared = names.among(names.plain(data.genes), names.plain(list(joined.columns)))
    copies = np.zeros_like(shared)
    for i in np.flatnonzero(shared):
        cells = joined.columns.get(
            names.find_column(data.genes[i], joined.columns) or "", np.empty(0, object)
        )
        numbers = np.flatnonzero(names.looks_like(cells, NUMBER))
        copies[i] = len(numbers) and np.allclose(cells[numbers].astype(float), data.X[numbers, i], atol=0)
    if (shared & ~copies).any():
        strays.refuse(
            data.genes[shared & ~copies & strays.among_genes(data.genes, data.X)], "gene", "column", request
        )
    if not copies.any():
        return data
    note = f"Columns of the sheet, so not genes: {names.listing(data.genes[copies])}."
    symbols = None if data.symbols is None else data.symbols[~copies]
    return replace(
        data, X=data.X[:, ~copies], genes=data.genes[~copies], symbols=symbols, notes=(*data.notes, note)
    )
