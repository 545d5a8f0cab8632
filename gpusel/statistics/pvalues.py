"""Two-sided p-values and their corrections, on the host."""

from collections.abc import Callable

import numpy as np

from gpusel.statistics.by_class import NEGLIGIBLE
from gpusel_kernels.arrays import Array

Argsort = Callable[[Array], Array]

# Within these bounds the series in `student` has a relative error under 1e-6.
_LEAST_FREEDOM = 7
_LARGEST_LOG = 0.75


def normal(z: Array) -> Array:
    from scipy.special import erfc

    return erfc(np.abs(z) * 0.5**0.5)


def student(t: Array, freedom: Array | float) -> Array:
    """Hill's (1970) series turns t into a normal deviate, which spares most values the incomplete beta."""
    from scipy.special import stdtr

    log = np.log1p(t * t / freedom)
    a = freedom - 0.5
    b, y = 48 * a * a, a * log
    correction = (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    p = normal(((y + 3 - correction) / b + 1) * np.sqrt(y))
    beyond = (log > _LARGEST_LOG) | ((freedom < _LEAST_FREEDOM) & (log > 0))
    if beyond.any():
        p[beyond] = 2 * stdtr(np.broadcast_to(freedom, t.shape)[beyond], -np.abs(t[beyond]))
    return p


def welch(t: Array, freedom: Array) -> Array:
    """Like `student`, but exactly 0 for two constant sides that differ."""
    p = student(t, freedom)
    p[np.abs(t) >= 0.5 / NEGLIGIBLE] = 0
    return p


def deviate(t: Array, freedom: Array) -> Array:
    """The normal deviate with the same sign and p-value as Student's t."""
    from scipy.special import ndtri

    return -np.sign(t) * ndtri(np.maximum(student(t, freedom) / 2, 1e-300))


def benjamini_hochberg(p: Array, argsort: Argsort = np.argsort) -> Array:
    with np.errstate(divide="ignore"):
        falling = argsort(np.log(p))[::-1]  # a sort that looks at float32 first would find tiny values alike
    scaled = p[falling] * len(p) / np.arange(len(p), 0, -1)
    adjusted = np.empty_like(p)
    adjusted[falling] = np.minimum.accumulate(scaled, out=scaled)
    return adjusted


def bonferroni(p: Array, argsort: Argsort = np.argsort) -> Array:
    return np.minimum(p * len(p), 1)


CORRECTIONS = {"benjamini-hochberg": benjamini_hochberg, "bonferroni": bonferroni}
