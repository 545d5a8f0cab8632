"""Match the rows of a sample sheet to the samples."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.labels.sheet import Sheet
from gpusel.files.names import Texts
from gpusel.files.request import Request, column_named
from gpusel.files.tables.workbook import which_worksheet

Rows = NDArray[np.intp]  # For each sample, this is the first row of the sheet that names it, or -1.
_BARCODE = re.compile(r"([ACGT]{8})[-._]\d+$")


@dataclass(frozen=True)
class Joined:
    """The sheet's columns in the order of the samples.

    `clashes` names, for each column in which the rows of one sample disagree, such a sample. `how` says
    how the rows were matched, and `unmatched` lists what was left over on either side.
    """

    columns: dict[str, Texts] = field(default_factory=dict)
    clashes: dict[str, str] = field(default_factory=dict)
    how: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)


def join(samples: Texts | None, count: int, request: Request, repeats: bool) -> Joined:
    """Match by name, or by position if one side has no names. `repeats` lets samples share a name."""
    sheet = _choose_sheet(samples, count, request)
    if samples is not None and len(set(samples)) > 2:
        across = sheet.rows[0]
        if names.among(samples, across if len(across) > 1 else sheet.columns[0]).all():
            raise InputError(
                "it needs one row a sample, with the name in one column and the label in another"
            )
    if samples is None or len(sheet.columns) == 1:
        return _by_position(sheet, count)
    key, where = _key_column(sheet, samples, request)
    shared = [name for name, times in Counter(samples[where >= 0]).items() if times > 1]
    if shared and not repeats:
        raise InputError(
            f"the data has several samples named {names.listing(shared)}; give each its own name"
        )
    has_header = not (where == 0).any()
    keys = sheet.columns[key]
    used = {keys[row] for row in where.tolist() if row >= 0}
    columns, clashes = _merged(sheet, key, used, has_header)
    heading = sheet.headings[key] if has_header else f"column {key + 1}"
    how = [f"Joined {sheet.name} on {heading!r}: {(where >= 0).sum():,} of {count:,} samples matched."]
    pairs = zip(samples, where.tolist(), strict=True)
    if respelt := [f"{keys[row]} = {name}" for name, row in pairs if row >= 0 and keys[row] != name]:
        how.append(f"Names matched despite their spelling: {names.listing(respelt, 2)}.")
    unmatched = []
    if len(lost := samples[where < 0]):
        unmatched.append(f"Not in {sheet.name}, so unlabelled ({len(lost):,}): {names.listing(lost)}.")
    if spare := [name for name in dict.fromkeys(keys[has_header:]) if name not in used]:
        unmatched.append(f"In {sheet.name} but not in the data ({len(spare):,}): {names.listing(spare)}.")
    # Row -1 is a None added at the end, for the samples that the sheet lacks.
    aligned = {name: np.array([*cells, None], object)[where] for name, cells in columns.items()}
    return Joined(aligned, clashes, how, unmatched)


def _choose_sheet(samples: Texts | None, count: int, request: Request) -> Sheet:
    """The only worksheet that describes these samples."""
    sheets = list(request.sheets)
    if len(sheets) > 1:
        tables = [] if samples is None else [sheet for sheet in sheets if len(sheet.columns) > 1]
        naming = [
            s for s in tables if samples is not None and any((_rows(samples, c) > 0).any() for c in s.columns)
        ]
        sheets = naming or [sheet for sheet in sheets if count in sheet.sizes] or sheets
    for column in filter(None, (request.label_column, request.sample_column)):
        sheets = [sheet for sheet in sheets if names.find_column(column, sheet.headings)] or sheets
    if len(sheets) > 1:
        raise which_worksheet((sheet.worksheet for sheet in sheets), "labels")
    return sheets[0]


def _by_position(sheet: Sheet, count: int) -> Joined:
    if count not in sheet.sizes:
        raise InputError(
            f"it has {max(sheet.sizes):,} labels for {count:,} samples, and without names on both sides "
            "they go by position; give one a sample"
        )
    columns = {
        name: np.array(cells[-count:], object)
        for name, cells in zip(_headings(sheet, len(sheet.rows) > count), sheet.columns, strict=True)
    }
    return Joined(
        columns, how=[f"Labels from {sheet.name} were matched by position, for want of names on both sides."]
    )


def _headings(sheet: Sheet, has_header: bool) -> list[str]:
    return sheet.headings if has_header else [f"column {i + 1}" for i in range(len(sheet.columns))]


def _key_column(sheet: Sheet, samples: Texts, request: Request) -> tuple[int, Rows]:
    """The column of the sheet that names the samples, and the row of each."""
    headings = sheet.headings
    if asked := request.sample_column and request.in_sheet(request.sample_column):
        usable = [headings.index(column_named(str(request.sample_column), headings))]
    else:
        ignored = [names.find_column(name, headings) for name in request.ignore_column]
        usable = [i for i, name in enumerate(headings) if name not in ignored] or [0]
    found = {i: _rows(samples, sheet.columns[i]) for i in usable}
    if not any(_fits(rows, sheet.columns[i]) for i, rows in found.items()):
        found |= {i: rows for i in usable if (rows := _rows_by_part(samples, sheet.columns[i])) is not None}
    found = dict(sorted(found.items(), key=lambda pair: -(pair[1] >= 0).sum()))
    fitting = [i for i, rows in found.items() if _fits(rows, sheet.columns[i])]
    if not fitting:
        best, rows = next(iter(found.items()))
        raise InputError(
            f"only {(rows >= 0).sum()} of its names ({names.listing(sheet.columns[best])}) are among the samples "
            f"({names.listing(samples)}); use the same names in both files"
        )
    key = fitting[0] if asked else _settle(sheet, found, fitting)
    return key, found[key]


def _settle(sheet: Sheet, found: dict[int, Rows], fitting: list[int]) -> int:
    """Choose among the columns that match the samples, best first in `fitting`, or refuse to."""
    columns = sheet.columns
    numbering = {
        i
        for i in found
        if names.counts_rows(columns[i][1:]) and names.is_headed(columns[i][0], names.ROW_NUMBER)
    }
    # R leaves the column of row names without a heading.
    titled = [
        i for i in found if i not in numbering and names.is_headed(columns[i][0], f"|{names.THE_SAMPLE}")
    ]
    # A column of classes or replicates can match samples named 1, 2, 3, but it repeats where names do not.
    distinct = [i for i in fitting if i in titled or len(set(columns[i])) == len(columns[i])] or fitting
    fitting = [i for i in distinct if i not in numbering] or distinct
    best = fitting[0]

    def disagrees(i: int) -> bool:
        """Whether this column gives a sample another row than the best does, or a row another sample."""
        ours, theirs = found[best], found[i]
        return bool(((theirs >= 0) & (ours != theirs) & ((ours >= 0) | np.isin(theirs, ours))).any())

    rivals = [best, *filter(disagrees, dict.fromkeys([*fitting, *titled]))]
    if len(rivals) > 1:
        chosen = [i for i in rivals if i in titled]
        if len(chosen) == 1 and chosen[0] in fitting:
            return chosen[0]
        raise _which_column((sheet.headings[i] for i in rivals), "each match the samples, in different ways")
    # Numbers match by chance, so they do not overrule a column that says it holds the samples.
    if best not in titled and names.looks_like(columns[best][1:], r"\d*").all():
        unheaded = not names.is_headed(columns[best][0], names.SAMPLE_ID)
        claims = titled or [i for i in found if unheaded and names.is_headed(columns[i][0], names.SAMPLE_ID)]
        claims = [i for i in claims if i in titled or len(set(columns[i])) == len(columns[i])]
        if claims and not any(i in fitting for i in claims):
            raise _which_column(
                [sheet.headings[best], sheet.headings[claims[0]]], "may each name the samples"
            )
        if best in numbering and (found[best] < 0).any():
            raise InputError("only its row numbers match the samples, and not all of them; add their names")
    return best


def _which_column(headings: Iterable[str], claim: str) -> InputError:
    return InputError(f"its columns {names.listing(headings)} {claim}; choose with ", Option("sample_column"))


def _fits(rows: Rows, keys: list[str]) -> bool:
    """Whether at least half of the shorter list of names is matched."""
    return 2 * int((rows >= 0).sum()) >= max(1, min(len(set(keys)) - 1, len(rows))) and (
        len(set(rows[rows >= 0].tolist())) > 1 or len(rows) <= 2
    )


def _first_rows(keys: list[str]) -> dict[str, int]:
    return {key: row for row, key in reversed(list(enumerate(keys))) if key}


def _rows(samples: Texts, keys: list[str]) -> Rows:
    """Match names exactly or, where only one name on each side is spelt alike, loosely."""
    row_of = _first_rows(keys)
    where = np.array([row_of.get(name, -1) for name in samples], np.intp)
    if (where < 0).any():
        ours, theirs = names.loose(samples).to_pylist(), names.loose(list(row_of)).to_pylist()
        spellings, their_spellings = Counter(dict(zip(samples, ours, strict=True)).values()), Counter(theirs)
        alike = dict(zip(theirs, row_of.values(), strict=True))
        for i in np.flatnonzero(where < 0):
            if spellings[ours[i]] == their_spellings[ours[i]] == 1:
                where[i] = alike[ours[i]]
    return where


def _rows_by_part(samples: Texts, keys: list[str]) -> Rows | None:
    """Match names of which one side has only a part, as 'a1' is of 'a1_S7_L001', or None if they do not.

    The match must be one to one. A barcode may lack its '-1' on either side; any other name only in the sheet.
    """
    row_of = _first_rows(keys)
    whole: list[list[str]] = [samples.tolist(), list(row_of)]
    bare = [[_BARCODE.sub(r"\1", name) for name in side] for side in whole]
    # Exactly one side has suffixes.
    if (bare[0] == whole[0]) != (bare[1] == whole[1]) and (common := set(bare[0]) & set(bare[1])):
        for side in bare:
            if twice := [name for name, times in Counter(side).items() if times > 1 and name in common]:
                raise InputError(
                    f"barcode {twice[0]!r} has several suffixes on one side and none on the other; "
                    "write the barcodes with their suffixes, such as -1"
                )
        row_of = dict(zip(bare[1], row_of.values(), strict=True))
        return np.array([row_of.get(name, -1) for name in bare[0]], np.intp)
    spelt = ["_".join(_words(key)) for key in row_of]
    row_of = {key: row for key, row in zip(spelt, row_of.values(), strict=True) if row and not key.isdigit()}
    if len(set(spelt)) < len(spelt) or not row_of:
        return None
    where = np.full(len(samples), -1, np.intp)
    for i, words in enumerate(map(_words, samples)):
        parts = {"_".join(words[a:b]) for b in range(len(words) + 1) for a in range(b)} & row_of.keys()
        if len(parts) > 1:
            return None
        where[i] = row_of[parts.pop()] if parts else -1
    matched = where[where >= 0].tolist()
    return where if len(set(matched)) == len(matched) == min(len(samples), len(row_of)) else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^ ._/\\:-]+", name.lower())


def _merged(
    sheet: Sheet, key: int, used: set[str], has_header: bool
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The other columns, with all rows of a sample (such as its lanes) merged into its first, and the clashes."""
    keys = sheet.columns[key]
    first = _first_rows(keys)
    later = [(first[name], row) for row, name in enumerate(keys) if name in used and first[name] != row]
    columns = {}
    clashes: dict[str, str] = {}
    for i, name in enumerate(_headings(sheet, has_header)):
        if i != key:
            cells = columns[name] = sheet.columns[i].copy()
            for top, row in later:
                cells[top] = cells[top] or cells[row]
                if cells[row] not in ("", cells[top]):
                    clashes.setdefault(name, keys[row])
    return columns, clashes
