"""Turning a formula into a method: applying it to all samples or batch by batch, and registering it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import or_, sub
from typing import NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.methods.markers.formulas import FORMULAS, Formula
from gpusel.methods.markers.picking import RankedLists
from gpusel.methods.markers.terms import Terms, by_tiles, ratio
from gpusel.methods.registry import Method, register
from gpusel.methods.request import Request
from gpusel.statistics import pvalues
from gpusel.statistics.by_class import Need, Statistics, on_host
from gpusel.statistics.evidence import Evidence
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.significance import Test
from gpusel.types import Floats
from gpusel_kernels.arrays import Array, namespace, to_host

REGISTERED: dict[str, Formula] = {}
"""The formula behind each method that has one."""


def register_formula(name: str, formula: Formula, *, in_all: bool = False, default: bool = False) -> None:
    """Make a formula a method. It then works with batches and a reference, on every backend and source."""
    REGISTERED[name] = formula
    rank = partial(_rank, name)
    register(Method(name, rank, need=formula.need, suits=lambda design: int(default), in_all=in_all))


class _Scored(NamedTuple):
    lists: list[Array]
    test: Test | None = None
    differences: Array | None = None


def _rank(name: str, prepared: Prepared, request: Request) -> RankedLists:
    """The formulas of one call are applied together, so that they share their passes and their terms."""
    formulas = {other: REGISTERED[other] for other in request.methods or [name] if other in REGISTERED}
    apply = _pooled if prepared.design.batches is None else _across_batches
    key = "formulas", *formulas, request.n_regions
    lists, test, differences = prepared.held(key, partial(apply, prepared, formulas, request.n_regions))[name]
    evidence = Evidence.of(prepared, test, differences)
    return RankedLists(lists, formulas[name].signed, evidence, prepared.varying)


def _needs(formulas: dict[str, Formula]) -> Need:
    return reduce(or_, (formula.need for formula in formulas.values()))


def apply_formulas(
    stats: Statistics, formulas: dict[str, Formula], backend: Backend
) -> dict[str, list[Array]]:
    """For each formula, its tables of shape (classes, genes)."""

    def tables(part: Statistics, names: Iterable[str]) -> dict[tuple[str, int], Array]:
        terms = Terms(part, backend)
        return {(name, side): a for name in names for side, a in enumerate(formulas[name].lists(terms))}

    backend.require(12 * len(formulas) * stats.sums.size, "Holding the scores", "Ask for fewer methods.")
    # Against the rest, the kernel of the region scores does its own tiling.
    against_rest = stats.contrast.reference is None
    whole = [name for name in formulas if formulas[name].need == Need.REGIONS and against_rest]
    found = tables(stats, whole)
    if tiled := [name for name in formulas if name not in whole]:
        found |= by_tiles(partial(tables, names=tiled), stats, backend.threads)
    return {name: [found[name, side] for side in (0, 1) if (name, side) in found] for name in formulas}


@dataclass(frozen=True)
class _OwnTest(Test):
    """The test of a score that is a z or a t statistic."""

    name: str
    scores: Array
    stats: Statistics | None = None
    """The moments behind the scores. Without them, the scores are normal deviates that combine batches."""
    freedom: Callable[[Terms], Array] | None = None

    @cached_property
    def _degrees(self) -> Array | None:
        if self.freedom is None or self.stats is None:
            return None
        return self.freedom(Terms(self.stats, Backend("numpy", 1)))

    def p_values(self, code: int) -> Floats:
        if self.stats is not None and min(self.stats.side_sizes(code)) < 2:
            return np.full(self.scores.shape[1], np.nan)
        if self._degrees is None:
            return pvalues.normal(self.scores[code])
        return pvalues.welch(self.scores[code], self._degrees[code])


def _pooled(prepared: Prepared, formulas: dict[str, Formula], n_regions: int) -> dict[str, _Scored]:
    found = apply_formulas(prepared.statistics(_needs(formulas), n_regions), formulas, prepared.backend)
    stats = prepared.statistics()
    return {
        name: _Scored(found[name], _OwnTest(name, found[name][0], stats, f.freedom) if f.test else None)
        for name, f in formulas.items()
    }


class _Mean:
    """A weighted mean over batches, for each class and gene.

    Test statistics combine as `sum(sqrt(w) z) / sqrt(sum(w))`, which keeps a variance of 1.
    """

    def __init__(self, like: Array, of_tests: bool = False) -> None:
        self._total, self._weights = namespace(like).zeros(like.shape), np.zeros((len(like), 1))
        self._power = 0.5 if of_tests else 1.0

    def add(self, codes: Array, table: Array, weights: Floats) -> None:
        xp = namespace(self._total)
        rows = slice(None) if len(codes) == len(self._total) else xp.asarray(codes)
        self._total[rows] += xp.asarray(table) * xp.asarray(weights**self._power)
        self._weights[codes] += weights

    @property
    def weighed(self) -> bool:
        return bool(self._weights.any())

    def result(self, otherwise: Array | float = 0.0) -> Array:
        """`otherwise` stands for the classes that no batch gave any weight."""
        xp = namespace(self._total)
        weights = xp.asarray(self._weights**self._power)
        return xp.where(weights > 0, ratio(self._total, weights), otherwise)


def _across_batches(prepared: Prepared, formulas: dict[str, Formula], n_regions: int) -> dict[str, _Scored]:
    """Score each batch as if it were the only data, and weigh it by `n_in * n_out / (n_in + n_out)`."""
    like, differences = prepared.statistics().sums, _Mean(prepared.statistics().sums)
    means: dict[str, list[_Mean]] = {}
    welch = {name: (_Mean(like, True), _Mean(like, True)) for name, f in formulas.items() if f.freedom}
    for codes, stats in prepared.by_batch(_needs(formulas), n_regions):
        inside, outside = to_host(stats.sizes), to_host(stats.contrast.other(stats.sizes))
        weights = inside * outside / (inside + outside)
        differences.add(codes, sub(*stats.sides(stats.sums, stats.total)), weights)
        for name, tables in apply_formulas(stats, formulas, prepared.backend).items():
            if name not in means:
                means[name] = [_Mean(like, formulas[name].test) for _ in tables]
            for mean, table in zip(means[name], tables, strict=True):
                mean.add(codes, table, weights)
            if (freedom := formulas[name].freedom) is not None:
                # A side of one sample has no variance, so its t would be boundless and swamp the other batches.
                usable, t = weights * (np.minimum(inside, outside) > 1), to_host(tables[0])
                welch[name][0].add(codes, tables[0], usable)
                degrees = freedom(Terms(on_host(stats), prepared.backend))
                welch[name][1].add(codes, pvalues.deviate(t, degrees), usable)
    found, adjusted = {}, differences.result()
    for name, formula in formulas.items():
        lists = [mean.result() for mean in means[name]]
        deviates = lists[0]
        if name in welch:
            lists, deviates = [welch[name][0].result(lists[0])], welch[name][1].result(np.nan)
        # With one sample a side in every batch, as in pairs, Welch's test has no variance to go by.
        tested = formula.test and (name not in welch or welch[name][1].weighed)
        found[name] = _Scored(lists, _OwnTest(name, deviates) if tested else None, adjusted)
    return found


for _nth, (_name, _formula) in enumerate(FORMULAS.items()):
    register_formula(_name, _formula, in_all=_nth < 9, default=_nth == 0)
