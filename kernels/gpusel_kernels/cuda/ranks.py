"""Rank sums by class: pack gene, value and class into integer keys, radix-sort them, and add up the runs."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array, flatten
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.cuda.compile import WARP, bisect, blocks_for, rawkernel, thread_number
from gpusel_kernels.cuda.walks import device_codes, lane_number
from gpusel_kernels.groups import Groups
from gpusel_kernels.keys import (
    CLASS_BITS,
    GENE_SHIFT,
    ZERO,
    add_zeros,
    count_reference,
    landmarks,
    value_bits,
    zero_ties,
)
from gpusel_kernels.protocol import RANK_GENES, RankSums

_THREADS = 256
_STRIPES = 256
"""Neighbouring thread blocks work this many stripes apart, so that their atomics meet different genes."""
_CARRY = np.float64(2**32)


def rank_sums(
    block: Block, groups: Groups, out: RankSums, threads: int, reference: int | None = None
) -> None:
    keys = sorted_keys(block, groups)
    marks = landmarks(keys, block.shape[1])
    blocks = blocks_for(len(keys), _THREADS)
    stripe = blocks_for(blocks, _STRIPES)
    grid = min(_STRIPES, blocks) * stripe
    ties = out.ties.reshape(-1, block.shape[1])
    carries = cupy.zeros(ties.shape)
    common = keys, marks, np.int64(stripe), out.ranks, ties, carries
    if reference is None:
        if len(keys):
            _add_runs[grid, _THREADS](*common, np.int64(groups.size))
        ties += carries * _CARRY + zero_ties(marks, groups.size)
        return
    before, nonzero = count_reference(keys, reference), cupy.zeros(ties.shape, dtype=np.int32)
    if len(keys):
        size = np.int64(groups.sizes[reference])
        _add_runs_against[grid, _THREADS](*common, size, np.int64(reference), before, nonzero)
    carries *= _CARRY
    ties += carries
    add_zeros(out, nonzero, before[marks[1]] - before[marks[0]], groups.sizes, reference)


def sorted_keys(block: Block, groups: Groups) -> Array:
    """A key for each stored value, in order of gene, value and class. Samples that are left out come last."""
    codes = device_codes(groups)
    keys = cupy.empty(block.size, dtype=np.int64)
    arguments: tuple[Any, ...]
    if isinstance(block, Sparse):
        if block.size:
            arguments = value_bits(block.data), block.indices, block.indptr, block.by_gene, codes, keys
            _pack_sparse[block.n_lines, WARP if block.size < _THREADS * block.n_lines else _THREADS](
                *arguments
            )
    else:
        bits = value_bits(block)
        by_gene = bits.strides[0] < bits.strides[1]
        flat, *steps = flatten(bits)
        arguments = flat, *map(np.int64, steps), np.int32(block.shape[not by_gene]), by_gene, codes, keys
        _pack_dense[blocks_for(len(keys), _THREADS), _THREADS](*arguments)
    keys.sort()
    return keys


@rawkernel(device=True)
def _key(bits: Any, gene: Any, code: Any) -> Any:
    """A sample that is left out goes to a gene past the last."""
    field = -np.int64(bits) if bits < 0 else np.int64(bits) + ZERO
    if code < 0:
        return np.int64(RANK_GENES << GENE_SHIFT)
    return np.int64(gene) << GENE_SHIFT | field << CLASS_BITS | np.int64(code)


@rawkernel()
def _pack_dense(
    bits: Array, row_step: Any, step: Any, length: Any, by_gene: Any, codes: Array, keys: Array
) -> None:
    at = thread_number()
    if at < len(keys):
        line = at // length
        row = at - line * length if by_gene else line
        gene = line if by_gene else at - line * length
        keys[at] = _key(bits[row * row_step + gene * step], gene, codes[row])


@rawkernel()
def _pack_sparse(bits: Array, indices: Array, indptr: Array, by_gene: Any, codes: Array, keys: Array) -> None:
    line = np.int64(jit.blockIdx.x)
    for at in range(np.int64(indptr[line]) + lane_number(), np.int64(indptr[line + 1]), jit.blockDim.x):
        position = np.int64(indices[at])
        keys[at] = _key(bits[at], line if by_gene else position, codes[position if by_gene else line])


@rawkernel(device=True)
def _position(stripe: Any) -> Any:
    """The key that this thread works on."""
    piece = np.int64(jit.blockIdx.x & (_STRIPES - 1)) * stripe + np.int64(jit.blockIdx.x // _STRIPES)
    return piece * _THREADS + lane_number()


@rawkernel(device=True)
def _opens_part(keys: Array, at: Any) -> Any:
    """Whether a key is the first of its *part*, and is for a non-zero value of a sample that takes part.

    A part is a stretch of equal keys: the values that one class has in a run of ties.
    """
    if at >= len(keys):
        return False
    key = keys[at]
    gene = key >> GENE_SHIFT
    if gene == RANK_GENES or (key >> CLASS_BITS) - (gene << 32) == ZERO:
        return False
    return at == 0 or keys[max(at - 1, 0)] != key


@rawkernel(device=True)
def _search_up(keys: Array, at: Any, target: Any) -> Any:
    """The first position after `at` whose key is at least `target`. Steps double, as most runs are short."""
    low = at + 1
    step = np.int64(1)
    while low + step <= len(keys) and keys[low + step - 1] < target:
        low += step
        step += step
    return bisect(keys, low, min(low + step - 1, np.int64(len(keys))), target)


@rawkernel(device=True)
def _search_down(keys: Array, at: Any, target: Any) -> Any:
    """The first position, up to `at`, whose key is at least `target`."""
    high = at + 0
    step = np.int64(1)
    while high >= step and keys[high - step] >= target:
        high -= step
        step += step
    return bisect(keys, max(high - step + 1, np.int64(0)), high, target)


@rawkernel(device=True)
def _add_ties(ties: Array, carries: Array, row: Any, gene: Any, amount: Any) -> None:
    """The amount is split in two, so that both sums stay whole numbers under 2**53."""
    carry = np.float64(np.int64(amount / _CARRY))
    jit.atomic_add(ties, (row, gene), amount - carry * _CARRY)
    if carry > 0:
        jit.atomic_add(carries, (row, gene), carry)


@rawkernel()
def _add_runs(
    keys: Array, marks: Array, stripe: Any, ranks: Array, ties: Array, carries: Array, n_rows: Any
) -> None:
    """One thread adds each part. The atomics add whole numbers under 2**53, so their order does not matter."""
    at = _position(stripe)
    if not _opens_part(keys, at):
        return
    key = keys[at]
    gene = key >> GENE_SHIFT
    run_key = key >> CLASS_BITS << CLASS_BITS
    part_stop = _search_up(keys, at, key + 1)
    start = _search_down(keys, at, run_key)
    stop = _search_up(keys, part_stop - 1, run_key + (1 << CLASS_BITS))
    implicit = n_rows - (marks[3, gene] - marks[0, gene])
    zeros_start = marks[1, gene]
    offset = start + stop - zeros_start - marks[2, gene] + (implicit if at >= zeros_start else -implicit)
    jit.atomic_add(ranks, (key - run_key, gene), np.float64(offset * (part_stop - at)))
    if start == at and stop - start > 1:
        run = np.float64(stop - start)
        _add_ties(ties, carries, np.int64(0), gene, run * run * run - run)


@rawkernel()
def _add_runs_against(
    keys: Array,
    marks: Array,
    stripe: Any,
    ranks: Array,
    ties: Array,
    carries: Array,
    n_reference: Any,
    reference: Any,
    before: Array,
    nonzero: Array,
) -> None:
    """As `_add_runs`, for the sums that `add_zeros` completes. `before` is from `count_reference`."""
    at = _position(stripe)
    if not _opens_part(keys, at):
        return
    key = keys[at]
    gene = key >> GENE_SHIFT
    run_key = key >> CLASS_BITS << CLASS_BITS
    code = key - run_key
    part_stop = _search_up(keys, at, key + 1)
    below = np.int64(before[_search_down(keys, at, run_key)])
    through = np.int64(before[_search_up(keys, part_stop - 1, run_key + (1 << CLASS_BITS))])
    # This counts the reference values below less those above, from the side that holds no zeros.
    if at >= marks[1, gene]:
        balance = n_reference - (through - below) - 2 * (before[marks[3, gene]] - through)
    else:
        balance = 2 * (below - before[marks[0, gene]]) + (through - below) - n_reference
    jit.atomic_add(ranks, (code, gene), np.float64(balance * (part_stop - at)))
    jit.atomic_add(nonzero, (code, gene), np.int32(part_stop - at))
    count = np.float64(part_stop - at)
    shared = np.float64(0 if code == reference else through - below)
    if count + shared > 1:
        _add_ties(ties, carries, code, gene, count * (count * count - 1 + 3 * shared * (count + shared)))
