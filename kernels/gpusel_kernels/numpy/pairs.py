"""Wins between all pairs of classes: running counts by class along each gene's sorted values."""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block
from gpusel_kernels.groups import Groups
from gpusel_kernels.keys import CLASS_BITS, GENE_SHIFT, ZERO
from gpusel_kernels.numpy.pieces import PIECE
from gpusel_kernels.numpy.ranks import sorted_keys
from gpusel_kernels.pairs import margins_from_wins
from gpusel_kernels.threads import spans


def pair_margins(block: Block, cells: Groups, weights: Array) -> Array:
    from scipy.sparse import coo_array

    n_genes, (n_batches, n_classes, _) = block.shape[1], weights.shape
    keys = sorted_keys(block, cells)
    signs = np.sign((keys >> CLASS_BITS & 0xFFFFFFFF) - ZERO)
    keys, signs = keys[signs != 0], signs[signs != 0]
    slots = (keys >> GENE_SHIFT) * cells.n_classes + (keys & 2**CLASS_BITS - 1)
    stored = np.bincount(slots, minlength=n_genes * cells.n_classes)
    signs = np.bincount(slots, signs, len(stored))
    if n_batches > 1:
        order = np.argsort(slots // n_classes, kind="stable")
        keys, slots = keys[order], slots[order]
    # A segment is one gene in one batch, and a run is a stretch of equal values within a segment.
    segments, classes = np.divmod(slots, n_classes)
    starts = (np.diff(keys >> CLASS_BITS, prepend=-1) | np.diff(segments, prepend=-1)) != 0
    runs, n_runs = np.cumsum(starts) - 1, int(starts.sum())
    members = coo_array((np.ones(len(keys)), (slots, runs)), shape=(len(stored), n_runs)).tocsr()
    wins = np.empty((len(stored), n_classes))
    for strip in spans(n_classes, 8 * PIECE // (n_runs + 1)):
        width, inside = strip.stop - strip.start, (classes >= strip.start) & (classes < strip.stop)
        places = (runs[inside] + 1) * width + classes[inside] - strip.start
        lengths = np.bincount(places, minlength=(n_runs + 1) * width).reshape(-1, width)
        wins[:, strip] = members @ np.cumsum(lengths[:-1], axis=0, dtype=np.float64)
    # The running counts went on through earlier segments, whose values are taken off again.
    by_segment = stored.reshape(-1, n_classes)
    earlier = np.cumsum(by_segment, axis=0) - by_segment
    wins -= (by_segment[:, :, None] * earlier[:, None, :]).reshape(wins.shape)
    return margins_from_wins(wins, stored.reshape(n_genes, -1), signs, cells, weights)
