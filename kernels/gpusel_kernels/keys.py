"""Sort keys that pack a gene, a value and a class into one int64, for the `numpy` and `cuda` backends."""

import numpy as np

from gpusel_kernels.arrays import Array, namespace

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
    zeros = (n_samples - (stop - start) + (zeros_stop - zeros_start)).astype(np.float64)
    return zeros * zeros * zeros - zeros
