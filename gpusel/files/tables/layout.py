"""Where the table is in a text file: its separator, its width and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gpusel.files import names
from gpusel.files.source import Bytes

SEPARATORS = "\t;,| "
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Layout:
    """`header` is the table's first row, at offset `start`; the other rows begin at `body`."""

    separator: str
    header: list[str]
    start: int
    body: int


def records(text: str, separator: str) -> Iterator[list[str]]:
    """The rows of a text as lists of cells."""
    # featureCounts joins every exon of a gene in one cell, which can pass the default limit.
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    if separator == " ":
        text = "\n".join(line.strip() for line in text.split("\n"))
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def is_filler(row: list[str], width: int) -> bool:
    """Whether a row is blank or a comment."""
    if row and row[0].startswith("#") and (len(row) != width or not any(row[1:])):
        return True
    return not any(cell.strip() for cell in row)


def lines(data: Bytes, start: int = 0) -> Iterator[tuple[int, int, str]]:
    """The start, end and text of each line that is not blank."""
    while start < len(data):
        end = data.find(b"\n", start) + 1 or len(data)
        line = data[start:end].decode("utf-8-sig").rstrip("\r\n")
        if line.strip(SEPARATORS + '"'):
            yield start, end, line
        start = end


def with_newlines(data: Bytes) -> Bytes:
    """The text, with newlines in place of the bare carriage returns that Excel for Mac writes."""
    return data[:].replace(b"\r", b"\n") if data.find(b"\n", 0, len(data) - 1) < 0 else data


def find_layout(data: Bytes, start: int = 0) -> Layout:
    """Find the table below any titles and comments."""
    head: list[tuple[int, int, str]] = []
    rows: list[str] = []
    for begin, end, line in lines(data, start):
        head.append((begin, end, line))
        if not line.startswith(("#", "!")):
            rows.append(_QUOTED.sub("q", line))
        if len(rows) >= 60 or (len(rows) >= 4 and end - start > 1 << 20):
            break
    if not rows:
        raise ValueError("it is empty; give a file with a table in it")
    if "\0" in rows[0]:
        raise ValueError("it is not UTF-8 text, nor a format that gpusel reads; save it as CSV UTF-8")
    separator, width = _shape(rows[len(rows) // 2 :])
    for (begin, end, line), (_, _, below) in zip(head, [*head[1:], (0, 0, "")], strict=True):
        if line.startswith(("#", "!")) and (below.startswith(("#", "!")) or separator not in line):
            continue
        cells = _cells(line, separator)
        if header := _as_header(cells, _cells(below, separator), width):
            return Layout(separator, header, begin, end)
    raise ValueError(f"no line names its {width:,} columns; add a header row")


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(records(line, separator), [])]


def _shape(rows: list[str]) -> tuple[str, int]:
    """The separator that splits the rows most evenly, and the number of columns that it gives."""
    best, most = ("\t", 1), 0.0
    for separator in SEPARATORS:
        if separator == " " and most:
            break
        widths = [len(row.split()) if separator == " " else row.count(separator) + 1 for row in rows]
        width, count = Counter(widths).most_common(1)[0]
        # A separator earlier in the list is less likely to be part of a value, so it wins near ties.
        if width > 1 and count > 1.5 * most:
            best, most = (separator, width), count
    return best


def _as_header(cells: list[str], below: list[str], width: int) -> list[str] | None:
    """The cells as a header of that width, or None if they are a title."""
    filled, filled_below = (sum(map(bool, row[1:])) for row in (cells, below))
    if len(cells) == width - 1:
        if len(below) == width and not below[-1] and filled and filled >= filled_below:
            return [*cells, ""]  # Only the rows end in a separator.
        heads_table = bool(below) and names.is_headed(below[0], f"|{names.ANY_ID}|{names.LABEL}")
        # R writes no heading above its row names.
        return ["", *cells] if all(cells) and len(below) == width and not heads_table else None
    if len(cells) < width or any(cells[width:]) or (width > 1 and 2 * filled <= filled_below):
        return None
    return cells[:width]
