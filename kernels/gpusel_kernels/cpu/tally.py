"""Counts and sums by class, for dense blocks. `tally_sparse.py` has the sparse ones."""

from itertools import product
from typing import Any

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, comparison_type, flatten, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.dense import LANES, fetch, plan
from gpusel_kernels.cpu.simd import at_least, convert, load, store
from gpusel_kernels.cpu.tally_sparse import tally_sparse
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Tally
from gpusel_kernels.threads import parallel

_NEARBY = 256


def tally(block: Block, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    edges = round_up(edges, comparison_type(block.dtype))
    if isinstance(block, Sparse):
        tally_sparse(block, groups, frozen(shift), frozen(edges), out, threads)
        return
    x, row_step, step = flatten(block)
    walk, n_genes = plan(block, groups.size, threads), block.shape[1]
    order = groups.order if walk.wide else groups.rows
    # Where rows are short, accumulators of whole vectors are much faster to visit than partial ones.
    width = -(-n_genes // LANES) * LANES if groups.size > 64 * n_genes else n_genes
    shift, edges = _padded(shift, width), _padded(edges, width)
    partials = [out] * (width == n_genes)
    while len(partials) < len(walk.row_shares):
        partials.append(Tally(*(aligned_zeros((*total.shape[:2], width), total.dtype) for total in out)))

    def run(task: tuple[int, slice]) -> None:
        share, genes = task
        rows = order[walk.row_shares[share]]
        if not walk.wide and 4 * groups.n_classes <= _NEARBY:
            rows = _regrouped(rows, groups.codes[rows], groups.n_classes)
        source = frozen(x), rows * row_step, groups.codes[rows], step
        _walk(*source, genes.start, genes.stop, walk.window, walk.tile, shift, edges, *partials[share])

    parallel(run, product(range(len(partials)), walk.gene_shares), walk.threads)
    for partial in partials[width == n_genes :]:
        for total, part in zip(out, partial, strict=True):
            total += part[..., :n_genes]


def _padded(per_gene: Array, width: int) -> Array:
    padded = aligned_zeros((*per_gene.shape[:-1], width), per_gene.dtype)
    padded[..., : per_gene.shape[-1]] = per_gene
    return padded


@kernel
def _regrouped(rows: Array, codes: Array, n_classes: int) -> Array:
    """Rows in order, except that nearby ones go class by class."""
    result, starts = np.empty_like(rows), np.empty(n_classes, dtype=np.int64)
    for top in range(0, len(rows), _NEARBY):
        nearby = range(index(top), index(min(top + _NEARBY, len(rows))))
        starts[:] = 0
        for i in nearby:
            starts[index(codes[i])] += 1
        at = top
        for code in range(n_classes):
            starts[code], at = at, at + starts[code]
        for i in nearby:
            result[index(starts[index(codes[i])])] = rows[i]
            starts[index(codes[i])] += 1
    return result


@kernel
def _walk(
    x: Array, offsets: Array, codes: Array, step: int, first: int, last: int, window: int, tile: int,
    shift: Array, edges: Array, above: Array, sums: Array,
) -> None:  # fmt: skip
    for left in range(first, last, tile):
        for top in range(0, len(offsets), window):
            end = min(top + window, len(offsets))
            for gene in range(left, min(left + tile, last), LANES):
                rest = last - gene
                if rest >= LANES:
                    _strip(x, offsets, codes, top, end, step, gene, LANES, LANES, shift, edges, above, sums)
                elif gene + LANES <= len(shift):
                    _strip(x, offsets, codes, top, end, step, gene, rest, LANES, shift, edges, above, sums)
                else:
                    _strip(x, offsets, codes, top, end, step, gene, rest, rest, shift, edges, above, sums)


@inline
def _strip(
    x: Array, offsets: Array, codes: Array, top: int, bottom: int, step: int, gene: int, count: int,
    room: int, shift: Array, edges: Array, above: Array, sums: Array,
) -> None:  # fmt: skip
    """Four rows of one class share each visit to the accumulators; other rows go one by one."""
    i, at = top, gene * step
    while i < bottom:
        code = codes[index(i)]
        a = fetch(x, offsets[index(i)] + at, step, count, edges)
        if i + 4 <= bottom and (codes[index(i + 1)] == code) & (codes[index(i + 2)] == code) & (
            codes[index(i + 3)] == code
        ):
            b = fetch(x, offsets[index(i + 1)] + at, step, count, edges)
            c = fetch(x, offsets[index(i + 2)] + at, step, count, edges)
            d = fetch(x, offsets[index(i + 3)] + at, step, count, edges)
            _add(a, (b, c, d), code, gene, room, shift, edges, above, sums)
            i += 4
        else:
            _add(a, None, code, gene, room, shift, edges, above, sums)
            i += 1


@inline
def _add(
    row: Any,
    more: Any,
    code: int,
    gene: int,
    count: int,
    shift: Array,
    edges: Array,
    above: Array,
    sums: Array,
) -> None:
    _, n_classes, n_genes = sums.shape
    slot, plane = code * n_genes + gene, n_classes * n_genes
    for e in range(len(edges)):
        edge = load(edges, e * n_genes + gene, count, LANES)
        hits = at_least(row, edge)
        if more is not None:
            hits = hits + at_least(more[0], edge) + at_least(more[1], edge) + at_least(more[2], edge)
        store(above, e * plane + slot, count, load(above, e * plane + slot, count, LANES) + hits)
    origin = load(shift, gene, count, LANES)
    total = convert(row, sums) - origin
    squares = total * total
    if more is not None:
        for other in more:
            delta = convert(other, sums) - origin
            total, squares = total + delta, squares + delta * delta
    store(sums, slot, count, load(sums, slot, count, LANES) + total)
    if len(sums) > 1:
        store(sums, plane + slot, count, load(sums, plane + slot, count, LANES) + squares)
