"""The p-values of the moderated t, with the guards that keep noise from looking significant."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusel.statistics import pvalues
from gpusel.statistics.linear import LinearModel
from gpusel.statistics.moderated import Moderated, moderated
from gpusel.types import Floats, Mask, Positions

_CELLS = 100
"""A matrix of at least this many samples that is mostly zeros is taken for single cells."""
_WORTH_CHECKING = 0.1
"""A larger p-value calls nothing significant, so the slower test of the detections is spared."""
_SELDOM = 0.25
"""The share of the cells under which a gene counts as seldom seen."""
_SMALL_SIDE = 3
"""Student's t bears skewed values well until a side has only one in this many of all the samples."""


class Test(ABC):
    """A dataclass of statistics from which the p-values can be worked out later, on the host."""

    name: str

    @abstractmethod
    def p_values(self, code: int) -> Floats:
        """One class's two-sided p-value for every gene, or NaN if the class cannot have one."""


@dataclass(frozen=True)
class ModeratedTest(Test):
    model: LinearModel
    logged: bool
    """Whether the values are logarithms."""
    known: Moderated | None = None
    name = "moderated_t"

    @cached_property
    def _found(self) -> Moderated:
        return self.known or moderated(self.model)

    def p_values(self, code: int) -> Floats:
        stats = self.model.stats
        if self.model.freedom < 1:
            return np.full(len(stats.span), np.nan)
        t, (size, other) = self._found.t[code], stats.side_sizes(code)
        if _SMALL_SIDE * min(size, other) > stats.n or not len(self._skewed):
            p = pvalues.student(t, self._found.freedom)
        else:
            p = self._by_own_variances(code, size, other)
        return self._held_to_detections(p, t > 0, code, size, size + other) if self._of_cells else p

    @cached_property
    def _skewed(self) -> Positions:
        """The genes that are far from normal: all that are unlogged, and those that are mostly zeros."""
        stats = self.model.stats
        return np.flatnonzero((not self.logged) | ((stats.detected < stats.n / 2) & (stats.low >= 0)))

    @cached_property
    def _deviations(self) -> Floats:
        """Each class's share of a skewed gene's squared deviations from the class means, (classes, skewed)."""
        stats = self.model.stats.boosted()
        sums, squares = (table.take(self._skewed, axis=1) for table in (stats.sums, stats.squares))
        squares = np.maximum(squares - sums * (sums / stats.sizes), 0)
        total = squares.sum(axis=0)
        # A gene that is constant within every class has nothing to share out, and keeps the pooled variance.
        return np.where(total > 0, squares / np.where(total > 0, total, 1), (stats.sizes - 1) / self._within)

    @property
    def _within(self) -> int:
        """The degrees of freedom within the classes."""
        return self.model.stats.n - len(self.model.stats.sizes)

    def _by_own_variances(self, code: int, size: float, other: float) -> Floats:
        """One outlier in a small class lifts its mean far more than the pooled variance, which gives a huge t.

        So a skewed gene's standard error is at least Welch's, in which each side has its own variance, and
        its degrees of freedom are at most Welch's plus those of the prior.
        """
        found, genes, reference = self._found, self._skewed, self.model.stats.contrast.reference
        own_freedom = max(size - 1, 1)
        other_freedom = max(self._within - (size - 1) if reference is None else other - 1, 1)
        other_share = 1 - self._deviations[code] if reference is None else self._deviations[reference]
        inside = self._deviations[code] / (own_freedom * size)
        welch = np.maximum(inside + other_share / (other_freedom * other), 1e-300)
        share = inside / welch
        welch_freedom = 1 / (share**2 / own_freedom + (1 - share) ** 2 / other_freedom)

        t, freedom = found.t[code].copy(), np.full(found.t.shape[1], found.freedom)
        t[genes] /= np.sqrt(np.maximum(welch * (self._within / (1 / size + 1 / other)), 1))
        freedom[genes] = np.minimum(welch_freedom + found.prior_freedom, found.freedom)
        p = pvalues.student(t, freedom)
        if min(size, other) == 1:  # It has no variance of its own, and is the most extreme sample once in n.
            p[genes] = np.maximum(p[genes], 1 / (size + other))
        return p

    @cached_property
    def _of_cells(self) -> bool:
        stats, varying = self.model.stats, self.model.stats.span > 0
        return bool(stats.n >= _CELLS and stats.detected[varying].sum() < stats.n * varying.sum() / 2)

    def _held_to_detections(self, p: Floats, up: Mask, code: int, size: float, both: float) -> Floats:
        """A seldom seen gene gets no smaller a p-value than the chance of its detections.

        That is the chance that so many of the cells that show it lie on the higher side. The class has `size`
        cells, and `both` counts those of the other side too.
        """
        from scipy.special import bdtrc

        stats = self.model.stats
        own, reference = stats.nonzero[code], stats.contrast.reference
        seen = stats.detected if reference is None else own + stats.nonzero[reference]
        genes = np.flatnonzero((p < _WORTH_CHECKING) & (seen < _SELDOM * both) & (stats.low >= 0))
        higher = np.where(up[genes], own[genes], seen[genes] - own[genes])
        chance = np.where(up[genes], size / both, 1 - size / both)
        p[genes] = np.maximum(p[genes], np.minimum(2 * bdtrc(higher - 1, seen[genes], chance), 1))
        return p
