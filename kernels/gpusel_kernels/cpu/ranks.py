"""Rank sums by class. Each gene's non-zero values are sorted once, and its zeros are only counted.

A value's place is counted among the *yardstick*: all samples, or those of the reference class. Twice its midrank
is then, up to a constant, the yardstick values before its run of ties plus those up to the end of that run.
"""

from typing import TypeAlias

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu.compile import bisect, frozen, index, inline, kernel
from gpusel_kernels.cpu.simd import prefetch
from gpusel_kernels.cpu.sort import BITS, BUCKETS, POSITION, ZERO, field_of, separate, sort_keys
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import RankSums
from gpusel_kernels.threads import parallel, spans

_DENSE_PIECE = 2**17
"""The values of a dense block that are copied out at a time, so that they stay in the cache."""
_SPARSE_PIECE = 2**20
"""The stored values for one call of the kernel. Fewer would keep many threads waiting for the GIL."""
_Tables: TypeAlias = tuple[Array, int, Array, int]
"""The flat memory of `ranks` and the step from one class to the next, and the same for `ties`."""


def rank_sums(
    block: Block, groups: Groups, out: RankSums, threads: int, reference: int | None = None
) -> None:
    real, n_genes = comparison_type(block.dtype), block.shape[1]
    codes, sizes = frozen(groups.codes), frozen(groups.sizes.astype(np.int64))
    # The accumulators may be columns of wider tables, so the kernel gets their memory and their row steps.
    tables = (*flatten(out.ranks)[:2], *flatten(np.atleast_2d(out.ties))[:2])
    common = codes, sizes, -1 if reference is None else reference, tables
    if isinstance(block, Sparse):
        indptr = block.indptr.astype(np.int64, copy=False)

        def run(genes: slice) -> None:
            bounds = indptr[genes.start : genes.stop + 1]
            entries = slice(bounds[0], bounds[-1])
            values = frozen(block.data[entries].astype(real, copy=False))
            rows = frozen(block.indices[entries].astype(np.int32, copy=False))
            _rank(values, rows, bounds - bounds[0], False, genes.start, *common)

        # Writing a gene's results costs about as much as ranking one value for each class.
        work = indptr + np.arange(n_genes + 1) * groups.n_classes
        piece = min(max(work[-1] // (8 * threads), _DENSE_PIECE // 2), _SPARSE_PIECE)
        ends = np.unique([0, *np.searchsorted(work, np.arange(piece, work[-1], piece)), n_genes]).tolist()
        parallel(run, map(slice, ends, ends[1:]), threads)
        return
    x, row_step, step = flatten(block)
    n_rows, offsets, rows = groups.size, groups.rows * row_step, frozen(groups.rows.astype(np.int32))

    def run_dense(genes: slice) -> None:
        values = np.empty((genes.stop - genes.start, n_rows), dtype=real)
        read_dense(frozen(x), offsets, step, genes.start, values)
        _rank(frozen(values.ravel()), rows, np.arange(len(values) + 1) * n_rows, True, genes.start, *common)

    width = max(_DENSE_PIECE // n_rows, min(32, 32 * _DENSE_PIECE // n_rows))
    parallel(run_dense, spans(n_genes, width), threads)


@kernel
def read_dense(x: Array, offsets: Array, step: int, first: int, values: Array) -> None:
    """Copy genes from `first` on into `values` (genes, samples). `offsets` locates each sample in `x`."""
    for top in range(0, len(offsets), 32):
        for gene in range(len(values)):
            at = (first + gene) * step
            prefetch(x, offsets[min(top + 32 + gene % 32, len(offsets) - 1)] + at)
            for i in range(index(top), index(min(top + 32, len(offsets)))):
                values[gene, i] = x[index(offsets[i] + at)]


@kernel
def _rank(
    values: Array,
    rows: Array,
    bounds: Array,
    dense: bool,
    first: int,
    codes: Array,
    sizes: Array,
    reference: int,
    tables: _Tables,
) -> None:
    """Rank the genes from `first` on, whose values lie between `bounds`.

    `rows` has the sample of each value or, if `dense`, one list that serves every gene. `reference` is -1 if
    there is none.
    """
    longest = n_rows = 0
    for gene in range(len(bounds) - 1):
        longest = max(longest, bounds[gene + 1] - bounds[gene])
    for code in range(len(sizes)):
        n_rows += sizes[code]
    keys, spare = np.empty(longest + 1, dtype=np.int64), np.empty(longest + 2, dtype=np.int64)
    buckets = np.empty(BUCKETS, dtype=np.int32)
    totals, tied = np.empty(3 * len(sizes), dtype=np.int64), np.empty(len(sizes), dtype=np.float64)
    for gene in range(len(bounds) - 1):
        start, stop = bounds[gene], bounds[gene + 1]
        samples = rows[0 if dense else start :]
        line = sort_classes(values[start:stop], samples, codes, keys, spare, buckets)
        if reference < 0:
            _among_all(line, n_rows, spare, totals[: len(sizes)], first + gene, tables)
        else:
            _against(line, sizes, reference, spare, totals, tied, first + gene, tables)


@inline
def sort_classes(
    values: Array, rows: Array, codes: Array, keys: Array, spare: Array, buckets: Array
) -> Array:
    """The sorted keys of the non-zero values of the samples that take part, with classes as payloads."""
    wide, n, kept = values.itemsize == 8, len(values), 0
    for i in range(n):
        spare[i] = codes[np.uint32(rows[i])]
    for i in range(n):  # This loop vectorises, as it neither looks codes up nor closes the gaps.
        value, code = values[i], spare[i]
        wanted = (code >= 0) & (value != 0)
        keys[i] = field_of(value) << BITS | (i if wide else code) | (wanted - 1)
        kept += wanted
    if kept < n:
        kept = 0
        for i in range(n):
            keys[index(kept)] = key = keys[i]
            kept += key >= 0
    line = keys[:kept]
    sort_keys(line, spare, buckets)
    if wide:
        separate(line, values, spare, buckets)
        for i in range(kept):
            position = line[i] & POSITION
            line[i] += codes[np.uint32(rows[index(position)])] - position
    return line


@inline
def _among_all(line: Array, n_rows: int, starts: Array, totals: Array, gene: int, tables: _Tables) -> None:
    """Write one gene's results. `totals` gets each class's doubled midranks, less those of zero."""
    ranks, step, ties, _ = tables
    n, repeats = len(line), 0
    for i in range(1, n):
        repeats += line[index(i)] <= line[index(i - 1)] | POSITION
    zeros, negatives = n_rows - n, bisect(line, 0, n, ZERO << BITS)
    for code in range(len(totals)):
        totals[code] = 0
    ties[gene] += _tie_term(zeros)
    for start, stop, sign in (0, negatives, -1), (negatives, n, 1):
        side, offset = line[start:stop], sign * zeros + 2 * (start - negatives)
        if 8 * min(repeats, n - repeats) < n:
            ties[gene] += _add_runs(side, offset, totals)
        else:
            ties[gene] += _add_short_runs(side, offset, totals, starts)
    for code in range(len(totals)):
        ranks[code * step + gene] += totals[code]


@inline
def _add_runs(line: Array, offset: int, totals: Array) -> float:
    """Add to each value's class the two ends of its run, and `offset`. Returns the sum of `t**3 - t`."""
    start, tied = 0, 0.0
    while start < len(line):
        key, stop = line[index(start)], start + 1
        while stop < len(line) and line[index(stop)] <= key | POSITION:
            stop += 1
        totals[index(key & POSITION)] += start + stop + offset
        if stop - start > 1:
            for i in range(index(start + 1), index(stop)):
                totals[index(line[i] & POSITION)] += start + stop + offset
            tied += _tie_term(stop - start)
        start = stop
    return tied


@inline
def _add_short_runs(line: Array, offset: int, totals: Array, starts: Array) -> float:
    """As `_add_runs`, with no branch on the values. That is faster where runs end often and unpredictably."""
    n_runs, previous, tied = 0, -1, 0.0
    for i in range(len(line)):
        starts[index(n_runs)] = i
        n_runs += line[i] > previous
        previous = line[i] | POSITION
    starts[n_runs] = len(line)
    for run in range(n_runs):
        tied += _tie_term(starts[index(run + 1)] - starts[run])
    run, previous = -1, -1
    for i in range(len(line)):
        key = line[i]
        run += key > previous
        previous = key | POSITION
        totals[index(key & POSITION)] += starts[index(run)] + starts[index(run + 1)] + offset
    return tied


@inline
def _against(
    line: Array,
    sizes: Array,
    reference: int,
    before: Array,
    totals: Array,
    tied: Array,
    gene: int,
    tables: _Tables,
) -> None:
    """Write one gene's results against the reference.

    `before` gets the number of reference values before each run. `totals` has three numbers for each class: its
    doubled ranks, its non-zero values, and its latest run (in the upper half) with its values in that run.
    """
    ranks, step, ties, ties_step = tables
    n, n_runs, previous, seen, negatives = len(line), 0, -1, 0, 0
    for i in range(n):
        key = line[i]
        before[index(n_runs)] = seen
        n_runs += key > previous
        previous = key | POSITION
        seen += key & POSITION == reference
        negatives = seen if key < ZERO << BITS else negatives
    before[n_runs] = seen
    zeros, own_ties = sizes[reference] - seen, 0.0
    for run in range(n_runs):
        own_ties += _tie_term(before[index(run + 1)] - before[run])
    for code in range(len(sizes)):
        totals[3 * code] = totals[3 * code + 1] = totals[3 * code + 2] = tied[code] = 0
    run, previous = -1, -1
    for i in range(n):
        key = line[i]
        run += key > previous
        previous = key | POSITION
        code, below, through = key & POSITION, before[index(run)], before[index(run + 1)]
        totals[index(3 * code)] += below + through + (zeros if key >= ZERO << BITS else -zeros)
        totals[index(3 * code + 1)] += 1
        # A value that joins t tied ones adds 3 t (t + 1) to the sum of t**3 - t.
        latest = max(totals[index(3 * code + 2)], run << 32)
        totals[index(3 * code + 2)] = latest + 1
        t = through - below + (latest & 0xFFFFFFFF)
        tied[index(code)] += t * (t + 1)
    for code in range(len(sizes)):
        if code != reference:
            own_zeros = sizes[code] - totals[3 * code + 1]
            ranks[code * step + gene] += totals[3 * code] + 2 * negatives * own_zeros - sizes[code] * seen
            ties[code * ties_step + gene] += own_ties + 3 * tied[code] + _tie_term(zeros + own_zeros)


@inline
def _tie_term(count: int) -> float:
    t = float(count)
    return t * t * t - t
