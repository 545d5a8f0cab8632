"""How large and how sure each class's difference is: fold changes, shares detected, p-values and FDRs."""

from dataclasses import dataclass
from functools import cached_property
from operator import sub
from typing import Any

import numpy as np

from gpusel.checks import number
from gpusel.statistics import pvalues
from gpusel.statistics.by_class import NEGLIGIBLE, Statistics, on_host
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.significance import ModeratedTest, Test
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, all_to_host, namespace
from gpusel_kernels.threads import parallel, worthwhile

SIGNIFICANT = 0.05
"""The FDR under which the commands and the report call a gene significant."""
_DIRECTIONS = np.array(["down", "none", "up"])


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
            test = test or ModeratedTest(model, prepared.log_base() is not None)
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
