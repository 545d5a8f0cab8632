"""`Prepared`: the one object through which every method reads a data set."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.steps import Fill, Unlog
from gpusel.engine.view import View
from gpusel.errors import InputError, Name, X
from gpusel.inputs.design import Design, compacted
from gpusel.inputs.matrix import Data
from gpusel.statistics.by_class import Need, Statistics
from gpusel.statistics.collecting import Stratum, completed, further, moments_by_stratum
from gpusel.statistics.jobs import MomentsJob
from gpusel.statistics.linear import LinearModel, fit_linear
from gpusel.statistics.preparing import Preparation, Values, fit_values
from gpusel.statistics.scale import likely_base
from gpusel.types import Floats, Mask, Names, Positions
from gpusel_kernels.arrays import to_host
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import spans

Held = TypeVar("Held")

_ROUND_BYTES = 2**30
"""Batches share their passes until their statistics take this much."""
_CELL_BYTES = 64
"""The statistics of one class and gene in one batch take about this much."""


def _no_check() -> None:
    """Data that one call prepares for itself has no time to change."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prepared(Data):
    """A matrix that has been checked, normalised and, for a GPU, uploaded. `gpusel.prepare` returns one.

    Every function takes it in place of X and y. It keeps the statistics that calls have needed, so that later
    calls do not compute them again.

    Attributes
    ----------
    shape : tuple of int
        The numbers of samples and of genes.
    classes : ndarray of shape (n_classes,) or None
    settings : dict
        What was done to the values.

    See Also
    --------
    prepare : Says what happens if X changes.
    """

    design: Design
    how: Preparation
    raw: View
    """The values as the caller gave them."""
    values: Values
    terms: tuple[Any, Any] = (None, None)
    """The `batch` and `covariates` that `prepare` got, which also apply to other labels."""
    require_unchanged: Callable[[], None] = _no_check
    """Raises if X is no longer what `prepare` got."""
    anndata: tuple[Any, str | None, bool] | None = None
    """If X was an AnnData: it, and the `layer` and `use_raw` that were read. `rank_genes_groups` writes to it."""
    _held: dict[Hashable, Any] = field(default_factory=dict)
    _variants: deque["Prepared"] = field(default_factory=lambda: deque(maxlen=4))

    def __repr__(self) -> str:
        labels = "unlabelled" if self.classes is None else f"{len(self.classes):,} classes"
        done = "normalised" if self.target_sum else "values as given"
        size = f"{self.shape[0]:,} samples x {self.shape[1]:,} genes"
        return f"Prepared({size}, {labels}, {done}, on {self.backend.name})"

    @property
    def view(self) -> View:
        """The values as they are scored."""
        return self.values.view

    @property
    def backend(self) -> Backend:
        return self.raw.backend

    @property
    def shape(self) -> tuple[int, int]:
        return self.raw.shape

    @property
    def groups(self) -> Groups:
        return self.design.groups

    @property
    def classes(self) -> Names | None:
        return self.design.classes

    @property
    def target_sum(self) -> float | None:
        return self.values.target_sum

    @property
    def low(self) -> Floats:
        return self.values.moments.low

    @property
    def high(self) -> Floats:
        return self.values.moments.high

    @property
    def varying(self) -> Mask:
        """The genes that are neither constant nor dropped."""
        return self.low < self.high

    @property
    def settings(self) -> dict[str, Any]:
        """What was done to the values, and the design, for a result to record."""
        values = self.values
        return {
            "scale": values.survey.scale,
            "normalize": values.target_sum and "log",
            "target_sum": values.target_sum,
            "filled_values": 0 if values.fills is None else int(values.missing[~values.dropped].sum()),
            "filled_with": None if values.fills is None else "mean" if values.fills.any() else "zero",
            "dropped_genes": int(np.count_nonzero(values.dropped)),
            **self.design.settings(),
        }

    def held(self, key: Hashable, compute: Callable[[], Held]) -> Held:
        """What `compute` gives, which runs on the backend's device, and only the first time for each key."""
        if key not in self._held:
            with self.backend.activate():
                self._held[key] = compute()
        return self._held[key]

    def redesigned(self, design: Design) -> "Prepared":
        """The same matrix under other labels, batches or reference. The moments are kept where they still hold."""
        for known in (self, *self._variants):
            if known.design.same_as(design):
                return known
        same = self.design.same_samples(design)
        kept = replace(self.values, moments=replace(self.values.moments, batch_sums=None))
        values = kept if same else self._fitted(design)
        self._variants.append(variant := replace(self, design=design, values=values, _held={}))
        return variant

    def _fitted(self, design: Design) -> Values:
        return fit_values(self.raw, design.groups, self.how, self.values.survey, design.batches)

    def only(self, rows: Mask | Positions) -> tuple["Prepared", Positions]:
        """A fold: the ranges, fills and normalisation target come from these samples alone.

        Classes that they lack are dropped, so this also gives the old code of each class that is left.
        """
        design, present = self.design.only(rows)
        values = self._fitted(design)
        return replace(self, design=design, values=values, _held={}), present

    def statistics(self, need: Need = Need.NOTHING, n_regions: int = 5) -> Statistics:
        """The statistics of all samples together, whatever their batches, under the design's contrast."""
        return self.held((need, n_regions, "together"), lambda: self._collected(need, n_regions))

    def _collected(self, need: Need, n_regions: int) -> Statistics:
        """Each need's fields are kept apart, as other combinations of needs may ask for them again."""
        moments = self.values.moments
        moments = replace(moments, stratum=replace(moments.stratum, reference=self.design.reference))
        keys = {flag: (flag, n_regions * (flag == Need.REGIONS)) for flag in need}
        if lacking := [flag for flag, key in keys.items() if key not in self._held]:
            (found,) = further(self.view, [moments], Need(sum(flag.value for flag in lacking)), n_regions)
            for flag in lacking:
                self._held[keys[flag]] = {name: found[name] for name in _FIELDS[flag] if name in found}
        return completed(moments, {name: a for key in keys.values() for name, a in self._held[key].items()})

    def by_batch(
        self, need: Need = Need.NOTHING, n_regions: int = 5
    ) -> Iterator[tuple[Positions, Statistics]]:
        """For each batch, the codes of the classes in it, and their statistics as if it were the only data.

        With labels, a batch that has nothing to compare is passed over. Without batches there is one item.
        """
        design, n_genes = self.design, self.shape[1]
        if design.batches is None:
            yield np.arange(design.groups.n_classes), self.statistics(need, n_regions)
            return
        design.require_shared_batches()
        waiting = list(_strata(design))
        cell_bytes = _CELL_BYTES + 8 * n_regions * (Need.REGIONS in need)
        each = cell_bytes * n_genes * max(len(codes) for codes, _ in waiting)
        with self.backend.activate():
            together = max(min(_ROUND_BYTES, self.backend.room() // 4) // each, 1)
        for some in spans(len(waiting), together):
            codes, strata = zip(*waiting[some], strict=True)
            first_pass = partial(moments_by_stratum, self.view, strata, self.values.dropped)
            moments = self.held("batches", first_pass) if together >= len(waiting) else first_pass()
            fields = further(self.view, moments, need, n_regions)
            yield from zip(codes, map(completed, moments, fields), strict=True)

    def linear_model(self) -> LinearModel:
        """Every gene's fit on the classes, batches and covariates."""
        by_batch = self.values.moments.batch_sums
        return self.held("linear", lambda: fit_linear(self.view, self.design, self.statistics(), by_batch))

    def detections(self) -> Positions:
        """For each gene, the number of samples in which it is not 0."""
        return self.held("detections", lambda: to_host(self.values.moments.stats.detected))

    def means(self) -> Floats:
        """Each gene's mean. For a gene that had gaps, it is the very value that filled them."""
        values = self.values
        means = self.held("means", lambda: to_host(values.moments.stats.overall_means()))
        means = np.clip(means, self.low, self.high)
        return means if values.fills is None else np.where(values.missing > 0, values.fills, means)

    def log_base(self) -> float | None:
        """The base of the logarithms that are scored, or None if the values are not logarithms."""
        if self.target_sum is not None:
            return float(np.e)
        if self.values.survey.scale != "logarithms":
            return None
        guess = partial(likely_base, self.view, self.groups.rows, self.low, self.high, self.detections)
        return self.how.log_base or self.held("base", guess)

    def count_shares(self) -> Floats:
        """Each gene's share of all counts. Logarithms are undone first."""
        if self.low.min() < 0:
            raise InputError(
                Name("max_share"), " needs counts or their logarithms, but ", X, " has negative values."
            )

        def compute() -> Floats:
            base = self.log_base() if self.target_sum is None else None
            totals = self.raw_totals(self.groups.pooled(), base)[0]
            return totals / (totals.sum() or 1)

        return self.held("shares", compute)

    def raw_totals(self, groups: Groups, log_base: float | None = None) -> Floats:
        """The sums (groups, genes) of the values as they were given, without gaps, and unlogged from a base."""
        view = self.raw if self.values.fills is None else self.raw.then(Fill(np.zeros(self.shape[1])))
        found = (view if log_base is None else view.then(Unlog(log_base))).reduce(MomentsJob(groups))
        return to_host(found["sums"])[0] + groups.sizes[:, None] * to_host(found["origin"])


def _strata(design: Design) -> Iterator[tuple[Positions, Stratum]]:
    """Each batch that has something to compare, with the codes of the classes in it."""
    assert design.batches is not None
    for batch in range(design.batches.groups.n_classes):
        rows = design.batches.groups.members(batch)
        groups, codes = compacted(Groups(design.groups.codes[rows], design.groups.n_classes))
        if len(codes) == 1 and design.classes is not None:
            continue
        if design.reference is None:
            yield codes, Stratum(rows, groups)
        elif design.reference in codes:
            yield codes, Stratum(rows, groups, int(np.searchsorted(codes, design.reference)))


_FIELDS = {
    Need.RANGE: ("low", "span"),
    Need.REGIONS: ("low", "span", "above", "reference_above"),
    Need.UPPER: ("low", "span", "upper", "reference_upper"),
    Need.RANKS: ("ranks", "ties"),
}
"""The fields of `Statistics` that each need may set."""
