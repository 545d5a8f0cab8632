"""`log1p(x * scale[sample])` with few logarithms.

Most counts are small whole numbers, so each sample gets a table of their logarithms. The other values are set
aside and computed one by one. Every logarithm is NumPy's, because numba's differs from it in the last bit.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import isqrt
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpusel_kernels.arrays import Array, aligned_zeros, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse, stored_by_gene, with_values
from gpusel_kernels.cpu.compile import balanced, frozen, index, inline, kernel, parts
from gpusel_kernels.cpu.simd import convert, lane, load, look_up, prefetch, store, strided
from gpusel_kernels.threads import parallel, shares, worthwhile

_LANES = 16
_PIECE = 2**19
_VALUES_AN_ENTRY = 32
"""Long rows are bulk samples, with large counts. They get an entry of the table for this many values."""
_LARGEST_TABLE = 2**24
"""Entries. Positions in the table must fit an int32."""


def log_normalize(block: Block, scale: Array, threads: int) -> Block:
    """A float64 copy of a block, normalised."""
    logs = Logs(block, scale, threads)
    if isinstance(block, Sparse):
        x, _, starts = parts(block)
        step, ends = 1, starts
    else:
        lines = block.T if logs.by_gene else block
        (x, line_step, step), numbers = flatten(lines), np.arange(len(lines) + 1)
        starts, ends = numbers * line_step, numbers * lines.shape[1]
    values = np.empty(ends[-1])

    def run(share: slice) -> None:
        reader = Reader(logs)
        for a, b in logs.pieces(ends, share):
            own = slice(ends[a], ends[b])
            if not logs.by_gene:
                samples = np.arange(a, b)
            elif isinstance(block, Sparse):
                samples = block.indices[own]
            else:
                samples = np.tile(np.arange(len(scale), dtype=np.int32), b - a)
            reader.read(x, step, starts[a:b], ends[a : b + 1] - ends[a], samples, values[own])

    parallel(run, balanced(ends, threads), threads)
    if isinstance(block, Sparse):
        return with_values(block, values)
    return values.reshape(block.shape, order="F" if logs.by_gene else "C")


class Logs:
    """The tables for one block. Threads share them."""

    def __init__(self, block: Block, scale: Array, threads: int) -> None:
        n_samples, self.by_gene = len(scale), stored_by_gene(block)
        self.scale, self.like = frozen(scale), np.empty(0, dtype=comparison_type(block.dtype))
        per_sample = block.size // n_samples
        wanted = isqrt(per_sample) if self.by_gene else max(isqrt(per_sample), per_sample // _VALUES_AN_ENTRY)
        self.size = max(min(wanted, _LARGEST_TABLE // n_samples), 1)
        self.piece = min(max(block.size // (8 * threads), _PIECE // 16), _PIECE)
        """How many values a thread should read at a time, so that they stay in cache."""
        # A walk along a gene meets one count in sample after sample, so those entries lie together.
        table = np.empty((n_samples, self.size), order="F" if self.by_gene else "C")

        def fill(rows: slice) -> None:
            with np.errstate(all="ignore"):
                np.multiply(scale[rows, None], np.arange(float(self.size)), out=table[rows])
                np.log1p(table[rows], out=table[rows])

        parallel(fill, shares(n_samples, worthwhile(threads, table.size)), threads)
        self.table = table.ravel(order="K")

    def pieces(self, ends: Array, lines: slice) -> Iterator[tuple[int, int]]:
        """Cut some lines into runs of about one piece. `ends` counts the values before each line."""
        cuts = np.searchsorted(ends, np.arange(ends[lines.start], ends[lines.stop], self.piece)[1:])
        return pairwise(sorted({lines.start, *cuts.tolist(), lines.stop}))


class Reader:
    """One thread's buffers."""

    def __init__(self, logs: Logs) -> None:
        self.logs, self.room = logs, -1

    def read(
        self, x: Array, step: int, starts: Array, ends: Array, samples: Array, out: Array | None = None
    ) -> Array:
        """The normalised values of some lines, end to end, in `out` or in a buffer that the next call reuses.

        Line i starts at `x[starts[i]]`, its values lie `step` apart, and it goes to `ends[i] .. ends[i + 1]`.
        `samples` has the sample of each line or, if the lines are genes, that of each value in the result.
        """
        logs, size = self.logs, int(ends[-1])
        if size > self.room:
            self.room = size + size // 8
            self.values, self.rare = aligned_zeros((self.room,)), np.empty(self.room)
            self.places = np.empty(self.room, dtype=np.int64)
        out = self.values[:size] if out is None else out
        source = frozen(x), step, frozen(starts), frozen(ends), frozen(samples.astype(np.int32, copy=False))
        tables = logs.by_gene, logs.scale, logs.table, logs.size, logs.like
        count = _look_up(*source, *tables, out, self.rare, self.places)
        with np.errstate(all="ignore"):  # Samples that are left out may hold anything.
            out[self.places[:count]] = np.log1p(self.rare[:count], out=self.rare[:count])
        return out


@kernel
def _look_up(
    x: Array, step: int, starts: Array, ends: Array, samples: Array, by_gene: bool, scale: Array,
    table: Array, size: int, like: Array, out: Array, rare: Array, places: Array,
) -> int:  # fmt: skip
    """Fill `out` from the table. Returns how many values it lacks, and lists them, scaled, with their places."""
    n_rare = 0
    for line in range(len(starts)):
        at, stop = starts[line], ends[line + 1]
        ahead = starts[min(line + 1, len(starts) - 1)] - at if stop - ends[line] < 4096 else 512 * step
        for to in range(ends[line], stop, _LANES):
            prefetch(x, at + ahead)
            owner = to if by_gene else line
            if step == 1 and to + _LANES <= stop:
                values = convert(load(x, at, _LANES, _LANES), like)
                lacking = _copy(values, _LANES, samples, owner, by_gene, len(scale), table, size, out, to)
            else:
                count = min(stop - to, _LANES)
                values = convert(strided(x, at, step, count), like)
                lacking = _copy(values, count, samples, owner, by_gene, len(scale), table, size, out, to)
                lacking &= (1 << count) - 1
            while lacking:
                k = trailing_zeros(lacking)
                rare[index(n_rare)] = lane(values, k) * scale[index(samples[index(owner + k * by_gene)])]
                places[index(n_rare)] = to + k
                n_rare += 1
                lacking &= lacking - 1
            at += _LANES * step
    return n_rare


@inline
def _copy(
    values: Any, count: int, samples: Array, owner: int, by_gene: bool, n_samples: int,
    table: Array, size: int, out: Array, to: int,
) -> Any:  # fmt: skip
    """Write the table's entries for a vector of values. Returns a bit for each lane that has no entry."""
    if by_gene:
        found, lacking = look_up(table, load(samples, owner, count, _LANES), n_samples, size, values)
    else:
        found, lacking = look_up(table, samples[index(owner)] * size, 1, size, values)
    store(out, to, count, found)
    return lacking
