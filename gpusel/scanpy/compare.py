"""Each group against the rest, or against one other group: scores, p-values and fold changes by gene.

All of it is computed where the statistics are, on the host or on a GPU.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.steps import Unlog
from gpusel.methods.markers.by_formula import REGISTERED
from gpusel.methods.markers.formulas import Formula, welch_freedom
from gpusel.methods.markers.picking import rounded
from gpusel.methods.markers.terms import Sides, Terms
from gpusel.methods.registry import registry
from gpusel.scanpy.records import Tables
from gpusel.statistics import pvalues
from gpusel.statistics.by_class import NEGLIGIBLE, Statistics
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import Preparation, Survey, fit_values
from gpusel.statistics.scale import LARGEST_LOG
from gpusel.types import Positions
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.tiling import over_genes

OVERESTIMATED = "t-test_overestim_var"
TESTS = ("wilcoxon", "t-test", OVERESTIMATED)
_PSEUDO_MEAN = 1e-9
"""What scanpy adds to both sides of a fold change."""


def rankings() -> dict[str, Formula]:
    """The methods that give every gene a score for each group, which are those with a formula."""
    known = {name: REGISTERED[name] for name in registry() if name in REGISTERED}
    return known | {OVERESTIMATED: known["t-test"]}


@dataclass(frozen=True)
class Comparison:
    """The options of `rank_genes_groups` that decide the numbers."""

    method: str
    tie_correct: bool = False
    use_continuity: bool = False
    rankby_abs: bool = False
    mean_in_log_space: bool = True

    @property
    def scoring(self) -> Formula:
        return rankings()[self.method]

    def columns(
        self, prepared: Prepared, codes: Positions, log_base: float | None, genes: Positions | None = None
    ) -> Tables:
        """A row for each of the classes `codes`, and a column for each of `genes` (by default all).

        `log_base` is None if the values are not logarithms.
        """
        stats = averaged = prepared.statistics(self.scoring.need)
        if log_base is not None and not self.mean_in_log_space:
            averaged, log_base = _unlogged(prepared, stats, log_base), None
            if self.scoring.freedom is not None:  # scanpy's t-tests then also test the unlogged values.
                stats = averaged
        if genes is not None:
            at = namespace(stats.sums).asarray(genes)
            stats, averaged = stats.genes(at), averaged.genes(at)
        xp, backend = namespace(stats.sums), replace(prepared.backend, threads=1)
        shape, rows = (len(codes), stats.sums.shape[1]), xp.asarray(codes)
        names = ["scores", "logfoldchanges", "key", *(() if self.method in TESTS else ("gap", "tier"))]
        columns = {name: xp.empty(shape, dtype=np.float32) for name in names}
        if self.method in TESTS:
            columns["pvals"] = xp.empty(shape)

        def fill(span: slice) -> None:
            means = averaged.genes(span).means()
            found = self._scored(stats.genes(span), rows, means, backend)
            found["logfoldchanges"] = _log_fold_changes(
                _take(means[0], rows), _take(means[1], rows), log_base
            )
            for name, column in columns.items():
                column[:, span] = found[name]

        over_genes(fill, stats.sums, prepared.backend.threads)
        if prepared.low.min() < 0 and xp.isnan(columns["logfoldchanges"]).any():
            warnings.warn(
                "X has negative values, as scaled data does. A gene whose two means differ in sign has no fold "
                "change, and gets NaN. Rank the log-normalised values instead, with use_raw or layer.",
                stacklevel=3,
            )
        return columns

    def _scored(self, stats: Statistics, rows: Array, means: Sides, backend: Backend) -> Tables:
        """The columns of a tile of genes, except for the fold changes."""
        t = Terms(self._ranks_corrected(stats) if self.method == "wilcoxon" else stats, backend)
        xp, sizes = t.xp, t.sizes
        if self.method == OVERESTIMATED:  # The other side counts as no larger than the group.
            t.squared_errors = t.squared_errors[0], t.squared_errors[1] * (sizes[1] / sizes[0])
        lists = self.scoring.lists(t)
        scores = key = _take(lists[0], rows)
        if self.rankby_abs:
            key = xp.abs(scores) if self.scoring.signed else xp.maximum(scores, _take(lists[-1], rows))
        columns = {"scores": scores, "key": rounded(key)}
        if self.method == "wilcoxon":
            return columns | {"pvals": pvalues.normal(scores)}
        if self.method in TESTS:
            t.sizes = (sizes[0], sizes[0]) if self.method == OVERESTIMATED else sizes
            return columns | {"pvals": pvalues.welch(scores, _take(welch_freedom(t), rows))}
        tier = xp.broadcast_to((stats.span > 0) | self.scoring.signed, stats.sums.shape).astype(np.int8)
        if self.scoring.undirected and not self.rankby_abs:
            tier += t.difference >= NEGLIGIBLE
        gap = xp.minimum(xp.abs(means[0] - means[1]), float(np.finfo(np.float32).max))
        return columns | {"tier": _take(tier, rows), "gap": _take(gap, rows)}

    def _ranks_corrected(self, stats: Statistics) -> Statistics:
        """The formula always allows for ties and never for continuity, so its input is changed to suit."""
        xp, ranks = namespace(stats.sums), stats.ranks
        if self.use_continuity:
            assert ranks is not None
            ranks = ranks - 0.5 * xp.sign(ranks)  # A rank sum is off by a whole number of halves.
        return replace(
            stats, ranks=ranks, ties=stats.ties if self.tie_correct else xp.zeros_like(stats.shift)
        )


def _take(table: Array, rows: Array) -> Array:
    """Some rows of a table. One that has a single row, for the reference, serves them all."""
    return table if len(table) == 1 else table.take(rows, axis=0)


def _unlogged(prepared: Prepared, stats: Statistics, base: float) -> Statistics:
    """The moments of the values with their logarithm undone, from one more pass."""

    def compute() -> Statistics:
        view = prepared.view.then(Unlog(base))
        return fit_values(view, prepared.groups, Preparation(None), Survey("linear")).moments.stats

    return replace(prepared.held(("unlogged", base), compute), contrast=stats.contrast)


def _log_fold_changes(inside: Array, outside: Array, log_base: float | None) -> Array:
    """From the means of the two sides, which are means of logarithms unless `log_base` is None."""
    xp = namespace(inside)
    if log_base is not None:
        inside, outside = xp.expm1(inside * np.log(log_base)), xp.expm1(outside * np.log(log_base))
    with np.errstate(all="ignore"):
        return xp.log2((inside + _PSEUDO_MEAN) / (outside + _PSEUDO_MEAN))


def log_base_of(prepared: Prepared, declared: float | None) -> float | None:
    """The base of the logarithms in X, which is e unless one is declared. None if X is plainly not logged.

    Values that could be either are taken for logarithms, as scanpy takes them.
    """
    if prepared.target_sum is not None:
        return float(np.e)
    high, top = prepared.high, prepared.high.max()
    if prepared.low.min() >= 0 and top > 1 and (high == np.floor(high)).all():
        warnings.warn(
            "X looks like raw counts, so differences in depth count as differences between groups. "
            "Normalise it and take log1p.",
            stacklevel=3,
        )
    if declared is None and prepared.view.genes is not None:  # The genes in view may all be faint ones.
        sample = prepared.matrix.source.peek()
        top = top if sample is None else max(top, sample[np.isfinite(sample)].max(initial=0))
    return (
        None if top > LARGEST_LOG or prepared.values.survey.scale == "abundances" else declared or float(np.e)
    )
