"""Each gene's range, and its sums by class, in one walk."""

from collections.abc import Iterator, Sequence
from threading import Lock

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, comparison_type
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu import dense, sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.dense import LANES, Patch, fetch, padded, padded_width
from gpusel_kernels.cpu.simd import add_to, convert, load, maximum, minimum, pack, splat, store, unequal
from gpusel_kernels.cpu.sparse import Lines, resume, run_end
from gpusel_kernels.groups import Groups
from gpusel_kernels.moments import set_origin, sum_batches
from gpusel_kernels.protocol import Moments


def moments(
    block: Block, groups: Groups, batches: Groups | None, scale: Array | None, out: Moments, threads: int
) -> None:
    set_origin(block, groups, scale, out.origin, threads)
    real, lock = comparison_type(block.dtype) if scale is None else np.float64, Lock()

    def start(width: int) -> tuple[Array, Array, Array]:
        """One thread's own `low`, `high` and `missing`."""
        low, high = aligned_zeros((width,), real), aligned_zeros((width,), real)
        low[:], high[:] = np.inf, -np.inf
        return low, high, aligned_zeros((width,), np.int32)

    def finish(genes: slice, ranges: tuple[Array, Array, Array]) -> None:
        with lock:
            for merge, total, own in zip((np.minimum, np.maximum, np.add), out, ranges, strict=False):
                merge(total[genes], own[: genes.stop - genes.start], out=total[genes])

    def visit_lines(pieces: Iterator[Lines], genes: slice, totals: Sequence[Array]) -> None:
        ranges = start(genes.stop - genes.start)
        for lines in pieces:
            if block.by_gene:
                _by_gene(lines, frozen(groups.codes), groups.sizes, genes.start, ranges, tuple(totals))
            else:
                _by_sample(lines, ranges, tuple(totals))
        finish(genes, ranges)

    if isinstance(block, Sparse):
        sparse.walk(visit_lines, block, groups, scale, [out.sums, out.nonzero], threads)
        if batches is not None:
            sum_batches(moments, block, batches, scale, out, threads)
        return

    origin = padded(out.origin, padded_width(block, groups))
    if batches is None:
        cells, in_batch, batch_sums = groups, np.full_like(groups.codes, -1), np.empty((0, len(out.origin)))
    else:
        cells, in_batch, batch_sums = _crossed(groups, batches), batches.codes, out.batch_sums

    def visit_patches(patches: Iterator[Patch], genes: slice, totals: Sequence[Array]) -> None:
        ranges = start(genes.stop - genes.start + LANES)
        for patch in patches:
            _dense(
                patch,
                groups.codes[patch.rows],
                in_batch[patch.rows],
                origin,
                genes.start,
                ranges,
                tuple(totals),
            )
        finish(genes, ranges)

    dense.walk(visit_patches, block, cells, scale, [out.sums, out.nonzero, batch_sums], threads)


def _crossed(groups: Groups, batches: Groups) -> Groups:
    """A group for each class and batch that occur together, in the order of the classes."""
    pairs = groups.codes[groups.rows].astype(np.int64) * (batches.n_classes + 1) + batches.codes[groups.rows]
    distinct, numbers = np.unique(pairs, return_inverse=True)
    codes = groups.codes.copy()
    codes[groups.rows] = numbers
    return Groups(codes, len(distinct))


Arrays = tuple[Array, ...]


@kernel
def _dense(
    patch: Patch, codes: Array, batches: Array, origin: Array, base: int, ranges: Arrays, totals: Arrays
) -> None:
    """`codes` and `batches` have an entry for each row of the patch. `ranges` start at the gene `base`."""
    for left in range(patch.first, patch.last, patch.tile):
        for top in range(0, len(codes), patch.window):
            rows = top, min(top + patch.window, len(codes))
            for gene in range(left, min(left + patch.tile, patch.last), LANES):
                rest = min(patch.last - gene, LANES)
                if rest == LANES:
                    _strip(patch, rows, gene, LANES, LANES, codes, batches, origin, base, ranges, totals)
                else:
                    room = min(len(origin) - gene, LANES)
                    _strip(patch, rows, gene, rest, room, codes, batches, origin, base, ranges, totals)


@inline
def _strip(
    patch: Patch, rows: tuple[int, int], gene: int, count: int, room: int, codes: Array, batches: Array,
    origin: Array, base: int, ranges: Arrays, totals: Arrays,
) -> None:  # fmt: skip
    """Add `count` genes of some rows to `room` lanes of the totals, once for each run of a class and batch."""
    (row, bottom), (low, high, missing), (sums, nonzero, batch_sums) = rows, ranges, totals
    least, most = load(low, gene - base, LANES, LANES), load(high, gene - base, LANES, LANES)
    holes, shift = load(missing, gene - base, LANES, LANES), load(origin, gene, room, LANES)
    while row < bottom:
        code, batch = codes[index(row)], batches[index(row)]
        total, squares, seen = splat(0, shift), splat(0, shift), splat(0, holes)
        while row < bottom and (codes[index(row)] == code) & (batches[index(row)] == batch):
            values = fetch(patch, row, gene, count, low)
            least, most = minimum(least, values), maximum(most, values)
            holes, seen = holes + unequal(values, values), seen + unequal(values, splat(0, values))
            delta = convert(values, sums) - shift
            total, squares = total + delta, squares + delta * delta
            row += 1
        slot = code * len(origin) + gene
        add_to(sums, slot, room, total)
        add_to(sums, nonzero.size + slot, room, squares)
        add_to(nonzero, slot, room, seen)
        if batch >= 0:
            add_to(batch_sums, batch * len(origin) + gene, room, total)
    store(low, gene - base, LANES, least)
    store(high, gene - base, LANES, most)
    store(missing, gene - base, LANES, holes)


@kernel
def _by_sample(lines: Lines, ranges: Arrays, totals: Arrays) -> None:
    n_genes, cursors, top = len(ranges[0]), lines.starts.copy(), 0
    slots = _slots(lines.tile, ranges[0])
    while top < len(cursors):
        bottom, damaged = run_end(lines, top), False
        for left in range(0, n_genes, lines.tile):
            right = min(left + lines.tile, n_genes)
            for line in range(top, bottom):
                entry, stop = resume(lines, cursors, line, top, bottom)
                while entry < stop and lines.indices[entry] < right:
                    _add(lines.data[entry], lines.indices[entry] - left, slots)
                    entry += index(1)
                cursors[index(line)] = entry
            for gene in range(left, right):
                damaged |= _flush(
                    gene - left, slots, bottom - top, lines.targets[top], gene, 0, ranges, totals
                )
        for line in range(top, bottom if damaged else top):
            for entry in range(index(lines.starts[line]), index(lines.stops[line])):
                ranges[2][index(lines.indices[entry])] += lines.data[entry] != lines.data[entry]
        top = bottom


@kernel
def _by_gene(lines: Lines, codes: Array, sizes: Array, base: int, ranges: Arrays, totals: Arrays) -> None:
    slots = _slots(len(sizes) + 1, ranges[0])  # Slot 0 takes the samples that are left out.
    for line, gene in enumerate(lines.targets):
        entries, damaged = range(index(lines.starts[line]), index(lines.stops[line])), False
        for entry in entries:
            _add(lines.data[entry], codes[index(lines.indices[entry])] + 1, slots)
        for code in range(len(sizes)):
            damaged |= _flush(code + 1, slots, sizes[code], code, gene, base, ranges, totals)
        if damaged:
            for entry in entries:
                kept = codes[index(lines.indices[entry])] >= 0
                ranges[2][gene - base] += kept and lines.data[entry] != lines.data[entry]


@inline
def _slots(count: int, like: Array) -> Arrays:
    """Sparse accumulators: pairs of sum and squares, pairs of greatest and negated least, and non-zero counts."""
    sums, bounds = np.empty(2 * count), np.empty(2 * count, dtype=like.dtype)
    seen = np.empty(count, dtype=np.int32)
    for i in range(2 * count):
        sums[i], bounds[i], seen[i >> 1] = 0, -np.inf, 0
    return sums, bounds, seen


@inline
def _add(stored: float, slot: int, slots: Arrays) -> None:
    sums, bounds, seen = slots
    value, wide = bounds.dtype.type(stored), np.float64(stored)
    add_to(sums, 2 * slot, 2, pack((wide, wide * wide)))
    store(bounds, 2 * slot, 2, maximum(load(bounds, 2 * slot, 2, 2), pack((value, -value))))
    seen[index(slot)] += value != 0


@inline
def _flush(
    slot: int, slots: Arrays, size: int, code: int, gene: int, base: int, ranges: Arrays, totals: Arrays
) -> bool:
    """Move a slot that has seen `size` samples into the totals. Returns whether one of them was NaN."""
    (sums, bounds, seen), (low, high, _) = slots, ranges
    first, second, place, at = index(2 * slot), index(2 * slot + 1), index(gene - base), index(gene)
    squares, count = sums[second], seen[index(slot)]
    zero = 0.0 if count < size else -np.inf
    high[place] = max(high[place], max(bounds[first], zero))
    low[place] = min(low[place], 0.0 - max(bounds[second], zero))
    totals[0][0, index(code), at] += sums[first]
    totals[0][1, index(code), at] += squares
    totals[1][index(code), at] += count
    sums[first] = sums[second] = seen[index(slot)] = 0
    bounds[first] = bounds[second] = -np.inf
    return squares != squares
