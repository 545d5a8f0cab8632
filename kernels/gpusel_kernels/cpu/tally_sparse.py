"""Counts and sums by class, for sparse blocks. A stored value meets four edges of its gene at once."""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, frozen, index, inline, kernel, parts
from gpusel_kernels.cpu.simd import at_least, load, splat, store
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Tally
from gpusel_kernels.threads import parallel

LANES = 4


def tally_sparse(block: Sparse, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    data, indices, indptr = parts(block)
    gene_edges = np.full((block.shape[1], -(-len(edges) // LANES) * LANES), np.inf, dtype=edges.dtype)
    gene_edges[:, : len(edges)] = edges.T
    if block.by_gene:
        codes = frozen(groups.codes)
        parallel(
            lambda genes: _by_gene(
                data, indices, indptr, genes.start, genes.stop, codes, shift, gene_edges, *out
            ),
            balanced(indptr, threads),
            threads,
        )
        return

    def run(share: slice) -> tuple[int, Tally]:
        """A share's first class may also be the last of the share before, so it is kept apart."""
        rows = groups.order[share]
        codes = groups.codes[rows]
        head = int(np.searchsorted(codes, codes[0], side="right"))
        apart = Tally(*(np.zeros_like(total[:, :1]) for total in out))
        _by_sample(data, indices, indptr, rows[:head], codes[:head] - codes[0], shift, gene_edges, *apart)
        _by_sample(data, indices, indptr, rows[head:], codes[head:], shift, gene_edges, *out)
        return codes[0], apart

    ends = np.cumsum(np.append(0, np.diff(indptr)[groups.order]))
    for code, apart in parallel(run, balanced(ends, threads), threads):
        for total, part in zip(out, apart, strict=True):
            total[:, code] += part[:, 0]


@inline
def _add(
    value: float,
    gene: int,
    slot: int,
    origin: float,
    edges: Array,
    width: int,
    counts: Array,
    moments: Array,
    powers: int,
) -> None:
    for lane in range(0, width, LANES):
        edge = load(edges, gene * width + lane, LANES, LANES)
        hits = at_least(splat(value, edge), edge) - at_least(splat(0, edge), edge)
        store(counts, slot * width + lane, LANES, load(counts, slot * width + lane, LANES, LANES) + hits)
    delta = np.float64(value) - origin
    moments[index(slot * powers)] += delta
    if powers > 1:
        moments[index(slot * powers + 1)] += delta * delta


@inline
def _flush(slot: int, code: int, gene: int, counts: Array, moments: Array, above: Array, sums: Array) -> None:
    for e in range(len(above)):
        above[e, index(code), index(gene)] += counts[index(slot), e]
        counts[index(slot), e] = 0
    for power in range(len(sums)):
        sums[power, index(code), index(gene)] += moments[index(slot * len(sums) + power)]
        moments[index(slot * len(sums) + power)] = 0


@kernel
def _by_sample(
    data: Array,
    indices: Array,
    indptr: Array,
    rows: Array,
    codes: Array,
    shift: Array,
    edges: Array,
    above: Array,
    sums: Array,
) -> None:
    """`rows` come class by class, so one class's accumulators stay in cache."""
    (n_genes, width), powers = edges.shape, len(sums)
    counts, moments = np.zeros((n_genes, width), dtype=np.int32), np.zeros(n_genes * powers)
    shifted = shift.any()
    for nth, row in enumerate(rows):
        entries = range(index(indptr[row]), index(indptr[row + 1]))
        if width == LANES and powers == 1 and not shifted:  # the default method, with its constants known
            for entry in entries:
                _add(data[entry], indices[entry], indices[entry], 0.0, edges, LANES, counts, moments, 1)
        else:
            for entry in entries:
                gene = indices[entry]
                origin = shift[index(gene)] if shifted else 0.0
                _add(data[entry], gene, gene, origin, edges, width, counts, moments, powers)
        if nth + 1 == len(rows) or codes[nth + 1] != codes[nth]:
            for column in range(n_genes):
                _flush(column, codes[nth], column, counts, moments, above, sums)


@kernel
def _by_gene(
    data: Array,
    indices: Array,
    indptr: Array,
    first: int,
    last: int,
    codes: Array,
    shift: Array,
    edges: Array,
    above: Array,
    sums: Array,
) -> None:
    width, (powers, n_classes, _) = edges.shape[1], sums.shape
    counts, moments = np.zeros((n_classes + 1, width), dtype=np.int32), np.zeros((n_classes + 1) * powers)
    for gene in range(first, last):
        origin = shift[gene]
        for entry in range(index(indptr[gene]), index(indptr[gene + 1])):
            slot = codes[index(indices[entry])] + 1  # slot 0 takes the samples that are left out
            _add(data[entry], gene, slot, origin, edges, width, counts, moments, powers)
        for code in range(n_classes):
            _flush(code + 1, code, gene, counts, moments, above, sums)
