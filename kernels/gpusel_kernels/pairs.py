"""The last step of `pair_margins`, for the `numpy` and `cuda` backends."""

from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.groups import Groups


def margins_from_wins(wins: Array, stored: Array, signs: Array, cells: Groups, weights: Array) -> Array:
    """Add the implicit zeros to the wins among the stored values, and sum over the batches.

    `wins[gene, cell, b]` counts the pairs of stored values in which the cell's is greater than that of class b
    in the same batch. It is overwritten. `stored` counts each cell's stored values and `signs` sums their signs.
    Both have shape (genes, cells).
    """
    xp, (n_batches, n_classes, _) = namespace(wins), weights.shape
    wins = wins.reshape(-1, n_batches, n_classes, n_classes)
    zeros = xp.asarray(cells.sizes) - stored
    # A positive value wins against every zero. A negative one loses, which is booked as a negative win.
    wins += signs.reshape(-1, n_batches, n_classes, 1) * zeros.reshape(-1, n_batches, 1, n_classes)
    wins *= weights
    total = wins.sum(axis=1) if n_batches > 1 else wins[:, 0]
    return total - total.transpose(0, 2, 1)
