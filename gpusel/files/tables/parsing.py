"""Turn rows of text into a matrix, a block of lines a thread.

A block's cells form one flat Arrow array, so the work per value is the same for any number of columns.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.names import Texts
from gpusel.files.source import Bytes
from gpusel.files.tables.layout import is_filler, records
from gpusel.types import Mask, Positions
from gpusel_kernels.threads import parallel

BLOCK_BYTES = 1 << 21  # With smaller blocks, threads spend much of their time queueing for the GIL.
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
        # The last line is a block of its own, as it is often blank or lacks its newline.
        last = self.data.rfind(b"\n", self.start, self.end - 1) + 1
        return list(pairwise(sorted({*edges, max(last, self.start)})))

    def count_lines(self, block: tuple[int, int]) -> int:
        start, end = block
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8, end - start, start) == ord("\n")))

    def cells(self, start: int, end: int) -> pa.Array:
        """The cells of these lines, row by row."""
        cells, step = self.spaced_cells(start, end)
        return cells.take(np.arange(0, len(cells), step))

    def spaced_cells(self, start: int, end: int) -> tuple[pa.Array, int]:
        """An array in which every `step`-th item is a cell of these lines, and that step.

        Where the lines are regular, the array is the file's own bytes, and the items between the cells are
        the separators. That spares the copy which splitting would make.
        """
        block, width = np.frombuffer(self.data, np.uint8, end - start, start), len(self.header)
        if block.max(initial=0) > 127:
            self.data[start:end].decode()  # This raises if the text is not UTF-8.
        breaks = block == ord("\n")
        ends = np.flatnonzero(breaks | (block == ord(self.separator)))
        line_ends = ends[width - 1 :: width]
        whole_rows = len(ends) == width * np.count_nonzero(breaks) and breaks[-1] and breaks[line_ends].all()
        if whole_rows and self.separator != " ":
            offsets = np.zeros(2 * len(ends) + 1, np.int32)
            offsets[1::2], offsets[2::2] = ends, ends + 1
            starts = offsets[:: 2 * width].copy()
            lines = pa.StringArray.from_buffers(len(line_ends), pa.py_buffer(starts), pa.py_buffer(block))
            filled = pc.binary_length(pc.ascii_ltrim(lines, self.separator + ' "\r\n')).to_numpy()
            if filled.all() and (block[starts[:-1]] != ord("#")).all():
                offsets[2 * width - 1 :: 2 * width] -= block[line_ends - 1] == ord("\r")
                return pa.StringArray.from_buffers(
                    2 * len(ends), pa.py_buffer(offsets), pa.py_buffer(block)
                ), 2
        return self._irregular_cells(start, end), 1

    def _irregular_cells(self, start: int, end: int) -> pa.Array:
        """The cells of lines with quoted separators, blanks or comments among them."""
        width = len(self.header)
        cells: list[str] = []
        for number, row in records(self.data[start:end].decode(), self.separator, width):
            if is_filler(row, width):
                continue
            short = len(row) < width and any(self.header[len(row) :])
            if short or any(cell.strip() for cell in row[width:]):
                line = self.data[:start].count(b"\n") + number
                raise InputError(
                    f"line {line:,} ({names.listing(row, 1)}) has {len(row):,} cells where the table has "
                    f"{width:,}; mend or remove that line, or fetch the file again if it is cut short"
                )
            cells += row[:width] + [""] * (width - len(row))
        return pa.array(cells, pa.string())


def tidy(cells: pa.Array) -> pa.Array:
    """Cells without the spaces and quotes around them."""
    cells = pc.utf8_trim_whitespace(cells)
    quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if not quoted.true_count:
        return cells
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(quoted, pc.utf8_trim_whitespace(inner), cells)


def _cast(cells: pa.Array, step: int, present: Mask) -> NDArray[np.float64]:
    """Every `step`-th item as a number, and NaN where not `present`."""
    _, offsets, characters = cells.buffers()
    valid = np.zeros(len(cells), bool)
    valid[::step] = present
    validity = pa.py_buffer(np.packbits(valid, bitorder="little"))
    numbers = pa.StringArray.from_buffers(len(cells), offsets, characters, validity).cast(pa.float64())
    return np.where(present, np.frombuffer(numbers.buffers()[1], np.float64, len(cells))[::step], np.nan)


def _numbers(
    cells: pa.Array, step: int, numeric: Mask, decimal_comma: bool
) -> tuple[NDArray[np.float64], Positions]:
    """What `spaced_cells` gave as a matrix with NaN in the text columns, and which cells are stray words."""
    width, no_words = len(numeric), np.empty(0, np.intp)
    _, offsets, characters = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1)
    ends = bounds[1::step]
    wanted = np.tile(numeric, len(ends) // width) & (ends > bounds[:-1:step])
    if not wanted.any():
        return np.full((len(ends) // width, width), np.nan), no_words
    # A cast is slow to fail, so it is tried on raw cells only if each ends in a digit, as numbers do.
    last = np.frombuffer(characters, np.uint8).take(ends - 1)
    odd = np.flatnonzero(wanted & (last - np.uint8(ord("0")) > 9))
    missing = names.among(tidy(cells.take(step * odd)), MISSING) if len(odd) else np.zeros(0, bool)
    wanted[odd[missing]] = False
    if decimal_comma:  # The two marks are swapped, so that a number with a point becomes an error.
        swapped = characters.to_pybytes().translate(bytes.maketrans(b",.", b".,"))
        cells = pa.StringArray.from_buffers(len(cells), offsets, pa.py_buffer(swapped))
    probe = cells.take(step * np.flatnonzero(wanted[:width])[-1:])
    if missing.all() and names.looks_like(probe, NUMBER).all():
        try:
            return _cast(cells, step, wanted).reshape(-1, width), no_words
        except pa.ArrowInvalid:
            pass
    spelt = pc.replace_substring(tidy(cells.take(np.arange(0, len(cells), step))), "\N{MINUS SIGN}", "-")
    words = wanted & ~names.looks_like(spelt, NUMBER)
    return _cast(spelt, 1, wanted & ~words).reshape(-1, width), np.flatnonzero(words)


def not_a_number(cell: str, row: object, column: object) -> InputError:
    """The error for a stray word among numbers."""
    cell, row, column = (names.listing([str(part).strip('" ')]) for part in (cell, row, column))
    return InputError(
        f"{cell} in row {row}, column {column} is not a number like the others; correct it, leave the cell "
        "empty if the value is missing, or set the column aside with ",
        Option("ignore_column"),
    )


def as_index(mask: Mask) -> slice | Positions:
    """A mask as a slice where it can be one, which spares a copy."""
    where = np.flatnonzero(mask)
    return slice(where[0], where[-1] + 1) if len(where) and where[-1] - where[0] < len(where) else where


def parse(
    body: Body, numeric: Mask, decimal_comma: bool, threads: int
) -> tuple[NDArray[np.float64], list[Texts], dict[str, InputError]]:
    """The numeric columns as one matrix, each other column, and the error for each column with a stray word."""
    blocks, width = body.blocks(), len(numeric)
    kept, others = as_index(numeric), np.flatnonzero(~numeric)
    # Each block writes its rows from the number of its first line, so that no block waits for another.
    firsts = np.cumsum([0, *parallel(body.count_lines, blocks, threads)]).tolist()
    values = np.empty((firsts[-1] + 1, int(numeric.sum())))

    # Once glibc has seen this much freed in one piece, it keeps each block's arrays for the next block.
    np.empty(min(12 * BLOCK_BYTES, body.end - body.start), np.uint8)

    def convert(i: int) -> tuple[int, pa.Array, dict[str, InputError]]:
        cells, step = body.spaced_cells(*blocks[i])
        matrix, words = _numbers(cells, step, numeric, decimal_comma)
        values[firsts[i] : firsts[i] + len(matrix)] = matrix[:, kept]
        flaws = {}
        for word in np.sort(words[np.unique(words % width, return_index=True)[1]]).tolist():
            name, row = body.header[word % width], cells[step * (word - word % width)].as_py()
            flaws[name] = not_a_number(cells[step * word].as_py(), row, name or word % width + 1)
        return (
            len(matrix),
            cells.take(step * (np.arange(len(matrix))[:, None] * width + others).ravel()),
            flaws,
        )

    done = parallel(convert, range(len(blocks)), threads)
    total = 0
    flaws: dict[str, InputError] = {}
    for first, (rows, _, found) in zip(firsts, done, strict=False):
        if first != total:  # Blank lines and comments have left a gap.
            values[total : total + rows] = values[first : first + rows]
        total += rows
        flaws = flaws | found | flaws
    text = tidy(pa.concat_arrays([cells for _, cells, _ in done])).to_numpy(zero_copy_only=False)
    return values[:total], [text[i :: len(others)].copy() for i in range(len(others))], flaws
