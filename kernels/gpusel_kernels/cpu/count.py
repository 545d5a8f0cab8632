"""How many values of each class are at or above each of a gene's edges."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, comparison_type, round_up
from gpusel_kernels.blocks import Block, Sparse, stored_by_gene
from gpusel_kernels.cpu import dense, sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.dense import LANES, Patch, fetch, padded_width
from gpusel_kernels.cpu.simd import add_to, at_least, load, splat
from gpusel_kernels.cpu.sparse import STRIDE, Lines, ends_class, entry, load_ahead, span_of
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel, spans, worthwhile

_EDGES = 4
"""How many edges of its gene a value meets at once."""
_ROUNDED = 2**15
"""How many edges are rounded at a time, so that the temporaries stay in cache."""


def count(
    block: Block, groups: Groups, edges: Array, scale: Array | None, above: Array, threads: int
) -> None:
    (n_edges, n_genes), real = edges.shape, comparison_type(block.dtype) if scale is None else np.float64
    if isinstance(block, Sparse):
        table = aligned_zeros((n_genes, -(-n_edges // _EDGES) * _EDGES), real)
        rounded = table.T[:n_edges]
    else:
        table = rounded = aligned_zeros((n_edges, padded_width(block, groups)), real)

    def fill(genes: slice) -> None:
        rounded[:, genes] = round_up(edges[:, genes], real)

    parallel(fill, spans(n_genes, _ROUNDED // n_edges), worthwhile(threads, edges.size // 4))

    def visit_lines(pieces: Iterator[Lines], genes: slice, totals: Sequence[Array]) -> None:
        n_slots = groups.n_classes + 1 if stored_by_gene(block) else len(table)
        counts = aligned_zeros((n_slots, table.shape[1]), np.int32)
        for lines in pieces:
            if stored_by_gene(block):
                _by_gene(lines, frozen(groups.codes), table, counts, totals[0])
            else:
                _by_sample(lines, table, counts, totals[0])

    def visit_patches(patches: Iterator[Patch], genes: slice, totals: Sequence[Array]) -> None:
        for patch in patches:
            _dense(patch, table, totals[0])

    if isinstance(block, Sparse):
        sparse.walk(visit_lines, block, groups, scale, [above], threads)
    else:
        dense.walk(visit_patches, block, groups, scale, [above], threads)


@kernel
def _dense(patch: Patch, edges: Array, above: Array) -> None:
    for left in range(patch.first, patch.last, patch.tile):
        for top in range(0, len(patch.codes), patch.window):
            rows = top, min(top + patch.window, len(patch.codes))
            for gene in range(left, min(left + patch.tile, patch.last), LANES):
                rest, room = min(patch.last - gene, LANES), min(edges.shape[1] - gene, LANES)
                for first in range(0, len(edges), _EDGES):
                    if rest == LANES:
                        _strip(patch, rows, gene, LANES, LANES, first, edges, above)
                    else:
                        _strip(patch, rows, gene, rest, room, first, edges, above)


@inline
def _strip(
    patch: Patch,
    rows: tuple[int, int],
    gene: int,
    count: int,
    room: int,
    first: int,
    edges: Array,
    above: Array,
) -> None:
    """Count `count` genes of some rows at four edges from the `first`, into `room` lanes of `above`."""
    (row, bottom), (n_edges, n_classes, n_genes) = rows, above.shape
    at, last = first * n_genes + gene, (n_edges - 1) * n_genes + gene
    a, b = load(edges, at, room, LANES), load(edges, min(at + n_genes, last), room, LANES)
    c = load(edges, min(at + 2 * n_genes, last), room, LANES)
    d = load(edges, min(at + 3 * n_genes, last), room, LANES)
    while row < bottom:
        code = patch.codes[index(row)]
        at_a = at_b = at_c = at_d = load(above, 0, 0, LANES)  # Loading no lane gives zeros.
        while row < bottom and patch.codes[index(row)] == code:
            values = fetch(patch, row, gene, count, edges)
            at_a, at_b = at_a + at_least(values, a), at_b + at_least(values, b)
            at_c, at_d = at_c + at_least(values, c), at_d + at_least(values, d)
            row += 1
        slot, plane = (first * n_classes + code) * n_genes + gene, n_classes * n_genes
        add_to(above, slot, room, at_a)
        if first + 1 < n_edges:
            add_to(above, slot + plane, room, at_b)
        if first + 2 < n_edges:
            add_to(above, slot + 2 * plane, room, at_c)
        if first + 3 < n_edges:
            add_to(above, slot + 3 * plane, room, at_d)


@kernel
def _by_sample(lines: Lines, edges: Array, counts: Array, above: Array) -> None:
    """`edges` and `counts` have a row for each gene."""
    n_genes, width = edges.shape
    for line, length in enumerate(lines.lengths):
        own, later = span_of(lines, line), span_of(lines, line + 1)
        unrolled = length & -STRIDE if width == _EDGES else 0  # The usual width gets a loop of its own.
        for top in range(0, unrolled, STRIDE):
            load_ahead(lines, *later, top)
            for k in range(STRIDE):
                gene, value = entry(lines, *own, top + k)
                _add_value(value, edges, gene, counts, gene, _EDGES)
        for nth in range(unrolled, length):
            load_ahead(lines, *later, nth)
            gene, value = entry(lines, *own, nth)
            _add_value(value, edges, gene, counts, gene, width)
        if ends_class(lines, line):
            for slot in range(n_genes):
                _flush(counts, slot, lines.targets[line], slot, above)


@kernel
def _by_gene(lines: Lines, codes: Array, edges: Array, counts: Array, above: Array) -> None:
    """`edges` has a row for each gene. Row 0 of `counts` takes the samples left out, and the classes follow."""
    width = edges.shape[1]
    for line, gene in enumerate(lines.targets):
        if width == _EDGES:
            _line(lines, line, codes, edges, gene, counts, _EDGES)
        else:
            _line(lines, line, codes, edges, gene, counts, width)
        for slot in range(1, len(counts)):
            _flush(counts, slot, slot - 1, gene, above)


@inline
def _line(lines: Lines, line: int, codes: Array, edges: Array, gene: int, counts: Array, width: int) -> None:
    own = span_of(lines, line)
    for nth in range(lines.lengths[line]):
        sample, value = entry(lines, *own, nth)
        _add_value(value, edges, gene, counts, codes[index(sample)] + 1, width)


@inline
def _flush(counts: Array, slot: int, code: int, gene: int, above: Array) -> None:
    for e in range(len(above)):
        above[e, index(code), index(gene)] += counts[index(slot), e]
        counts[index(slot), e] = 0


@inline
def _add_value(value: float, edges: Array, gene: int, counts: Array, slot: int, width: int) -> None:
    """Add to a row of `counts` how a stored value differs from a zero, at each edge of its gene."""
    for first in range(0, width, _EDGES):
        edge = load(edges, gene * width + first, _EDGES, _EDGES)
        hits = at_least(splat(value, edge), edge) - at_least(splat(0, edge), edge)
        add_to(counts, slot * width + first, _EDGES, hits)
