"""Each group against the rest, or against one other group: scores, p-values and fold changes by gene."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.methods.markers.formulas import FORMULAS, Formula, welch_freedom
from gpusel.methods.markers.terms import Terms, by_tiles
from gpusel.statistics import pvalues
from gpusel.statistics.by_class import NEGLIGIBLE, Statistics, on_host
from gpusel.statistics.prepared import Prepared
from gpusel_kernels.arrays import Array

OVERESTIMATED = "t-test_overestim_var"
RANKINGS = {**FORMULAS, OVERESTIMATED: FORMULAS["t-test"]}
TESTS = ("wilcoxon", "t-test", OVERESTIMATED)
_WITHOUT_DIRECTION = ("balanced_region", "region", "information_gain")
_PSEUDO_MEAN = 1e-9
"""What scanpy adds to both sides of a fold change."""

Columns = dict[str, Array]
"""Groups x genes arrays on the host.

There are always `scores`, `logfoldchanges` and `key`, by which the genes fall in order. A test has `pvals`.
Any other score has `tier`, which counts before `key`, and `gap`, which counts after it. `pts` and `pts_rest`
come on request.
"""


@dataclass(frozen=True)
class Comparison:
    method: str
    tie_correct: bool = False
    rankby_abs: bool = False
    pts: bool = False
    log_base: float | None = None

    @property
    def scoring(self) -> Formula:
        return RANKINGS[self.method]

    def columns(self, prepared: Prepared) -> Columns:
        """One row for each class. That of a reference means nothing."""
        _warn_of_counts(prepared)
        view, stats = prepared.view, on_host(prepared.statistics(self.scoring.need))
        if self.method == "wilcoxon" and not self.tie_correct:
            stats = replace(stats, ties=np.zeros_like(stats.span))
        one_thread = replace(view.backend, threads=1)
        return by_tiles(lambda part: self._columns(part, one_thread), stats, view.backend.threads)

    def _columns(self, stats: Statistics, backend: Backend) -> Columns:
        t = Terms(stats, backend)
        sizes, freedom = t.sizes, None
        if self.method == OVERESTIMATED:  # as if the rest were no larger than the group
            t.squared_errors = t.squared_errors[0], t.squared_errors[1] * (sizes[1] / sizes[0])
            t.sizes = sizes[0], sizes[0]
            freedom, t.sizes = welch_freedom(t), sizes
        lists = self.scoring.lists(t)
        scores = key = lists[0]
        if self.rankby_abs:
            key = np.abs(scores) if self.scoring.signed else np.maximum(scores, lists[-1])
        inside, outside = stats.means()
        columns = {
            "scores": scores.astype(np.float32),
            "key": key,
            "logfoldchanges": self._log_fold_changes(inside, outside),
        }
        if self.method in TESTS:
            p = (
                pvalues.normal(scores)
                if self.method == "wilcoxon"
                else pvalues.welch(scores, welch_freedom(t) if freedom is None else freedom)
            )
            p[np.minimum(*t.sizes)[:, 0] < 2] = np.nan
            columns["pvals"] = p
        else:
            tier = np.broadcast_to((stats.span > 0) | self.scoring.signed, scores.shape).astype(np.int8)
            if self.method in _WITHOUT_DIRECTION and not self.rankby_abs:
                tier += t.difference >= NEGLIGIBLE
            columns |= {"tier": tier, "gap": np.abs(inside - outside)}
        if self.pts:
            columns["pts"], rest = stats.sides(stats.nonzero)
            columns["pts_rest"] = np.broadcast_to(rest, scores.shape)
        return columns

    def _log_fold_changes(self, inside: Array, outside: Array) -> Array:
        """From means of logarithms. Centred data has negative means, and so NaN here."""
        if self.log_base is not None:
            inside, outside = inside * np.log(self.log_base), outside * np.log(self.log_base)
        with np.errstate(all="ignore"):
            ratio = (np.expm1(inside) + _PSEUDO_MEAN) / (np.expm1(outside) + _PSEUDO_MEAN)
            return np.log2(ratio).astype(np.float32)


def _warn_of_counts(prepared: Prepared) -> None:
    high = prepared.high
    if prepared.low.min() >= 0 and high.max() > 1 and (high == np.floor(high)).all():
        warnings.warn(
            "X looks like raw counts, but fold changes assume logarithms. Normalise it and take log1p.",
            stacklevel=4,
        )
