"""A sparse block times a few dense columns. Neighbouring threads take the columns of one stored value."""

from typing import Any

import cupy
import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cuda.compile import bisect, blocks_for, rawkernel, thread_number

_THREADS = 256
_MOST_CHUNKS = 128
_RUN = 16
"""Stored values of a line that fall in one tile, on average."""


def multiply(block: Sparse, vectors: Array, out: Array, threads: int) -> None:
    """Where lines are columns, each chunk of them adds into its own table, which needs no atomics."""
    if not block.size:
        return
    width = out.shape[1]
    arguments = block.data, block.indices, block.indptr, vectors.ravel(), np.int64(width)
    if not block.by_gene:
        _gather[blocks_for(out.size, _THREADS), _THREADS](*arguments, out.ravel())
        return
    chunks = min(max(block.size // out.size, 1), _MOST_CHUNKS)
    tiles = blocks_for(block.size, _RUN * block.n_lines)
    tables = cupy.zeros((chunks, *out.shape))
    sizes = (np.int64(size) for size in (chunks, tiles, len(out)))
    _scatter[blocks_for(chunks * tiles * width, _THREADS), _THREADS](*arguments, *sizes, tables.ravel())
    out += tables.sum(axis=0)


@rawkernel()
def _gather(data: Array, indices: Array, indptr: Array, vectors: Array, width: Any, out: Array) -> None:
    line = thread_number() // width
    column = thread_number() - line * width
    if line + 1 < len(indptr):
        total = np.float64(0)
        for at in range(np.int64(indptr[line]), np.int64(indptr[line + 1])):
            total += np.float64(data[at]) * vectors[np.int64(indices[at]) * width + column]
        out[thread_number()] += total


@rawkernel()
def _scatter(
    data: Array, indices: Array, indptr: Array, vectors: Array, width: Any,
    chunks: Any, tiles: Any, length: Any, tables: Array,
) -> None:  # fmt: skip
    """A thread owns one column of one tile of positions, in the table of one chunk of lines."""
    owner = thread_number() // width
    column = thread_number() - owner * width
    chunk = owner // tiles
    tile = owner - chunk * tiles
    if chunk < chunks:
        first = length * tile // tiles
        last = length * (tile + 1) // tiles
        for line in range(chunk, np.int64(len(indptr) - 1), chunks):
            factor = vectors[line * width + column]
            stop = np.int64(indptr[line + 1])
            for at in range(bisect(indices, indptr[line], stop, first), stop):
                position = np.int64(indices[at])
                if position >= last:
                    break
                tables[(chunk * length + position) * width + column] += np.float64(data[at]) * factor
