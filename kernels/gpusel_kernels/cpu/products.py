"""A sparse block times a few dense columns. A stored value meets a row of them in vector registers."""

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, frozen, index, kernel, parts
from gpusel_kernels.cpu.simd import load, splat, store
from gpusel_kernels.protocol import PRODUCT_COLUMNS as LANES
from gpusel_kernels.threads import parallel, spans


def multiply(block: Sparse, vectors: Array, out: Array, threads: int) -> None:
    data, indices, indptr = parts(block)
    if block.by_gene:  # each thread has a table of its own to clear and to add up
        threads = min(threads, max(block.size // (8 * len(out)), 1))
    shares = balanced(indptr, threads)
    for columns in spans(out.shape[1], LANES):
        table = aligned_zeros((len(vectors), LANES))
        table[...] = vectors[:, columns]

        def run(lines: slice, factor: Array = frozen(table)) -> Array:  # noqa: B008
            result = aligned_zeros((len(out) if block.by_gene else lines.stop - lines.start, LANES))
            walk = _scatter if block.by_gene else _gather
            walk(data, indices, indptr, lines.start, lines.stop, factor, result)
            return result

        for lines, result in zip(shares, parallel(run, shares, threads), strict=True):
            out[slice(None) if block.by_gene else lines, columns] += result


@kernel
def _gather(
    data: Array, indices: Array, indptr: Array, first: int, last: int, vectors: Array, out: Array
) -> None:
    for line in range(first, last):
        total = load(out, (line - first) * LANES, LANES, LANES)
        for entry in range(index(indptr[line]), index(indptr[line + 1])):
            row = load(vectors, np.int64(indices[entry]) * LANES, LANES, LANES)
            total = total + row * splat(data[entry], row)
        store(out, (line - first) * LANES, LANES, total)


@kernel
def _scatter(
    data: Array, indices: Array, indptr: Array, first: int, last: int, vectors: Array, out: Array
) -> None:
    for line in range(first, last):
        row = load(vectors, line * LANES, LANES, LANES)
        for entry in range(index(indptr[line]), index(indptr[line + 1])):
            at = np.int64(indices[entry]) * LANES
            store(out, at, LANES, load(out, at, LANES, LANES) + row * splat(data[entry], row))
