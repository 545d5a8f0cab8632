"""Counts and sums by class, for dense blocks. `tally_sparse.py` has the sparse ones."""

from itertools import product
from typing import Any

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, flatten, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.dense import LANES, fetch, plan
from gpusel_kernels.cpu.simd import at_least, convert, load, store
from gpusel_kernels.cpu.tally_sparse import tally_sparse
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Tally
from gpusel_kernels.threads import parallel


def tally(block: Block, groups: Groups, shift: Array, edges: Array, out: Tally, threads: int) -> None:
    shift, edges = frozen(shift), frozen(round_up(edges, comparison_type(block.dtype)))
    if isinstance(block, Sparse):
        tally_sparse(block, groups, shift, edges, out, threads)
        return
    x, row_step, step = flatten(block)
    walk = plan(block, groups.size, threads)
    order = groups.order if walk.wide else groups.rows
    partials = [out] + [Tally(*map(np.zeros_like, out)) for _ in walk.row_shares[1:]]

    def run(task: tuple[int, slice]) -> None:
        share, genes = task
        rows = order[walk.row_shares[share]]
        source = frozen(x), rows * row_step, groups.codes[rows], step
        _walk(*source, genes.start, genes.stop, walk.window, walk.tile, shift, edges, *partials[share])

    parallel(run, product(range(len(partials)), walk.gene_shares), walk.threads)
    for partial in partials[1:]:
        for total, part in zip(out, partial, strict=True):
            total += part


@kernel
def _walk(
    x: Array,
    offsets: Array,
    codes: Array,
    step: int,
    first: int,
    last: int,
    window: int,
    tile: int,
    shift: Array,
    edges: Array,
    above: Array,
    sums: Array,
) -> None:
    for left in range(first, last, tile):
        for top in range(0, len(offsets), window):
            bottom = min(top + window, len(offsets))
            for gene in range(left, min(left + tile, last), LANES):
                if gene + LANES <= last:
                    _strip(x, offsets, codes, top, bottom, step, gene, LANES, shift, edges, above, sums)
                else:
                    _strip(x, offsets, codes, top, bottom, step, gene, last - gene, shift, edges, above, sums)


@inline
def _strip(
    x: Array,
    offsets: Array,
    codes: Array,
    top: int,
    bottom: int,
    step: int,
    gene: int,
    count: int,
    shift: Array,
    edges: Array,
    above: Array,
    sums: Array,
) -> None:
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
            _add(a, (b, c, d), code, gene, count, shift, edges, above, sums)
            i += 4
        else:
            _add(a, None, code, gene, count, shift, edges, above, sums)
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
