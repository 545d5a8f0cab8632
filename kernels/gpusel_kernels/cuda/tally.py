"""Counts and sums by class. Counts are integer atomics; the sums of the chunks are merged in order."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array, comparison_type, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda import walks
from gpusel_kernels.cuda.compile import (
    ALL_LANES,
    SHARED_BYTES,
    WARP,
    blocks_for,
    int32,
    rawkernel,
    thread_number,
)
from gpusel_kernels.cuda.walks import (
    BATCH,
    UNROLL,
    Columns,
    Lines,
    Tiles,
    chunk_rows,
    lane_number,
    seek,
    stage_line,
    stage_rows,
)
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Tally

_LINE_CLASSES = 32
"""How many classes the walk along a gene keeps in shared memory at a time."""


def tally(block: Block, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    real, n_genes = comparison_type(block.dtype), block.shape[1]
    n_edges, powers, itemsize = len(edges), len(out.sums), real().itemsize
    edges = round_up(edges, real)
    if real == np.float32:  # a subnormal edge would read as 0; no value lies between it and the least normal
        np.maximum(edges, np.finfo(real).smallest_normal, out=edges, where=edges > 0)
    per_gene = cupy.asarray(shift), cupy.asarray(edges)
    sparse = isinstance(block, Sparse)
    arguments: tuple[Any, ...]
    if walks.has_lines(block) and (sparse or groups.n_classes <= 4 * _LINE_CLASSES):
        classes = next((size for size in (4, 16) if groups.n_classes <= size), _LINE_CLASSES)
        kernel, rounds = _lines(real, sparse, n_edges, powers, classes), blocks_for(groups.n_classes, classes)
        arguments = *Lines.of(block), walks.device_codes(groups), np.int32(groups.n_classes), *per_gene, *out
        kernel[(n_genes, rounds), WARP](*arguments)
        return
    walk: Tiles | Columns
    if isinstance(block, Sparse):
        width = walks.tile_genes(n_edges * itemsize + 4 * blocks_for(n_edges, 2) + 8 * powers + itemsize)
        walk, kernel = Tiles.of(block), _tiles(real, n_edges, powers, width)
        size, work = WARP, walks.TILE_WORK
    else:
        fitting = SHARED_BYTES // (n_edges * (itemsize + 4) + UNROLL * itemsize + 16) // WARP * WARP
        width = size = min(walks.COLUMN_THREADS, blocks_for(n_genes, WARP) * WARP, fitting)
        walk, kernel = Columns.of(block), _columns(real, n_edges, powers, size)
        work = walks.COLUMN_WORK // size
    across, rows = blocks_for(n_genes, width), walks.device_rows(block, groups)
    bounds, codes = groups.chunks(chunk_rows(groups.size, across, work))
    firsts = np.searchsorted(codes, np.arange(groups.n_classes + 1))
    bounds, codes, firsts = (cupy.asarray(table.astype(np.int32)) for table in (bounds, codes, firsts))
    partial = cupy.empty((powers, len(codes), n_genes))
    arguments = *walk, rows, bounds, codes, np.int32(across), *per_gene, out.above, partial
    kernel[len(codes) * across, size](*arguments)
    _merge[blocks_for(out.sums.size, 256), 256](partial, firsts, np.int64(n_genes), out.sums.ravel())


@rawkernel()
def _merge(partial: Array, firsts: Array, n_genes: Any, sums: Array) -> None:
    slot = thread_number()
    if slot < len(sums):
        line = slot // n_genes
        power = line // (len(firsts) - 1)
        code = line - power * (len(firsts) - 1)
        total = sums[slot]
        for chunk in range(firsts[code], firsts[code + 1]):
            total += partial[power, chunk, slot - line * n_genes]
        sums[slot] = total


@cache
def _columns(real: Any, n_edges: int, powers: int, size: int) -> Any:
    slots = max(n_edges, 1) * size

    @rawkernel()
    def tally_columns(
        values: Array, step: Any, rows: Array, bounds: Array, codes: Array, across: Any,
        shift: Array, edges: Array, above: Array, partial: Array,
    ) -> None:  # fmt: skip
        # cupyx.jit has no arrays in registers, so each thread keeps a column of these to itself.
        limits = jit.shared_memory(real, slots)
        counts = jit.shared_memory(np.int32, slots)
        batch = jit.shared_memory(real, UNROLL * size)
        lane = lane_number()
        chunk = np.int32(jit.blockIdx.x) // across
        gene = (np.int32(jit.blockIdx.x) - chunk * across) * size + lane
        read = min(gene, np.int32(len(shift) - 1))  # spare lanes follow along, to reach the barriers
        for e in jit.range(n_edges, unroll=True):
            limits[e * size + lane] = edges[e, read]
            counts[e * size + lane] = 0
        column = read * step
        origin = shift[read]
        total = np.float64(0)
        squares = np.float64(0)
        stop = bounds[chunk + 1]
        for top in range(bounds[chunk], stop, UNROLL):
            for k in jit.range(UNROLL, unroll=True):
                batch[k * size + lane] = values[rows[min(top + k, stop - 1)] + column]
            jit.syncwarp()
            for k in jit.range(UNROLL, unroll=True):
                value = batch[k * size + lane]
                value = value if top + k < stop else real(-np.inf)
                for e in jit.range(n_edges, unroll=True):
                    counts[e * size + lane] += np.int32(value >= limits[e * size + lane])
                delta = np.float64(value) - origin if top + k < stop else np.float64(0)
                total += delta
                squares += delta * delta
        if gene != read:
            return
        for e in jit.range(n_edges, unroll=True):
            jit.atomic_add(above, (e, codes[chunk], gene), counts[e * size + lane])
        partial[0, chunk, gene] = total
        if powers > 1:
            partial[1, chunk, gene] = squares

    return tally_columns


@cache
def _tiles(real: Any, n_edges: int, powers: int, width: int) -> Any:
    words = blocks_for(n_edges, 2)  # two signed 16-bit counts share an atomic
    n_limits, n_counts = max(n_edges, 1) * width, max(words, 1) * width

    @rawkernel()
    def tally_tiles(
        values: Array, indices: Array, indptr: Array, rows: Array, bounds: Array, codes: Array, across: Any,
        shift: Array, edges: Array, above: Array, partial: Array,
    ) -> None:  # fmt: skip
        origins = jit.shared_memory(real, width)  # a shift is 0 or one of the values, so it fits
        sums = jit.shared_memory(np.float64, powers * width)
        limits = jit.shared_memory(real, n_limits)
        counts = jit.shared_memory(np.int32, n_counts)
        batch = jit.shared_memory(real, BATCH)
        slots = jit.shared_memory(np.int16, BATCH)
        starts = jit.shared_memory(np.int64, WARP)
        lengths = jit.shared_memory(np.int32, WARP)
        lane = lane_number()
        chunk = np.int32(jit.blockIdx.x) // across
        left = (np.int32(jit.blockIdx.x) - chunk * across) * width
        n_genes = np.int32(min(width, len(shift) - left))
        for slot in range(lane, n_genes, WARP):
            origins[slot] = real(shift[left + slot])
            for power in jit.range(powers, unroll=True):
                sums[power * width + slot] = np.float64(0)
            for e in jit.range(n_edges, unroll=True):
                limits[e * width + slot] = edges[e, left + slot]
                counts[(e >> 1) * width + slot] = 0
        stop = bounds[chunk + 1]
        for top in range(bounds[chunk], stop, WARP):
            longest = seek(indices, indptr, rows, top + lane, stop, left, left + width, starts, lengths)
            for row in range(0, WARP, UNROLL):
                for offset in range(0, jit.shfl_sync(ALL_LANES, longest, row), WARP):
                    stage_rows(values, indices, starts, lengths, row, offset, left, batch, slots)
                    for k in jit.range(UNROLL, unroll=True):
                        value = batch[k * WARP + lane]
                        slot = int32(slots[k * WARP + lane])  # distinct within a row: no lanes collide
                        if slot >= 0:
                            delta = np.float64(value) - np.float64(origins[slot])
                            total = sums[slot] + delta
                            if powers > 1:
                                sums[width + slot] += delta * delta
                            sums[slot] = total
                            for w in jit.range(words, unroll=True):
                                pair = _crossing(value, limits[2 * w * width + slot])
                                if 2 * w + 1 < n_edges:
                                    pair += _crossing(value, limits[(2 * w + 1) * width + slot]) * 65536
                                jit.atomic_add(counts, w * width + slot, pair)
                        jit.syncwarp()
        for slot in range(lane, n_genes, WARP):
            for power in jit.range(powers, unroll=True):
                partial[power, chunk, left + slot] = sums[power * width + slot]
            for e in jit.range(n_edges, unroll=True):
                pair = counts[(e >> 1) * width + slot]
                even = np.int32(np.int16(pair))
                jit.atomic_add(above, (e, codes[chunk], left + slot), (pair - even) >> 16 if e & 1 else even)

    return tally_tiles


@rawkernel(device=True)
def _crossing(value: Any, edge: Any) -> Any:
    return np.int32(value >= edge) - np.int32(edge <= 0)


@cache
def _lines(real: Any, sparse: bool, n_edges: int, powers: int, classes: int) -> Any:
    slots = max(n_edges, 1) * classes

    @rawkernel()
    def tally_lines(
        values: Array, indices: Array, starts: Array, stops: Array, codes: Array, n_classes: Any,
        shift: Array, edges: Array, above: Array, sums: Array,
    ) -> None:  # fmt: skip
        own = jit.shared_memory(np.float64, powers * classes * WARP)  # a column for each lane
        counts = jit.shared_memory(np.int32, slots)
        limits = jit.shared_memory(real, slots // classes)
        batch = jit.shared_memory(real, BATCH)
        staged = jit.shared_memory(np.int32, BATCH)
        lane = lane_number()
        gene = np.int32(jit.blockIdx.x)
        base = np.int32(jit.blockIdx.y) * classes
        for slot in range(lane, powers * classes * WARP, WARP):
            own[slot] = np.float64(0)
        for slot in range(lane, slots, WARP):
            counts[slot] = 0
        for e in range(lane, n_edges, WARP):
            limits[e] = edges[e, gene]
        jit.syncwarp()
        start = np.int64(starts[gene])
        stop = np.int64(stops[gene])
        origin = shift[gene]
        for top in range(start, stop, BATCH):
            stage_line(values, indices, codes, start, top, stop, batch, staged)
            for k in jit.range(UNROLL, unroll=True):
                value = batch[k * WARP + lane]
                code = staged[k * WARP + lane] - base
                if code >= 0 and code < classes:
                    delta = np.float64(value) - origin
                    total = own[code * WARP + lane] + delta
                    if powers > 1:
                        own[(classes + code) * WARP + lane] += delta * delta
                    own[code * WARP + lane] = total
                    for e in jit.range(n_edges, unroll=True):
                        hit = np.int32(value >= limits[e])
                        if sparse:
                            hit = _crossing(value, limits[e])
                        jit.atomic_add(counts, e * classes + code, hit)
        jit.syncwarp()
        if lane < min(classes, n_classes - base):
            for power in range(powers):
                total = np.float64(0)
                for other in range(WARP):  # each lane starts in its own bank
                    total += own[(power * classes + lane) * WARP + ((other + lane) & (WARP - 1))]
                sums[power, base + lane, gene] += total
            for e in range(n_edges):
                above[e, base + lane, gene] += counts[e * classes + lane]

    return tally_lines
