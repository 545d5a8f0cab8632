"""Each gene's range, and its sums by class, in one walk."""

from collections.abc import Callable, Iterator, Sequence
from threading import Lock

import numpy as np

from gpusel_kernels.arrays import Array, aligned_zeros, comparison_type
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cpu import dense, sparse
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.cpu.dense import LANES, Patch, fetch, padded_width
from gpusel_kernels.cpu.simd import add_to, convert, lane, load, maximum, minimum, pack, splat, store, unequal
from gpusel_kernels.cpu.sparse import STRIDE, Lines, ends_class, entry, load_ahead, span_of
from gpusel_kernels.groups import Groups
from gpusel_kernels.moments import set_origin, sum_batches
from gpusel_kernels.protocol import Moments

Arrays = tuple[Array, ...]


def moments(
    block: Block, groups: Groups, batches: Groups | None, scale: Array | None, out: Moments, threads: int
) -> None:
    set_origin(block, groups, scale, out.origin, threads)
    lock = Lock()

    def merge_ranges(genes: slice, low: Array, high: Array, missing: Array) -> None:
        """Fold in what one thread found."""
        with lock:
            own = slice(genes.stop - genes.start)
            np.minimum(out.low[genes], low[own], out=out.low[genes])
            np.maximum(out.high[genes], high[own], out=out.high[genes])
            out.missing[genes] += missing[own]

    if not isinstance(block, Sparse):
        _walk_dense(block, groups, batches, scale, out, merge_ranges, threads)
        return
    _walk_sparse(block, groups, scale, out, merge_ranges, threads)
    if batches is not None:
        sum_batches(moments, block, batches, scale, out, threads)


def _walk_dense(
    block: Array, groups: Groups, batches: Groups | None, scale: Array | None, out: Moments,
    merge_ranges: Callable[..., None], threads: int,
) -> None:  # fmt: skip
    real = comparison_type(block.dtype) if scale is None else np.float64
    spare = padded_width(block, groups) - len(out.origin)
    origin = np.pad(out.origin, (0, spare)) if spare else out.origin
    batch_sums = np.empty((0, len(out.origin))) if out.batch_sums is None else out.batch_sums
    cells, owners = _crossed(groups, batches)

    def visit(patches: Iterator[Patch], genes: slice, totals: Sequence[Array]) -> None:
        shape = (genes.stop - genes.start + LANES,)
        ranges = aligned_zeros(shape, real), aligned_zeros(shape, real), aligned_zeros(shape, np.int32)
        ranges[0][:], ranges[1][:] = np.inf, -np.inf
        for patch in patches:
            _dense(patch, owners, origin, genes.start, ranges, tuple(totals))
        merge_ranges(genes, *ranges)

    dense.walk(visit, block, cells, scale, [out.sums, out.nonzero, batch_sums], threads)


def _walk_sparse(
    block: Sparse,
    groups: Groups,
    scale: Array | None,
    out: Moments,
    merge_ranges: Callable[..., None],
    threads: int,
) -> None:
    def visit(pieces: Iterator[Lines], genes: slice, totals: Sequence[Array]) -> None:
        n_slots = groups.n_classes + 1 if block.by_gene else block.shape[1]
        slots, seen = aligned_zeros((n_slots, 4)), np.zeros(n_slots, dtype=np.int32)
        slots[:, 2] = slots[:, 3] = -np.inf
        if block.by_gene:  # No other thread has these genes.
            for lines in pieces:
                _by_gene(lines, frozen(groups.codes), groups.sizes, slots, seen, out[:3], tuple(totals))
            return
        missing = np.zeros(n_slots, dtype=np.int32)
        for lines in pieces:
            _by_sample(lines, slots, seen, missing, tuple(totals))
        merge_ranges(genes, 0 - slots[:, 3], slots[:, 2], missing)

    sparse.walk(visit, block, groups, scale, [out.sums, out.nonzero], threads)


def _crossed(groups: Groups, batches: Groups | None) -> tuple[Groups, Array]:
    """A group for each class and batch that occur together, and the class and batch (or -1) of each group."""
    if batches is None:
        return groups, np.column_stack([np.arange(groups.n_classes), np.full(groups.n_classes, -1)])
    rows, radix = groups.rows, batches.n_classes + 1
    pairs, numbers = np.unique(
        groups.codes[rows] * np.int64(radix) + batches.codes[rows] + 1, return_inverse=True
    )
    codes = groups.codes.copy()
    codes[rows] = numbers
    return Groups(codes, len(pairs)), np.column_stack([pairs // radix, pairs % radix - 1])


@kernel
def _dense(patch: Patch, owners: Array, origin: Array, base: int, ranges: Arrays, totals: Arrays) -> None:
    """`owners` has the class and the batch of each group. `ranges` start at the gene `base`."""
    for left in range(patch.first, patch.last, patch.tile):
        for top in range(0, len(patch.codes), patch.window):
            rows = top, min(top + patch.window, len(patch.codes))
            for gene in range(left, min(left + patch.tile, patch.last), LANES):
                rest = min(patch.last - gene, LANES)
                if rest == LANES:
                    _strip(patch, rows, gene, LANES, LANES, owners, origin, base, ranges, totals)
                else:
                    room = min(len(origin) - gene, LANES)
                    _strip(patch, rows, gene, rest, room, owners, origin, base, ranges, totals)


@inline
def _strip(
    patch: Patch, rows: tuple[int, int], gene: int, count: int, room: int, owners: Array,
    origin: Array, base: int, ranges: Arrays, totals: Arrays,
) -> None:  # fmt: skip
    """Add `count` genes of some rows to `room` lanes of the totals, once for each run of a group."""
    (row, bottom), (low, high, missing), (sums, nonzero, batch_sums) = rows, ranges, totals
    least, most = load(low, gene - base, LANES, LANES), load(high, gene - base, LANES, LANES)
    holes, shift = load(missing, gene - base, LANES, LANES), load(origin, gene, room, LANES)
    while row < bottom:
        cell = patch.codes[index(row)]
        total, squares, seen = splat(0, shift), splat(0, shift), splat(0, holes)
        while row < bottom and patch.codes[index(row)] == cell:
            values = fetch(patch, row, gene, count, low)
            least, most = minimum(least, values), maximum(most, values)
            holes, seen = holes + unequal(values, values), seen + unequal(values, splat(0, values))
            delta = convert(values, sums) - shift
            total, squares = total + delta, squares + delta * delta
            row += 1
        slot, batch = owners[index(cell), 0] * len(origin) + gene, owners[index(cell), 1]
        add_to(sums, slot, room, total)
        add_to(sums, nonzero.size + slot, room, squares)
        add_to(nonzero, slot, room, seen)
        if batch >= 0:
            add_to(batch_sums, batch * len(origin) + gene, room, total)
    store(low, gene - base, LANES, least)
    store(high, gene - base, LANES, most)
    store(missing, gene - base, LANES, holes)


# A sparse value adds to a slot, which is a gene or a class. A slot's row of `slots` has the sum, the squares, the
# greatest value and the negated least, so that one vector holds it. `seen` counts its non-zero values.


@kernel
def _by_sample(lines: Lines, slots: Array, seen: Array, missing: Array, totals: Arrays) -> None:
    first = 0
    for line, length in enumerate(lines.lengths):
        own, later = span_of(lines, line), span_of(lines, line + 1)
        for top in range(0, length - STRIDE + 1, STRIDE):
            load_ahead(lines, *later, top)
            for k in range(STRIDE):
                _add(*entry(lines, *own, top + k), slots, seen)
        for nth in range(length & -STRIDE, length):
            _add(*entry(lines, *own, nth), slots, seen)
        if not ends_class(lines, line):
            continue
        has_nan = False
        for gene in range(len(seen)):
            has_nan |= _flush(gene, slots, seen, line + 1 - first, lines.targets[line], gene, totals)
        for again in range(first, line + 1 if has_nan else first):
            for nth in range(lines.lengths[again]):
                position, value = entry(lines, *span_of(lines, again), nth)
                missing[index(position)] += value != value
        first = line + 1


@kernel
def _by_gene(
    lines: Lines, codes: Array, sizes: Array, slots: Array, seen: Array, ranges: Arrays, totals: Arrays
) -> None:
    """Slot 0 takes the samples that are left out, and the classes follow."""
    low, high, missing = ranges
    for line, gene in enumerate(lines.targets):
        own, has_nan = span_of(lines, line), False
        for nth in range(lines.lengths[line]):
            sample, value = entry(lines, *own, nth)
            _add(codes[index(sample)] + 1, value, slots, seen)
        for slot in range(1, len(seen)):
            has_nan |= _flush(slot, slots, seen, sizes[slot - 1], slot - 1, gene, totals)
            high[gene], low[gene] = max(high[gene], slots[slot, 2]), min(low[gene], 0 - slots[slot, 3])
            slots[slot, 2] = slots[slot, 3] = -np.inf
        for nth in range(lines.lengths[line] if has_nan else 0):
            sample, value = entry(lines, *own, nth)
            missing[gene] += (value != value) & (codes[index(sample)] >= 0)


@inline
def _add(slot: int, stored: float, slots: Array, seen: Array) -> None:
    value, before = np.float64(stored), load(slots, 4 * slot, 4, 4)
    bounds = splat(value, before) * pack((np.nan, np.nan, 1.0, -1.0))  # `maximum` passes over NaN.
    store(slots, 4 * slot, 4, maximum(before + pack((value, value * value, 0.0, 0.0)), bounds))
    seen[index(slot)] += stored != 0


@inline
def _flush(slot: int, slots: Array, seen: Array, size: int, code: int, gene: int, totals: Arrays) -> bool:
    """Move a slot's sums over `size` samples into the totals. Returns whether one of the values was NaN."""
    (sums, nonzero), found, count = totals, load(slots, 4 * slot, 4, 4), seen[index(slot)]
    sums[0, index(code), index(gene)] += lane(found, 0)
    sums[1, index(code), index(gene)] += lane(found, 1)
    nonzero[index(code), index(gene)] += count
    zero = 0.0 if count < size else -np.inf
    store(slots, 4 * slot, 4, maximum(pack((0.0, 0.0, lane(found, 2), lane(found, 3))), splat(zero, found)))
    seen[index(slot)] = 0
    return lane(found, 1) != lane(found, 1)
