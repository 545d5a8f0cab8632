"""From the gene names, patterns and files that a caller gives to columns of X."""

import fnmatch
import re
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gpusel.checks import one_of
from gpusel.engine.view import Matrix
from gpusel.errors import InputError, InputTypeError, Name, X
from gpusel.types import Mask, Positions
from gpusel_kernels.arrays import to_host

_LIST_FILES = (".txt", ".csv", ".tsv")
_HEADINGS = ("gene", "genes", "gene_id", "gene_name", "gene_symbol", "symbol")


class _Column(int):
    """A position, even where the genes are named by numbers."""


def located(given: Any, matrix: Matrix, option: str) -> Positions:
    """The column of each gene, in the caller's order and without repeats. An unknown gene is an error.

    A gene is a name, a symbol or a position. Of several columns with one name, the first is meant.
    """
    items = _items(given, matrix, option)
    if not items:
        return np.empty(0, dtype=np.int64)
    spellings = _spellings(matrix)
    exact = {
        name: column for names in reversed(spellings) for column, name in reversed(list(enumerate(names)))
    }
    folded = {name.casefold(): column for name, column in exact.items()}
    columns = []
    for item in items:
        column = _position(item, matrix, option)
        column = exact.get(str(item), folded.get(str(item).casefold())) if column is None else column
        if column is None:
            near = get_close_matches(str(item).casefold(), folded, n=1)
            names = [name for name in exact if near and name.casefold() == near[0]]
            hint = f" Did you mean {names[0]!r}?" if names else ""
            raise InputError(Name(option), f" has {item!r}, which is not a gene of ", X, f".{hint}")
        columns.append(column)
    return np.array(list(dict.fromkeys(columns)), dtype=np.int64)


def excluded(given: Any, matrix: Matrix) -> Mask:
    """Which genes match a name, a position or a pattern such as "MT-*", in any letter case.

    A name that X lacks is no error, as one list is meant to serve many data sets.
    """
    barred, texts = np.zeros(matrix.source.shape[1], dtype=bool), set()
    for item in _items(given, matrix, "exclude"):
        if (column := _position(item, matrix, "exclude")) is None:
            texts.add(str(item).casefold())
        else:
            barred[column] = True
    if not texts:
        return barred
    patterns = [fnmatch.translate(text) for text in texts if set(text) & set("*?[")]
    matches = re.compile("|".join(patterns) or "(?!)").match
    for names in _spellings(matrix):
        barred |= [name in texts or bool(matches(name)) for name in map(str.casefold, names)]
    return barred


def _spellings(matrix: Matrix) -> list[list[str]]:
    return [list(map(str, names)) for names in (matrix.genes, matrix.symbols) if names is not None]


def _position(item: Any, matrix: Matrix, option: str) -> int | None:
    """A whole number is a position, unless the genes are named by numbers. Text is a name, and gives None."""
    numbered = matrix.genes is not None and all(str(name).isdecimal() for name in matrix.genes[:20])
    if not isinstance(item, Integral) or (numbered and not isinstance(item, _Column)):
        if matrix.genes is None and not str(item).isdecimal():
            raise InputError(
                Name(option), f" has {item!r}, but the genes of ", X, " have no names. Give positions."
            )
        if matrix.genes is not None:
            return None
    if not 0 <= int(item) < matrix.source.shape[1]:
        raise InputError(
            Name(option), f" has column {item}, but ", X, f" has {matrix.source.shape[1]:,} genes."
        )
    return int(item)


def _items(given: Any, matrix: Matrix, option: str) -> list[Any]:
    """The genes of a name, a list, a `Selection` or a file. A list may hold files too."""
    if given is None:
        return []
    if hasattr(given, "indices") and hasattr(given, "genes"):
        # Names may repeat, so a selection of this very matrix gives its own columns.
        names, own = matrix.genes, given.indices[given.indices < matrix.source.shape[1]]
        same = names is not None and np.array_equal(np.asarray(names[own]), given.genes)
        return [_Column(column) for column in own] if same else _items(given.genes, matrix, option)
    if hasattr(given, "columns"):
        given = given[one_of("column", "gene", list(given.columns))]
    given = to_host(given)
    found: list[str | int] = []
    for item in [given] if isinstance(given, str) or not isinstance(given, Iterable) else given:
        if isinstance(item, PathLike) or (isinstance(item, str) and item.lower().endswith(_LIST_FILES)):
            found += _listed(Path(item))
        elif isinstance(item, str | Integral) and not isinstance(item, bool):
            found.append(str(item).strip() if isinstance(item, str) else int(item))
        else:
            raise InputTypeError(Name(option), f" takes names, positions or a file of them, not {item!r}.")
    return found


def _listed(path: Path) -> list[str]:
    """The genes of a file: its column headed "gene" or the like, or else every name in it."""
    lines = (line for line in path.read_text("utf-8-sig").splitlines() if not line.startswith("#"))
    rows = [[cell.strip().strip('"') for cell in re.split("[\t,;]", line)] for line in lines]
    for nth, row in enumerate(rows[:10]):
        for column in (
            column for column, cell in enumerate(row) if cell.casefold().replace(" ", "_") in _HEADINGS
        ):
            return [row[column] for row in rows[nth + 1 :] if len(row) > column and row[column]]
    return [name for row in rows for cell in row for name in cell.split()]
