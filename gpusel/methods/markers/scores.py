"""Scoring prepared data by class."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from gpusel.checks import one_of
from gpusel.engine.backends import Backend
from gpusel.methods.markers.formulas import METHODS, NINE
from gpusel.methods.markers.picking import RankedLists, pick
from gpusel.methods.markers.terms import Terms, by_tiles
from gpusel.results import Scores, Selection, gene_count, read_only
from gpusel.statistics.by_class import Need, Statistics
from gpusel.statistics.preparing import Prepared
from gpusel_kernels.arrays import Array, beside, to_host

DIRECTIONS = {"both": 0, "up": 1, "down": -1}
GENES_PER_CLASS = 10


def method_names(methods: str | Iterable[str], also: Sequence[str] = ()) -> list[str]:
    """Check a name, a list of names or "all". `also` has further names to let through."""
    if not isinstance(methods, Iterable):
        raise TypeError(f'methods must be a name, a list of names or "all", not {methods!r}.')
    given = [
        one_of("method", name, [*METHODS, *also, "all"])
        for name in ([methods] if isinstance(methods, str) else methods)
    ]
    if not given:
        raise ValueError("methods is empty.")
    return list(dict.fromkeys(name for item in given for name in (NINE if item == "all" else [item])))


def needs(methods: Sequence[str], min_samples: int = 0) -> Need:
    return reduce(
        or_, (METHODS[name].need for name in methods), Need.NONZERO if min_samples else Need.NOTHING
    )


def apply_formulas(stats: Statistics, methods: Sequence[str], backend: Backend) -> dict[str, list[Array]]:
    """For each method, the arrays that its formula gives."""
    tiled = [name for name in methods if METHODS[name].need != Need.REGIONS]

    def formulas(part: Statistics, names: Iterable[str] = tiled) -> dict[tuple[str, int], Array]:
        terms = Terms(part, backend)
        return {
            (name, side): scores for name in names for side, scores in enumerate(METHODS[name].lists(terms))
        }

    with beside(stats.sums):
        backend.require(12 * len(methods) * stats.sums.size, "Holding the scores", "Ask for fewer methods.")
        found = formulas(stats, set(methods) - set(tiled))  # their kernel does its own tiling
        found |= by_tiles(formulas, stats, backend.threads) if tiled else {}
    return {name: [found[name, side] for side in (0, 1) if (name, side) in found] for name in methods}


class ClassScores(Scores):
    """Scores stay where they were computed until they are asked for."""

    def __init__(
        self,
        prepared: Prepared,
        stats: Statistics,
        classes: Array,
        methods: Sequence[str],
        mask: Array,
        min_samples: int,
        settings: dict[str, Any],
    ) -> None:
        backend = prepared.view.backend
        self._lists = apply_formulas(stats, methods, backend)
        self._stats = Statistics(stats.n, stats.sizes, stats.low, stats.span, stats.shift, stats.sums)
        self._varying = prepared.varying
        self.classes = classes
        allowed = mask & ~prepared.dropped
        if min_samples:
            assert stats.nonzero is not None
            with beside(stats.nonzero):
                allowed &= to_host(stats.nonzero.sum(axis=0)) >= min_samples
        positive = {name: arrays[0] for name, arrays in self._lists.items()}
        settings = {**settings, "min_samples": min_samples, **prepared.settings()}
        super().__init__(positive, prepared.view.matrix, allowed, backend.name, settings)

    def _ranked_lists(self, method: str) -> list[RankedLists]:
        arrays = self._lists[method]
        return [RankedLists(array) for array in arrays] + METHODS[method].signed * [
            RankedLists(arrays[0], -1)
        ]

    def negative(self, method: str) -> Array:
        lists = self._ranked_lists(self._method(method))
        if len(lists) == 1:
            return super().negative(method)
        return read_only(lists[1].scores if lists[1].sign > 0 else 0.0 - to_host(lists[1].scores))

    def select(self, method: str | None = None, k: int | None = None, direction: str = "both") -> Selection:
        method = self._method(method)
        toward = DIRECTIONS[one_of("direction", direction, DIRECTIONS)]
        assert self.classes is not None
        k = gene_count(k, GENES_PER_CLASS * len(self.classes), self._allowed)
        lists = self._ranked_lists(method)
        lists = lists[:1] if toward > 0 else lists[-1:] if toward < 0 else lists
        with beside(self._stats.sums):
            picks = pick(lists, self._stats, self._varying, self._allowed, k, toward)
        details = {
            "class": self.classes[picks.codes],
            "direction": np.array(["down", "none", "up"])[picks.directions.astype(int) + 1],
            "mean_in_class": picks.means_inside,
            "mean_in_rest": picks.means_outside,
        }
        return self._selection(method, picks.genes, picks.scores, {"direction": direction}, details=details)
