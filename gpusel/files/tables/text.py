"""CSV, TSV and the like: decide from the first rows which columns hold values, then parse once."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpusel.files import names
from gpusel.files.request import Request
from gpusel.files.source import Bytes
from gpusel.files.tables import fast_parsing, parsing
from gpusel.files.tables.axes import annotation_columns, holds_ids, refuse_numbers_as_text
from gpusel.files.tables.layout import find_layout
from gpusel.files.tables.margins import Table, describes_samples
from gpusel.files.tables.parsing import MISSING, NUMBER, Body

HEAD_BYTES = 1 << 19
_ANY_NUMBER = rf"{NUMBER}|[+\-\x{{2212}}]?\d[\d.,' \x{{a0}}\x{{202f}}]*(e[+-]?\d+|%)?"


def parse_table(
    data: Bytes,
    request: Request,
    *,
    path: Path | None = None,
    start: int = 0,
    end: int | None = None,
    id_columns: int = 0,
    label_rows: int = 0,
) -> Table:
    """Parse the table between two offsets.

    A format that fixes how many columns and rows are annotations gives `id_columns` and `label_rows`.
    """
    layout = find_layout(data, start)
    body = Body(data, layout.body, len(data) if end is None else end, layout.separator, layout.header)
    body, by_column = _take_label_rows(body, request, label_rows)
    head = _head(body)
    has_header = id_columns > 0 or _is_header(body.header, head, request)
    if not has_header:
        first = layout.start + 3 * (data[layout.start : layout.start + 3] == b"\xef\xbb\xbf")
        body = replace(body, start=first, header=[""] * len(body.header))
        head = _head(body)
    header, width = np.array(body.header, object), len(body.header)
    absent = names.among(head, MISSING).reshape(-1, width)
    numbers = names.looks_like(head, _ANY_NUMBER).reshape(-1, width) & ~absent
    # Even a few numbers mark a column of values, so that its words are errors and it is not dropped.
    numeric = 4 * numbers.sum(0) >= (~absent).sum(0)
    if id_columns:
        numeric = np.arange(width) >= id_columns
    elif has_header:
        numeric &= ~annotation_columns(header, request)
        numeric[0] &= not holds_ids(header, head[::width], request)
        if request.sheet and (listed := names.among(header, request.sheet.cells)).sum() > 1:
            numeric |= listed & ~names.headed(header, f"|{names.ANY_ID}") & (listed & numeric).any()
    comma = _has_decimal_comma(head.filter((numbers & numeric).ravel()), layout.separator)
    seen = head.filter((absent & numeric).ravel()).unique().to_pylist()
    fast = (
        None
        if comma or body.separator == " "
        else fast_parsing.parse(body, path, numeric, [w for w in seen if w])
    )
    values, text = fast or parsing.parse(body, numeric, comma)
    table = Table(
        values,
        columns=header[numeric] if has_header else None,
        text=[
            (header[i] or ("" if i == 0 else f"column {i + 1}"), column.to_numpy(zero_copy_only=False))
            for i, column in zip(np.flatnonzero(~numeric), text, strict=True)
        ],
        by_column={name: row[numeric] for name, row in by_column.items()},
    )
    if not id_columns:
        refuse_numbers_as_text(table.text[0 if numeric[0] else 1 :], table.text, request)
    return table


def _head(body: Body) -> Any:
    """The cells of the first rows."""
    end = body.line_end(body.line_end(body.start + HEAD_BYTES))
    if end <= body.start or not len(head := body.cells(body.start, end)):
        raise ValueError("it has no rows of values below its header; give an expression table")
    return parsing.tidy(head)


def _take_label_rows(body: Body, request: Request, count: int) -> tuple[Body, dict[str, NDArray[Any]]]:
    """Take from below the header the rows that describe the columns, such as a row of classes."""
    rows: dict[str, NDArray[Any]] = {}
    while body.start < body.end:
        end = body.line_end(body.start)
        name = body.data[body.start : min(end, body.start + 200)].decode(errors="ignore")
        name = name.split(body.separator)[0].strip('" \r\n')
        if count <= 0 and (
            not describes_samples(name, request) or names.is_headed(body.header[0], names.LABEL)
        ):
            break
        if len(row := parsing.tidy(body.cells(body.start, end))):
            rows[name], count = row.to_numpy(zero_copy_only=False), count - 1
        body = replace(body, start=end)
    return body, rows


def _is_header(first: list[str], head: Any, request: Request) -> bool:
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
        return True  # The column numbers that pandas writes.
    if names.looks_like(first[:1], NUMBER)[0] or first[0] in (request.known_genes or ()):
        return False
    if request.sheet and len(request.sheet.rows[0]) > 1 and names.among(row, request.sheet.cells).all():
        return True
    raise ValueError(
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
            raise ValueError(
                f"{names.listing(marked[:1])} may be a decimal or have a thousands separator; "
                "save the numbers with decimal points and no thousands separators"
            )
    return comma
