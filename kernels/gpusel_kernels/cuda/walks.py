"""The three ways in which kernels walk a block. Each reads memory in order and keeps sums in a fixed order.

- `Columns`, for dense rows: a thread owns one gene over a chunk of rows.
- `Tiles`, for sparse rows: a warp owns a tile of genes over a chunk of rows, in shared memory.
- `Lines`, for genes stored one by one: a warp owns one gene.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda.compile import ALL_LANES, WARP, rawkernel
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


class Columns(NamedTuple):
    values: Array
    step: Any

    @classmethod
    def of(cls, block: Array) -> "Columns":
        values, _, step = flatten(block)
        return cls(values, np.int64(step))


class Tiles(NamedTuple):
    values: Array
    indices: Array
    indptr: Array

    @classmethod
    def of(cls, block: Sparse) -> "Tiles":
        return cls(block.data, block.indices, block.indptr)


class Lines(NamedTuple):
    """Gene j is `values[starts[j] : stops[j]]`. A dense gene has no `indices`."""

    values: Array
    indices: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, block: Block) -> "Lines":
        if isinstance(block, Sparse):
            return cls(block.data, block.indices, block.indptr[:-1], block.indptr[1:])
        values, _, step = flatten(block)
        starts = cupy.arange(block.shape[1], dtype=np.int64) * step
        return cls(values, cupy.empty(0, dtype=np.int32), starts, starts + block.shape[0])


_uploaded: "WeakKeyDictionary[Groups, dict[tuple[int, str], Array]]" = WeakKeyDictionary()


def device_codes(groups: Groups) -> Array:
    """`groups.codes` on the current device, where they stay for the next pass."""
    kept, key = _uploaded.setdefault(groups, {}), (cupy.cuda.runtime.getDevice(), "codes")
    if key not in kept:
        kept[key] = cupy.asarray(groups.codes)
    return kept[key]


def device_rows(block: Block, groups: Groups) -> Array:
    """`groups.order` as `Columns` and `Tiles` take it: where each row starts, or its number if sparse."""
    codes = device_codes(groups)
    kept, key = _uploaded[groups], (codes.device.id, "order")
    if key not in kept:
        kept[key] = cupy.argsort(codes)[len(codes) - groups.size :]  # CuPy's sort is stable
    return kept[key] if isinstance(block, Sparse) else kept[key] * (block.strides[0] // block.itemsize)


def has_lines(block: Block) -> bool:
    if isinstance(block, Sparse):
        return block.by_gene
    return bool(block.strides[0] == block.itemsize and block.strides[1] != block.itemsize)


def chunk_rows(n_rows: int, across: int, work: int) -> int:
    """Rows in a chunk, such that `across` workers for each chunk add up to about `work`."""
    return min(max(n_rows * across // work, 128), 2**15 - 1)  # a chunk's counts fit an int16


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


# The compiler moves no read past a write to shared memory. So step k of a copy loads its value, runs all the
# later steps, and only then stores.


def _row_stager(k: int) -> Any:
    last = k + 1 == UNROLL
    later: Any = None if last else _row_stager(k + 1)

    @rawkernel(device=True)
    def stage_rows(
        values: Array, indices: Array, starts: Array, lengths: Array, row: Any, offset: Any, left: Any,
        batch: Array, slots: Array,
    ) -> None:  # fmt: skip
        """Copy a warp's width of `UNROLL` rows. A slot is a gene's place in the tile, or -1 for nothing."""
        kept = offset + lane_number() < lengths[row + k]
        at = starts[row + k] + offset + lane_number()
        value = values[at if kept else np.int64(0)]
        gene = indices[at if kept else np.int64(0)]
        if last:
            jit.syncwarp()
        else:
            later(values, indices, starts, lengths, row, offset, left, batch, slots)
        batch[k * WARP + lane_number()] = value
        slots[k * WARP + lane_number()] = np.int16(gene - left) if kept else np.int16(-1)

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


stage_rows, stage_line = _row_stager(0), _line_stager(0)
