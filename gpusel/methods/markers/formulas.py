"""Every supervised score, written once for NumPy and CuPy. docs/methods.md has the definitions.

A formula returns (classes, genes) arrays: one for each ranked list that it computes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusel.methods.markers.terms import Terms, ratio
from gpusel.statistics.by_class import NEGLIGIBLE, Need
from gpusel_kernels.arrays import Array


def _evidence(count: Array, lift: Array, m: int) -> Array:
    """A region's term of `region`, times m - 1: the class's count there, weighted by how telling the region is.

    `lift` is m times the class's share of the region's samples. A region is telling if that is far from 1.
    """
    return count * np.maximum(lift - 1, (1 - lift) * (m - 1))


def region(t: Terms) -> list[Array]:
    score = t.over_regions(_evidence, by_share=False)
    score *= 1 / ((t.m - 1) * t.stats.sizes)
    return [score]


def _enrichment(intensity: Array, lift: Array, m: int) -> Array:
    """A region's term of `balanced_region`: the share of the class that is there, weighted by its enrichment.

    `lift` is that share over the mean share of the m classes, and only its excess over 1 counts.
    """
    return intensity * np.maximum(lift - 1, 0.0) * (1 / (m - 1))


def balanced_region(t: Terms) -> list[Array]:
    return [t.over_regions(_enrichment, by_share=True)]


def _clipped(correlation: Array, least: int) -> Array:
    """The correlation within its bounds, so that rounding cannot lift one perfect marker above another."""
    return correlation.clip(least, 1, out=correlation)


def pearson(t: Terms) -> list[Array]:
    mean = t.total / t.n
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
        squared *= squared > 1e-14 * size  # Else the root of a rounding error would order perfect markers.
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


def welch_freedom(t: Terms) -> Array:
    """The degrees of freedom of `t_test`, by Welch and Satterthwaite."""
    inside, outside = t.squared_errors
    share = inside / t.xp.maximum(inside + outside, NEGLIGIBLE**2)
    own, other = (1 / t.xp.maximum(size - 1, 1) for size in t.sizes)
    return 1 / (share**2 * own + (1 - share) ** 2 * other)


def cosg(t: Terms) -> list[Array]:
    """The cosine of x with the class's marker, times its squared share of those cosines over all classes."""
    (inside, outside), squares = t.raw_moments(0.0)
    scale = ratio(1.0, t.xp.sqrt(t.xp.maximum(squares, 0)))
    similarity = inside * scale / t.xp.sqrt(t.sizes[0])
    squared = similarity * similarity
    everyone = squared.sum(axis=0) if t.against_rest else squared + (outside * scale) ** 2 / t.sizes[1]
    return [similarity * squared * ratio(1.0, everyone)]


class Formula(NamedTuple):
    compute: Callable[[Terms], list[Array]]
    need: Need = Need.NOTHING
    signed: bool = False
    """The formula gives only the positive list, and the negative one is its negation."""
    undirected: bool = False
    """A gene that is lower in the class can score as high as one that is higher."""
    scores_constants: bool = False
    """A constant gene follows the formula, and does not simply score 0."""
    test: bool = False
    """The score is a test statistic: a normal deviate or, given `freedom`, Student's t."""
    freedom: Callable[[Terms], Array] | None = None

    def lists(self, t: Terms) -> list[Array]:
        lists = self.compute(t)
        if self.scores_constants or t.varies is None:
            return lists
        return [scores * t.varies for scores in lists]


FORMULAS = {
    "balanced_region": Formula(balanced_region, Need.REGIONS, undirected=True),
    "region": Formula(region, Need.REGIONS, undirected=True),
    "pearson": Formula(pearson, signed=True),
    "spearman": Formula(spearman, Need.RANKS, signed=True),
    "euclidean": Formula(euclidean, Need.RANGE, scores_constants=True),
    "cosine": Formula(cosine, Need.RANGE),
    "information_gain": Formula(information_gain, Need.UPPER, undirected=True),
    "mutual_information": Formula(mutual_information, Need.UPPER),
    "signal_to_noise": Formula(signal_to_noise, Need.RANGE, signed=True),
    "wilcoxon": Formula(wilcoxon, Need.RANKS, signed=True, test=True),
    "t-test": Formula(t_test, signed=True, test=True, freedom=welch_freedom),
    "cosg": Formula(cosg),
}
"""The first is the default for large studies, and the first nine are what "all" stands for."""
