"""How many values of each class are at or above each of a gene's edges."""

import numpy as np

from gpusel_kernels.arrays import Array, comparison_type, round_up
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.groups import Groups
from gpusel_kernels.numpy.pieces import Entries, column_counts, walk_dense, walk_sparse
from gpusel_kernels.threads import spans

_EDGES = 4
"""How many edges a dense piece meets in one operation. Between operations, threads queue for the GIL."""


def count(
    block: Block, groups: Groups, edges: Array, scale: Array | None, above: Array, threads: int
) -> None:
    edges = round_up(edges, comparison_type(block.dtype) if scale is None else np.float64)

    def add_rows(values: Array, code: int, genes: slice) -> None:
        for some in spans(len(edges), _EDGES):
            above[some, code, genes] += column_counts(values >= edges[some, None, genes])

    def add_entries(entries: Entries) -> None:
        for counts, edge in zip(above, edges[:, entries.window[1]], strict=True):
            limits = edge.take(entries.genes)
            hits = entries.values >= limits
            if (edge <= 0).any():
                changes = hits.view(np.int8) - (limits <= 0).view(np.int8)
                entries.add(counts, entries.slots, changes)
            else:
                entries.add(counts, entries.slots.compress(hits))

    if isinstance(block, Sparse):
        walk_sparse(add_entries, block, groups, scale, threads)
    else:
        walk_dense(add_rows, block, groups, scale, threads)
