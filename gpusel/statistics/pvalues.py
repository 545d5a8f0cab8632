"""Two-sided p-values and their corrections, written once for NumPy and CuPy."""

import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpusel.statistics.by_class import NEGLIGIBLE
from gpusel_kernels.arrays import Array, namespace, on_device
from gpusel_kernels.sort import argsort as array_argsort

Argsort: TypeAlias = Callable[[Array], Array]
"""The rising order along the last axis."""

# Within these bounds the series in `student` has a relative error under 1e-6.
_LEAST_FREEDOM = 7
_LARGEST_LOG = 0.75


def _special(array: Array) -> Any:
    """The module of special functions that works on this array."""
    return importlib.import_module("cupyx.scipy.special" if on_device(array) else "scipy.special")


def normal(z: Array) -> Array:
    return _special(z).erfc(abs(z) * 0.5**0.5)


def student(t: Array, freedom: Array | float) -> Array:
    """Hill's (1970) series turns t into a normal deviate, which spares most values the incomplete beta.

    On a GPU this waits once, to learn which values the series does not cover.
    """
    xp = namespace(t)
    log = xp.log1p(t * t / freedom)
    a = freedom - 0.5
    b, y = 48 * a * a, a * log
    correction = (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    p = normal(((y + 3 - correction) / b + 1) * xp.sqrt(y))
    beyond = xp.nonzero((log > _LARGEST_LOG) | ((log > 0) & (freedom < _LEAST_FREEDOM)))
    if len(beyond[0]):
        degrees = freedom if isinstance(freedom, float | int) else xp.broadcast_to(freedom, t.shape)[beyond]
        p[beyond] = _special(t).betainc(degrees / 2, 0.5, xp.exp(-log[beyond]))
    return p


def welch(t: Array, freedom: Array) -> Array:
    """Like `student`, but exactly 0 for two constant sides that differ."""
    return student(t, freedom) * (abs(t) < 0.5 / NEGLIGIBLE)


def deviate(t: Array, freedom: Array) -> Array:
    """The normal deviate with the same sign and p-value as Student's t."""
    xp = namespace(t)
    return -xp.sign(t) * _special(t).ndtri(xp.maximum(student(t, freedom) / 2, 1e-300))


def benjamini_hochberg(p: Array, argsort: Argsort = array_argsort) -> Array:
    """The false discovery rates of p-values. Each line along the last axis is one family of tests."""
    xp, count = namespace(p), p.shape[-1]
    if not p.size:
        return p.copy()
    falling = argsort(p).reshape(-1, count)[:, ::-1] + xp.arange(0, p.size, count)[:, None]
    adjusted = xp.empty(p.size)
    adjusted[falling] = _running_minimum(p.take(falling) * count / xp.arange(count, 0, -1))
    return adjusted.reshape(p.shape)


def _running_minimum(rows: Array) -> Array:
    """Along each row, in place."""
    if not on_device(rows):
        return np.minimum.accumulate(rows, axis=1, out=rows)
    # CuPy accumulates only sums and products. Each step here doubles the stretch that an entry has seen.
    for step in (2**power for power in range((rows.shape[1] - 1).bit_length())):
        rows[:, step:] = namespace(rows).minimum(rows[:, step:], rows[:, :-step])
    return rows


def bonferroni(p: Array, argsort: Argsort = array_argsort) -> Array:
    return namespace(p).minimum(p * p.shape[-1], 1)


CORRECTIONS = {"benjamini-hochberg": benjamini_hochberg, "bonferroni": bonferroni}
