"""Hong and Cho's naive Bayes over the regions of each gene's range."""

from dataclasses import dataclass, replace

import numpy as np

from gpusel.checks import number
from gpusel.errors import InputError, Name
from gpusel.statistics.by_class import Need, region_edges
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import Array, beside, namespace, to_host

_GRID = 2.0**34
"""Log likelihoods are multiples of its inverse, so they add up exactly in any order, on any backend."""


@dataclass(frozen=True)
class Bayes:
    """A fitted classifier. Arrays are on the host, and their first axis is its genes."""

    columns: Positions
    """Where the genes are in the matrix, in rising order. None of them was constant in training."""
    edges: Floats
    """The inner edges of the regions, of shape (genes, regions - 1)."""
    counts: Positions
    """The training samples in each region, of shape (genes, classes, regions)."""
    fills: Floats
    """What takes the place of NaN."""
    sizes: Positions
    """The training samples of each class."""
    alpha: float

    def only(self, genes: Positions) -> "Bayes":
        """The classifier on some of its genes, by position among them."""
        return replace(
            self, **{name: getattr(self, name)[genes] for name in ("columns", "edges", "counts", "fills")}
        )

    @property
    def n_terms(self) -> int:
        return len(self.sizes) * (1 if self.alpha else 2)

    def terms(self) -> Floats:
        """What a value in each region adds to its sample's sums, of shape (genes, regions, n_terms).

        These are the logarithms of the smoothed counts. With alpha = 0 an empty region is a factor of zero,
        and those factors are counted in a second set of terms.
        """
        counts = self.counts.transpose(0, 2, 1)
        possible = np.arange(counts.max(initial=0) + 1)
        logs = _on_grid(np.log(possible + self.alpha if self.alpha else np.maximum(possible, 1))).take(counts)
        return logs if self.alpha else np.concatenate([logs, counts == 0], axis=2)

    def log_joint(self, sums: Array) -> Array:
        """`log P(class, sample)`, of shape (classes, samples), from the sums of `terms`, on their side.

        With alpha = 0 the classes with the fewest zero factors share the probability, as in the limit.
        """
        (n_genes, n_classes, n_regions), xp = self.counts.shape, namespace(sums)
        denominators = n_genes * _on_grid(np.log(self.sizes + n_regions * self.alpha))
        joint, zeros = sums[:n_classes] - xp.asarray(denominators[:, None]), sums[n_classes:]
        joint += xp.asarray(np.log(self.sizes / self.sizes.sum())[:, None])
        return joint if self.alpha else xp.where(zeros == zeros.min(axis=0), joint, -np.inf)


def _on_grid(logs: Floats) -> Floats:
    return np.rint(logs * _GRID) / _GRID


def smoothing(alpha: float | None, n_regions: int, bayes: bool = True) -> float:
    """Check `alpha`, and resolve its default. `bayes` says whether naive Bayes is the classifier."""
    if alpha is not None and not bayes:
        raise InputError(
            Name("alpha"), " belongs to naive Bayes; leave out either it or ", Name("classifier"), "."
        )
    if alpha is None:
        return 1 / n_regions
    if number("alpha", alpha, 0, np.inf) > 1e100:
        raise InputError(Name("alpha"), f" must be a finite number, not {alpha!r}.")
    return float(alpha)


def fit_bayes(prepared: Prepared, genes: Positions, n_regions: int, alpha: float) -> Bayes:
    """Read the classifier for these genes, in rising order, off the region counts of data with no reference."""
    stats = prepared.statistics(Need.REGIONS, n_regions)
    assert stats.above is not None
    columns, sizes = genes[prepared.varying[genes]], prepared.groups.sizes
    with beside(stats.above):
        above = to_host(stats.above.take(namespace(stats.above).asarray(columns), axis=2))
    counts = np.empty((len(columns), n_regions, len(sizes)), dtype=np.intp)
    counts[:, 0], counts[:, 1:] = sizes, above.transpose(2, 0, 1)
    for region in range(n_regions - 1):
        counts[:, region] -= counts[:, region + 1]
    edges = region_edges(prepared.low[columns], prepared.high[columns], n_regions).T
    return Bayes(columns, edges, counts.transpose(0, 2, 1), prepared.means()[columns], sizes, alpha)
