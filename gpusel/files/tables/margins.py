"""The rows and columns of a table that are known to hold no expression values, such as totals."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.names import AnyTexts, Texts
from gpusel.files.request import Request
from gpusel.files.tables.parsing import MISSING, NUMBER
from gpusel.files.tables.table import Table, Values, as_text
from gpusel.types import Mask

EDGE = 12  # People and programs add their own rows and columns within this many of either end.


def near_edge(count: int) -> Mask:
    """Which of this many rows or columns are near either end."""
    edge = np.ones(count, bool)
    edge[EDGE:-EDGE] = False
    return edge


def named_among(cells: AnyTexts, wanted: Sequence[str]) -> Mask:
    """Which cells the caller named: exactly or, failing that, in another spelling or with * for any text."""
    found = np.zeros(len(cells), bool)
    for name in wanted:
        if not (these := names.among(cells, [name])).any():
            pattern = ".*".join(map(re.escape, name.split("*")))
            these = names.looks_like(cells, pattern) | names.among(names.plain(cells), names.plain([name]))
        found |= these
    return found


def vouched_for(cells: AnyTexts, request: Request) -> Mask:
    """Which rows or columns the caller says hold values."""
    values = [*request.keep_column, *filter(None, [request.value_column])]
    return named_among(cells, values) | names.among(cells, request.known_genes)


def annotation_columns(header: Texts, request: Request) -> Mask:
    """The columns whose heading says that they hold no expression values, even if they hold numbers."""
    plain = names.plain(header)
    known = (names.ANY_ID, names.GENE_FACT, names.LABEL, names.COVARIATE, names.SUMMARY, names.CELL_FACT)
    found = names.looks_like(plain, "|".join(known))
    if found.any():  # Deep in a wide table, a short word such as y or run is a gene.
        found &= near_edge(len(header)) | ~names.looks_like(plain, ".{1,3}")
        found &= ~names.among(header, names.ALSO_GENES)
    found |= names.looks_like(header, names.COUNTER)
    if found.any():
        found &= ~vouched_for(header, request)
    return found | named_among(header, request.asked)


def like_classes(cells: AnyTexts) -> bool:
    """Whether the cells are words, or whole numbers that are small or few, and that repeat."""
    present = names.texts(cells).filter(~names.among(cells, MISSING))
    if 2 * names.looks_like(present, rf"{NUMBER}|\d+,\d+").sum() < len(present):
        return True
    distinct = len(present.unique())
    few = 2 * distinct <= len(present) or names.looks_like(present, r"-?1?\d(\.0)?").all()
    return bool(distinct < len(present) and few and names.looks_like(present, r"-?\d+(\.0)?").all())


def may_describe_samples(cells: AnyTexts, request: Request) -> Mask:
    """Which rows are named as labels or covariates, and not as any gene is."""
    found = names.headed(cells, f"{names.LABEL}|{names.COVARIATE}") & ~names.looks_like(cells, ".")
    return found & ~names.among(cells, names.ALSO_GENES) & ~vouched_for(cells, request)


def take_label_rows(table: Table, ids: Texts, request: Request) -> Table:
    """Move the rows of numbers that describe the samples, such as a last row of classes, to `by_column`."""
    taken = named_among(ids, request.asked)
    edge = np.flatnonzero(near_edge(len(ids)))
    for row in edge[may_describe_samples(ids[edge], request)]:
        taken[row] |= like_classes(as_text(table.values[row]))
    if not taken.any():
        return table
    rows = {ids[row]: as_text(table.values[row]) for row in np.flatnonzero(taken)}
    return replace(table.without_rows(taken), by_column=table.by_column | rows)


def _ends_in_total(values: Values) -> bool:
    """Whether the last row is the sum of the others, whatever it is called."""
    if min(values.shape) < 4:
        return False
    with np.errstate(all="ignore"):  # The first column settles it for nearly every table.
        parts = (values[:, :1], values[:, :100], values)
        adds_up = all(np.allclose(np.nansum(part[:-1], 0), part[-1], 1e-6, 0) for part in parts)
    return adds_up and bool(values[-1].any())


def without_extras(table: Table, request: Request) -> tuple[Table, list[str]]:
    """The table without totals, counters, and rows and columns that have neither a name nor values."""
    notes = []
    if table.columns is not None and (unnamed := table.columns == "").any():
        if (unnamed & ~table.empty_columns()).any():
            raise InputError("a column of numbers has no heading; name it or remove it")
        table = table.without_columns(unnamed)
    last = None if table.columns is None else table.columns[-1:]
    if last is not None and _ends_in_total(table.values.T) and not vouched_for(last, request).any():
        notes.append(f"A column of totals was left out: {names.listing(last)}.")
        table = table.without_columns(np.arange(table.values.shape[1]) == table.values.shape[1] - 1)
    if not table.text:
        return table, notes
    ids = table.text[0][1]
    extra = near_edge(len(ids))
    extra[extra] = names.looks_like(ids[extra], "(grand )?totals?:?|sum|mean|average")
    extra[-1:] |= _ends_in_total(table.values)
    shown = ids
    for _, cells in table.text[:2]:  # NanoString's first column has the class of probe, not its name.
        counters = names.looks_like(cells, names.COUNTER)
        extra, shown = extra | counters, np.where(counters, cells, shown)
    extra[extra] = ~vouched_for(shown[extra], request)
    if extra.any():
        notes.append(f"Rows of totals or controls were left out: {names.listing(shown[extra])}.")
    nameless = np.flatnonzero(ids == "")
    extra[nameless] |= np.isnan(table.values[nameless]).all(1)
    return table.without_rows(extra) if extra.any() else table, notes
