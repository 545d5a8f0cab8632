"""Sort keys that pack a gene, a value and a class into one int64, for the `numpy` and `cuda` backends."""

import sys

import numpy as np

from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.protocol import RankSums
from gpusel_kernels.tiling import over_genes

CLASS_BITS = 16
GENE_SHIFT = CLASS_BITS + 32
ZERO = 2**31
"""The value field of a zero."""


def value_bits(values: Array) -> Array:
    """Sign-and-magnitude int32s that order and tie as `values` do. Those of a float32 are its own bits."""
    if np.can_cast(values.dtype, np.float32):
        return values.astype(np.float32, copy=False).view(np.int32)
    xp = namespace(values)
    flat = values.astype(np.float64, order="C", copy=False).ravel()
    magnitudes = xp.abs(flat)
    order = xp.argsort(magnitudes)
    magnitudes = magnitudes[order]
    rises = magnitudes != xp.concatenate([xp.zeros(1), magnitudes[:-1]])
    bits = xp.empty(len(flat), dtype=np.int32)
    bits[order] = xp.cumsum(rises, dtype=np.int32)
    return xp.where(flat < 0, bits | np.int32(-(2**31)), bits).reshape(values.shape)


def landmarks(keys: Array, n_genes: int) -> Array:
    """Where each gene starts in sorted keys, where its zeros start and stop, and where it stops."""
    xp = namespace(keys)
    fields = xp.asarray(np.array([0, ZERO, ZERO + 1, 2**32], dtype=np.int64) << CLASS_BITS)
    return xp.searchsorted(keys, fields[:, None] + (xp.arange(n_genes, dtype=np.int64) << GENE_SHIFT))


def zero_ties(marks: Array, n_samples: int) -> Array:
    """`t**3 - t` for each gene's zeros, stored or not."""
    start, zeros_start, zeros_stop, stop = marks
    return tie_term((n_samples - (stop - start) + (zeros_stop - zeros_start)).astype(np.float64))


def count_reference(keys: Array, reference: int) -> Array:
    """How many of the reference's values come before each position of sorted keys, and in all. int32."""
    xp = namespace(keys)
    before = xp.zeros(len(keys) + 1, dtype=np.int32)
    if len(keys):
        classes = keys.view(np.uint16)[0 if sys.byteorder == "little" else 3 :: 4]
        xp.cumsum(classes == reference, dtype=np.int32, out=before[1:])
    return before


def add_zeros(out: RankSums, nonzero: Array, below_zero: Array, sizes: Array, reference: int) -> None:
    """Complete rank sums against a reference, which so far cover only the non-zero values.

    Parameters
    ----------
    out : RankSums
        `ranks` has, summed over a class's non-zero values, the reference values below each less those above it.
        `ties` has what those values add to the ties of the reference, whose own are in its row.
    nonzero : (classes, genes)
        The number of non-zero values.
    below_zero : (genes,)
        The number of negative values in the reference.
    sizes : (classes,)
        The number of samples, on the host.
    """
    in_class = namespace(nonzero).asarray(sizes[:, None].astype(np.float64))

    def run(genes: slice) -> None:
        ranks, ties = out.ranks[:, genes], out.ties[:, genes]
        zeros = in_class - nonzero[:, genes]
        ranks += zeros * (2 * below_zero[genes] - nonzero[reference, genes])
        ties += tie_term(zeros + zeros[reference]) + ties[reference]

    over_genes(run, nonzero, 1)
    out.ranks[reference] = out.ties[reference] = 0


def tie_term(count: Array) -> Array:
    """`t**3 - t` for float64 counts."""
    return count * count * count - count
