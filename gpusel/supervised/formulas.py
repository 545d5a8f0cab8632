"""Every supervised score, written once for NumPy and CuPy. docs/methods.md has the definitions.

A formula returns (classes, genes) arrays: one for each ranked list that it computes.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpusel.engine.statistics import Need
from gpusel.supervised.terms import NEGLIGIBLE, Terms, ratio
from gpusel_kernels.arrays import Array


def _over_regions(terms: Array) -> Array:
    return terms[0] if len(terms) == 1 else terms.sum(axis=0)


def region(t: Terms) -> list[Array]:
    score = t.xp.zeros(t.stats.sums.shape)
    for counts in t.stats.region_counts():
        excess = counts * ratio(t.m, counts.sum(axis=1, keepdims=True))  # m D
        excess -= 1
        # E(D) is the larger of its two branches.
        evidence = t.xp.maximum(excess, excess * (1 - t.m), out=excess)
        evidence *= counts
        score += _over_regions(evidence)
    score *= 1 / ((t.m - 1) * t.stats.sizes)
    return [score]


def balanced_region(t: Terms) -> list[Array]:
    # A class's intensities add up to 1, so the sum of R max(0, m B - 1) is that of R max(1, m B), less 1.
    score = t.xp.full(t.stats.sums.shape, -1.0)
    for intensity in t.stats.region_counts():
        intensity *= 1 / t.stats.sizes
        enrichment = intensity * ratio(t.m, intensity.sum(axis=1, keepdims=True))
        t.xp.maximum(enrichment, 1.0, out=enrichment)
        enrichment *= intensity
        score += _over_regions(enrichment)
    score *= 1 / (t.m - 1)
    return [score]


def pearson(t: Terms) -> list[Array]:
    mean = t.total * t.scale / t.n
    deviation = t.xp.sqrt(t.xp.maximum(t.total_squares / t.n - mean * mean, 0))
    correlation = t.difference * ratio(1.0, deviation) * (t.xp.sqrt(t.sizes[0] * t.sizes[1]) / t.n)
    return [t.xp.clip(correlation, -1, 1)]


def spearman(t: Terms) -> list[Array]:
    return [t.xp.clip(t.rank_correlation, -1, 1)]


def euclidean(t: Terms) -> list[Array]:
    sums, squares = t.u_moments
    return [
        -t.xp.sqrt(t.xp.maximum(squares - 2 * s + size, 0)) for s, size in zip(sums, t.sizes, strict=True)
    ]


def cosine(t: Terms) -> list[Array]:
    sums, squares = t.u_moments
    scale = ratio(1.0, t.xp.sqrt(t.xp.maximum(squares, 0)))
    return [t.xp.clip(s * scale / t.xp.sqrt(size), 0, 1) for s, size in zip(sums, t.sizes, strict=True)]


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
