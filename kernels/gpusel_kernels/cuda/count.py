"""How many values of each class are at or above each of a gene's edges. Counts merge by integer atomics."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda import walks
from gpusel_kernels.cuda.compile import SHARED_BYTES, WARP, blocks_for, rawkernel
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


def count(
    block: Block, groups: Groups, edges: Array, scale: Array | None, above: Array, threads: int
) -> None:
    reading, n_genes, n_edges = Reading.of(block, scale), block.shape[1], len(edges)
    edges, itemsize = round_up(edges, reading.real), reading.real().itemsize
    # A subnormal edge would read as 0, and no value lies below the next normal.
    if reading.real == np.float32:
        np.maximum(edges, np.finfo(np.float32).smallest_normal, out=edges, where=edges > 0)
    last = walks.device_scale(scale), cupy.asarray(edges), above
    if walks.has_lines(block, groups):
        kernel = _lines(reading, isinstance(block, Sparse), n_edges)
        grid = n_genes, blocks_for(groups.n_classes, LINE_CLASSES)
        kernel[grid, WARP](*Lines.of(block), walks.device_codes(groups), *last)
        return
    walk: Tiles | Columns
    if isinstance(block, Sparse):
        width, size = walks.tile_genes(n_edges * itemsize + 4 * blocks_for(n_edges, 2)), WARP
        walk, kernel, work = Tiles.of(block), _tiles(reading, n_edges, width), walks.TILE_WORK
    else:
        fitting = SHARED_BYTES // (n_edges * (itemsize + 4) + UNROLL * 12) // WARP * WARP
        width = size = min(walks.column_threads(n_genes), fitting)
        walk, kernel, work = Columns.of(block), _columns(reading, n_edges, size), walks.COLUMN_WORK // size
    across = blocks_for(n_genes, width)
    chunks = Chunks.of(groups, across, work)
    kernel[len(chunks.codes) * across, size](*walk, *chunks[:3], np.int32(across), *last)


@rawkernel(device=True)
def _crossing(value: Any, edge: Any) -> Any:
    """How a stored value differs from a zero at an edge."""
    return np.int32(value >= edge) - np.int32(edge <= 0)


@cache
def _columns(reading: Reading, n_edges: int, size: int) -> Any:
    (staged, real, logs), read = reading, walks.reader(reading)
    widens = real != staged
    stage = walks.column_stager(size, widens)

    @rawkernel()
    def count_columns(
        values: Array, bits: Array, row_step: Any, step: Any, rows: Array, bounds: Array, codes: Array,
        across: Any, scale: Array, edges: Array, above: Array,
    ) -> None:  # fmt: skip
        # cupyx.jit has no arrays in registers, so each thread keeps a column of these to itself.
        limits = jit.shared_memory(real, n_edges * size)
        counts = jit.shared_memory(np.int32, n_edges * size)
        batch = jit.shared_memory(staged, UNROLL * size)
        raw = jit.shared_memory(np.int32, UNROLL * size)
        lane = lane_number()
        chunk = np.int32(jit.blockIdx.x) // across
        gene = (np.int32(jit.blockIdx.x) - chunk * across) * size + lane
        column = min(gene, np.int32(edges.shape[1] - 1))  # Spare lanes follow along, to reach the barriers.
        for e in jit.range(n_edges, unroll=True):
            limits[e * size + lane] = edges[e, column]
            counts[e * size + lane] = 0
        factor = np.float64(0)
        pattern = np.int32(0)
        stop = bounds[chunk + 1]
        for top in range(bounds[chunk], stop, UNROLL):
            stage(values, bits, column * step, row_step, rows, top, stop, batch, raw)
            for k in jit.range(UNROLL, unroll=True):
                if logs:
                    factor = scale[rows[min(top + k, stop - 1)]]
                if widens:
                    pattern = raw[k * size + lane]
                value = read(batch[k * size + lane], pattern, factor)
                value = value if top + k < stop else real(np.nan)
                for e in jit.range(n_edges, unroll=True):
                    counts[e * size + lane] += np.int32(value >= limits[e * size + lane])
        if gene == column:
            for e in jit.range(n_edges, unroll=True):
                jit.atomic_add(above, (e, codes[chunk], gene), counts[e * size + lane])

    return count_columns


@cache
def _tiles(reading: Reading, n_edges: int, width: int) -> Any:
    real, words = reading.real, blocks_for(n_edges, 2)  # Two signed 16-bit counts share a word.

    @rawkernel(device=True)
    def add(value: Any, bits: Any, slot: Any, limits: Array, counts: Array, unused: Array) -> None:
        for w in jit.range(words, unroll=True):
            pair = _crossing(value, limits[2 * w * width + slot])
            if 2 * w + 1 < n_edges:
                pair += _crossing(value, limits[(2 * w + 1) * width + slot]) * 65536
            jit.atomic_add(counts, w * width + slot, pair)

    walk_rows = walks.row_walker(add, reading, width)

    @rawkernel()
    def count_tiles(
        values: Array, bits: Array, indices: Array, indptr: Array, rows: Array, bounds: Array, codes: Array,
        across: Any, scale: Array, edges: Array, above: Array,
    ) -> None:  # fmt: skip
        limits = jit.shared_memory(real, n_edges * width)
        counts = jit.shared_memory(np.int32, words * width)
        chunk = np.int32(jit.blockIdx.x) // across
        left = (np.int32(jit.blockIdx.x) - chunk * across) * width
        n_genes = np.int32(min(width, edges.shape[1] - left))
        for slot in range(lane_number(), n_genes, WARP):
            for e in jit.range(n_edges, unroll=True):
                limits[e * width + slot] = edges[e, left + slot]
                counts[(e >> 1) * width + slot] = 0
        walk_rows(
            values,
            bits,
            indices,
            indptr,
            scale,
            rows,
            bounds[chunk],
            bounds[chunk + 1],
            left,
            limits,
            counts,
            counts,
        )
        for slot in range(lane_number(), n_genes, WARP):
            for e in jit.range(n_edges, unroll=True):
                pair = counts[(e >> 1) * width + slot]
                even = np.int32(np.int16(pair))
                jit.atomic_add(above, (e, codes[chunk], left + slot), (pair - even) >> 16 if e & 1 else even)

    return count_tiles


@cache
def _lines(reading: Reading, sparse: bool, n_edges: int) -> Any:
    staged, real, read_line = reading.staged, reading.real, walks.line_reader(reading)

    @rawkernel()
    def count_lines(
        values: Array, bits: Array, indices: Array, starts: Array, stops: Array, codes: Array,
        scale: Array, edges: Array, above: Array,
    ) -> None:  # fmt: skip
        counts = jit.shared_memory(np.int32, n_edges * LINE_CLASSES)
        limits = jit.shared_memory(real, n_edges)
        batch = jit.shared_memory(staged, BATCH)
        classes = jit.shared_memory(np.int32, BATCH)
        lane = lane_number()
        gene = np.int32(jit.blockIdx.x)
        base = np.int32(jit.blockIdx.y) * LINE_CLASSES
        for slot in range(lane, n_edges * LINE_CLASSES, WARP):
            counts[slot] = 0
        for e in range(lane, n_edges, WARP):
            limits[e] = edges[e, gene]
        jit.syncwarp()
        start = starts[gene]
        stop = stops[gene]
        for top in range(start, stop, BATCH):
            stage_line(values, indices, codes, start, top, stop, batch, classes)
            for k in jit.range(UNROLL, unroll=True):
                code = classes[k * WARP + lane] - base
                if code >= 0 and code < LINE_CLASSES:
                    value = read_line(
                        batch[k * WARP + lane], bits, indices, scale, start, top + k * WARP + lane
                    )
                    for e in jit.range(n_edges, unroll=True):
                        hit = np.int32(value >= limits[e])
                        if sparse:
                            hit = _crossing(value, limits[e])
                        jit.atomic_add(counts, e * LINE_CLASSES + code, hit)
        jit.syncwarp()
        if base + lane < above.shape[1]:
            for e in range(n_edges):
                above[e, base + lane, gene] += counts[e * LINE_CLASSES + lane]

    return count_lines
