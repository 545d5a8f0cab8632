"""Each group against the rest, or against one other group: scores, p-values and fold changes by gene."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.view import View
from gpusel.methods.markers.formulas import METHODS, Method
from gpusel.methods.markers.terms import NEGLIGIBLE, Terms, by_tiles, shifted_means
from gpusel.scanpy import pvalues
from gpusel.statistics.by_class import Need, Statistics, collect
from gpusel.statistics.preparing import Preparation, Prepared, prepare
from gpusel_kernels.arrays import Array, beside, to_host
from gpusel_kernels.groups import Groups

OVERESTIMATED = "t-test_overestim_var"
RANKINGS = {**METHODS, OVERESTIMATED: METHODS["t-test"]}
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
    def scoring(self) -> Method:
        return RANKINGS[self.method]

    def against_rest(self, view: View, groups: Groups) -> Columns:
        """One row for each class."""
        try:
            prepared = prepare(view, groups, Preparation())
        except ValueError as error:  # its advice is an argument that this function does not have
            cause, advice, _ = str(error).partition(" Pass missing=")
            if not advice:
                raise
            raise ValueError(f"{cause} Fill it, or leave the gene out with mask_var.") from None
        _warn_of_counts(prepared)
        stats = _on_host(collect(prepared, self.scoring.need | (Need.NONZERO if self.pts else Need.NOTHING)))
        if self.method == "wilcoxon" and not self.tie_correct:
            stats = replace(stats, ties=np.zeros_like(stats.span))
        one_thread = replace(view.backend, threads=1)
        return by_tiles(lambda part: self._columns(part, one_thread), stats, view.backend.threads)

    def against(self, view: View, groups: Groups, codes: list[int], reference: int) -> Columns:
        """One row for each of `codes`, as if it and the reference were the only classes."""
        pairs = []
        for code in codes:
            recoded = np.select([groups.codes == code, groups.codes == reference], [0, 1], -1)
            found = self.against_rest(view, Groups(recoded.astype(np.int32), 2))
            pairs.append({name: column[0] for name, column in found.items()})
        return {name: np.stack([pair[name] for pair in pairs]) for name in pairs[0]}

    def _columns(self, stats: Statistics, backend: Backend) -> Columns:
        t = Terms(stats, backend)
        sizes = t.sizes
        if self.method == OVERESTIMATED:  # as if the rest were no larger than the group
            t.squared_errors = t.squared_errors[0], t.squared_errors[1] * (sizes[1] / sizes[0])
            sizes = sizes[0], sizes[0]
        lists = self.scoring.lists(t)
        scores = key = lists[0]
        if self.rankby_abs:
            key = np.abs(scores) if self.scoring.signed else np.maximum(scores, lists[-1])
        inside, outside = shifted_means(stats.sums, stats.sums.sum(axis=0), stats.sizes, t.n)
        columns = {
            "scores": scores.astype(np.float32),
            "key": key,
            "logfoldchanges": self._log_fold_changes(inside + stats.shift, outside + stats.shift),
        }
        if self.method in TESTS:
            p = (
                pvalues.normal(scores)
                if self.method == "wilcoxon"
                else pvalues.welch(scores, t.squared_errors, sizes)
            )
            p[np.minimum(*t.sizes)[:, 0] < 2] = np.nan
            columns["pvals"] = p
        else:
            tier = np.broadcast_to((stats.span > 0) | self.scoring.signed, scores.shape).astype(np.int8)
            if self.method in _WITHOUT_DIRECTION and not self.rankby_abs:
                tier += t.difference >= NEGLIGIBLE
            columns |= {"tier": tier, "gap": np.abs(inside - outside)}
        if stats.nonzero is not None:
            columns["pts"] = stats.nonzero / t.sizes[0]
            columns["pts_rest"] = (stats.nonzero.sum(axis=0) - stats.nonzero) / t.sizes[1]
        return columns

    def _log_fold_changes(self, inside: Array, outside: Array) -> Array:
        """From means of logarithms. Centred data has negative means, and so NaN here."""
        if self.log_base is not None:
            inside, outside = inside * np.log(self.log_base), outside * np.log(self.log_base)
        with np.errstate(all="ignore"):
            ratio = (np.expm1(inside) + _PSEUDO_MEAN) / (np.expm1(outside) + _PSEUDO_MEAN)
            return np.log2(ratio).astype(np.float32)


def _on_host(stats: Statistics) -> Statistics:
    with beside(stats.sums):
        return Statistics(**{name: to_host(value) for name, value in vars(stats).items()})


def _warn_of_counts(prepared: Prepared) -> None:
    high = prepared.high
    if prepared.low.min() >= 0 and high.max() > 1 and (high == np.floor(high)).all():
        warnings.warn(
            "X looks like raw counts, but fold changes assume logarithms. Normalise it and take log1p.",
            stacklevel=4,
        )
