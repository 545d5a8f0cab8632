"""Rank sums by class: a few genes at a time are copied out, and each is sorted and its runs added up."""

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu.compile import bisect, frozen, index, kernel, parts
from gpusel_kernels.cpu.simd import prefetch
from gpusel_kernels.cpu.sort import BITS, BUCKETS, POSITION, ZERO, sorted_keys
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import RankSums
from gpusel_kernels.threads import parallel, spans

_PIECE = 2**17


def rank_sums(block: Block, groups: Groups, out: RankSums, threads: int) -> None:
    n_rows, n_genes, real = groups.size, block.shape[1], comparison_type(block.dtype)
    if isinstance(block, Sparse):
        data, indices, indptr = parts(block)

        def run(genes: slice) -> None:
            lines = indptr[genes.start : genes.stop + 1]
            values = np.empty(lines[-1] - lines[0], dtype=real)
            classes, bounds = np.empty(len(values), dtype=np.int32), np.zeros(len(lines), dtype=np.int64)
            _read_sparse(data, indices, lines, frozen(groups.codes), values, classes, bounds)
            _add_runs(values, classes, bounds, False, n_rows, genes.start, *out)

        width = _PIECE * n_genes // max(block.size, 1)
    else:
        x, row_step, step = flatten(block)
        offsets, codes = groups.rows * row_step, groups.codes[groups.rows]

        def run(genes: slice) -> None:
            values = np.empty((genes.stop - genes.start, n_rows), dtype=real)
            _read_dense(frozen(x), offsets, step, genes.start, values)
            _add_runs(
                values.ravel(), codes, np.arange(len(values) + 1) * n_rows, True, n_rows, genes.start, *out
            )

        width = max(_PIECE // n_rows, min(32, 32 * _PIECE // n_rows))
    parallel(run, spans(n_genes, width), threads)


@kernel
def _read_dense(x: Array, offsets: Array, step: int, first: int, values: Array) -> None:
    for top in range(0, len(offsets), 32):
        for gene in range(len(values)):
            at = (first + gene) * step
            prefetch(x, offsets[min(top + 32 + gene % 32, len(offsets) - 1)] + at)
            for i in range(index(top), index(min(top + 32, len(offsets)))):
                values[gene, i] = x[index(offsets[i] + at)]


@kernel
def _read_sparse(
    data: Array, indices: Array, indptr: Array, codes: Array, values: Array, classes: Array, bounds: Array
) -> None:
    kept = 0
    for gene in range(len(indptr) - 1):
        for entry in range(index(indptr[gene]), index(indptr[gene + 1])):
            code = codes[index(indices[entry])]
            values[index(kept)], classes[index(kept)] = data[entry], code
            kept += code >= 0
        bounds[gene + 1] = kept


@kernel
def _add_runs(
    values: Array,
    codes: Array,
    bounds: Array,
    dense: bool,
    n_rows: int,
    first: int,
    ranks: Array,
    ties: Array,
) -> None:
    """`codes` has a class for each value or, if `dense`, one list that serves every gene."""
    keys, spare = np.empty(n_rows, dtype=np.int64), np.empty(n_rows, dtype=np.int64)
    buckets, totals = np.empty(BUCKETS, dtype=np.int32), np.zeros(len(ranks), dtype=np.int64)
    for gene in range(len(bounds) - 1):
        start, stop = bounds[gene], bounds[gene + 1]
        line = sorted_keys(values[start:stop], keys[: stop - start], spare[: stop - start], buckets)
        classes = codes if dense else codes[start:stop]
        zeros_start = bisect(line, 0, len(line), ZERO << BITS)
        zeros_stop = bisect(line, zeros_start, len(line), (ZERO + 1) << BITS)
        implicit = n_rows - len(line)
        zeros = float(zeros_stop - zeros_start + implicit)
        tied = zeros * zeros * zeros - zeros
        for a, end, sign in (0, zeros_start, -1), (zeros_stop, len(line), 1):
            base = sign * implicit - zeros_start - zeros_stop
            while a < end:
                key, b = line[index(a)], a + 1
                while b < end and line[index(b)] <= key | POSITION:
                    b += 1
                totals[index(classes[index(key & POSITION)])] += a + b + base
                if b - a > 1:
                    for i in range(a + 1, b):
                        totals[index(classes[index(line[index(i)] & POSITION)])] += a + b + base
                    run = float(b - a)
                    tied += run * run * run - run
                a = b
        ties[first + gene] += tied
        for code in range(len(ranks)):
            ranks[code, first + gene] += totals[code]
            totals[code] = 0
