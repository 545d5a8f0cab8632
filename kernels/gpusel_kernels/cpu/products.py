"""A sparse block times a few dense columns. A stored value meets a row of them in vector registers.

The arithmetic is in the type of the columns. A row of float32 fills one cache line, and so takes half the time.
"""

from typing import Any

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, frozen, index, inline, parts, reordering_kernel
from gpusel_kernels.cpu.simd import load, prefetch, splat, store
from gpusel_kernels.protocol import PRODUCT_COLUMNS as LANES
from gpusel_kernels.threads import parallel, spans

_AHEAD, _RUN = 512, 16
"""How many entries ahead the matrix is loaded, and how many lie in a cache line."""


def multiply(block: Sparse, vectors: Array, out: Array, threads: int) -> None:
    data, indices, indptr = parts(block)
    if block.by_gene:  # Each thread has a table of its own to clear and to add up.
        threads = min(threads, max(block.size // (8 * len(out)), 1))
    shares = balanced(indptr, threads)
    for columns in spans(out.shape[1], LANES):
        table = aligned_zeros((len(vectors), LANES), vectors.dtype)
        table[...] = vectors[:, columns]

        def run(lines: slice, factor: Array = frozen(table)) -> Array:  # noqa: B008
            length = len(out) if block.by_gene else lines.stop - lines.start
            result = aligned_zeros((length, LANES), factor.dtype)
            walk = _scatter if block.by_gene else _gather
            walk(data, indices, indptr, lines.start, lines.stop, factor, result)
            return result

        for lines, result in zip(shares, parallel(run, shares, threads), strict=True):
            out[slice(None) if block.by_gene else lines, columns] += result


@inline
def _term(data: Array, indices: Array, entry: int, vectors: Array) -> Any:
    row = load(vectors, np.int64(indices[index(entry)]) * LANES, LANES, LANES)
    return row * splat(data[index(entry)], row)


@inline
def _load_ahead(data: Array, indices: Array, entry: int) -> None:
    """The table's rows keep the processor's own prefetcher too busy to follow the matrix."""
    prefetch(data, entry + _AHEAD)
    prefetch(indices, entry + _AHEAD)


@reordering_kernel
def _gather(
    data: Array, indices: Array, indptr: Array, first: int, last: int, vectors: Array, out: Array
) -> None:
    """Row `line - first` of `out` gets the sum of the line's values, each times its row of `vectors`."""
    for line in range(first, last):
        start, stop = indptr[line], indptr[line + 1]
        even = odd = load(out, (line - first) * LANES, LANES, LANES)  # Two sums, so that neither waits.
        for entry in range(start, stop - 1, 2):
            _load_ahead(data, indices, entry)
            even = even + _term(data, indices, entry, vectors)
            odd = odd + _term(data, indices, entry + 1, vectors)
        if (stop - start) & 1:
            even = even + _term(data, indices, stop - 1, vectors)
        store(out, (line - first) * LANES, LANES, even + odd)


@reordering_kernel
def _scatter(
    data: Array, indices: Array, indptr: Array, first: int, last: int, vectors: Array, out: Array
) -> None:
    """Each value, times its line's row of `vectors`, is added to the row of `out` that its index names."""
    for line in range(first, last):
        row = load(vectors, line * LANES, LANES, LANES)
        stop = indptr[line + 1]
        for top in range(indptr[line], stop, _RUN):
            _load_ahead(data, indices, top)
            for entry in range(index(top), index(min(top + _RUN, stop))):
                prefetch(out, np.int64(indices[min(entry + index(_RUN), index(len(indices) - 1))]) * LANES)
                at = np.int64(indices[entry]) * LANES
                store(out, at, LANES, load(out, at, LANES, LANES) + row * splat(data[entry], row))
