"""How large and how sure each class's difference is: fold changes, shares detected, p-values and FDRs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.checks import number
from gpusel.statistics import pvalues
from gpusel.statistics.by_class import NEGLIGIBLE, Statistics, on_host
from gpusel.statistics.linear import LinearModel
from gpusel.statistics.moderated import Moderated, moderated
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, namespace, to_host
from gpusel_kernels.threads import parallel, worthwhile

SIGNIFICANT = 0.05
"""The FDR under which the commands and the report call a gene significant."""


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
        return pvalues.student(self._found.t[code], self._found.freedom)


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

    @cached_property
    def _other_sums(self) -> Array:
        """For each gene, the sum over all samples or, against a reference, over those of the reference."""
        stats = self.stats
        return (
            stats.sums.sum(axis=0)
            if stats.contrast.reference is None
            else stats.sums[stats.contrast.reference]
        )

    def gaps(self, codes: Array, genes: Array) -> Array:
        """The class mean less the mean of what it is compared with, at these classes and genes.

        The two index arrays are on the backend's side, and broadcast. Rounding error reads as 0.
        """
        span = self.stats.span[genes]
        if self.adjusted is None:
            inside, outside = self._shifted_means(codes, genes)
            gap = inside - outside
        else:
            gap = self.adjusted[codes, genes]
        return gap * ((abs(gap) >= NEGLIGIBLE * span) & (span > 0))

    def _shifted_means(self, codes: Array, genes: Array) -> tuple[Array, Array]:
        stats, reference = self.stats, self.stats.contrast.reference
        sums, sizes, others = stats.sums[codes, genes], stats.sizes[:, 0][codes], self._other_sums[genes]
        outside = (
            (others - sums) / (stats.n - sizes) if reference is None else others / stats.sizes[reference]
        )
        return sums / sizes, outside

    def means(self, codes: Positions, genes: Positions) -> dict[str, Array]:
        """The direction and the two means of some classes and genes, as columns of a table on the host."""
        stats, xp = self.stats, namespace(self.stats.sums)
        at = xp.asarray(codes), xp.asarray(genes)
        counts = stats.nonzero[:, at[1]]
        own = stats.nonzero[at]
        others = (
            counts.sum(axis=0) - own if stats.contrast.reference is None else counts[stats.contrast.reference]
        )
        # A side with only zeros has a mean of exactly 0, whatever the shift leaves of it.
        sides = zip(self._shifted_means(*at), (own, others), strict=True)
        means = [(mean + stats.shift[at[1]]) * (count > 0) + 0.0 for mean, count in sides]
        gap, inside, outside = to_host(xp.stack([self.gaps(*at), *means]))
        direction = np.array(["down", "none", "up"])[np.sign(gap).astype(int) + 1]
        return {"direction": direction, "mean_in_class": inside, "mean_in_rest": outside}

    @cached_property
    def _sides(self) -> dict[str, Floats]:
        """The fold changes and the shares detected, each of shape (classes, genes)."""
        own = self._host
        stats, test = own.stats, own.test
        inside, outside = stats.means()
        # The fold change that stands beside a moderated t is that of its own contrast, as in limma.
        if isinstance(test, ModeratedTest) and test.known is not None:
            outside = inside - test.model.differences()
        elif own.adjusted is not None:
            outside = inside - own.adjusted
        outside = np.where(np.abs(outside) < NEGLIGIBLE * stats.span, 0, outside)
        if self.log_base is None:
            change = _log2_ratio(inside, outside, stats.sizes, stats.contrast.other(stats.sizes))
        else:
            change = (inside - outside) * np.log2(self.log_base)
        shares = (np.broadcast_to(share, change.shape) for share in stats.sides(stats.nonzero))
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
    """The fold change between means of unlogged values. It is NaN where a mean is negative.

    A side with only zeros is given half a count in all, so that the ratio is finite. Where the values are
    not counts, that is capped at the other mean over twice the side's size.
    """
    pairs = zip((inside, outside), (outside, inside), sizes, strict=True)
    top, bottom = (
        np.where(mean == 0, np.minimum(other, 1) / (2 * size), mean) for mean, other, size in pairs
    )
    with np.errstate(all="ignore"):
        return np.where(inside == outside, 0, np.log2(top) - np.log2(bottom))
