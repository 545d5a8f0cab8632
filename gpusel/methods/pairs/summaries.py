"""How batches are weighed for each pair of classes, and how a class's effects against the others are summarised."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.threads import parallel, spans

EFFECTS = ("auc", "cohens_d", "delta_mean", "delta_detected")
SUMMARIES = ("min", "mean", "median", "max")
_HOST_TILE = 2**16
_DEVICE_TILE = 2**23
"""The most entries in one tile of genes x classes x classes."""


def batch_shares(sizes: Positions, least: int = 2) -> Floats:
    """Each batch's share in each pair's effect, of shape (batches, classes, classes), from the sizes of the cells.

    A batch weighs `n_a n_b / (n_a + n_b)` if it has at least `least` samples of the two, and else nothing. A pair's
    shares add up to 1, or are all 0 if no batch compares it.
    """
    own, other = sizes[:, :, None].astype(np.float64), sizes[:, None, :]
    weights = own * other / np.maximum(own + other, 1) * (own + other >= least)
    weights[:, np.eye(sizes.shape[1], dtype=bool)] = 0
    total = weights.sum(axis=0)
    return np.divide(weights, total, out=weights, where=total > 0)


def over_tiles(function: Callable[[slice], None], n_genes: int, entries: int, backend: Backend) -> None:
    """Call a function on tiles of genes, whose temporaries have this many `entries` for each gene."""
    if backend.xp is np:
        parallel(function, spans(n_genes, _HOST_TILE // entries), backend.threads)
    else:
        parallel(function, spans(n_genes, min(_DEVICE_TILE, backend.room() // 256) // entries), 1)


class Summariser:
    """Finds each class's least, mean, median and greatest effect over the classes that it can be compared with."""

    def __init__(self, compared: Mask, xp: Any) -> None:
        """`compared` has shape (classes, classes). A class that is compared with none gets NaN."""
        n_classes, counts = len(compared), compared.sum(axis=1)
        last = np.maximum(counts - 1, 0)
        places = np.arange(n_classes) * n_classes + np.stack([0 * last, last // 2, (last + 1) // 2, last])
        self._places = xp.asarray(places)
        self._averaging = xp.asarray(compared / np.maximum(counts, 1)[:, None])
        self._to_the_end = xp.asarray(np.where(compared, 0, np.inf))
        self._lonely = xp.asarray(np.where(counts > 0, 0, np.nan)[:, None])

    def __call__(self, effects: Array) -> Array:
        """From finite effects (genes, classes, classes), which are overwritten, to (4, classes, genes)."""
        xp = namespace(effects)
        means = (
            np.einsum("gab,ab->ga", effects, self._averaging)
            if xp is np
            else (effects * self._averaging).sum(2)
        )
        effects += self._to_the_end
        effects.sort(axis=2)
        least, lower, upper, most = effects.reshape(len(effects), -1).T[self._places]
        return xp.stack([least, means.T, (lower + upper) / 2, most]) + self._lonely


def summarise_differences(values: Array) -> Array:
    """The summaries (4, classes, genes) of `values[a] - values[b]`, without forming the pairs.

    One sort serves every class, as the others' k-th least value is the k-th or the next of all the values.
    """
    xp, n_others = namespace(values), len(values) - 1
    ordered = xp.sort(values, axis=0)

    def against(k: int) -> Array:
        return values - xp.where(values <= ordered[k], ordered[k + 1], ordered[k])

    mean = (values - values.mean(axis=0)) * (len(values) / n_others)
    least, most = against(n_others - 1), against(0)
    median = (against((n_others - 1) // 2) + against(n_others // 2)) / 2
    return xp.stack([least, xp.minimum(xp.maximum(mean, least), most), median, most])
