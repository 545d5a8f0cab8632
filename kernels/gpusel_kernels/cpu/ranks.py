"""Rank sums by class.

Each value becomes an int64 that sorts as it does. Its low bits make way for its position, and NumPy's SIMD
sort orders the keys. A float32 has no low bits to lose; float64 values that differ only there are sorted again.
"""

from itertools import pairwise

import numpy as np

from gpusel_kernels.arrays import Array, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel, parts
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import RankSums
from gpusel_kernels.threads import parallel, spans

_PIECE = 2**16


def rank_sums(block: Block, groups: Groups, out: RankSums, threads: int) -> None:
    n_rows, n_genes = len(groups.rows), block.shape[1]
    bits = n_rows.bit_length()

    def finish(exact: Array, codes: Array, bounds: Array, first: int) -> None:
        keys = np.empty_like(exact)
        lossy = _pack(exact, bounds, bits, keys)
        if isinstance(block, Sparse):
            for start, stop in pairwise(bounds.tolist()):
                keys[start:stop].sort()
        else:
            keys.reshape(-1, n_rows).sort()
        _add_runs(keys, exact, codes, bounds, bits, lossy, n_rows, first, *out)

    if isinstance(block, Sparse):
        data, indices, indptr = parts(block)

        def run(genes: slice) -> None:
            lines = indptr[genes.start : genes.stop + 1]
            finish(*_read_sparse(data, indices, lines, frozen(groups.codes)), genes.start)

        width = _PIECE * n_genes // max(block.size, 1)
    else:
        x, row_step, step = flatten(block)
        offsets, codes = groups.rows * row_step, groups.codes[groups.rows]

        def run(genes: slice) -> None:
            exact = np.empty((genes.stop - genes.start, n_rows), dtype=np.int64)
            _read_dense(frozen(x), offsets, step, genes.start, exact)
            finish(exact.ravel(), codes, np.arange(len(exact) + 1) * n_rows, genes.start)

        width = max(_PIECE // n_rows, min(16, 64 * _PIECE // n_rows))
    parallel(run, spans(n_genes, width), threads)


@inline
def _ordered(value: float) -> int:
    bits: int = np.float64(value).view(np.int64)  # type: ignore[assignment]
    return -(bits & 0x7FFFFFFFFFFFFFFF) if bits < 0 else bits


@kernel
def _read_dense(x: Array, offsets: Array, step: int, first: int, exact: Array) -> None:
    for top in range(0, len(offsets), 64):
        for gene in range(len(exact)):
            for i in range(index(top), index(min(top + 64, len(offsets)))):
                exact[gene, i] = _ordered(x[index(offsets[i] + (first + gene) * step)])


@kernel
def _read_sparse(data: Array, indices: Array, indptr: Array, codes: Array) -> tuple[Array, Array, Array]:
    exact = np.empty(indptr[-1] - indptr[0], dtype=np.int64)
    classes = np.empty(len(exact), dtype=np.int32)
    bounds = np.zeros(len(indptr), dtype=np.int64)
    kept = 0
    for gene in range(len(indptr) - 1):
        for entry in range(index(indptr[gene]), index(indptr[gene + 1])):
            code = codes[index(indices[entry])]
            exact[index(kept)], classes[index(kept)] = _ordered(data[entry]), code
            kept += code >= 0
        bounds[gene + 1] = kept
    return exact[:kept], classes[:kept], bounds


@kernel
def _pack(exact: Array, bounds: Array, bits: int, keys: Array) -> bool:
    """Returns whether any value lost bits."""
    low, lost = (1 << bits) - 1, 0
    for gene in range(len(bounds) - 1):
        start = bounds[gene]
        for i in range(bounds[gene + 1] - start):
            value = exact[index(start + i)]
            keys[index(start + i)] = value & ~low | i
            lost |= value & low
    return lost != 0


@kernel
def _add_runs(
    keys: Array,
    exact: Array,
    codes: Array,
    bounds: Array,
    bits: int,
    lossy: bool,
    n_rows: int,
    first: int,
    ranks: Array,
    ties: Array,
) -> None:
    """`codes` has one class for each key, or one list that serves every gene."""
    low = (1 << bits) - 1
    totals = np.zeros(len(ranks), dtype=np.int64)
    for gene in range(len(bounds) - 1):
        start, stop = bounds[gene], bounds[gene + 1]
        line, classes = keys[start:stop], codes[start:stop] if len(codes) == len(keys) else codes
        if lossy:
            _separate(line, exact[start:stop], bits)
        zeros_start, zeros_stop = np.searchsorted(line, 0), np.searchsorted(line, low + 1)
        implicit = n_rows - len(line)
        zeros = float(zeros_stop - zeros_start + implicit)
        tied = zeros * zeros * zeros - zeros
        for a, end, sign in (0, zeros_start, -1), (zeros_stop, len(line), 1):
            base = sign * implicit - zeros_start - zeros_stop
            while a < end:
                key, b = line[index(a)], a + 1
                while b < end and line[index(b)] <= key | low:
                    b += 1
                totals[index(classes[index(key & low)])] += a + b + base
                if b - a > 1:
                    for i in range(a + 1, b):
                        totals[index(classes[index(line[index(i)] & low)])] += a + b + base
                    run = float(b - a)
                    tied += run * run * run - run
                a = b
        ties[first + gene] += tied
        for code in range(len(ranks)):
            ranks[code, first + gene] += totals[code]
            totals[code] = 0


@kernel
def _separate(line: Array, exact: Array, bits: int) -> None:
    """Finish the sort of keys that lost bits, and renumber them so that only equal values tie."""
    low = (1 << bits) - 1
    for i in range(1, len(line)):
        if line[i] <= line[i - 1] | low and exact[line[i] & low] < exact[line[i - 1] & low]:
            prefix = line[i] & ~low
            run = line[np.searchsorted(line, prefix) : np.searchsorted(line, prefix + low + 1)]
            _shell_sort(run, exact, low)
    number, previous = 0, 0
    for i in range(len(line)):
        position = line[i] & low
        value = exact[index(position)]
        number += value != previous
        previous = value
        line[i] = (number if value > 0 else number - len(line) - 1 if value < 0 else 0) << bits | position


@inline
def _shell_sort(run: Array, exact: Array, low: int) -> None:
    """Order keys by their exact values. numba's own argsort takes seconds to compile."""
    gap = len(run)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, len(run)):
            key = run[i]
            while i >= gap and exact[run[i - gap] & low] > exact[key & low]:
                run[i] = run[i - gap]
                i -= gap
            run[i] = key
