"""Counts and sums by class. Counts are integer atomics; the sums of the chunks are merged in order."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array, comparison_type, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda import walks
from gpusel_kernels.cuda.compile import ALL_LANES, SHARED_BYTES, WARP, blocks_for, rawkernel, thread_number
from gpusel_kernels.cuda.walks import UNROLL, Columns, Lines, Tiles, chunk_rows, lane_number, seek
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Tally

_LINE_CLASSES = 32
"""How many classes the walk along a gene keeps in shared memory at a time."""


def tally(block: Block, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    real, n_genes = comparison_type(block.dtype), block.shape[1]
    n_edges, powers, itemsize = len(edges), len(out.sums), real().itemsize
    if real == np.float32:  # a subnormal edge would read as 0; no value lies between it and the least normal
        edges = np.where(edges > 0, np.maximum(edges, np.finfo(real).smallest_normal), edges)
        edges[(edges < 0) & (edges > -np.finfo(real).smallest_normal)] = 0
    per_gene = cupy.asarray(shift), cupy.asarray(round_up(edges, real))
    sparse = isinstance(block, Sparse)
    arguments: tuple[Any, ...]
    if walks.has_lines(block) and (sparse or groups.n_classes <= 4 * _LINE_CLASSES):
        classes = min(groups.n_classes, _LINE_CLASSES)
        kernel, rounds = _lines(real, sparse, n_edges, powers, classes), blocks_for(groups.n_classes, classes)
        arguments = *Lines.of(block), cupy.asarray(groups.codes), np.int32(groups.n_classes), *per_gene, *out
        kernel[(n_genes, rounds), WARP](*arguments)
        return
    walk: Tiles | Columns
    if isinstance(block, Sparse):
        width = walks.tile_genes(n_edges * (itemsize + 2) + 8 * powers + 8)
        walk, kernel, size, work = (
            Tiles.of(block),
            _tiles(real, n_edges, powers, width),
            WARP,
            walks.TILE_WORK,
        )
    else:
        fitting = SHARED_BYTES // max(n_edges * (itemsize + 4), 1) // WARP * WARP
        width = size = min(walks.COLUMN_THREADS, blocks_for(n_genes, WARP) * WARP, fitting)
        walk, kernel, work = (
            Columns.of(block),
            _columns(real, n_edges, powers, size),
            walks.COLUMN_WORK // size,
        )
    across = blocks_for(n_genes, width)
    bounds, codes = groups.chunks(chunk_rows(len(groups.rows), across, work))
    firsts = np.searchsorted(codes, np.arange(groups.n_classes + 1))
    tables = walks.addresses(block, groups.order), bounds, codes, firsts
    rows, bounds, codes, firsts = cupy.split(
        cupy.asarray(np.concatenate(tables, dtype=np.int64)),
        np.cumsum([len(t) for t in tables[:-1]]).tolist(),
    )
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
        lane = lane_number()
        chunk = np.int32(jit.blockIdx.x) // across
        gene = (np.int32(jit.blockIdx.x) - chunk * across) * size + lane
        if gene >= len(shift):
            return
        for e in jit.range(n_edges, unroll=True):
            limits[e * size + lane] = edges[e, gene]
            counts[e * size + lane] = 0
        origin = shift[gene]
        total = np.float64(0)
        squares = np.float64(0)
        stop = np.int32(bounds[chunk + 1])
        for top in range(np.int32(bounds[chunk]), stop, UNROLL):
            for k in jit.range(UNROLL, unroll=True):
                value = real(values[rows[min(top + k, stop - 1)] + gene * step])
                value = value if top + k < stop else real(-np.inf)
                for e in jit.range(n_edges, unroll=True):
                    counts[e * size + lane] += np.int32(value >= limits[e * size + lane])
                delta = np.float64(value) - origin if top + k < stop else np.float64(0)
                total += delta
                squares += delta * delta
        for e in jit.range(n_edges, unroll=True):
            jit.atomic_add(above, (e, codes[chunk], gene), counts[e * size + lane])
        partial[0, chunk, gene] = total
        if powers > 1:
            partial[1, chunk, gene] = squares

    return tally_columns


@cache
def _tiles(real: Any, n_edges: int, powers: int, width: int) -> Any:
    slots = max(n_edges, 1) * width

    @rawkernel()
    def tally_tiles(
        values: Array, indices: Array, indptr: Array, rows: Array, bounds: Array, codes: Array, across: Any,
        shift: Array, edges: Array, above: Array, partial: Array,
    ) -> None:  # fmt: skip
        origins = jit.shared_memory(np.float64, width)
        sums = jit.shared_memory(np.float64, powers * width)
        limits = jit.shared_memory(real, slots)
        counts = jit.shared_memory(np.int16, slots)
        lane = lane_number()
        chunk = np.int32(jit.blockIdx.x) // across
        left = (np.int32(jit.blockIdx.x) - chunk * across) * width
        n_genes = np.int32(min(width, len(shift) - left))
        for slot in range(lane, n_genes, WARP):
            origins[slot] = shift[left + slot]
            for power in jit.range(powers, unroll=True):
                sums[power * width + slot] = np.float64(0)
            for e in jit.range(n_edges, unroll=True):
                limits[e * width + slot] = edges[e, left + slot]
                counts[e * width + slot] = np.int16(0)
        jit.syncwarp()
        stop = np.int64(bounds[chunk + 1])
        for top in range(np.int64(bounds[chunk]), stop, WARP):
            first = seek(indices, indptr, rows, top + lane, stop, left)
            count = np.int32(seek(indices, indptr, rows, top + lane, stop, left + width) - first)
            for row in range(WARP):
                start = jit.shfl_sync(ALL_LANES, first, row)
                for k in range(lane, jit.shfl_sync(ALL_LANES, count, row), WARP):
                    value = real(values[start + k])
                    slot = np.int32(indices[start + k]) - left  # distinct within a row, so no lane collides
                    for e in jit.range(n_edges, unroll=True):
                        counts[e * width + slot] += np.int16(_crossing(value, limits[e * width + slot]))
                    delta = np.float64(value) - origins[slot]
                    sums[slot] += delta
                    if powers > 1:
                        sums[width + slot] += delta * delta
                jit.syncwarp()
        for slot in range(lane, n_genes, WARP):
            for power in jit.range(powers, unroll=True):
                partial[power, chunk, left + slot] = sums[power * width + slot]
            for e in jit.range(n_edges, unroll=True):
                jit.atomic_add(above, (e, codes[chunk], left + slot), np.int32(counts[e * width + slot]))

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
        lane = lane_number()
        gene = np.int32(jit.blockIdx.x)
        base = np.int32(jit.blockIdx.y) * classes
        for slot in range(lane, powers * classes * WARP, WARP):
            own[slot] = np.float64(0)
        for slot in range(lane, slots, WARP):
            counts[slot] = 0
        jit.syncwarp()
        start = np.int64(starts[gene])
        origin = shift[gene]
        for at in range(start + lane, np.int64(stops[gene]), WARP):
            row = at - start
            if sparse:
                row = np.int64(indices[at])
            value = real(values[at])
            code = codes[row] - base
            if code >= 0 and code < classes:
                for e in jit.range(n_edges, unroll=True):
                    hit = np.int32(value >= edges[e, gene])
                    if sparse:
                        hit = _crossing(value, edges[e, gene])
                    if hit != 0:
                        jit.atomic_add(counts, e * classes + code, hit)
                delta = np.float64(value) - origin
                own[code * WARP + lane] += delta
                if powers > 1:
                    own[(classes + code) * WARP + lane] += delta * delta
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
