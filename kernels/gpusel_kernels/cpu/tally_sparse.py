"""Counts and sums by class, for sparse blocks. A stored value meets four edges of its gene at once."""

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, frozen, index, inline, kernel, parts, reordering_kernel
from gpusel_kernels.cpu.simd import at_least, load, prefetch, splat, store
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Tally
from gpusel_kernels.threads import parallel

LANES = 4
_STRIDE = 16
"""Stored values between prefetches."""


def tally_sparse(block: Sparse, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    data, indices, indptr = parts(block)
    width = -(-len(edges) // LANES) * LANES
    if block.by_gene:
        table, codes = _table(edges, width), frozen(groups.codes)
        plain = not len(edges) and len(out.sums) == 1 and not codes.any()

        def run_genes(genes: slice) -> None:
            if plain:
                _sum_lines(data, indptr, genes.start, genes.stop, shift, out.sums[0, 0])
            else:
                _by_gene(data, indices, indptr, genes.start, genes.stop, codes, shift, table, *out)

        parallel(run_genes, balanced(indptr, threads), threads)
        return

    def run(share: slice) -> tuple[int, Tally]:
        """A share's first class may also be the last of the share before, so it is kept apart."""
        rows = groups.order[share]
        codes = groups.codes[rows]
        head = int(np.searchsorted(codes, codes[0], side="right"))
        apart = Tally(*(np.zeros_like(total[:, :1]) for total in out))
        table = _table(edges, 2 * width)  # a gene's counts follow its edges, in the same cache line
        per_gene = shift, table, table.view(np.int32)
        _by_sample(data, indices, indptr, rows[:head], codes[:head] - codes[0], *per_gene, *apart)
        _by_sample(data, indices, indptr, rows[head:], codes[head:], *per_gene, *out)
        return codes[0], apart

    ends = np.cumsum(np.append(0, np.diff(indptr)[groups.order]))
    for code, apart in parallel(run, balanced(ends, threads), threads):
        for total, part in zip(out, apart, strict=True):
            total[:, code] += part[:, 0]


def _table(edges: Array, width: int) -> Array:
    """A row for each gene, which starts with its edges."""
    table = aligned_zeros((edges.shape[1], width), edges.dtype)
    table[:, : len(edges)] = edges.T
    return table


@inline
def _count(value: float, edges: Array, edges_at: int, counts: Array, counts_at: int, width: int) -> None:
    for lane in range(0, width, LANES):
        edge = load(edges, edges_at + lane, LANES, LANES)
        hits = at_least(splat(value, edge), edge) - at_least(splat(0, edge), edge)
        store(counts, counts_at + lane, LANES, load(counts, counts_at + lane, LANES, LANES) + hits)


@inline
def _sum(delta: float, moments: Array, slot: int, powers: int) -> None:
    moments[index(slot * powers)] += delta
    if powers > 1:
        moments[index(slot * powers + 1)] += delta * delta


@inline
def _flush(
    slot: int, first: int, counts: Array, moments: Array, code: int, gene: int, above: Array, sums: Array
) -> None:
    for e in range(len(above)):
        above[e, index(code), index(gene)] += counts[index(slot), index(first + e)]
        counts[index(slot), index(first + e)] = 0
    for power in range(len(sums)):
        sums[power, index(code), index(gene)] += moments[index(slot * len(sums) + power)]
        moments[index(slot * len(sums) + power)] = 0


@kernel
def _by_sample(
    data: Array, indices: Array, indptr: Array, rows: Array, codes: Array,
    shift: Array, table: Array, counts: Array, above: Array, sums: Array,
) -> None:  # fmt: skip
    """`rows` come class by class, so one class's accumulators stay in cache."""
    n_genes, width, powers = len(table), table.shape[1] // 2, len(sums)
    moments, shifted = np.zeros(n_genes * powers), shift.any()
    for nth, row in enumerate(rows):
        start, stop = indptr[row], indptr[row + 1]
        ahead = indptr[rows[min(nth + 1, len(rows) - 1)]] - start
        # The usual cases get loops of their own, with their constants known.
        if width == LANES and powers == 1 and not shifted:
            _row(data, indices, start, stop, ahead, shift, table, counts, moments, LANES, 1, False)
        elif width == 0 and powers == 2 and not shifted:
            _row(data, indices, start, stop, ahead, shift, table, counts, moments, 0, 2, False)
        else:
            _row(data, indices, start, stop, ahead, shift, table, counts, moments, width, powers, shifted)
        if nth + 1 == len(rows) or codes[nth + 1] != codes[nth]:
            for gene in range(n_genes):
                _flush(gene, counts.shape[1] // 2, counts, moments, codes[nth], gene, above, sums)


@inline
def _row(
    data: Array, indices: Array, start: int, stop: int, ahead: int, shift: Array,
    table: Array, counts: Array, moments: Array, width: int, powers: int, shifted: bool,
) -> None:  # fmt: skip
    words = table.itemsize // 4
    for top in range(start, stop, _STRIDE):
        prefetch(data, top + ahead)
        prefetch(indices, top + ahead)
        for entry in range(index(top), index(min(top + _STRIDE, stop))):
            gene, value = indices[entry], data[entry]
            _count(value, table, 2 * width * gene, counts, (2 * width * gene + width) * words, width)
            _sum(np.float64(value) - (shift[index(gene)] if shifted else 0.0), moments, gene, powers)


@kernel
def _by_gene(
    data: Array, indices: Array, indptr: Array, first: int, last: int, codes: Array,
    shift: Array, table: Array, above: Array, sums: Array,
) -> None:  # fmt: skip
    width, (powers, n_classes, _) = table.shape[1], sums.shape
    counts, moments = np.zeros((n_classes + 1, width), dtype=np.int32), np.zeros((n_classes + 1) * powers)
    for gene in range(first, last):
        start, stop = indptr[gene], indptr[gene + 1]
        if width == LANES and powers == 1:
            _line(data, indices, start, stop, codes, gene, shift[gene], table, counts, moments, LANES, 1)
        else:
            _line(data, indices, start, stop, codes, gene, shift[gene], table, counts, moments, width, powers)
        for code in range(n_classes):
            _flush(code + 1, 0, counts, moments, code, gene, above, sums)


@inline
def _line(
    data: Array, indices: Array, start: int, stop: int, codes: Array, gene: int, origin: float,
    table: Array, counts: Array, moments: Array, width: int, powers: int,
) -> None:  # fmt: skip
    for entry in range(index(start), index(stop)):
        slot, value = codes[index(indices[entry])] + 1, data[entry]  # slot 0 takes the samples left out
        _count(value, table, gene * width, counts, slot * width, width)
        _sum(np.float64(value) - origin, moments, slot, powers)


@reordering_kernel
def _sum_lines(data: Array, indptr: Array, first: int, last: int, shift: Array, sums: Array) -> None:
    """With one class and no edges, which is how samples are totalled, a line is just a vector sum."""
    for line in range(first, last):
        total, origin = 0.0, shift[line]
        for entry in range(index(indptr[line]), index(indptr[line + 1])):
            total += _less(data[entry], origin)
        sums[line] += total


@inline
def _less(value: float, origin: float) -> float:
    """Compiled apart, so that the subtraction is not reordered with the sum."""
    return np.float64(value) - origin
