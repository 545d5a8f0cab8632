"""Hong and Cho's naive Bayes over the regions of each gene's range."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from gpusel.statistics.by_class import Need, region_edges
from gpusel.statistics.prepared import Prepared
from gpusel_kernels.arrays import Array, beside, namespace, to_host

_GRID = 2.0**34
"""Log likelihoods are multiples of its inverse, so they add up exactly in any order, on any backend."""


@dataclass(frozen=True)
class Bayes:
    """A fitted classifier. Arrays are on the host, and their first axis is its genes."""

    columns: Array
    """Where the genes are in the matrix, in rising order. None of them was constant in training."""
    edges: Array
    """(genes, regions - 1)."""
    counts: Array
    """(genes, classes, regions)."""
    fills: Array
    """What takes the place of NaN."""
    sizes: Array
    """(classes,): the training samples."""
    alpha: float

    def only(self, genes: Array, columns: Array | None = None) -> "Bayes":
        """The classifier on some of its genes (by position among them), perhaps found at other `columns`."""
        columns = self.columns[genes] if columns is None else columns
        genes = genes[np.argsort(columns)]
        parts = {name: getattr(self, name)[genes] for name in ("edges", "counts", "fills")}
        return replace(self, columns=np.sort(columns), **parts)

    @property
    def n_terms(self) -> int:
        return len(self.sizes) * (1 if self.alpha else 2)

    def terms(self) -> Array:
        """(regions, genes, n_terms): what a value adds to its sample's sums.

        With alpha = 0 an empty region is a factor of zero. Those factors are counted apart from the others.
        """
        counts = self.counts.transpose(2, 0, 1)
        tops = counts + self.alpha if self.alpha else np.maximum(counts, 1)
        logs = np.rint((np.log(tops) - np.log(self.sizes + len(counts) * self.alpha)) * _GRID) / _GRID
        return np.ascontiguousarray(logs if self.alpha else np.concatenate([logs, counts == 0], axis=2))

    def log_joint(self, sums: Array) -> Array:
        """(samples, classes), from each sample's sum of `terms`.

        With alpha = 0 the classes with the fewest zero factors share the probability, as in the limit.
        """
        logs, zeros = np.split(sums, [len(self.sizes)], axis=1)
        joint = logs + np.log(self.sizes / self.sizes.sum())
        return joint if self.alpha else np.where(zeros == zeros.min(axis=1, keepdims=True), joint, -np.inf)


def log_posterior(joint: Array) -> Array:
    joint = joint - joint.max(axis=1, keepdims=True)
    return joint - np.log(np.exp(joint).sum(axis=1, keepdims=True))


def smoothing(alpha: float | None, n_regions: int) -> float:
    """Check `alpha`, and resolve its default."""
    if alpha is None:
        return 1 / n_regions
    if isinstance(alpha, bool) or not isinstance(alpha, Real):
        raise TypeError(f"alpha must be a number, not {alpha!r}.")
    if not 0 <= float(alpha) <= 1e100:
        raise ValueError(f"alpha must be a finite number of at least 0, not {alpha!r}.")
    return float(alpha)


def fit_bayes(prepared: Prepared, genes: Array, n_regions: int, alpha: float) -> Bayes:
    """Read the classifier for these genes off the region counts of all training samples."""
    stats = prepared.redesigned(replace(prepared.design, reference=None)).statistics(Need.REGIONS, n_regions)
    assert stats.above is not None
    columns = np.unique(genes)
    columns = columns[prepared.varying[columns]]
    with beside(stats.above):
        above = to_host(stats.above.take(namespace(stats.above).asarray(columns), axis=2)).T
    sizes = prepared.groups.sizes
    everyone = np.broadcast_to(sizes[:, None], (*above.shape[:2], 1))
    counts = -np.diff(above, axis=2, prepend=everyone, append=0)
    edges = region_edges(prepared.low[columns], prepared.high[columns], counts.shape[2]).T
    return Bayes(columns, edges, counts, prepared.means()[columns], sizes, alpha)
