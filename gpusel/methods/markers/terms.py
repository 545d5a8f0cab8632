"""The quantities that several scores share, each computed at most once for a tile of genes."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.statistics.by_class import Statistics
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.protocol import RegionTerm
from gpusel_kernels.tiling import over_genes

Key = TypeVar("Key")

NEGLIGIBLE = 1e-12
"""A score, or a gap as a share of the gene's range, below which rounding error reads as 0."""


class lazy:
    """`functools.cached_property` without the lock that makes all threads queue on Python 3.11."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type) -> Any:
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


def ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, and 0 where `bottom` is."""
    return top / namespace(bottom).where(bottom == 0, np.inf, bottom)


def shifted_means(sums: Array, total: Array, sizes: Array, n: int) -> tuple[Array, Array]:
    """The mean of `x - shift` in a class, and in the rest."""
    return sums / sizes, (total - sums) / (n - sizes)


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
            if key not in tables:  # of two threads, the first one's array stays
                tables.setdefault(key, namespace(part).empty(stats.sums.shape, dtype=part.dtype))
            tables[key][:, genes] = part

    over_genes(run, stats.sums, threads)
    return tables


class Terms:
    """Pairs are (in the class, in the rest). `v` is `(x - shift) / span`, which is `u` less a constant."""

    def __init__(self, statistics: Statistics, backend: Backend) -> None:
        self._backend = backend
        self.stats, self.n, self.m = statistics.boosted(), statistics.n, len(statistics.sizes)
        self.xp = namespace(statistics.sums)

    @lazy
    def sizes(self) -> tuple[Array, Array]:
        return self.stats.sizes, self.n - self.stats.sizes

    @lazy
    def scale(self) -> Array:
        """From the units of x to those of u; 0 for a constant gene."""
        return ratio(1.0, self.stats.span)

    @lazy
    def all_vary(self) -> bool:
        """Not asked of a GPU, which would have to catch up first."""
        return self.xp is np and bool(self.scale.all())

    @lazy
    def total(self) -> Array:
        return self.stats.sums.sum(axis=0)

    @lazy
    def means(self) -> tuple[Array, Array]:
        """Of v."""
        inside, outside = shifted_means(self.stats.sums, self.total, self.stats.sizes, self.n)
        inside *= self.scale
        outside *= self.scale
        return inside, outside

    @lazy
    def difference(self) -> Array:
        return self.means[0] - self.means[1]

    @lazy
    def squares(self) -> Array:
        """Of v, by class."""
        return self.stats.squares * (self.scale * self.scale)

    @lazy
    def total_squares(self) -> Array:
        assert self.stats.squares is not None
        return self.stats.squares.sum(axis=0) * (self.scale * self.scale)

    @lazy
    def variances(self) -> tuple[Array, Array]:
        """Population variances of u."""
        squares = self.squares, self.total_squares - self.squares
        inside, outside = (
            self.xp.maximum(square / size - mean * mean, 0)
            for square, size, mean in zip(squares, self.sizes, self.means, strict=True)
        )
        return inside, outside

    @lazy
    def squared_errors(self) -> tuple[Array, Array]:
        """Of the means of u."""
        return ratio(self.variances[0], self.sizes[0] - 1), ratio(self.variances[1], self.sizes[1] - 1)

    def raw_moments(self, origin: Array | float) -> tuple[tuple[Array, Array], Array]:
        """For `(x - origin) / span`: its sums in and outside each class, and each gene's sum of squares."""
        offset = (self.stats.shift - origin) * self.scale
        total = self.total * self.scale
        inside = self.stats.sums * self.scale
        inside += self.stats.sizes * offset
        squares = self.total_squares + offset * (2 * total + self.n * offset)
        return (inside, (total + self.n * offset) - inside), squares

    @lazy
    def u_moments(self) -> tuple[tuple[Array, Array], Array]:
        return self.raw_moments(self.stats.low)

    def over_regions(self, term: RegionTerm, weights: Array) -> Array:
        kernels, threads = self._backend.beside(weights).kernels, self._backend.threads
        return kernels.over_regions(term, self.stats.above, self.stats.sizes, weights, threads)

    @lazy
    def all_upper(self) -> Array:
        assert self.stats.upper is not None
        return self.stats.upper.sum(axis=0).astype(np.float64)

    @lazy
    def upper(self) -> tuple[Array, Array]:
        assert self.stats.upper is not None
        inside = self.stats.upper.astype(np.float64)
        return inside, self.all_upper - inside

    @lazy
    def rank_correlation(self) -> Array:
        """Of the midranks and the positive marker."""
        n = float(self.n)
        assert self.stats.ties is not None
        spread = self.xp.maximum(n * n * n - n - self.stats.ties, 0) / 12
        correlation = self.stats.ranks * ratio(1.0, self.xp.sqrt(spread))
        return correlation * self.xp.sqrt(n / (self.sizes[0] * self.sizes[1]))
