"""How many genes to keep: the exact maximum of Park and Kim's objective, by branch and bound.

V(k), the sum of the singular values of the top k centred genes, is `trace(sqrt(G(k)))` for their Gram matrix.
It is submodular: a gene adds less to a larger set. So from an evaluated V(a), adding what each later gene
would add to those a alone, or taking away what each earlier gene alone would take, can only overestimate
V(k). For a gene z, that change is the integral over t > 0 of `log(1 +- z'(G + t^2)^-1 z) / pi`, so one matrix
product gives it for every gene. It is never above the tangent `+- z' G^(-1/2) z / 2` or the gene's length.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusel.engine.job import SAMPLES
from gpusel.methods.pca.algebra import Operand, eigenpairs, eigenvalues
from gpusel.methods.pca.scaled import Projection, ScaledGenes
from gpusel.progress import progress
from gpusel_kernels.arrays import Array, namespace, to_host

SPARE_GRAMS = 4
"""Gram matrices that are kept, so that the next needs only the genes since."""
_TIE = 1e-12
"""Objective values this close are equal."""
_FLOOR = 1e-12
"""The share of the largest eigenvalue that bounds add to every one, to stay above rounding."""

# The trapezoid rule in log t, for genes no longer than 1, and margins far above its error.
_STEP = 0.6
_NODES = np.exp(np.arange(np.log(1e-12), np.log(1e11), _STEP))
_RELATIVE_MARGIN, _ABSOLUTE_MARGIN = 1e-5, 1e-10


class Optimum(NamedTuple):
    k: int
    objective: tuple[Array, Array]
    """The k that were evaluated, in rising order, and the objective at each."""


def best_size(columns: ScaledGenes, order: Array, omega: float) -> Optimum:
    """`columns` is centred, has few rows and no gene longer than 1. `order` ranks its genes."""
    p = len(order)
    prefixes = _Prefixes(columns, order)
    price = (1 - omega) * (1 - np.arange(p + 1) / p)
    with progress("Choosing k", None) as advance:
        prefixes.gram(max(p // 2, 1))  # This one is on the way to p, and is the first to be evaluated.
        known = {p: _nuclear_norm(eigenvalues(prefixes.gram(p)))}
        # Every gene raises V, so an omega of 1 keeps them all.
        ceiling = np.full(p + 1, -np.inf if omega == 1 else known[p])
        while True:
            advance()
            sizes = np.array(sorted(known))
            values = omega * np.array([known[k] for k in sizes]) / known[p] + price[sizes]
            hopes = omega * ceiling / known[p] + price
            hopes[0] = hopes[sizes] = -np.inf
            alive = hopes >= values.max() - 2 * _TIE
            if not alive.any():
                return Optimum(int(sizes[np.argmax(values >= values.max() - _TIE)]), (sizes, values))
            first, last = _stretch(alive, int(np.argmax(hopes)))
            k = (first + last) // 2 if omega else 1
            spectrum, basis = eigenpairs(prefixes.gram(k))
            known[k] = _nuclear_norm(spectrum)
            # Bounds reach as far as the evaluated neighbours, whose own serve beyond them.
            below, above = sizes[sizes < k].max(initial=0), sizes[sizes > k].min()
            near = below + np.flatnonzero(alive[below:above])
            if omega and len(near) > 1:
                reach = ceiling[near[0] : near[-1] + 1]
                np.minimum(reach, prefixes.bounds(k, spectrum, basis, near[0], near[-1]), out=reach)
            del basis


def _nuclear_norm(spectrum: Array) -> float:
    return float(namespace(spectrum).sqrt(spectrum).sum())


def _stretch(alive: Array, inside: int) -> tuple[int, int]:
    """The ends of the run of True around a position. Both ends of `alive` are False."""
    return inside + 1 - int(np.argmin(alive[inside::-1])), inside - 1 + int(np.argmin(alive[inside:]))


class _Prefixes:
    """The sets of the top k genes."""

    def __init__(self, columns: ScaledGenes, order: Array) -> None:
        self._columns, self._order = columns, order
        self._grams: dict[int, Array] = {}

    def gram(self, k: int) -> Array:
        """Built only upwards from a smaller set: subtracting a large gene would drown the small ones."""
        start = max((size for size in self._grams if size <= k), default=0)
        if start < k:
            gram = self._columns.take(np.sort(self._order[start:k])).gram(SAMPLES)
            if start:
                gram += self._grams[start]
            if len(self._grams) == SPARE_GRAMS:
                del self._grams[max(self._grams, key=lambda size: (size != start, abs(size - k)))]
            self._grams[k] = gram
        return self._grams[k]

    def bounds(self, k: int, spectrum: Array, basis: Array, first: int, last: int) -> Array:
        """Upper bounds on V from `first` to `last`, given the eigenpairs at a `k` between them."""
        xp = namespace(spectrum)
        raised = spectrum + (_FLOOR * spectrum[0] + _NODES[0] ** 2)
        resolvents = 1 / (raised + xp.asarray(_NODES[:, None] ** 2))
        by_column = np.argsort(self._order[first:last])
        part = self._columns.take(self._order[first:last][by_column])
        signs = np.where(first + by_column < k, -1.0, 1.0)
        job = _Changes(part.scaling, Operand(basis), Operand(resolvents), signs)
        changes = np.empty(last - first)
        changes[by_column] = to_host(part.view.reduce(job)["value"])
        changes += _RELATIVE_MARGIN * np.abs(changes) + _ABSOLUTE_MARGIN
        down, up = np.cumsum(changes[: k - first][::-1])[::-1], np.cumsum(changes[k - first :])
        return _nuclear_norm(raised) + np.concatenate([down, [0], up])


@dataclass
class _Changes(Projection):
    """How V changes when one gene is added (a sign of 1) or removed (-1)."""

    resolvents: Operand
    signs: Array

    def summary(self, coordinates: Array, genes: slice, xp: Any) -> Array:
        coordinates *= coordinates
        forms = self.resolvents.on(xp) @ coordinates
        forms *= xp.asarray(self.signs[genes])
        xp.maximum(forms, _FLOOR - 1, out=forms)
        return xp.asarray(_NODES * (_STEP / np.pi)) @ xp.log1p(forms, out=forms)
