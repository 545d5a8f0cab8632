"""Turn rows of text into a matrix, a block of lines a thread.

A block's cells form one flat Arrow array, so the work per value is the same for any number of columns.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpusel.files import names
from gpusel.files.source import Bytes
from gpusel.files.tables.layout import is_filler, records

BLOCK_BYTES = 1 << 20
MISSING = ["", "NA", "N/A", "#N/A", "NaN", "NULL", "null", "Null", "na", "n/a", "nan", "<NA>", "?", "-", "."]
NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"


@dataclass(frozen=True)
class Body:
    """The rows below a header: bytes `start` to `end` of `data`."""

    data: Bytes
    start: int
    end: int
    separator: str
    header: list[str]

    def line_end(self, offset: int) -> int:
        """The offset just past the line that holds this one."""
        return self.data.find(b"\n", min(offset, self.end), self.end) + 1 or self.end

    def blocks(self) -> list[tuple[int, int]]:
        """Ranges of whole lines."""
        edges = [self.start]
        while edges[-1] < self.end:
            edges.append(self.line_end(edges[-1] + BLOCK_BYTES))
        return list(pairwise(edges))

    def count(self, character: str, block: tuple[int, int]) -> int:
        """How often a character occurs in a block."""
        start, end = block
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8, end - start, start) == ord(character)))

    def cells(self, start: int, end: int) -> Any:
        """The cells of these lines, row by row."""
        block = np.frombuffer(self.data, np.uint8, end - start, start)
        offsets = np.r_[0, np.flatnonzero(block[:-1] == 10) + 1, len(block)].astype(np.int32)
        lines = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
        if block.max(initial=0) > 127:
            self.data[start:end].decode()
        rows = pc.split_pattern(pc.ascii_rtrim(lines, "\r\n"), self.separator)
        filled = pc.binary_length(pc.ascii_ltrim(lines, self.separator + ' "\r\n')).to_numpy()
        regular = (
            (np.diff(rows.offsets) == len(self.header)) & (filled > 0) & (block[offsets[:-1]] != ord("#"))
        )
        if not regular.all() or self.separator == " ":
            return self._irregular_cells(start, end)
        return rows.values

    def _irregular_cells(self, start: int, end: int) -> Any:
        """The same, for lines with quoted separators, blanks or comments among them."""
        width = len(self.header)
        cells: list[str] = []
        reader: Any = records(self.data[start:end].decode(), self.separator)
        for row in reader:
            if is_filler(row, width):
                continue
            short = len(row) < width and any(self.header[len(row) :])
            if short or any(cell.strip() for cell in row[width:]):
                line = self.data[:start].count(b"\n") + reader.line_num
                raise ValueError(
                    f"line {line:,} ({names.listing(row, 1)}) has {len(row):,} cells where the table has "
                    f"{width:,}; mend or remove that line, or fetch the file again if it is cut short"
                )
            cells += row[:width] + [""] * (width - len(row))
        return pa.array(cells, pa.string())


def tidy(cells: Any) -> Any:
    """Cells without the spaces and quotes around them."""
    cells = pc.utf8_trim_whitespace(cells)
    quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if not quoted.true_count:
        return cells
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(quoted, pc.utf8_trim_whitespace(inner), cells)


def _cast(cells: Any, present: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The cells as numbers, and NaN where not `present`."""
    _, offsets, characters = cells.buffers()
    validity = pa.py_buffer(np.packbits(present, bitorder="little"))
    masked = pa.StringArray.from_buffers(len(cells), offsets, characters, validity)
    return masked.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _numbers(cells: Any, header: list[str], numeric: NDArray[np.bool_], decimal_comma: bool) -> NDArray[Any]:
    """The cells as a matrix with NaN in the text columns."""
    width = len(header)
    wanted = np.tile(numeric, len(cells) // width)
    spelt = cells
    if decimal_comma:  # Swapping the two marks makes a point an error.
        _, offsets, characters = cells.buffers()
        swapped = (characters.to_pybytes() if characters else b"").translate(bytes.maketrans(b",.", b".,"))
        spelt = pa.StringArray.from_buffers(len(cells), offsets, pa.py_buffer(swapped))
    # A cast is slow to fail, so it is tried on raw cells only if each ends in a digit, as numbers do.
    ends = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    wanted &= ends[1:] > ends[:-1]
    if not wanted.any():
        return np.full((len(cells) // width, width), np.nan)
    last = np.frombuffer(cells.buffers()[2], np.uint8).take(ends[1:] - 1)
    odd = np.flatnonzero(wanted & (last - np.uint8(ord("0")) > 9))
    missing = names.among(tidy(cells.take(odd)), MISSING)
    wanted[odd[missing]] = False
    first = np.flatnonzero(wanted[:width])[-1:]
    if missing.all() and names.looks_like(spelt.take(first), NUMBER).all():
        try:
            return _cast(spelt, wanted).reshape(-1, width)
        except pa.ArrowInvalid:
            pass
    spelt = pc.replace_substring(tidy(spelt), "\N{MINUS SIGN}", "-")
    if len(bad := np.flatnonzero(wanted & ~names.looks_like(spelt, NUMBER))):
        row, column = divmod(int(bad[0]), width)
        raise not_a_number(cells[bad[0]].as_py(), cells[row * width].as_py(), header[column] or column + 1)
    return _cast(spelt, wanted).reshape(-1, width)


def not_a_number(cell: str, row: object, column: object) -> ValueError:
    """The error for a stray word among numbers."""
    cell, row, column = (names.listing([str(part).strip('" ')]) for part in (cell, row, column))
    return ValueError(
        f"{cell} in row {row}, column {column} is not a number like the others; "
        "correct it, or leave the cell empty if the value is missing"
    )


def as_index(mask: NDArray[np.bool_]) -> Any:
    """A mask as a slice where it can be one, which spares a copy."""
    where = np.flatnonzero(mask)
    return slice(where[0], where[-1] + 1) if len(where) and where[-1] - where[0] < len(where) else where


def parse(body: Body, numeric: NDArray[np.bool_], decimal_comma: bool) -> tuple[NDArray[Any], list[Any]]:
    """The numeric columns as one matrix, and each other column as an Arrow array."""
    blocks, width = body.blocks(), len(numeric)
    kept, others = as_index(numeric), np.flatnonzero(~numeric)

    def convert(block: tuple[int, int], first: int) -> tuple[range, Any]:
        cells = body.cells(*block)
        rows = len(cells) // width
        values[first : first + rows] = _numbers(cells, body.header, numeric, decimal_comma)[:, kept]
        return range(first, first + rows), cells.take((np.arange(rows)[:, None] * width + others).ravel())

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        counts = list(pool.map(lambda block: body.count("\n", block), blocks))
        firsts = np.cumsum([0, *counts])
        values = np.empty((firsts[-1] + 1, int(numeric.sum())))
        done = list(pool.map(convert, blocks, firsts.tolist()))
    total = 0
    for rows, _ in done:  # Close the gaps that blank lines left.
        if rows.start != total:
            values[total : total + len(rows)] = values[rows.start : rows.stop]
        total += len(rows)
    text = tidy(pa.concat_arrays([cells for _, cells in done]))
    return values[:total], [text.take(np.arange(i, len(text), len(others))) for i in range(len(others))]
