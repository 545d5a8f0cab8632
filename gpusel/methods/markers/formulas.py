"""Every supervised score, written once for NumPy and CuPy. docs/methods.md has the definitions.

A formula returns (classes, genes) arrays: one for each ranked list that it computes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusel.methods.markers.terms import NEGLIGIBLE, Terms, ratio
from gpusel.statistics.by_class import Need
from gpusel_kernels.arrays import Array


def _evidence(count: Array, lift: Array, m: int) -> Array:
    """`(m - 1) E(D)` times the count. `lift` is m D, and E is the larger of its two branches."""
    return count * np.maximum(lift - 1, (1 - lift) * (m - 1))


def region(t: Terms) -> list[Array]:
    score = t.over_regions(_evidence, t.xp.ones_like(t.stats.sizes))
    score *= 1 / ((t.m - 1) * t.stats.sizes)
    return [score]


def _enrichment(intensity: Array, lift: Array, m: int) -> Array:
    """`lift` is m B."""
    return intensity * np.maximum(lift - 1, 0.0) * (1 / (m - 1))


def balanced_region(t: Terms) -> list[Array]:
    return [t.over_regions(_enrichment, 1 / t.stats.sizes)]


def _clipped(correlation: Array, least: int) -> Array:
    """Rounding must not lift one perfect marker above another."""
    return correlation.clip(least, 1, out=correlation)


def pearson(t: Terms) -> list[Array]:
    mean = t.total * t.scale / t.n
    deviation = t.xp.sqrt(t.xp.maximum(t.total_squares / t.n - mean * mean, 0))
    return [_clipped(t.difference * ratio(1.0, deviation) * (t.xp.sqrt(t.sizes[0] * t.sizes[1]) / t.n), -1)]


def spearman(t: Terms) -> list[Array]:
    return [t.xp.clip(t.rank_correlation, -1, 1)]


def euclidean(t: Terms) -> list[Array]:
    sums, squares = t.u_moments
    scores = []
    for total, size in zip(sums, t.sizes, strict=True):
        squared = total * -2
        squared += squares
        squared += size
        squared *= squared > 1e-14 * size  # else the root of a rounding error would order perfect markers
        distance = t.xp.sqrt(squared, out=squared)
        scores.append(t.xp.negative(distance, out=distance))
    return scores


def cosine(t: Terms) -> list[Array]:
    sums, squares = t.u_moments
    scale = ratio(1.0, t.xp.sqrt(t.xp.maximum(squares, 0)))
    return [_clipped(total * scale * size**-0.5, 0) for total, size in zip(sums, t.sizes, strict=True)]


def information_gain(t: Terms) -> list[Array]:
    def term(count: Array, total: Array, size: Array) -> Array:
        expected = t.xp.maximum(total, 1) * size / t.n
        return count * t.xp.log(t.xp.maximum(count, 1) / expected)

    return [
        (term(high, t.all_upper, size) + term(size - high, t.n - t.all_upper, size)) / t.n
        for high, size in zip(t.upper, t.sizes, strict=True)
    ]


def mutual_information(t: Terms) -> list[Array]:
    shares = (size / t.n for size in t.sizes)
    return [t.xp.log((high + q) / ((t.all_upper + 1) * q)) for high, q in zip(t.upper, shares, strict=True)]


def signal_to_noise(t: Terms) -> list[Array]:
    inside, outside = t.variances
    return [t.difference / t.xp.maximum(t.xp.sqrt(inside) + t.xp.sqrt(outside), 1e-3)]


def wilcoxon(t: Terms) -> list[Array]:
    return [t.rank_correlation * (t.n - 1) ** 0.5]


def t_test(t: Terms) -> list[Array]:
    """The floor under the standard error keeps a perfect marker finite, and first."""
    inside, outside = t.squared_errors
    return [t.difference / t.xp.maximum(t.xp.sqrt(inside + outside), NEGLIGIBLE)]


def cosg(t: Terms) -> list[Array]:
    (sums, _), squares = t.raw_moments(0.0)
    similarity = sums * ratio(1.0, t.xp.sqrt(t.xp.maximum(squares, 0))) / t.xp.sqrt(t.stats.sizes)
    squared = similarity * similarity
    return [similarity * squared * ratio(1.0, squared.sum(axis=0))]


class Method(NamedTuple):
    formula: Callable[[Terms], list[Array]]
    need: Need
    signed: bool = False
    """The formula gives only the positive list, and the negative one is its negation."""
    scores_constants: bool = False
    """A constant gene follows the formula, and does not simply score 0."""

    def lists(self, t: Terms) -> list[Array]:
        lists = self.formula(t)
        return lists if self.scores_constants or t.all_vary else [scores * (t.scale > 0) for scores in lists]


METHODS = {
    "balanced_region": Method(balanced_region, Need.REGIONS),
    "region": Method(region, Need.REGIONS),
    "pearson": Method(pearson, Need.SQUARES, signed=True),
    "spearman": Method(spearman, Need.RANKS, signed=True),
    "euclidean": Method(euclidean, Need.SQUARES, scores_constants=True),
    "cosine": Method(cosine, Need.SQUARES),
    "information_gain": Method(information_gain, Need.UPPER),
    "mutual_information": Method(mutual_information, Need.UPPER),
    "signal_to_noise": Method(signal_to_noise, Need.SQUARES, signed=True),
    "wilcoxon": Method(wilcoxon, Need.RANKS, signed=True),
    "t-test": Method(t_test, Need.SQUARES, signed=True),
    "cosg": Method(cosg, Need.SQUARES),
}
DEFAULT_METHOD = "balanced_region"
NINE = tuple(METHODS)[:9]
"""What "all" stands for."""
