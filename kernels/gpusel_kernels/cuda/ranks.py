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
from gpusel_kernels.keys import CLASS_BITS, GENE_SHIFT, ZERO, landmarks, value_bits, zero_ties
from gpusel_kernels.protocol import RANK_GENES, RankSums

_THREADS = 256
_STRIPES = 256
"""Neighbouring thread blocks work this many stripes apart, so that their atomics meet different genes."""
_CARRY = np.float64(2**32)


def rank_sums(block: Block, groups: Groups, out: RankSums, threads: int) -> None:
    n_rows, n_genes = groups.size, block.shape[1]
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
    marks = landmarks(keys, n_genes)
    ties = cupy.zeros((2, n_genes))
    if len(keys):
        stripe = blocks_for(len(keys), _THREADS * _STRIPES)
        grid = min(_STRIPES, blocks_for(len(keys), _THREADS)) * stripe
        _add_runs[grid, _THREADS](keys, marks, np.int64(n_rows), np.int64(stripe), out.ranks, ties)
    cupy.add(out.ties, ties[0] + ties[1] * _CARRY + zero_ties(marks, n_rows), out=out.ties)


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


@rawkernel()
def _add_runs(keys: Array, marks: Array, n_rows: Any, stripe: Any, ranks: Array, ties: Array) -> None:
    """The float atomics add whole numbers below 2**53, so their order cannot change the result."""
    piece = np.int64(jit.blockIdx.x & (_STRIPES - 1)) * stripe + np.int64(jit.blockIdx.x // _STRIPES)
    at = piece * _THREADS + lane_number()
    if at >= len(keys):
        return
    value = keys[at] >> CLASS_BITS
    gene = keys[at] >> GENE_SHIFT
    field = value - (gene << 32)
    if gene == RANK_GENES or field == ZERO:
        return
    first = marks[0, gene]
    last = marks[3, gene]
    a = at
    b = at + 1
    if a > first and keys[a - 1] >> CLASS_BITS == value:
        a = bisect(keys, first, a, value << CLASS_BITS)
    if b < last and keys[b] >> CLASS_BITS == value:
        b = bisect(keys, b, last, (value + 1) << CLASS_BITS)
    implicit = n_rows - (last - first)
    offset = a + b - marks[1, gene] - marks[2, gene] + (implicit if field > ZERO else -implicit)
    jit.atomic_add(ranks, (keys[at] - (value << CLASS_BITS), gene), np.float64(offset))
    if a == at and b - a > 1:
        run = np.float64(b - a)
        tied = run * run * run - run
        carry = np.float64(np.int64(tied / _CARRY))
        jit.atomic_add(ties, (0, gene), tied - carry * _CARRY)
        if carry > 0:
            jit.atomic_add(ties, (1, gene), carry)
