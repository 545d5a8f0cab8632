"""Each gene's range, and its sums by class, in one read. The sums of the chunks are merged in a fixed order."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda import walks
from gpusel_kernels.cuda.compile import ALL_LANES, WARP, blocks_for, rawkernel, thread_number
from gpusel_kernels.cuda.walks import (
    BATCH,
    LINE_CLASSES,
    UNROLL,
    Chunks,
    Columns,
    Lines,
    Reading,
    Tiles,
    lane_number,
    stage_line,
)
from gpusel_kernels.groups import Groups
from gpusel_kernels.moments import sum_batches
from gpusel_kernels.protocol import ORIGIN_ROWS, Moments, SampleTotals

_MERGE_THREADS = 256


def moments(
    block: Block, groups: Groups, batches: Groups | None, scale: Array | None, out: Moments, threads: int
) -> None:
    _launch(block, groups, Reading.of(block, scale), False, scale, out)
    if batches is not None:
        sum_batches(moments, block, batches, scale, out, threads)


def samples(block: Block, out: SampleTotals, threads: int) -> None:
    """The moments of the transposed block, with the count of fractional values in place of the squares."""
    n_samples, n_genes = block.shape
    reading = Reading.of(block, None)._replace(real=np.float64)
    missing, sums = cupy.zeros(n_samples, dtype=np.int32), cupy.zeros((3, 1, n_samples))
    flipped = Moments(out.low, out.high, missing, missing, sums[2, 0], sums[:2], out.nonzero[None])
    _launch(block.T, Groups.single(n_genes), reading, True, None, flipped)
    cupy.add(out.total, sums[0, 0], out=out.total)
    cupy.add(out.fractional, sums[1, 0], out=out.fractional, casting="unsafe")
    cupy.subtract(out.nonzero, missing, out=out.nonzero)


def _launch(
    block: Block, groups: Groups, reading: Reading, fractions: bool, scale: Array | None, out: Moments
) -> None:
    n_genes, sparse = block.shape[1], isinstance(block, Sparse)
    first_rows = cupy.empty(0, dtype=np.int64)
    if not sparse:
        first_rows = walks.kept(groups, "first", lambda: cupy.asarray(groups.rows[:ORIGIN_ROWS]))
    common = walks.device_scale(scale), first_rows, out.origin, out.missing, out.flushed, out.nonzero
    if walks.has_lines(block, groups):
        classes = 4 if groups.n_classes <= 4 else 16 if groups.n_classes <= 16 else LINE_CLASSES
        kernel, grid = _lines(reading, fractions, classes), (n_genes, blocks_for(groups.n_classes, classes))
        labels = walks.device_codes(groups), np.int32(groups.size)
        kernel[grid, WARP](*Lines.of(block), *labels, *common, out.sums, out.low, out.high)
        return
    walk: Tiles | Columns
    if isinstance(block, Sparse):
        width, size = walks.tile_genes(20 + 2 * reading.real().itemsize), WARP
        walk, kernel, work = Tiles.of(block), _tiles(reading, fractions, width), walks.TILE_WORK
    else:
        width = size = walks.column_threads(n_genes)
        walk, kernel, work = Columns.of(block), _columns(reading, fractions), walks.COLUMN_WORK // size
    across = blocks_for(n_genes, width)
    chunks = Chunks.of(groups, across, work)
    # Each chunk leaves its two sums, and its greatest value with its negated least.
    partial = cupy.empty((2, len(chunks.codes), n_genes))
    ends = cupy.empty((len(chunks.codes), 2, n_genes), dtype=reading.real)
    kernel[len(chunks.codes) * across, size](*walk, *chunks[:3], np.int32(across), *common, partial, ends)
    merge = _merge[blocks_for(out.sums.size, _MERGE_THREADS), _MERGE_THREADS]
    merge(partial, chunks.firsts, ends.max(axis=0), out.sums.ravel(), out.low, out.high)


@rawkernel()
def _merge(partial: Array, firsts: Array, ends: Array, sums: Array, low: Array, high: Array) -> None:
    slot = thread_number()
    n_genes = np.int64(len(low))
    if slot < n_genes:
        high[slot] = max(high[slot], np.float64(ends[0, slot]))
        low[slot] = min(low[slot], np.float64(0) - np.float64(ends[1, slot]))
    if slot < len(sums):
        line = slot // n_genes
        power = line // (len(firsts) - 1)
        code = line - power * (len(firsts) - 1)
        total = sums[slot]
        for chunk in range(firsts[code], firsts[code + 1]):
            total += partial[power, chunk, slot - line * n_genes]
        sums[slot] = total


@cache
def _terms(fractions: bool) -> Any:
    @rawkernel(device=True)
    def terms(value: Any, origin: Any) -> Any:
        """What a value adds to each of the two sums."""
        first = np.float64(value) - origin
        second = first * first
        if fractions:
            first = first if first == first else np.float64(0)
            second = np.float64(cupy.floor(first) != first)
        return first, second

    return terms


@cache
def _origin(reading: Reading) -> Any:
    real, logs, read = reading.real, reading.logs, walks.reader(reading)

    @rawkernel(device=True)
    def origin_of(
        origin: Array, gene: Any, values: Array, bits: Array, start: Any, row_step: Any, rows: Array, scale: Array
    ) -> Any:  # fmt: skip
        """The gene's origin, which it sets if there is none yet. Blocks that share a gene all set the same."""
        point = origin[gene]
        if point != point:
            low = real(np.inf)
            high = real(-np.inf)
            for k in range(len(rows)):
                at = start + rows[k] * row_step
                factor = np.float64(0)
                if logs:
                    factor = scale[rows[k]]
                value = read(values[at], np.int32(bits[at]), factor)
                low = value if value < low else low
                high = value if value > high else high
            point = np.float64(min(max(low, real(0)), high))
            point = point if cupy.isfinite(point) else np.float64(0)
            origin[gene] = point
        return point

    return origin_of


@rawkernel(device=True)
def _is_flushed(value: Any, bits: Any) -> Any:
    """Whether a value reads as 0 though its bits say otherwise."""
    return np.int32(value == 0) & np.int32(np.int32(bits) & 0x7FFFFFFF != 0)


@rawkernel(device=True)
def _report(counts: Array, gene: Any, count: Any) -> None:
    if count != 0:
        jit.atomic_add(counts, gene, count)


@cache
def _columns(reading: Reading, fractions: bool) -> Any:
    (staged, real, logs), size = reading, walks.COLUMN_THREADS
    read, terms, origin_of = walks.reader(reading), _terms(fractions), _origin(reading)
    has_bits, flushes = staged == np.float32, real == np.float32
    stage = walks.column_stager(size, has_bits)

    @rawkernel()
    def moments_columns(
        values: Array, bits: Array, row_step: Any, step: Any, rows: Array, bounds: Array, codes: Array,
        across: Any, scale: Array, first_rows: Array, origin: Array, missing: Array, flushed: Array,
        nonzero: Array, partial: Array, ends: Array,
    ) -> None:  # fmt: skip
        batch = jit.shared_memory(staged, UNROLL * size)
        raw = jit.shared_memory(np.int32, UNROLL * size)
        lane = lane_number()
        chunk = np.int32(jit.blockIdx.x) // across
        gene = (np.int32(jit.blockIdx.x) - chunk * across) * np.int32(jit.blockDim.x) + lane
        column = min(gene, np.int32(len(origin) - 1))  # Spare lanes follow along, to reach the barriers.
        point = origin_of(origin, column, values, bits, column * step, row_step, first_rows, scale)
        low = real(np.inf)
        high = real(-np.inf)
        total = np.float64(0)
        squares = np.float64(0)
        factor = np.float64(0)
        pattern = np.int32(0)
        seen = np.int32(0)
        holes = np.int32(0)
        tiny = np.int32(0)
        stop = bounds[chunk + 1]
        for top in range(bounds[chunk], stop, UNROLL):
            stage(values, bits, column * step, row_step, rows, top, stop, batch, raw)
            for k in jit.range(UNROLL, unroll=True):
                if top + k < stop:
                    if logs:
                        factor = scale[rows[top + k]]
                    if has_bits:
                        pattern = raw[k * size + lane]
                    value = read(batch[k * size + lane], pattern, factor)
                    low = value if value < low else low
                    high = value if value > high else high
                    first, second = terms(value, point)
                    total += first
                    squares += second
                    seen += np.int32(value != 0)
                    holes += np.int32(value != value)
                    if flushes:
                        tiny |= _is_flushed(value, pattern)
        if gene == column:
            partial[0, chunk, gene] = total
            partial[1, chunk, gene] = squares
            ends[chunk, 0, gene] = high
            ends[chunk, 1, gene] = -low
            jit.atomic_add(nonzero, (codes[chunk], gene), seen)
            _report(missing, gene, holes)
            _report(flushed, gene, tiny)

    return moments_columns


_HOLE, _FLUSHED = 1 << 15, 1 << 30
"""A gene's word in a tile has 15 bits for its non-zero values, 15 for its NaN, and one that it was flushed."""


@cache
def _tiles(reading: Reading, fractions: bool, width: int) -> Any:
    real, terms, flushes = reading.real, _terms(fractions), reading.real == np.float32

    @rawkernel(device=True)
    def add(value: Any, bits: Any, slot: Any, sums: Array, limits: Array, words: Array) -> None:
        first, second = terms(value, np.float64(0))
        total = sums[slot] + first
        squares = sums[width + slot] + second
        high = limits[slot]
        low = limits[width + slot]
        word = words[slot] + np.int32(value != 0) + np.int32(value != value) * _HOLE
        if flushes:
            word |= _is_flushed(value, bits) * _FLUSHED
        sums[slot] = total
        sums[width + slot] = squares
        limits[slot] = value if value > high else high
        limits[width + slot] = value if value < low else low
        words[slot] = word

    walk_rows = walks.row_walker(add, reading, width)

    @rawkernel()
    def moments_tiles(
        values: Array, bits: Array, indices: Array, indptr: Array, rows: Array, bounds: Array, codes: Array,
        across: Any, scale: Array, first_rows: Array, origin: Array, missing: Array, flushed: Array,
        nonzero: Array, partial: Array, ends: Array,
    ) -> None:  # fmt: skip
        sums = jit.shared_memory(np.float64, 2 * width)
        limits = jit.shared_memory(real, 2 * width)
        words = jit.shared_memory(np.int32, width)
        chunk = np.int32(jit.blockIdx.x) // across
        left = (np.int32(jit.blockIdx.x) - chunk * across) * width
        n_genes = np.int32(min(width, len(origin) - left))
        for slot in range(lane_number(), n_genes, WARP):
            sums[slot] = np.float64(0)
            sums[width + slot] = np.float64(0)
            limits[slot] = real(-np.inf)
            limits[width + slot] = real(np.inf)
            words[slot] = 0
        start = bounds[chunk]
        stop = bounds[chunk + 1]
        walk_rows(values, bits, indices, indptr, scale, rows, start, stop, left, sums, limits, words)
        for slot in range(lane_number(), n_genes, WARP):
            gene = left + slot
            seen = words[slot] & (_HOLE - 1)
            zero = real(0) if seen < stop - start else real(-np.inf)
            partial[0, chunk, gene] = sums[slot]
            partial[1, chunk, gene] = sums[width + slot]
            ends[chunk, 0, gene] = max(limits[slot], zero)
            ends[chunk, 1, gene] = max(-limits[width + slot], zero)
            jit.atomic_add(nonzero, (codes[chunk], gene), seen)
            _report(missing, gene, (words[slot] & (_FLUSHED - 1)) // _HOLE)
            _report(flushed, gene, words[slot] // _FLUSHED)
            if chunk == 0:
                origin[gene] = np.float64(0)

    return moments_tiles


@cache
def _lines(reading: Reading, fractions: bool, classes: int) -> Any:
    staged, real, flushes = reading.staged, reading.real, reading.real == np.float32
    read_line, terms, origin_of = walks.line_reader(reading), _terms(fractions), _origin(reading)

    @rawkernel()
    def moments_lines(
        values: Array, bits: Array, indices: Array, starts: Array, stops: Array, codes: Array, n_rows: Any,
        scale: Array, first_rows: Array, origin: Array, missing: Array, flushed: Array, nonzero: Array,
        sums: Array, lows: Array, highs: Array,
    ) -> None:  # fmt: skip
        own = jit.shared_memory(np.float64, 2 * classes * WARP)  # Each lane has a column of its own.
        counts = jit.shared_memory(np.int32, WARP)
        batch = jit.shared_memory(staged, BATCH)
        labels = jit.shared_memory(np.int32, BATCH)
        lane = lane_number()
        gene = np.int32(jit.blockIdx.x)
        base = np.int32(jit.blockIdx.y) * classes
        for slot in range(lane, 2 * classes * WARP, WARP):
            own[slot] = np.float64(0)
        counts[lane] = 0
        jit.syncwarp()
        start = starts[gene]
        stop = stops[gene]
        point = origin_of(origin, gene, values, bits, start, np.int64(1), first_rows, scale)
        low = real(np.inf)
        high = real(-np.inf)
        seen = np.int32(0)
        holes = np.int32(0)
        tiny = np.int32(0)
        for top in range(start, stop, BATCH):
            stage_line(values, indices, codes, start, top, stop, batch, labels)
            for k in jit.range(UNROLL, unroll=True):
                code = labels[k * WARP + lane]
                # The block with the first classes also finds the range, for which it reads all of them.
                if code >= base and (code < base + classes or base == 0):
                    at = top + k * WARP + lane
                    value = read_line(batch[k * WARP + lane], bits, indices, scale, start, at)
                    low = value if value < low else low
                    high = value if value > high else high
                    seen += np.int32(value != 0)
                    holes += np.int32(value != value)
                    if flushes:  # noqa: SIM102 (only a test of constants alone is left out of the kernel)
                        if value == 0:
                            tiny |= _is_flushed(value, bits[at])
                    code -= base
                    if code < classes:
                        first, second = terms(value, point)
                        first += own[code * WARP + lane]
                        own[(classes + code) * WARP + lane] += second
                        own[code * WARP + lane] = first
                        jit.atomic_add(counts, code, np.int32(value != 0))
        jit.syncwarp()
        if lane < min(classes, len(nonzero) - base):
            for power in range(2):
                total = np.float64(0)
                for other in range(WARP):  # Each lane starts in a different bank of shared memory.
                    total += own[(power * classes + lane) * WARP + ((other + lane) & (WARP - 1))]
                sums[power, base + lane, gene] += total
            nonzero[base + lane, gene] += counts[lane]
        if base == 0:
            for k in jit.range(5, unroll=True):
                low = min(low, jit.shfl_xor_sync(ALL_LANES, low, 1 << k))
                high = max(high, jit.shfl_xor_sync(ALL_LANES, high, 1 << k))
                seen += jit.shfl_xor_sync(ALL_LANES, seen, 1 << k)
            _report(missing, gene, holes)
            _report(flushed, gene, tiny)
            if lane == 0:
                lows[gene] = min(lows[gene], np.float64(min(low, real(0)) if seen < n_rows else low))
                highs[gene] = max(highs[gene], np.float64(max(high, real(0)) if seen < n_rows else high))

    return moments_lines
