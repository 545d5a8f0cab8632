"""How many values of each class are at or above each of a gene's edges."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu import dense, sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.dense import LANES, Patch, fetch, padded, padded_width
from gpusel_kernels.cpu.simd import add_to, at_least, load, splat
from gpusel_kernels.cpu.sparse import Lines, resume, run_end
from gpusel_kernels.groups import Groups

_EDGES = 4
"""How many edges of its gene a sparse value meets at once."""


def count(
    block: Block, groups: Groups, edges: Array, scale: Array | None, above: Array, threads: int
) -> None:
    edges = round_up(edges, comparison_type(block.dtype) if scale is None else np.float64)

    def visit_lines(pieces: Iterator[Lines], genes: slice, totals: Sequence[Array]) -> None:
        for lines in pieces:
            if block.by_gene:
                _by_gene(lines, frozen(groups.codes), table, totals[0])
            else:
                _by_sample(lines, table, totals[0])

    def visit_patches(patches: Iterator[Patch], genes: slice, totals: Sequence[Array]) -> None:
        for patch in patches:
            _dense(patch, groups.codes[patch.rows], table, totals[0])

    if isinstance(block, Sparse):
        table = padded(edges.T, -(-len(edges) // _EDGES) * _EDGES)
        sparse.walk(visit_lines, block, groups, scale, [above], threads)
    else:
        table = padded(edges, padded_width(block, groups))
        dense.walk(visit_patches, block, groups, scale, [above], threads)


@kernel
def _dense(patch: Patch, codes: Array, edges: Array, above: Array) -> None:
    """`codes` has an entry for each row of the patch."""
    for left in range(patch.first, patch.last, patch.tile):
        for top in range(0, len(codes), patch.window):
            bottom = min(top + patch.window, len(codes))
            for gene in range(left, min(left + patch.tile, patch.last), LANES):
                rest = min(patch.last - gene, LANES)
                if rest == LANES:
                    _strip(patch, top, bottom, gene, LANES, LANES, codes, edges, above)
                else:
                    _strip(
                        patch, top, bottom, gene, rest, min(edges.shape[1] - gene, LANES), codes, edges, above
                    )


@inline
def _strip(
    patch: Patch,
    row: int,
    bottom: int,
    gene: int,
    count: int,
    room: int,
    codes: Array,
    edges: Array,
    above: Array,
) -> None:
    """Add `count` genes of some rows to `room` lanes of `above`. Four rows of a class share a visit to it."""
    while row < bottom:
        code, a = codes[index(row)], fetch(patch, row, gene, count, edges)
        if row + 4 <= bottom and (
            (codes[index(row + 1)] == code)
            & (codes[index(row + 2)] == code)
            & (codes[index(row + 3)] == code)
        ):
            b, c = fetch(patch, row + 1, gene, count, edges), fetch(patch, row + 2, gene, count, edges)
            _add_rows(a, (b, c, fetch(patch, row + 3, gene, count, edges)), code, gene, room, edges, above)
            row += 4
        else:
            _add_rows(a, None, code, gene, room, edges, above)
            row += 1


@inline
def _add_rows(row: Any, more: Any, code: int, gene: int, room: int, edges: Array, above: Array) -> None:
    n_edges, n_classes, n_genes = above.shape
    for e in range(n_edges):
        edge = load(edges, e * n_genes + gene, room, LANES)
        hits = at_least(row, edge)
        if more is not None:
            hits = hits + at_least(more[0], edge) + at_least(more[1], edge) + at_least(more[2], edge)
        add_to(above, (e * n_classes + code) * n_genes + gene, room, hits)


@kernel
def _by_sample(lines: Lines, edges: Array, above: Array) -> None:
    """`edges` has a row for each gene."""
    (n_genes, width), cursors, top = edges.shape, lines.starts.copy(), 0
    counts = np.zeros((lines.tile, width), dtype=np.int32)
    while top < len(cursors):
        bottom = run_end(lines, top)
        for left in range(0, n_genes, lines.tile):
            right = min(left + lines.tile, n_genes)
            for line in range(top, bottom):
                entry, stop = resume(lines, cursors, line, top, bottom)
                if width == _EDGES:  # The usual width gets a loop of its own, in which it is a constant.
                    cursors[index(line)] = _stretch(lines, entry, stop, left, right, edges, counts, _EDGES)
                else:
                    cursors[index(line)] = _stretch(lines, entry, stop, left, right, edges, counts, width)
            code = index(lines.targets[top])
            for e in range(len(above)):
                for slot in range(right - left):
                    above[e, code, index(left + slot)] += counts[slot, e]
            counts[:] = 0
        top = bottom


@inline
def _stretch(
    lines: Lines, entry: Any, stop: Any, left: int, right: int, edges: Array, counts: Array, width: int
) -> Any:
    while entry < stop and lines.indices[entry] < right:
        gene = lines.indices[entry]
        _add_value(lines.data[entry], edges, gene, counts, gene - left, width)
        entry += index(1)
    return entry


@kernel
def _by_gene(lines: Lines, codes: Array, edges: Array, above: Array) -> None:
    """`edges` has a row for each gene."""
    width, (n_edges, n_classes, _) = edges.shape[1], above.shape
    counts = np.zeros((n_classes + 1, width), dtype=np.int32)  # Row 0 takes the samples that are left out.
    for line, gene in enumerate(lines.targets):
        if width == _EDGES:
            _line(lines, line, codes, edges, gene, counts, _EDGES)
        else:
            _line(lines, line, codes, edges, gene, counts, width)
        for code in range(n_classes):
            for e in range(n_edges):
                above[e, code, index(gene)] += counts[code + 1, e]
                counts[code + 1, e] = 0


@inline
def _line(lines: Lines, line: int, codes: Array, edges: Array, gene: int, counts: Array, width: int) -> None:
    for entry in range(index(lines.starts[line]), index(lines.stops[line])):
        _add_value(lines.data[entry], edges, gene, counts, codes[index(lines.indices[entry])] + 1, width)


@inline
def _add_value(value: float, edges: Array, gene: int, counts: Array, slot: int, width: int) -> None:
    """Add to a row of `counts` how a stored value differs from a zero, at each edge of its gene."""
    for first in range(0, width, _EDGES):
        edge = load(edges, gene * width + first, _EDGES, _EDGES)
        hits = at_least(splat(value, edge), edge) - at_least(splat(0, edge), edge)
        add_to(counts, slot * width + first, _EDGES, hits)
