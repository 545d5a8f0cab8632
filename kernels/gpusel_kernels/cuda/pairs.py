"""Wins between all pairs of classes. A thread keeps one class's running count along one gene's sorted keys."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block
from gpusel_kernels.cuda.compile import blocks_for, rawkernel, thread_number
from gpusel_kernels.cuda.ranks import sorted_keys
from gpusel_kernels.groups import Groups
from gpusel_kernels.keys import CLASS_BITS, landmarks
from gpusel_kernels.pairs import margins_from_wins

_THREADS = 128
_CELL = 2**CLASS_BITS - 1


def pair_margins(block: Block, cells: Groups, weights: Array) -> Array:
    n_genes, n_classes = block.shape[1], weights.shape[1]
    keys = sorted_keys(block, cells)
    wins = cupy.zeros((n_genes, cells.n_classes, n_classes))
    stored, signs = cupy.zeros((2, n_genes, cells.n_classes), dtype=np.int32)
    if len(keys):
        arguments = (
            keys,
            landmarks(keys, n_genes),
            np.int32(n_genes),
            np.int32(n_classes),
            wins,
            stored,
            signs,
        )
        _sweep[blocks_for(n_genes * n_classes, _THREADS), _THREADS](*arguments)
    return margins_from_wins(wins, stored, signs.astype(np.float64), cells, weights)


@rawkernel()
def _sweep(
    keys: Array, marks: Array, n_genes: Any, n_classes: Any, wins: Array, seen: Array, signs: Array
) -> None:
    """A thread owns the entries of its gene and class in every output, so nothing is contended.

    The atomic only spares it the wait for a read. Stored zeros are skipped, and so count as implicit ones.
    """
    gene = thread_number() // n_classes
    own = np.int32(thread_number() - gene * n_classes)
    if gene >= n_genes:
        return
    for side in range(2):  # The negative values come first, and then the positive ones.
        start = marks[2 * side, gene]
        stop = marks[2 * side + 1, gene]
        counted = start
        for at in range(start, stop + 1):
            # The count catches up with every value that is less than this one, and at the end with all.
            while counted < at and (at == stop or keys[counted] >> CLASS_BITS < keys[at] >> CLASS_BITS):
                cell = np.int32(keys[counted] & _CELL)
                if cell % n_classes == own:
                    seen[gene, cell] += 1
                    signs[gene, cell] += 2 * side - 1
                counted += 1
            if at < stop:
                cell = np.int32(keys[at] & _CELL)
                below = seen[gene, cell - cell % n_classes + own]
                jit.atomic_add(wins, (gene, cell, own), np.float64(below))
