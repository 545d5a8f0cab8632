"""How large and how sure each class's difference is: fold changes, shares detected, p-values and FDRs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from operator import sub
from typing import Any

import numpy as np

from gpusel.checks import number
from gpusel.statistics import pvalues
from gpusel.statistics.by_class import NEGLIGIBLE, Statistics, on_host
from gpusel.statistics.linear import LinearModel
from gpusel.statistics.moderated import Moderated, moderated
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, all_to_host, namespace
from gpusel_kernels.threads import parallel, worthwhile

SIGNIFICANT = 0.05
"""The FDR under which the commands and the report call a gene significant."""
_DIRECTIONS = np.array(["down", "none", "up"])
_CELLS = 100
"""A matrix of at least this many samples that is mostly zeros is taken for single cells."""
_WORTH_CHECKING = 0.1
"""A larger p-value calls nothing significant, so the slower test of the detections is spared."""
_SELDOM = 0.25
"""The share of the cells under which a gene counts as seldom seen."""


@dataclass(frozen=True)
class Filters:
    """What a gene must show in a class to be picked for it. None lets every gene through."""

    max_fdr: float | None = None
    min_log2_fold_change: float | None = None
    min_detected: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            number(name, value, 0, np.inf if name == "min_log2_fold_change" else 1)

    @property
    def given(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if value is not None}


class Test(ABC):
    """A dataclass of statistics from which the p-values can be worked out later, on the host."""

    name: str

    @abstractmethod
    def p_values(self, code: int) -> Floats:
        """One class's two-sided p-value for every gene, or NaN if the class cannot have one."""


@dataclass(frozen=True)
class ModeratedTest(Test):
    model: LinearModel
    known: Moderated | None = None
    name = "moderated_t"

    @cached_property
    def _found(self) -> Moderated:
        return self.known or moderated(self.model)

    def p_values(self, code: int) -> Floats:
        if self.model.freedom < 1:
            return np.full(len(self.model.stats.span), np.nan)
        t = self._found.t[code]
        p = pvalues.student(t, self._found.freedom)
        return self._held_to_detections(p, t, code) if self._of_cells else p

    @cached_property
    def _of_cells(self) -> bool:
        stats, varying = self.model.stats, self.model.stats.span > 0
        return bool(stats.n >= _CELLS and stats.detected[varying].sum() < stats.n * varying.sum() / 2)

    def _held_to_detections(self, p: Floats, t: Floats, code: int) -> Floats:
        """A gene seen in few cells is far from normal: one cell of a small class gives it a huge t.

        So a seldom seen gene gets no smaller a p-value than the chance that so many of the cells that show it
        lie on the higher side.
        """
        from scipy.special import bdtrc

        stats, reference = self.model.stats, self.model.stats.contrast.reference
        own, size = stats.nonzero[code], stats.sizes[code, 0]
        seen, both = stats.detected, stats.n
        if reference is not None:
            seen, both = own + stats.nonzero[reference], size + stats.sizes[reference, 0]
        genes = np.flatnonzero((p < _WORTH_CHECKING) & (seen < _SELDOM * both) & (stats.low >= 0))
        up = t[genes] > 0
        higher = np.where(up, own[genes], seen[genes] - own[genes])
        chance = np.where(up, size / both, 1 - size / both)
        p[genes] = np.maximum(p[genes], np.minimum(2 * bdtrc(higher - 1, seen[genes], chance), 1))
        return p


@dataclass(frozen=True)
class Evidence:
    """Holds statistics, and never X. Nothing is worked out until a table or a filter asks for it."""

    stats: Statistics
    """The moments of all samples, under the design's contrast."""
    test: Test
    log_base: float | None
    """The base of the logarithms that were scored, or None if the values are not logarithms."""
    adjusted: Array | None = None
    """With batches or covariates: each class's difference in means after them, of shape (classes, genes)."""
    threads: int = 1

    @classmethod
    def of(cls, prepared: Prepared, test: Test | None = None, adjusted: Array | None = None) -> "Evidence":
        """For a method with no test of its own, the test is `moderated_t` on the same design."""
        if test is None or isinstance(test, ModeratedTest):
            model = prepared.linear_model()
            test = test or ModeratedTest(model)
            if adjusted is None and model.effects is not None:
                adjusted = prepared.held("differences", model.differences)
        return cls(prepared.statistics(), test, prepared.log_base(), adjusted, prepared.backend.threads)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self._host, name) for name in self.__dataclass_fields__}

    @cached_property
    def _host(self) -> "Evidence":
        return on_host(self)

    def gaps(self, codes: Array, genes: Array) -> Array:
        """The class mean less the mean of what it is compared with, at these classes and genes.

        The two index arrays are on the backend's side, and broadcast. Rounding error reads as 0.
        """
        gap = (
            sub(*self._shifted_means(codes, genes)) if self.adjusted is None else self.adjusted[codes, genes]
        )
        span = self.stats.span[genes]
        return gap * ((abs(gap) >= NEGLIGIBLE * span) & (span > 0))

    def _shifted_means(self, codes: Array, genes: Array) -> tuple[Array, Array]:
        stats, reference = self.stats, self.stats.contrast.reference
        inside, outside = stats.contrast.sides_at(stats.sums, stats.total, codes, genes)
        sizes = stats.sizes[:, 0][codes]
        return inside / sizes, outside / (stats.n - sizes if reference is None else stats.sizes[reference])

    def means(self, codes: Positions, genes: Positions) -> dict[str, Array]:
        """The direction and the two means of some classes and genes, as columns of a table on the host."""
        stats, xp = self.stats, namespace(self.stats.sums)
        at = xp.asarray(codes), xp.asarray(genes)
        shift, seen = stats.shift[at[1]], stats.contrast.sides_at(stats.nonzero, stats.detected, *at)
        # A side with only zeros has a mean of exactly 0, whatever the shift leaves of it.
        means = [
            (mean + shift) * (n > 0) + 0.0 for mean, n in zip(self._shifted_means(*at), seen, strict=True)
        ]
        gap, inside, outside = all_to_host(self.gaps(*at), *means)
        direction = _DIRECTIONS[np.sign(gap).astype(int) + 1]
        return {"direction": direction, "mean_in_class": inside, "mean_in_rest": outside}

    @cached_property
    def _sides(self) -> dict[str, Floats]:
        """The fold changes and the shares detected, each of shape (classes, genes)."""
        own = self._host
        stats = own.stats
        (inside, outside), others = stats.means(), stats.contrast.other(stats.sizes)
        if own.adjusted is not None:  # The two sides lie that far apart, about the mean of both.
            share = stats.sizes / (stats.sizes + others)
            centre = share * inside + (1 - share) * outside
            sides = centre + (1 - share) * own.adjusted, centre - share * own.adjusted
            inside, outside = (np.where(np.abs(side) < NEGLIGIBLE * stats.span, 0, side) for side in sides)
        if self.log_base is None:
            change = _log2_ratio(inside, outside, stats.sizes, others)
        else:
            change = (inside - outside) * np.log2(self.log_base)
        shares = (np.broadcast_to(share, change.shape) for share in stats.shares_detected())
        names = "log2_fold_change", "detected_in_class", "detected_in_rest"
        return dict(zip(names, (np.where(stats.span > 0, change, 0), *shares), strict=True))

    @cached_property
    def _tests(self) -> dict[str, Floats]:
        """The p-values and FDRs, each of shape (classes, genes). Constant genes are not tested, and get 1."""
        own = self._host
        tested, (p, fdr) = own.stats.span > 0, np.ones((2, *own.stats.sums.shape))

        def run(code: int) -> None:
            p[code, tested] = own.test.p_values(code)[tested]
            fdr[code, tested] = pvalues.benjamini_hochberg(p[code, tested])

        codes = [code for code in range(len(p)) if code != own.stats.contrast.reference]
        run(codes[0])  # The first class works out what all of them share.
        parallel(run, codes[1:], worthwhile(self.threads, p.size))
        # Each class has its own chance of a false hit, so among many classes noise would often give one. If
        # Simes's test of all p-values together finds nothing, then no FDR is under its p-value.
        n_tests = len(codes) * int(tested.sum())
        mirrored = len(p) == 2  # Two classes make one comparison.
        if not mirrored and (fdr < SIGNIFICANT).any() and not (p < SIGNIFICANT / n_tests).any():
            together = p[codes][:, tested]
            joint = pvalues.benjamini_hochberg(together[~np.isnan(together)]).min()
            fdr = np.maximum(fdr, joint * (joint >= SIGNIFICANT))
        return {"p_value": p, "fdr": fdr}

    def tables(self) -> dict[str, Floats]:
        """The five columns of effect size and significance, each of shape (classes, genes) and on the host."""
        return self._sides | self._tests

    def significant(self) -> int:
        """How many genes have an FDR under 0.05 in some class."""
        return int((self._tests["fdr"] < SIGNIFICANT).any(axis=0).sum())

    def passing(self, filters: Filters, toward: int) -> Mask | None:
        """Which genes pass the filters in each class, or None without filters.

        With `toward` at 1 or -1, a gene must also go up, or down.
        """
        if not filters.given:
            return None
        change, inside, outside = self._sides.values()
        passing = (self._host.stats.span > 0) & (
            change * toward > 0 if toward else np.ones(change.shape, bool)
        )
        if filters.max_fdr is not None:
            passing &= self._tests["fdr"] <= filters.max_fdr
        if filters.min_log2_fold_change is not None:
            passing &= np.abs(change) >= filters.min_log2_fold_change
        if filters.min_detected is not None:  # A gene must be detected on the side where it is higher.
            passing &= np.where(change < 0, outside, inside) >= filters.min_detected
        if self.stats.contrast.reference is not None:
            passing[self.stats.contrast.reference] = False
        return passing


def _log2_ratio(inside: Floats, outside: Floats, *sizes: Floats) -> Floats:
    """The fold change between the means of unlogged values.

    So that it is finite, a side of zeros is given half a count in all. A negative mean, as arrays give for an
    absent gene, counts as 1. Where the other mean is under 1, both are scaled down by it.
    """
    top, bottom = (
        np.where(mean > 0, mean, np.minimum(other, 1) / np.where(mean == 0, 2 * size, 1))
        for mean, other, size in zip((inside, outside), (outside, inside), sizes, strict=True)
    )
    with np.errstate(all="ignore"):
        return np.where((inside > 0) | (outside > 0), np.log2(top) - np.log2(bottom), 0)
