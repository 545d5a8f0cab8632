"""The quantities that several scores share, each computed at most once for a tile of genes."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.statistics.by_class import Statistics
from gpusel.statistics.collecting import LARGEST
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.protocol import RegionTerm
from gpusel_kernels.regions import region_counts
from gpusel_kernels.tiling import over_genes

Key = TypeVar("Key")
Value = TypeVar("Value")
Sides = tuple[Array, Array]
"""A quantity in each class, and in what the class is compared with. Both broadcast to (classes, genes)."""


class lazy(Generic[Value]):
    """`functools.cached_property` without the lock that makes all threads queue on Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type) -> Value:
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


def ratio(top: Array | float, bottom: Array) -> Array:
    """`top / bottom`, and 0 where `bottom` is."""
    return top / namespace(bottom).where(bottom == 0, np.inf, bottom)


def by_tiles(
    function: Callable[[Statistics], dict[Key, Array]], stats: Statistics, threads: int
) -> dict[Key, Array]:
    """The classes x genes tables that a function gives, computed a tile of genes at a time."""
    tables: dict[Key, Array] = {}

    def run(genes: slice) -> None:
        for key, part in function(stats.genes(genes)).items():
            if part.shape == stats.sums.shape:
                tables[key] = part
                continue
            if key not in tables:  # If two threads get here at once, the first one's array stays.
                tables.setdefault(key, namespace(part).empty(stats.sums.shape, dtype=part.dtype))
            tables[key][:, genes] = part

    over_genes(run, stats.sums, threads)
    return tables


class Terms:
    """What the formulas are written in. "Both" means a class together with what it is compared with.

    The papers' scores use `u = (x - low) / span`, which runs from 0 to 1. The sums are of `x - shift`, so most
    terms are of `v = (x - shift) / span`. That is u plus a constant, and has the same differences and variances.
    """

    def __init__(self, statistics: Statistics, backend: Backend) -> None:
        self._backend, self._contrast = backend, statistics.contrast
        self.stats, self.xp = statistics.boosted(), namespace(statistics.sums)
        self.against_rest = statistics.contrast.reference is None
        self.m = len(statistics.sizes) if self.against_rest else 2
        """The number of classes in each comparison."""

    @lazy
    def n(self) -> Array | float:
        """The number of samples on both sides: one number against the rest, and else one for each class."""
        return float(self.stats.n) if self.against_rest else self._contrast.both(self.stats.sizes)

    @lazy
    def sizes(self) -> Sides:
        return self.stats.sizes, self._contrast.other(self.stats.sizes)

    @lazy
    def scale(self) -> Array:
        """The factor from the units of x to those of u, which is 0 for a constant gene."""
        span = self.stats.span
        return ratio(1.0, span if span.ndim == 1 else span * (span > 1 / LARGEST))

    @lazy
    def varies(self) -> Array | None:
        """Whether the gene varies over both sides, or None if all are known to.

        A gene can be constant in a class and its reference though it varies elsewhere. Its variance there is
        then only the rounding error of its squares.
        """
        if not self.against_rest and self.stats.span.ndim == 1:
            squares = self.total_squares
            return squares - self.total * self.total / self.n > 1e-14 * squares
        # A GPU is not asked whether all vary, as the host would have to wait for it.
        return None if self.xp is np and self.scale.all() else self.scale > 0

    @lazy
    def total(self) -> Array:
        """The sum of v over both sides."""
        return self._contrast.both(self.stats.sums, self.stats.total) * self.scale

    @lazy
    def means(self) -> Sides:
        """The means of v."""
        inside = self.stats.sums / self.sizes[0]
        inside *= self.scale
        return inside, self._contrast.other(self.stats.sums, self.stats.total) / self.sizes[1] * self.scale

    @lazy
    def difference(self) -> Array:
        """The mean of u in the class, less that on the other side."""
        return self.means[0] - self.means[1]

    @lazy
    def _squares(self) -> Array:
        return self._contrast.both(self.stats.squares)

    @lazy
    def total_squares(self) -> Array:
        """The sum of the squares of v over both sides."""
        return self._squares * (self.scale * self.scale)

    @lazy
    def variances(self) -> Sides:
        """The population variances of u."""
        squares = self.stats.squares, self._contrast.other(self.stats.squares, self._squares)
        factor = self.scale**2
        inside, outside = (
            self.xp.maximum(square * factor / size - mean * mean, 0)
            for square, size, mean in zip(squares, self.sizes, self.means, strict=True)
        )
        return inside, outside

    @lazy
    def squared_errors(self) -> Sides:
        """The squared standard errors of the means of u. A side of one sample has 0."""
        return ratio(self.variances[0], self.sizes[0] - 1), ratio(self.variances[1], self.sizes[1] - 1)

    def raw_moments(self, origin: Array | float) -> tuple[Sides, Array]:
        """The sums of `(x - origin) / span` on each side, and the sum of its squares over both."""
        offset = (self.stats.shift - origin) * self.scale
        inside = self.stats.sums * self.scale
        inside += self.stats.sizes * offset
        squares = self.total_squares + offset * (2 * self.total + self.n * offset)
        return (inside, (self.total + self.n * offset) - inside), squares

    @lazy
    def u_moments(self) -> tuple[Sides, Array]:
        """The sums of u on each side, and the sum of its squares over both."""
        return self.raw_moments(self.stats.low)

    def over_regions(self, term: RegionTerm, by_share: bool) -> Array:
        """For each class and gene, the sum of `term(own, lift, m)` over the regions of the gene's range.

        `own` is the number of the class's samples in the region or, `by_share`, their share of the class.
        `lift` is that over its mean across the m classes, so it is 1 where the class is not enriched.
        """
        stats = self.stats
        weights = [1 / size if by_share else self.xp.ones_like(size) for size in self.sizes]
        assert stats.above is not None
        if stats.reference_above is None:
            kernels, threads = self._backend.able_to_read(stats.sizes).kernels, self._backend.threads
            return kernels.over_regions(term, stats.above, stats.sizes, weights[0], threads)
        total = self.xp.zeros(stats.sums.shape)
        sides = region_counts(stats.above, self.sizes[0]), region_counts(stats.reference_above, self.sizes[1])
        for own, other in zip(*sides, strict=True):
            own *= weights[0]
            total += term(own, ratio(2 * own, own + other * weights[1]), 2).sum(axis=0)
        return total

    @lazy
    def upper(self) -> Sides:
        """How many samples are in the upper half of the gene's range."""
        assert self.stats.upper is not None
        inside, reference = self.stats.upper.astype(np.float64), self.stats.reference_upper
        return inside, self._contrast.other(inside) if reference is None else reference.astype(np.float64)

    @lazy
    def all_upper(self) -> Array:
        """How many samples of both sides are in the upper half."""
        return self.upper[0].sum(axis=0) if self.against_rest else self.upper[0] + self.upper[1]

    @lazy
    def rank_correlation(self) -> Array:
        """The correlation of the gene's midranks with being in the class."""
        n = self.n
        assert self.stats.ties is not None
        spread = self.xp.maximum(n * n * n - n - self.stats.ties, 0) / 12
        correlation = self.stats.ranks * ratio(1.0, self.xp.sqrt(spread))
        return correlation * self.xp.sqrt(n / (self.sizes[0] * self.sizes[1]))
