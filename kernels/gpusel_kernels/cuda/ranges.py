"""Each gene's range."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array, comparison_type
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda import walks
from gpusel_kernels.cuda.compile import ALL_LANES, WARP, blocks_for, int32, rawkernel
from gpusel_kernels.cuda.walks import (
    BATCH,
    UNROLL,
    Columns,
    Lines,
    Tiles,
    chunk_rows,
    lane_number,
    seek,
    stage_rows,
)
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Ranges

_ROWS = 4


def ranges(block: Block, groups: Groups, out: Ranges, threads: int) -> None:
    n_rows, n_genes = groups.size, block.shape[1]
    real, sparse = comparison_type(block.dtype), isinstance(block, Sparse)
    walk: Lines | Tiles | Columns
    if walks.has_lines(block):
        walk, kernel, size = Lines.of(block), _lines(real, sparse), WARP
        samples, across, height = walks.device_codes(groups), n_genes, n_rows
    else:
        if isinstance(block, Sparse):
            width, work, size = walks.tile_genes(4 + 2 * real().itemsize), walks.TILE_WORK, WARP
            walk, kernel = Tiles.of(block), _tiles(real, width)
        else:
            width = size = min(walks.COLUMN_THREADS, blocks_for(n_genes, WARP) * WARP)
            walk, kernel, work = Columns.of(block), _columns(real), walks.COLUMN_WORK // size
        samples, across = walks.device_rows(block, groups), blocks_for(n_genes, width)
        height = chunk_rows(n_rows, across, work)
    chunks = blocks_for(n_rows, height)
    low, high = cupy.empty((2, chunks, n_genes), dtype=real)
    stored = cupy.zeros(n_genes, dtype=np.int32)
    bits = walk.values.view(np.int32) if block.dtype == np.float32 else walk.values
    results = low, high, stored, out.missing, out.flushed
    kernel[chunks * across, size](*walk, bits, samples, np.int32(height), np.int32(across), *results)
    low, high = low.min(axis=0), high.max(axis=0)
    if sparse:
        low = cupy.where(stored < n_rows, cupy.minimum(low, 0), low)
        high = cupy.where(stored < n_rows, cupy.maximum(high, 0), high)
    cupy.minimum(out.low, low, out=out.low)
    cupy.maximum(out.high, high, out=out.high)


@rawkernel(device=True)
def _is_flushed(value: Any, bits: Any) -> Any:
    """Whether a value reads as 0 though its bits say otherwise. Only a float32's `bits` differ from it."""
    return np.int32(value == 0) & np.int32(np.int32(bits) & 0x7FFFFFFF != 0)


@rawkernel(device=True)
def _report(counts: Array, gene: Any, count: Any) -> None:
    if count != 0:
        jit.atomic_add(counts, gene, count)


@cache
def _columns(real: Any) -> Any:
    @rawkernel()
    def range_columns(
        values: Array, step: Any, bits: Array, rows: Array, height: Any, across: Any,
        lows: Array, highs: Array, stored: Array, missing: Array, flushed: Array,
    ) -> None:  # fmt: skip
        chunk = np.int32(jit.blockIdx.x) // across
        gene = (np.int32(jit.blockIdx.x) - chunk * across) * np.int32(jit.blockDim.x) + lane_number()
        if gene >= len(missing):
            return
        stop = np.int32(min(np.int64(chunk + 1) * height, len(rows)))
        low = real(np.inf)
        high = real(-np.inf)
        holes = np.int32(0)
        tiny = np.int32(0)
        for top in range(chunk * height, stop, _ROWS):
            for k in jit.range(_ROWS, unroll=True):
                at = rows[min(top + k, stop - 1)] + gene * step
                value = real(values[at])
                low = value if value < low else low
                high = value if value > high else high
                holes += np.int32(value != value) & np.int32(top + k < stop)
                tiny |= _is_flushed(value, bits[at])
        lows[chunk, gene] = low
        highs[chunk, gene] = high
        _report(missing, gene, holes)
        _report(flushed, gene, tiny)

    return range_columns


@cache
def _tiles(real: Any, width: int) -> Any:
    @rawkernel()
    def range_tiles(
        values: Array, indices: Array, indptr: Array, bits: Array, rows: Array, height: Any, across: Any,
        lows: Array, highs: Array, stored: Array, missing: Array, flushed: Array,
    ) -> None:  # fmt: skip
        low = jit.shared_memory(real, width)
        high = jit.shared_memory(real, width)
        seen = jit.shared_memory(np.int32, width)
        batch = jit.shared_memory(real, BATCH)
        slots = jit.shared_memory(np.int16, BATCH)
        starts = jit.shared_memory(np.int64, WARP)
        lengths = jit.shared_memory(np.int32, WARP)
        lane = lane_number()
        chunk = np.int32(jit.blockIdx.x) // across
        left = (np.int32(jit.blockIdx.x) - chunk * across) * width
        for slot in range(lane, width, WARP):
            low[slot] = real(np.inf)
            high[slot] = real(-np.inf)
            seen[slot] = 0
        jit.syncwarp()
        stop = min(np.int64(chunk + 1) * height, len(rows))
        for top in range(np.int64(chunk) * height, stop, WARP):
            longest = seek(indices, indptr, rows, top + lane, stop, left, left + width, starts, lengths)
            for row in range(0, WARP, UNROLL):
                for offset in range(0, jit.shfl_sync(ALL_LANES, longest, row), WARP):
                    stage_rows(values, indices, starts, lengths, row, offset, left, batch, slots)
                    for k in jit.range(UNROLL, unroll=True):
                        value = batch[k * WARP + lane]
                        slot = int32(slots[k * WARP + lane])  # distinct within a row: no lanes collide
                        if slot >= 0:
                            least = low[slot]
                            most = high[slot]
                            jit.atomic_add(seen, slot, 1)
                            low[slot] = value if value < least else least
                            high[slot] = value if value > most else most
                            if not (value < 0 or value > 0):
                                raw = bits[starts[row + k] + offset + lane]
                                _report(flushed, left + slot, _is_flushed(value, raw))
                                _report(missing, left + slot, np.int32(value != value))
                        jit.syncwarp()
        for slot in range(lane, np.int32(min(width, len(missing) - left)), WARP):
            lows[chunk, left + slot] = low[slot]
            highs[chunk, left + slot] = high[slot]
            _report(stored, left + slot, seen[slot])

    return range_tiles


@cache
def _lines(real: Any, sparse: bool) -> Any:
    @rawkernel()
    def range_lines(
        values: Array, indices: Array, starts: Array, stops: Array, bits: Array, codes: Array, height: Any,
        across: Any, lows: Array, highs: Array, stored: Array, missing: Array, flushed: Array,
    ) -> None:  # fmt: skip
        gene = np.int32(jit.blockIdx.x)
        start = np.int64(starts[gene])
        stop = np.int64(stops[gene])
        low = real(np.inf)
        high = real(-np.inf)
        seen = np.int32(0)
        holes = np.int32(0)
        tiny = np.int32(0)
        for top in range(start + lane_number(), stop, WARP * UNROLL):
            for k in jit.range(UNROLL, unroll=True):
                at = min(top + k * WARP, stop - 1)
                row = at - start
                if sparse:
                    row = np.int64(indices[at])
                value = real(values[at])
                kept = np.int32(top + k * WARP < stop) & np.int32(codes[row] >= 0)
                low = value if kept & np.int32(value < low) else low
                high = value if kept & np.int32(value > high) else high
                seen += kept
                holes += kept & np.int32(value != value)
                tiny |= kept & _is_flushed(value, bits[at])
        for k in jit.range(5, unroll=True):
            low = min(low, jit.shfl_xor_sync(ALL_LANES, low, 1 << k))
            high = max(high, jit.shfl_xor_sync(ALL_LANES, high, 1 << k))
        if lane_number() == 0:
            lows[0, gene] = low
            highs[0, gene] = high
        _report(stored, gene, seen)
        _report(missing, gene, holes)
        _report(flushed, gene, tiny)

    return range_lines
