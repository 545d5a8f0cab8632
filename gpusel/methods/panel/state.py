"""What is left of each candidate once the genes picked so far are known.

Picking a gene is one step of a pivoted Cholesky factorisation of the candidates' covariance. It regresses
that gene out of every other candidate's class means and variance. All arrays are on the host.
"""

from dataclasses import dataclass

import numpy as np

from gpusel.methods.panel.confusion import Confusion
from gpusel.methods.panel.moments import ClassMoments, class_weights, typical
from gpusel.methods.panel.residuals import Residuals
from gpusel.types import Floats, Positions

_RIDGE = 0.5
"""This share of the candidates' median variance is added to each, so that faint genes do not win by luck."""
_PRIOR_SAMPLES = 30
"""A class's variance is drawn toward the pooled variance as if that came from this many more samples."""
_OWN_VARIANCE = 0.85
"""The weight of a pair's own variance against the pooled one. It favours genes that are quiet in that pair."""
_MOST_TRUST, _HALF_TRUST = 0.7, 80
"""Correlations are multiplied by at most the first number, and by half of it with this many samples."""
_COPY = 0.15
"""Two genes are near copies if they differ by under this share of what their own noise would give."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Candidates:
    """Each gene is in units of its pooled standard deviation, the ridge included."""

    means: Floats
    """Of shape (classes, candidates)."""
    noise: Floats
    """Of shape (classes, candidates). The sum of two rows is the variance that counts for that pair."""
    deviations: Floats
    """Each gene's standard deviation within the classes, without the ridge."""
    correlation: Floats
    weights: Floats
    """Each class's weight in the pooled variance."""
    trust: float

    @classmethod
    def of(cls, moments: ClassMoments, residuals: Residuals, ranked: int) -> "Candidates":
        """The first `ranked` genes set the ridge. Any others are there only because they were included."""
        pooled, sizes = moments.pooled(), moments.sizes[:, None]
        variance = pooled + _RIDGE * typical(pooled[:ranked] if ranked else pooled)
        counts, by_class = sizes, moments.variances
        if residuals.ratios is not None:
            counts, by_class = residuals.counts[:, None].astype(np.float64), pooled * residuals.ratios
        own = (counts * by_class / variance + _PRIOR_SAMPLES) / (counts + _PRIOR_SAMPLES)
        noise = (1 - _OWN_VARIANCE + _OWN_VARIANCE * own) / 2
        trust = _MOST_TRUST * sizes.sum() / (sizes.sum() + _HALF_TRUST)
        means, deviations = moments.means / np.sqrt(variance), np.sqrt(pooled / variance)
        return cls(means, noise, deviations, residuals.correlation, class_weights(moments.sizes), trust)

    def covariance(self, gene: int) -> Floats:
        """One row of the shrunken covariance within the classes. Its diagonal is 1."""
        row = self.trust * self.deviations[gene] * self.deviations * self.correlation[gene]
        row[gene] = 1
        return row


class Panel:
    """The genes picked so far, as positions among the candidates."""

    def __init__(self, candidates: Candidates, confusion: Confusion, capacity: int) -> None:
        self.candidates, self.confusion = candidates, confusion
        self.genes: list[int] = []
        self.means = candidates.means.copy()
        """Of shape (classes, candidates): the class means that the picked genes do not predict."""
        self.variances = np.ones(len(candidates.deviations))
        """The share of each candidate's variance that the picked genes do not predict."""
        self.novelty = np.ones_like(self.variances)
        """1 for most candidates, and down to 0 for a copy of a picked gene."""
        self.separation = np.zeros(confusion.compared.shape)
        self._factor = np.empty((capacity, len(self.variances)))
        self._spreads = np.sqrt(candidates.weights @ candidates.means**2 + candidates.deviations**2)
        self._spreads[self._spreads == 0] = 1

    def standardised(self, genes: Positions) -> Floats:
        """The class means of these candidates given the picked genes, in standard deviations."""
        return self.means[:, genes] * np.sqrt(self.novelty[genes] / self.variances[genes])

    def covariance(self, gene: int) -> Floats:
        """One row of the covariance given the picked genes."""
        factor = self._factor[: len(self.genes)]
        return self.candidates.covariance(gene) - factor[:, gene] @ factor

    def add(self, gene: int) -> None:
        means = self.standardised(np.array([gene]))[:, 0]
        self.separation = self.separation + self.confusion.gain(means, self.candidates.noise[:, gene])
        deviation = np.sqrt(self.variances[gene])
        column = self._factor[len(self.genes)] = self.covariance(gene) / deviation
        self.means -= np.outer(self.means[:, gene] / deviation, column)
        self.variances = np.maximum(self.variances - column * column, _ROUNDING)
        self.novelty = np.minimum(self.novelty, self._novelty_beside(gene))
        self.genes.append(gene)

    def trial(self) -> "Panel":
        """A copy to add genes to. It shares the factor's spare rows, so it is void once this panel grows."""
        other = Panel.__new__(Panel)
        vars(other).update(vars(self), genes=list(self.genes), means=self.means.copy())
        return other

    def _novelty_beside(self, gene: int) -> Floats:
        """Shrunken correlations would let a duplicate pass for a second measurement, so copies are found apart."""
        own = self.candidates
        between = (own.weights * own.means[:, gene]) @ own.means
        within, scale = own.deviations[gene] * own.deviations, self._spreads[gene] * self._spreads
        unlike = 1 - np.abs(between + within * own.correlation[gene]) / scale
        return np.clip((unlike - _ROUNDING) / (_COPY * within / scale + _ROUNDING), 0, 1)
