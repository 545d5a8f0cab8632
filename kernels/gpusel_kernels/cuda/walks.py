"""The three ways in which kernels walk a block. Each reads memory in order and keeps sums in a fixed order.

- `Columns`, for dense rows: a thread owns one gene over a chunk of rows.
- `Tiles`, for sparse rows: a warp owns a tile of genes over a chunk of rows, in shared memory.
- `Lines`, for genes stored one by one: a warp owns one gene.
"""

from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda.compile import bisect, rawkernel

UNROLL = 8
"""Loads that a thread has in flight."""
COLUMN_THREADS = 128
TILE_BYTES = 7 * 1024
"""Shared memory for one warp's tile, which sets how many warps a multiprocessor holds."""
COLUMN_WORK = 2**21
TILE_WORK = 2**15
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


def addresses(block: Block, rows: Array) -> Array:
    """Rows as `Columns` and `Tiles` take them: where each starts in `values`, or its number if sparse."""
    return rows if isinstance(block, Sparse) else rows * (block.strides[0] // block.itemsize)


def has_lines(block: Block) -> bool:
    if isinstance(block, Sparse):
        return block.by_gene
    return bool(block.strides[0] == block.itemsize and block.strides[1] != block.itemsize)


def chunk_rows(n_rows: int, across: int, work: int) -> int:
    """Rows in a chunk, such that `across` workers for each chunk add up to about `work`."""
    return min(max(n_rows * across // work, 128), 2**15 - 1)  # a chunk's counts fit an int16


def tile_genes(bytes_per_gene: int) -> int:
    return max(TILE_BYTES // bytes_per_gene // 32 * 32, 32)


@rawkernel(device=True)
def seek(indices: Array, indptr: Array, rows: Array, nth: Any, stop: Any, gene: Any) -> Any:
    """Where the `nth` row reaches a gene, or 0 past the end of the chunk."""
    entry = np.int64(0)
    if nth < stop:
        entry = bisect(indices, indptr[rows[nth]], indptr[rows[nth] + 1], gene)
    return entry


@rawkernel(device=True)
def lane_number() -> Any:
    return np.int32(jit.threadIdx.x)
