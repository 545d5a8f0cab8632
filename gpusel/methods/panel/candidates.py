"""Orders the genes by their best rank in any pair of classes. The search looks only at the first of them."""

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.methods.panel.moments import ClassMoments, typical
from gpusel.types import Mask, Positions
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.threads import parallel, spans

_PAIRS = 2000
"""Past this many pairs, each class is ranked only against the classes nearest to it."""
_FEWEST_NEIGHBOURS = 4
_RANKS = 12_000
"""The pairs share this many ranks. Genes that get none follow, by their spread over all classes."""
_FEWEST_RANKS = 48
_BROAD = 100
"""The genes with the widest spread count as first in a pair, as a small panel needs genes that serve many."""
_HOST_PIECE, _DEVICE_PIECE = 2**17, 2**24
"""How many scores are computed at a time."""


def candidate_order(moments: ClassMoments, compared: Mask, genes: Positions, backend: Backend) -> Positions:
    """`genes`, best first. `compared` (classes, classes) marks the pairs that are to be told apart."""
    if not len(genes):
        return genes
    xp = backend.xp
    at = xp.asarray(genes)
    pooled = moments.pooled()[at]
    steady = pooled / 2 + typical(to_host(pooled)) / 5
    # Scores are compared in float32, which hides how the sums were cut into blocks.
    means = (moments.means[:, at] / xp.sqrt(steady)).astype(np.float32)
    noise = ((moments.variances[:, at] / steady + 1) / 2).astype(np.float32)
    wide = means.astype(np.float64)
    spread = to_host((wide * wide).sum(axis=0) / noise.sum(axis=0, dtype=np.float64)).astype(np.float32)
    first, second = _ranked_pairs(wide, compared)
    depth = min(max(_RANKS // len(first), _FEWEST_RANKS), len(genes))

    def ranks_in(pairs: slice) -> tuple[Positions, Array]:
        a, b = xp.asarray(first[pairs]), xp.asarray(second[pairs])
        scores = means[a] - means[b]
        scores *= scores
        scores /= noise[a] + noise[b]
        return _leading(scores, depth, backend)

    pieces = spans(len(first), (_DEVICE_PIECE if backend.on_gpu else _HOST_PIECE) // len(genes))
    best = np.full(len(genes), np.inf)
    for places, ranks in parallel(ranks_in, pieces, 1 if backend.on_gpu else backend.threads):
        np.minimum.at(best, places, ranks)
    if compared.sum() > 2 * len(compared):
        best[np.argsort(-spread, kind="stable")[:_BROAD]] = 0
    return genes[np.lexsort((-spread, best))]


def _ranked_pairs(means: Array, compared: Mask) -> tuple[Positions, Positions]:
    """The two classes of each pair that ranks the genes. `means` (classes, genes) is standardised."""
    if compared.sum() > 2 * _PAIRS:
        products = to_host(means @ means.T)
        lengths = np.diag(products)
        distances = np.where(compared, lengths[:, None] + lengths - 2 * products, np.inf).astype(np.float32)
        count = max(_PAIRS // len(compared), _FEWEST_NEIGHBOURS)
        near = np.zeros_like(compared)
        np.put_along_axis(near, np.argsort(distances, axis=1, kind="stable")[:, :count], True, axis=1)
        compared = compared & (near | near.T)
    first, second = np.nonzero(np.triu(compared))
    return first, second


def _leading(scores: Array, depth: int, backend: Backend) -> tuple[Positions, Array]:
    """The columns of the best `depth` scores in each row of a (pairs, genes) table, and their ranks from 0.

    Each rank has a fraction added that grows with the row's best score, so that hard pairs win ties.
    """
    xp, n_genes = backend.xp, scores.shape[1]
    floors = xp.sort(scores, axis=1)[:, n_genes - depth]
    found = xp.flatnonzero((scores >= floors[:, None]) & (scores > 0))
    values, (rows, columns) = to_host(scores.ravel()[found]), np.divmod(to_host(found), n_genes)
    order = np.lexsort((-values, rows))
    starts = np.searchsorted(rows, rows)
    best = values[order][starts].astype(np.float64)
    return columns[order], np.arange(len(rows)) - starts + best / (1 + best)
