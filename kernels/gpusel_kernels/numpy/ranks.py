"""Rank sums by class, from one sort of packed keys for each piece."""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.groups import Groups
from gpusel_kernels.keys import (
    CLASS_BITS,
    GENE_SHIFT,
    ZERO,
    add_zeros,
    count_reference,
    landmarks,
    tie_term,
    value_bits,
    zero_ties,
)
from gpusel_kernels.numpy.pieces import PIECE, gene_spans, line_spans
from gpusel_kernels.protocol import RankSums
from gpusel_kernels.threads import parallel


def rank_sums(
    block: Block, groups: Groups, out: RankSums, threads: int, reference: int | None = None
) -> None:
    def run(genes: slice) -> None:
        piece = block.lines(genes.start, genes.stop) if isinstance(block, Sparse) else block[:, genes]
        keys = sorted_keys(piece, groups)
        if reference is None:
            _add_runs(keys, groups.size, out.ranks[:, genes], out.ties[genes])
        else:
            _add_runs_against(
                keys, groups.sizes, reference, RankSums(out.ranks[:, genes], out.ties[:, genes])
            )

    if isinstance(block, Sparse):
        parallel(run, line_spans(block, PIECE), threads)
    else:
        parallel(run, gene_spans(block.shape[1], groups.size, threads), threads)


def sorted_keys(block: Block, groups: Groups) -> Array:
    """A key for each stored value of the samples that take part, in order of gene, value and class."""
    if isinstance(block, Sparse):
        rows, columns = block.coordinates()
        kept = groups.codes[rows] >= 0
        keys = _pack(block.data[kept], columns[kept], groups.codes[rows[kept]])
    else:
        keys = _pack(block[groups.rows], np.arange(block.shape[1]), groups.codes[groups.rows, None])
    keys.sort()
    return keys


def _pack(values: Array, genes: Array, codes: Array) -> Array:
    bits = value_bits(values).astype(np.int64)
    field = np.where(bits < 0, -bits, bits + ZERO)
    return (genes << GENE_SHIFT | field << CLASS_BITS | codes).ravel()


def _add_runs(keys: Array, n_samples: int, ranks: Array, ties: Array) -> None:
    marks = landmarks(keys, len(ties))
    first, zeros_start, zeros_stop, last = marks
    starts = np.flatnonzero(np.diff(keys >> CLASS_BITS, prepend=-1))
    lengths = np.diff(starts, append=len(keys))
    genes = keys[starts] >> GENE_SHIFT
    signs = np.sign((keys[starts] >> CLASS_BITS & 0xFFFFFFFF) - ZERO)
    implicit = n_samples - (last - first)
    offsets = 2 * starts + lengths - (zeros_start + zeros_stop)[genes] + signs * implicit[genes]
    slots = (keys & (2**CLASS_BITS - 1)) * len(ties) + (keys >> GENE_SHIFT)
    ranks += np.bincount(slots, np.repeat(offsets, lengths), ranks.size).reshape(ranks.shape)
    tied = (lengths * np.abs(signs)).astype(np.float64)
    ties += np.bincount(genes, tie_term(tied), len(ties)) + zero_ties(marks, n_samples)


def _add_runs_against(keys: Array, sizes: Array, reference: int, out: RankSums) -> None:
    """Equal keys are one class's part of a run of ties, and each such part is added at once."""
    shape = out.ranks.shape
    keys = keys[keys >> CLASS_BITS & 0xFFFFFFFF != ZERO]
    before = count_reference(keys, reference)
    first, zero, _, last = before[landmarks(keys, shape[1])]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    parts, counts = keys[starts], np.diff(starts, append=len(keys)).astype(np.float64)
    genes, classes = parts >> GENE_SHIFT, parts & (2**CLASS_BITS - 1)
    opens_run = np.diff(parts >> CLASS_BITS, prepend=-1) != 0
    run_ends, runs = before[np.append(starts[opens_run], len(keys))].astype(np.int64), np.cumsum(opens_run)
    below, through = run_ends[runs - 1], run_ends[runs]
    zeros = (sizes[reference] - (last - first))[genes]
    positive = parts >> CLASS_BITS & 0xFFFFFFFF > ZERO
    balance = (below - first[genes]) - (last[genes] - through) + np.where(positive, zeros, -zeros)
    shared = np.where(classes == reference, 0.0, through - below)

    def by_class(weights: Array) -> Array:
        return np.bincount(classes * shape[1] + genes, weights, out.ranks.size).reshape(shape)

    out.ranks[...] = by_class(counts * balance)
    out.ties[...] = by_class(tie_term(counts) + 3 * counts * shared * (counts + shared))
    add_zeros(out, by_class(counts), zero - first, sizes, reference)
