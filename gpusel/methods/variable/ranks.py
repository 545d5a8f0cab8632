"""Merging the batches of the flavours that take counts, by each gene's ranks."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusel.types import Floats, Positions

TOP_GENES = 2000
"""How many genes are picked by default."""


class BatchRanks(NamedTuple):
    """Arrays of shape (genes,)."""

    n_batches: Positions
    """The number of batches that have the gene among their top genes."""
    median_rank: NDArray[np.float32]
    """Its median rank in those batches, counted from 0, or NaN if there are none."""

    @classmethod
    def of(
        cls, scores: Floats, n_top_genes: int, sort: Literal["stable", "quicksort"] = "stable"
    ) -> "BatchRanks":
        """From scores of shape (batches, genes). "quicksort" breaks ties as scanpy does on the same processor."""
        top = np.argsort(-scores, axis=1, kind=sort)[:, :n_top_genes]
        ranks = np.full(scores.shape, np.nan, dtype=np.float32)
        np.put_along_axis(ranks, top, np.arange(top.shape[1]), axis=1)
        ranks.sort(axis=0)  # NaN goes last.
        counts, genes = np.bincount(top.ravel(), minlength=scores.shape[1]), np.arange(scores.shape[1])
        return cls(counts, (ranks[(counts - 1) // 2, genes] + ranks[counts // 2, genes]) / 2)

    def order(self, rank_first: bool) -> Positions:
        """All genes, by the number of batches and then by the median rank, or the other way round."""
        keys = self.median_rank, -self.n_batches
        return np.lexsort(keys[::-1] if rank_first else keys)
