"""Smyth's (2004) moderated t, with the mean trend of Law et al. (2014). docs/methods.md has the steps.

A few samples give each gene a poor estimate of its variance. All genes together show what variances are usual
at each level of expression, and each gene's estimate is pulled toward that.
"""

from dataclasses import dataclass

import numpy as np

from gpusel.statistics.by_class import NEGLIGIBLE
from gpusel.statistics.linear import LinearModel
from gpusel.types import Floats
from gpusel_kernels.arrays import Array, all_to_host, namespace

_FLOOR = 1e-5
"""No variance counts as less than this share of the median one, so that its logarithm is finite."""


@dataclass(frozen=True)
class Moderated:
    t: Array
    """The statistic, of shape (classes, genes), on the backend's side. It is 0 for a constant gene."""
    freedom: float
    """Its degrees of freedom."""
    prior_freedom: float
    """How many samples' worth of evidence the trend counts for. It may be infinite."""


def moderated(model: LinearModel) -> Moderated:
    """The model must have at least one residual degree of freedom."""
    stats, own = model.stats, model.freedom
    xp = namespace(stats.sums)
    boost = xp.ones_like(stats.span) if stats.boost is None else stats.boost
    squares, means, span, boost, sizes = all_to_host(
        model.residual_squares(), stats.overall_means(), stats.span, boost, stats.sizes
    )
    genes = np.flatnonzero(span > 0)
    precision, prior_freedom = np.zeros(len(span)), 0.0
    if len(genes):
        unit = span.max()  # In this unit the variances neither overflow nor all vanish.
        variances = (np.sqrt(squares[genes] / own) / boost[genes] / unit) ** 2
        prior_freedom, prior = _prior(variances, own, means[genes])
        share = own / (prior_freedom + own)
        precision[genes] = 1 / np.maximum(np.sqrt((1 - share) * prior + share * variances), NEGLIGIBLE) / unit
    spread = np.sqrt(model.nuisance.variances(sizes[:, 0], stats.contrast.reference))
    t = model.differences()
    t *= xp.asarray(precision)
    t *= xp.asarray(1 / spread[:, None])
    return Moderated(t, min(own + prior_freedom, max(len(genes), 1) * own), prior_freedom)


def _prior(variances: Floats, freedom: int, means: Floats) -> tuple[float, Floats]:
    """The prior's degrees of freedom, and its variance at each gene's mean."""
    from scipy.special import digamma, polygamma

    logs = np.log(np.maximum(variances, _FLOOR * (np.median(variances) or 1)))
    logs += np.log(freedom / 2) - digamma(freedom / 2)
    trend, n_terms = _spline_fit(means, logs)
    if len(logs) <= n_terms:
        return 0.0, variances
    excess = float(np.sum((logs - trend) ** 2) / (len(logs) - n_terms) - polygamma(1, freedom / 2))
    if excess <= 0:
        return np.inf, np.exp(trend)
    half = _inverse_trigamma(excess)
    return 2 * half, np.exp(trend + digamma(half) - np.log(half))


def _spline_fit(x: Floats, y: Floats) -> tuple[Floats, int]:
    """The least-squares natural cubic spline at each x, and its number of terms.

    It has four knots at even quantiles of x, or fewer if there are under 30 genes.
    """
    n_knots = 1 + sum(len(x) >= least for least in (3, 6, 30))
    ordered = np.sort(x)
    knots = np.unique(np.interp(np.linspace(0, len(x) - 1, n_knots), np.arange(len(x)), ordered))
    if len(knots) < 2:
        return np.full_like(y, y.mean()), 1
    x, knots = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (x, knots))
    # A natural spline is a line plus differences of truncated cubes. No x lies past the last knot.
    beyond = np.maximum(x - knots[:-1, None], 0)
    cubes = beyond * beyond * beyond / (1 - knots[:-1, None])
    residual = y - y.mean()
    basis: list[Floats] = []
    for term in x, *(cubes[:-1] - cubes[-1]):  # Gram-Schmidt is several times quicker here than `lstsq`.
        term = term - term.mean()
        size = term @ term
        for earlier in basis * 2:  # A second sweep removes what rounding left of the first.
            term -= (term @ earlier) * earlier
        if term @ term > 1e-20 * size:
            basis.append(term / np.sqrt(term @ term))
            residual -= (residual @ basis[-1]) * basis[-1]
    return y - residual, 1 + len(basis)


def _inverse_trigamma(value: float) -> float:
    """Newton's method on the reciprocal of trigamma, which is nearly a straight line."""
    from scipy.special import zeta

    x = 0.5 + 1 / value
    for _ in range(100):
        trigamma = zeta(2, x)
        step = trigamma * (1 - trigamma / value) / (-2 * zeta(3, x))
        x += step
        if abs(step) < 1e-12 * x:
            break
    return float(x)
