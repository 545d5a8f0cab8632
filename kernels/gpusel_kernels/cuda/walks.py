"""The three ways in which kernels walk a block. Each reads memory in order and keeps sums in a fixed order.

- `Columns`, for dense rows: a thread owns one gene over a chunk of rows.
- `Tiles`, for sparse rows: a warp owns a tile of genes over a chunk of rows, in shared memory.
- `Lines`, for genes stored one by one: a warp owns one gene.
"""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cupy
import numpy as np
from cupy import log1p
from cupyx import jit

from gpusel_kernels.arrays import Array, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda.compile import ALL_LANES, WARP, blocks_for, int32, rawkernel
from gpusel_kernels.cuda.widen import exactly
from gpusel_kernels.groups import Groups

UNROLL = 8
"""Loads that a thread has in flight. Left to itself the compiler waits for each before it starts the next, so
kernels first copy that many values into shared memory, and use them only after a barrier."""
BATCH = UNROLL * WARP
COLUMN_THREADS = 128
TILE_BYTES = 20 * 1024
"""Shared memory for one warp's tile, which sets how many warps a multiprocessor holds."""
COLUMN_WORK = 2**21
TILE_WORK = 2**16
"""Threads, and warps, that fill the largest devices several times over."""
LINE_CLASSES = 32
"""How many classes the walk along a gene keeps in shared memory at a time."""


class Reading(NamedTuple):
    """How a kernel turns what a block stores into the values that it works on."""

    staged: Any
    """The float type in which stored values pass through shared memory."""
    real: Any
    """The float type of the values. If it is wider than `staged`, subnormals are restored from their bits."""
    logs: bool
    """Whether the values are `log1p(x * scale[sample])`."""

    @classmethod
    def of(cls, block: Block, scale: Array | None) -> "Reading":
        staged = comparison_type(block.dtype)
        return cls(staged, staged if scale is None else np.float64, scale is not None)


@cache
def reader(reading: Reading) -> Any:
    real, logs, widens = reading.real, reading.logs, reading.real != reading.staged

    @rawkernel(device=True)
    def read(stored: Any, bits: Any, factor: Any) -> Any:
        value = real(stored)
        if widens:
            value = exactly(stored, bits)
        if logs:
            value = log1p(value * factor)
        return value

    return read


def _with_bits(values: Array) -> tuple[Array, Array]:
    """Values, and an array in which a float32 that only reads as 0 differs from 0."""
    return values, values.view(np.int32) if values.dtype == np.float32 else values


def offsets(block: Sparse) -> Array:
    """`indptr` as int64, so that one build of a kernel serves small and large matrices."""
    return block.indptr.astype(np.int64, copy=False)


class Columns(NamedTuple):
    """A value is `values[row * row_step + gene * step]`."""

    values: Array
    bits: Array
    row_step: Any
    step: Any

    @classmethod
    def of(cls, block: Array) -> "Columns":
        values, row_step, step = flatten(block)
        return cls(*_with_bits(values), np.int64(row_step), np.int64(step))


class Tiles(NamedTuple):
    values: Array
    bits: Array
    indices: Array
    indptr: Array

    @classmethod
    def of(cls, block: Sparse) -> "Tiles":
        return cls(*_with_bits(block.data), block.indices, offsets(block))


class Lines(NamedTuple):
    """Gene j is `values[starts[j] : stops[j]]`. A dense gene has no `indices`."""

    values: Array
    bits: Array
    indices: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, block: Block) -> "Lines":
        if isinstance(block, Sparse):
            indptr = offsets(block)
            return cls(*_with_bits(block.data), block.indices, indptr[:-1], indptr[1:])
        values, _, step = flatten(block)
        starts = cupy.arange(block.shape[1], dtype=np.int64) * step
        return cls(*_with_bits(values), cupy.empty(0, dtype=np.int32), starts, starts + block.shape[0])


class Chunks(NamedTuple):
    """Runs of samples of one class. In a grid, block `chunk * across + i` takes the i-th tile of genes."""

    rows: Array
    """The samples that take part, class by class."""
    bounds: Array
    """Where each chunk begins in `rows`, and where the last one ends."""
    codes: Array
    """The class of each chunk."""
    firsts: Array
    """Each class's first chunk, and the number of chunks."""

    @classmethod
    def of(cls, groups: Groups, across: int, work: int) -> "Chunks":
        """As many chunks as make about `work` blocks, with `across` blocks for each."""
        height = min(max(groups.size * across // work, 128), 2**15 - 1)  # A chunk's counts fit an int16.

        def upload() -> Chunks:
            bounds, codes = groups.chunks(height)
            firsts = np.searchsorted(codes, np.arange(groups.n_classes + 1))
            table = cupy.asarray(np.concatenate([bounds, codes, firsts], dtype=np.int32))
            return cls(rows, table[: len(bounds)], table[len(bounds) : -len(firsts)], table[-len(firsts) :])

        left_out = len(groups.codes) - groups.size
        # The sort is stable.
        rows = kept(groups, "order", lambda: cupy.argsort(device_codes(groups))[left_out:])
        return kept(groups, height, upload)


_uploaded: "WeakKeyDictionary[Groups, dict[Hashable, Any]]" = WeakKeyDictionary()


def kept(groups: Groups, name: Hashable, make: Callable[[], Any]) -> Any:
    """What `make` puts on the current device for these groups. It stays there for the next pass."""
    known, key = _uploaded.setdefault(groups, {}), (cupy.cuda.runtime.getDevice(), name)
    if key not in known:
        known[key] = make()
    return known[key]


def device_codes(groups: Groups) -> Array:
    return kept(groups, "codes", lambda: cupy.asarray(groups.codes))


def device_scale(scale: Array | None) -> Array:
    return cupy.empty(0) if scale is None else cupy.asarray(scale)


def has_lines(block: Block, groups: Groups) -> bool:
    """Whether to walk along the genes. That reads a gene once for every `LINE_CLASSES` classes."""
    if isinstance(block, Sparse):
        return block.by_gene
    by_gene = block.strides[0] == block.itemsize and block.strides[1] != block.itemsize
    return bool(by_gene and groups.n_classes <= 4 * LINE_CLASSES)


def column_threads(n_genes: int) -> int:
    return min(COLUMN_THREADS, blocks_for(n_genes, WARP) * WARP)


def tile_genes(bytes_per_gene: int) -> int:
    return max(TILE_BYTES // bytes_per_gene // WARP * WARP, WARP)


@rawkernel(device=True)
def lane_number() -> Any:
    return np.int32(jit.threadIdx.x)


@rawkernel(device=True)
def seek(
    indices: Array, indptr: Array, rows: Array, nth: Any, stop: Any, left: Any, right: Any,
    starts: Array, lengths: Array,
) -> Any:  # fmt: skip
    """Each lane finds the genes `left .. right` in its `nth` row, by two bisections at once.

    Returns the longest stretch among the `UNROLL` rows of the lane's group.
    """
    first = np.int64(0)
    span = np.int32(0)
    if nth < stop:
        first = np.int64(indptr[rows[nth]])
        span = np.int32(indptr[rows[nth] + 1] - first)
    a = np.int32(0)
    b = np.int32(0)
    while span > 0:
        step = span >> 1 if span > 1 else span
        at_a = indices[first + a + step - 1]
        at_b = indices[first + b + step - 1]
        a += step * np.int32(at_a < left)
        b += step * np.int32(at_b < right)
        span -= step
    jit.syncwarp()
    starts[lane_number()] = first + a
    longest = b - a
    lengths[lane_number()] = longest
    for k in jit.range(UNROLL.bit_length() - 1, unroll=True):
        longest = max(longest, jit.shfl_xor_sync(ALL_LANES, longest, 1 << k))
    jit.syncwarp()
    return longest


# The compiler moves no read past a write to shared memory. So that all the loads of a copy are in flight at
# once, step k loads its value, runs the later steps, and only then stores.


def _row_stager(k: int) -> Any:
    last = k + 1 == UNROLL
    later: Any = None if last else _row_stager(k + 1)

    @rawkernel(device=True)
    def stage_rows(
        values: Array, indices: Array, starts: Array, lengths: Array, row: Any, offset: Any, left: Any,
        batch: Array, slots: Array,
    ) -> None:  # fmt: skip
        """Copy a warp's width of `UNROLL` rows. A slot is a gene's place in the tile, or -1 for nothing."""
        inside = offset + lane_number() < lengths[row + k]
        at = starts[row + k] + offset + lane_number()
        value = values[at if inside else np.int64(0)]
        gene = indices[at if inside else np.int64(0)]
        if last:
            jit.syncwarp()
        else:
            later(values, indices, starts, lengths, row, offset, left, batch, slots)
        batch[k * WARP + lane_number()] = value
        slots[k * WARP + lane_number()] = np.int16(gene - left) if inside else np.int16(-1)

    return stage_rows


def _line_stager(k: int) -> Any:
    last = k + 1 == UNROLL
    later: Any = None if last else _line_stager(k + 1)

    @rawkernel(device=True)
    def stage_line(
        values: Array, indices: Array, codes: Array, start: Any, top: Any, stop: Any,
        batch: Array, classes: Array,
    ) -> None:  # fmt: skip
        """Copy the next `BATCH` values of a gene with their classes, which are -1 past its end."""
        at = min(top + k * WARP + lane_number(), stop - 1)
        value = values[at]
        row = np.int32(indices[at]) if len(indices) else np.int32(at - start)
        if last:
            jit.syncwarp()
        else:
            later(values, indices, codes, start, top, stop, batch, classes)
        code = codes[row]
        batch[k * WARP + lane_number()] = value
        classes[k * WARP + lane_number()] = code if top + k * WARP + lane_number() < stop else -1

    return stage_line


@cache
def column_stager(size: int, with_bits: bool, k: int = 0) -> Any:
    last = k + 1 == UNROLL
    later: Any = None if last else column_stager(size, with_bits, k + 1)

    @rawkernel(device=True)
    def stage_column(
        values: Array, bits: Array, start: Any, row_step: Any, rows: Array, top: Any, stop: Any,
        batch: Array, raw: Array,
    ) -> None:  # fmt: skip
        """Copy `UNROLL` rows of a gene into the thread's column of `batch`, which is `size` wide."""
        at = start + rows[min(top + k, stop - 1)] * row_step
        value = values[at]
        pattern = bits[at]
        if last:
            jit.syncwarp()
        else:
            later(values, bits, start, row_step, rows, top, stop, batch, raw)
        batch[k * size + lane_number()] = value
        if with_bits:
            raw[k * size + lane_number()] = pattern

    return stage_column


stage_rows, stage_line = _row_stager(0), _line_stager(0)


def row_walker(add: Any, reading: Reading, width: int) -> Any:
    """The `Tiles` walk, for a warp. It calls `add(value, bits, slot, a, b, c)` on each stored value.

    A slot is a gene's place in the tile. No two lanes have the same one at once. `bits` is 0 unless the stored
    value reads as 0. `a`, `b` and `c` are whatever arrays `add` needs.
    """
    staged, logs, read = reading.staged, reading.logs, reader(reading)

    @rawkernel(device=True)
    def walk_rows(
        values: Array, bits: Array, indices: Array, indptr: Array, scale: Array, rows: Array,
        start: Any, stop: Any, left: Any, a: Array, b: Array, c: Array,
    ) -> None:  # fmt: skip
        batch = jit.shared_memory(staged, BATCH)
        slots = jit.shared_memory(np.int16, BATCH)
        starts = jit.shared_memory(np.int64, WARP)
        lengths = jit.shared_memory(np.int32, WARP)
        lane = lane_number()
        own = np.float64(0)  # This holds the scale of the row that the lane seeks.
        factor = np.float64(0)
        for top in range(start, stop, WARP):
            if logs:
                own = scale[rows[min(top + lane, stop - 1)]]
            longest = seek(indices, indptr, rows, top + lane, stop, left, left + width, starts, lengths)
            for row in range(0, WARP, UNROLL):
                for offset in range(0, jit.shfl_sync(ALL_LANES, longest, row), WARP):
                    stage_rows(values, indices, starts, lengths, row, offset, left, batch, slots)
                    for k in jit.range(UNROLL, unroll=True):
                        stored = batch[k * WARP + lane]
                        slot = int32(slots[k * WARP + lane])
                        if logs:
                            factor = jit.shfl_sync(ALL_LANES, own, row + k)
                        if slot >= 0:
                            raw = np.int32(0)
                            if stored == 0:
                                raw = np.int32(bits[starts[row + k] + offset + lane])
                            add(read(stored, raw, factor), raw, slot, a, b, c)
                        jit.syncwarp()

    return walk_rows


@cache
def line_reader(reading: Reading) -> Any:
    """Turns a value that `stage_line` copied from position `at` into the value to work on."""
    logs, read = reading.logs, reader(reading)

    @rawkernel(device=True)
    def read_line(stored: Any, bits: Array, indices: Array, scale: Array, start: Any, at: Any) -> Any:
        factor = np.float64(0)
        if logs:
            factor = scale[np.int64(indices[at]) if len(indices) else at - start]
        return read(stored, np.int32(bits[at]) if stored == 0 else 0, factor)

    return read_line
