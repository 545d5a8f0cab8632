"""The flavours `seurat` (Satija et al. 2015) and `cell_ranger` (Zheng et al. 2017).

A gene's dispersion is its variance over its mean. It is standardised among the genes with a similar mean.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from gpusel.methods.variable.moments import BatchMoments
from gpusel.types import Floats, Mask, Positions

if TYPE_CHECKING:
    import pandas as pd

DispersionFlavor: TypeAlias = Literal["seurat", "cell_ranger"]

N_BINS = 20
_LEAST_MEAN = 1e-12
"""Stands for a mean of 0, as in scanpy."""
_MAD_OF_NORMAL = NormalDist().inv_cdf(0.75)
_PERCENTILES = np.arange(10, 101, 5)
"""The edges of the bins of `cell_ranger`."""


class Cutoffs(NamedTuple):
    """Open bounds on a variable gene's mean and standardised dispersion."""

    min_mean: float = 0.0125
    max_mean: float = 3
    min_disp: float = 0.5
    max_disp: float = np.inf

    def passed(self, means: Floats, scores: Floats) -> Mask:
        """A score of NaN counts as 0."""
        scores = np.nan_to_num(scores)
        return (
            (self.min_mean < means)
            & (means < self.max_mean)
            & (self.min_disp < scores)
            & (scores < self.max_disp)
        )


@dataclass(frozen=True)
class Dispersions:
    """Arrays of shape (batches, genes). They are 0 where a gene takes no part in a batch."""

    means: Floats
    dispersions: Floats
    scores: Floats
    """The standardised dispersions, which are NaN where they are not defined."""
    taking_part: Mask
    bins: "pd.Categorical"
    """The bin of each gene in the last batch."""

    @classmethod
    def of(
        cls, moments: BatchMoments, flavor: DispersionFlavor, expressed_only: bool, n_bins: int = N_BINS
    ) -> "Dispersions":
        """For `seurat` the moments are those of the unlogged values, and the results are logged again."""
        import pandas as pd

        taking_part = moments.expressed | (not expressed_only)
        means = np.where(moments.totals == 0, _LEAST_MEAN, moments.means)
        dispersions = moments.variances / means
        if flavor == "seurat":
            with np.errstate(divide="ignore", invalid="ignore"):
                means, dispersions = np.log1p(means), np.where(dispersions > 0, np.log(dispersions), np.nan)
        scores, bins = np.zeros_like(means), pd.Categorical([])
        for batch in np.flatnonzero(taking_part.any(axis=1)):
            own = taking_part[batch]
            bins = _bins(means[batch, own], flavor, n_bins)
            scores[batch, own] = _standardised(dispersions[batch, own], bins.codes, flavor)
        codes = np.full(means.shape[1], -1)
        codes[taking_part[-1]] = bins.codes if taking_part[-1].any() else -1
        bins = pd.Categorical.from_codes(codes, dtype=bins.dtype)
        return cls(means * taking_part, np.where(taking_part, dispersions, 0), scores, taking_part, bins)

    def take(self, genes: Positions) -> "Dispersions":
        means, dispersions, scores = (
            table[:, genes] for table in (self.means, self.dispersions, self.scores)
        )
        return Dispersions(means, dispersions, scores, self.taking_part[:, genes], self.bins[genes])

    def averages(self) -> dict[str, Floats]:
        """scanpy's three columns: the means over the batches, which skip NaN."""
        tables = {"means": self.means, "dispersions": self.dispersions, "dispersions_norm": self.scores}
        return {name: _mean_over_batches(table) for name, table in tables.items()}

    def chosen(self, rule: int | Cutoffs) -> Mask:
        """The genes of each batch that pass the cut-offs, or that score at least as high as its `rule`-th best."""
        if isinstance(rule, Cutoffs):
            return rule.passed(self.means, self.scores) & self.taking_part
        scored = self.taking_part & ~np.isnan(self.scores)
        scores = np.where(scored, self.scores, -np.inf)
        place = max(scores.shape[1] - rule, 0)
        return scored & (scores >= np.partition(scores, place, axis=1)[:, [place]])

    def order(self, n_top_genes: int) -> Positions:
        """All genes, by the number of batches that choose them, and then by their mean score."""
        return np.lexsort((-_mean_over_batches(self.scores), -self.chosen(n_top_genes).sum(axis=0)))


def _mean_over_batches(table: Floats) -> Floats:
    with np.errstate(invalid="ignore"):  # A gene that is NaN in every batch stays NaN.
        return np.nansum(table, axis=0) / (~np.isnan(table)).sum(axis=0)


def _bins(means: Floats, flavor: DispersionFlavor, n_bins: int) -> "pd.Categorical":
    """Bins of equal width for `seurat`, and of equal counts for `cell_ranger`."""
    import pandas as pd

    if flavor == "seurat":
        return pd.cut(means, n_bins)
    return pd.cut(means, np.unique([-np.inf, *np.percentile(means, _PERCENTILES), np.inf]))


def _standardised(dispersions: Floats, bins: Positions, flavor: DispersionFlavor) -> Floats:
    """By each bin's mean and standard deviation or, for `cell_ranger`, its median and median absolute deviation."""
    import pandas as pd

    values = pd.Series(dispersions)
    in_bins = values.groupby(bins, sort=False)
    if flavor == "cell_ranger":
        excess = values - in_bins.transform("median")
        return (
            excess / (excess.abs().groupby(bins, sort=False).transform("median") / _MAD_OF_NORMAL)
        ).to_numpy()
    deviations = in_bins.transform("std")
    scores = (values - in_bins.transform("mean")) / deviations
    alone = deviations.isna() & values.notna()
    return scores.mask(alone, 1.0).to_numpy()  # A gene alone in its bin scores 1, as in scanpy.
