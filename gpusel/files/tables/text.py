"""CSV, TSV and the like: decide from the first rows which columns hold values, then parse once."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.names import Texts
from gpusel.files.request import Request
from gpusel.files.source import Bytes
from gpusel.files.tables import margins, parsing
from gpusel.files.tables.layout import Layout, find_layout
from gpusel.files.tables.parsing import MISSING, NUMBER, Body, not_a_number
from gpusel.files.tables.table import Table
from gpusel.types import Mask

HEAD_BYTES = 1 << 19
_ANY_NUMBER = rf"{NUMBER}|[+\-\x{{2212}}]?\d[\d.,' \x{{a0}}\x{{202f}}]*(e[+-]?\d+|%)?"


def parse_table(
    data: Bytes,
    request: Request,
    *,
    layout: Layout | None = None,
    start: int = 0,
    end: int | None = None,
    id_columns: int = 0,
    label_rows: int | None = None,
) -> Table:
    """Parse the table between two offsets.

    A format that fixes how many columns and rows are annotations gives `id_columns` and `label_rows`.
    """
    layout = layout or find_layout(data, start)
    body = Body(data, layout.body, len(data) if end is None else end, layout.separator, layout.header)
    body, by_column = _take_label_rows(body, request, label_rows)
    head = first_cells(body, HEAD_BYTES)
    has_header = id_columns > 0 or _is_header(body.header, head, request)
    if not has_header:
        body = replace(body, start=layout.start, header=[""] * len(body.header))
        head = first_cells(body, HEAD_BYTES)
    header, width = np.array(body.header, object), len(body.header)
    absent = names.among(head, MISSING).reshape(-1, width)
    numbers = names.looks_like(head, _ANY_NUMBER).reshape(-1, width) & ~absent
    # Even a few numbers mark a column of values, so that its words are errors and it is not dropped.
    numeric = 4 * numbers.sum(0) >= (~absent).sum(0)
    if id_columns:
        numeric = (np.arange(width) >= id_columns) & ~margins.named_among(header, request.ignore_column)
    elif has_header:
        numeric = _value_columns(header, numeric, head, request)
    comma = _has_decimal_comma(head.filter((numbers & numeric).ravel()), layout.separator)
    values, columns, flaws = parsing.parse(body, numeric, comma, request.threads)
    headings = [header[i] or ("" if i == 0 else f"column {i + 1}") for i in np.flatnonzero(~numeric)]
    text = list(zip(headings, columns, strict=True))
    if not id_columns:
        flaws |= numbers_as_text(text, 0 if numeric[0] else 1, request)
    by_column = {name: row[numeric] for name, row in by_column.items()}
    return Table(values, header[numeric] if has_header else None, text, by_column, flaws)


def _value_columns(header: Texts, numeric: Mask, head: pa.Array, request: Request) -> Mask:
    """Which columns hold values, given which hold numbers in the first rows, whose cells are `head`."""
    width = len(header)
    numeric = numeric & ~margins.annotation_columns(header, request)
    for i in np.flatnonzero(names.among(header, names.ALSO_GENES) & margins.near_edge(width)).tolist():
        numeric[i] &= not margins.like_classes(head[i::width]) or margins.vouched_for(header[[i]], request)[0]
    listed = request.listed(header) & ~names.headed(header, f"|{names.ANY_ID}")
    numeric[0] &= not _holds_ids(header[0], head[::width], listed, request)
    if (listed & numeric).any() and listed.sum() > 1:
        # The sheet names samples, so a column that it names is one, whatever its heading or first cells.
        is_sheet_column = [request.in_sheet(name) for name in header[listed & ~numeric]]
        numeric[listed & ~numeric] = ~np.array(is_sheet_column, bool)
        numeric &= ~margins.named_among(header, request.asked)
    return numeric


def _holds_ids(heading: str, first: pa.Array, listed: Mask, request: Request) -> bool:
    """Whether a first column of numbers holds ids. `listed` marks the headings that the sheet names."""
    if not heading or names.looks_like(first, r"0\d+").any():
        return True
    cells = first.to_pylist()
    if not names.looks_like(first, r"\d+").all() or len(set(cells)) < 0.9 * len(cells):
        return False
    if margins.vouched_for([heading], request)[0]:
        return False
    if len(cells) > 2 and request.listed(first).all() and not listed[0]:
        return True
    if listed[1:].sum() > 1 or request.in_sheet(heading):
        return not listed[0] or request.in_sheet(heading)
    return bool(re.search(r"[a-z_ .]I[Dd]$|[_ .]id$", heading)) or (
        len(cells) > 3 and names.counts_rows(cells)
    )


def numbers_as_text(text: list[tuple[str, Texts]], ids: int, request: Request) -> dict[str, InputError]:
    """The error for each text column, past the first `ids`, that holds mostly numbers and may be values."""
    headings = np.array([name for name, _ in text], object)
    known = margins.annotation_columns(headings, request) | names.among(headings, names.ALSO_GENES)
    flaws = {}
    for name, cells in (text[i] for i in np.flatnonzero(~known) if i >= ids):
        present = ~names.among(cells, MISSING)
        words = present & ~names.looks_like(cells, NUMBER)
        if 2 * words.sum() >= present.sum():
            continue
        if words.any():
            flaws[name] = not_a_number(cells[words.argmax()], text[0][1][words.argmax()], name)
        else:
            fix = "store it as numbers, or set it aside with "
            flaws[name] = InputError(f"column {name!r} holds numbers as text; {fix}", Option("ignore_column"))
    return flaws


def first_cells(body: Body, size: int) -> pa.Array:
    """The cells of the rows in the first `size` bytes, and of one more."""
    end = body.line_end(body.line_end(body.start + size))
    if end <= body.start or not len(head := body.cells(body.start, end)):
        raise InputError("it has no rows of values below its header; give an expression table")
    return parsing.tidy(head)


def _take_label_rows(body: Body, request: Request, count: int | None) -> tuple[Body, dict[str, Texts]]:
    """Take from below the header the rows that describe the columns: `count`, or those named as such."""
    rows: list[Texts] = []
    while body.start < body.end and len(rows) != count:
        end = body.line_end(body.start)
        name = body.data[body.start : min(end, body.start + 200)].decode(errors="ignore")
        name = name.split(body.separator)[0].strip('" \r\n')
        declared = count is not None or margins.named_among([name], request.asked)[0]
        if not declared and names.is_headed(name, f"{names.GENE_ID}|compositeelementref"):
            # Firehose has a second header, which gives the same unit for every sample.
            units = parsing.tidy(body.cells(body.start, end))[1:]
            if len(units.unique()) == 1 and not names.looks_like(units, _ANY_NUMBER).any():
                body = replace(body, start=end)
                continue
        if not declared and not names.is_headed(name, f"{names.LABEL}|{names.COVARIATE}"):
            break
        row = parsing.tidy(body.cells(body.start, end))
        if count is None and names.is_headed(body.header[0], names.LABEL):
            break  # The first column holds classes, and this sample's happens to be called "treatment".
        if not declared and 2 * names.looks_like(row[1:], _ANY_NUMBER).sum() >= len(row) - 1:
            break  # A row of numbers may be a gene, which `margins.take_label_rows` decides.
        rows += [row.to_numpy(zero_copy_only=False)] if len(row) else []
        body = replace(body, start=end)
    return body, dict(zip(names.told_apart([row[0] for row in rows]), rows, strict=True))


def _is_header(first: list[str], head: pa.Array, request: Request) -> bool:
    """Whether the first row holds names rather than values."""
    width = len(first)
    below = names.looks_like(head[:width], _ANY_NUMBER)
    below[0] &= width == 1
    row = names.texts(first).filter(below)
    if not names.looks_like(row.filter(~names.among(row, MISSING)), _ANY_NUMBER).all() or not len(row):
        return True
    if names.is_headed(first[0], f"|{names.ANY_ID}") or names.headed(first, names.LABEL).any():
        return True
    if not names.looks_like(row, r"\d+").all() or len(row.unique()) < len(row):
        return False
    if row.to_pylist() == [str(i) for i in range(1, width)] and first[0] == "0":
        return True  # pandas writes these numbers above columns that have no names.
    if names.looks_like(first[:1], NUMBER)[0] or first[0] in request.known_genes:
        return False
    if request.listed(row).all():
        return True
    raise InputError(
        f"cannot tell whether its first row ({names.listing(first, 3)}) holds names or values; "
        "start the header row with 'id', adding that row if there is none"
    )


def _has_decimal_comma(numbers: pa.Array, separator: str) -> bool:
    """Whether the numbers are written as 1,5. Refuses those that may have a thousands separator."""
    commas = numbers.filter(pc.match_substring(numbers, ","))
    points = numbers.filter(pc.match_substring(numbers, "."))
    comma = len(commas) > len(points)
    marked = commas if comma else points
    # Where the mark is the usual one for the separator, a few such numbers are chance.
    unusual = comma != (separator == ";")
    if len(marked) >= (1 if unusual else 10):
        whole = (comma and unusual) or names.looks_like(
            numbers, r"\d{1,3}" if unusual else r"[1-9]\d\d"
        ).any()
        if whole and names.looks_like(marked, r"-?[1-9]\d{0,2}([.,]\d{3})+").all():
            raise InputError(
                f"{names.listing(marked[:1])} may be a decimal or have a thousands separator; "
                "save the numbers with decimal points and no thousands separators"
            )
    return comma
