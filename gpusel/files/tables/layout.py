"""Where the table is in a text file: its separator, its width and its header."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.source import Bytes

SEPARATORS = "\t;,| "
_MOST_LINES_A_CELL = 50
_QUOTED = re.compile(r'"[^"\t]*"')


@dataclass(frozen=True)
class Layout:
    """`header` is the table's first row, at offset `start`; the other rows begin at `body`."""

    separator: str
    header: list[str]
    start: int
    body: int


def split(line: str, separator: str) -> list[str]:
    """The cells of one row. A quoted cell may hold separators and line breaks."""
    line = line.strip() if separator == " " else line.rstrip("\r")
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    # featureCounts joins every exon of a gene in one cell, which can pass the default limit.
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    return next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True))


def records(text: str, separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row of a table with `width` columns.

    Many programs write TSV without quoting, so a quote may be part of a description. It opens a cell of
    several lines only if the lines are not whole rows as they stand, and are one row when joined.
    """
    lines, number = text.split("\n"), 0
    while number < len(lines):
        line, number = lines[number], number + 1
        row = split(line, separator)
        if '"' in line:
            bare = [cell.strip().strip('"') for cell in line.split(separator)]
            unclosed = line.count('"') % 2
            below = lines[number : number + _MOST_LINES_A_CELL] if unclosed else []
            close = next((i + 1 for i, other in enumerate(below) if other.count('"') % 2), 0)
            if close and not len(bare) == width == below[close - 1].count(separator) + 1:
                joined = split(" ".join([line, *below[:close]]), separator)
                if len(joined) == width and all(
                    other.count(separator) + 1 != width for other in below[: close - 1]
                ):
                    row, bare, number = joined, joined, number + close
            if len(row) != width == len(bare):
                row = bare
        yield number, row


def is_filler(row: list[str], width: int) -> bool:
    """Whether a row is blank or a comment."""
    if row and row[0].startswith("#") and (len(row) != width or row[0].startswith("# ") or not any(row[1:])):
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
        raise InputError("it is empty; give a file with a table in it")
    if "\0" in rows[0]:
        raise InputError("it is not UTF-8 text, nor a format that gpusel reads; save it as CSV UTF-8")
    separator, width = _shape(rows[len(rows) // 2 :])
    comments = [line.startswith(("#", "!")) for *_, line in head] + [False]

    def cells(i: int) -> list[str]:
        return [cell.strip() for cell in split(head[i][2], separator)] if i < len(head) else []

    for i, (begin, end, _) in enumerate(head):
        first, second, *_ = [j for j in range(i + 1, len(head)) if not comments[j]] + [len(head)] * 2
        row, below = cells(i), cells(first)
        if comments[i] and not _heads_table(row, below, cells(second), last=not comments[i + 1]):
            continue
        if not _is_title(row, below) and (header := _as_header(row, below, width)):
            return Layout(separator, header, begin + 3 * (data[begin : begin + 3] == BOM_UTF8), end)
    raise InputError(f"no line names its {width:,} columns; add a header row")


def _numbers(row: list[str]) -> int:
    return int(names.looks_like(row[1:], r"[+-]?[\d.,]+(e[+-]?\d+)?").sum())


def _heads_table(comment: list[str], below: list[str], next_below: list[str], last: bool) -> bool:
    """Whether a line that starts as a comment does is the header, as "#gene,a,b" is.

    `below` and `next_below` are the first two rows that are not comments, and `last` marks the last comment.
    """
    if len(comment) < 2 or not below or not below[0] or names.headed(below, names.ANY_ID).any():
        return False
    if _numbers(next_below) > _numbers(below) == 0:
        return False
    if names.headed(comment, f"{names.ANY_ID}|{names.LABEL}").any():
        return True
    return last and not comment[0].startswith("# ") and 2 * _numbers(below) >= len(below) - 1


def _is_title(row: list[str], below: list[str]) -> bool:
    """Whether a line is plainly above the header, though it may have as many cells."""
    if not below or not names.is_headed(below[0], names.ANY_ID) or names.is_headed(row[0], names.ANY_ID):
        return False
    is_header = all(below) and len(set(below)) == len(below) and not _numbers(below)
    return is_header and (bool(row[0]) or len(set(row)) < len(row))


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
            return [*cells, ""]  # The rows end in a separator, and the header does not.
        heads_table = bool(below) and names.is_headed(below[0], f"|{names.ANY_ID}|{names.LABEL}")
        # R writes no heading above its row names.
        return ["", *cells] if all(cells) and len(below) == width and not heads_table else None
    sparse = (
        width > 1 and 2 * filled <= filled_below and not (filled and names.headed(cells, names.LABEL).any())
    )
    if len(cells) < width or any(cells[width:]) or sparse:
        return None
    return cells[:width]
