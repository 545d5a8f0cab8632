"""Normalising, filling and checking the values, and finding each gene's range, on the training samples."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import NoReturn

import numpy as np

from gpusel.checks import one_of
from gpusel.engine.job import GENES, SAMPLES
from gpusel.engine.steps import Fill, LogNormalize, Widen
from gpusel.engine.view import View
from gpusel.statistics.jobs import CountTotalsJob, RangeJob, SampleTotalsJob, TallyJob
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Ranges

LARGEST = 1e140
"""The largest magnitude whose squares add up safely in float64."""


@dataclass(frozen=True)
class Preparation:
    normalize: str | None = None
    target_sum: float | None = None
    missing: str = "raise"

    def __post_init__(self) -> None:
        one_of("normalize", self.normalize, (None, "log", "auto"))
        one_of("missing", self.missing, ("raise", "mean", "drop"))
        if self.target_sum is not None:
            if self.normalize is None:
                raise ValueError('target_sum has an effect only with normalize="log".')
            if not isinstance(self.target_sum, Real) or not 0 < self.target_sum < np.inf:
                raise ValueError(f"target_sum must be a positive number, not {self.target_sum!r}.")

    @property
    def effort(self) -> float:
        """The time that it adds, in runs of the default method."""
        return 0 if self.normalize is None else 5


@dataclass(frozen=True)
class Prepared:
    """Finite values in the samples of `groups`, and what was learnt from them. Arrays are on the host."""

    view: View
    groups: Groups
    low: Array
    high: Array
    missing: Array
    """How many values each gene lacked."""
    dropped: Array
    """The genes that `missing="drop"` leaves out. They read as constant."""
    target_sum: float | None
    """None if the values were not normalised."""

    @property
    def shift(self) -> Array:
        """The point of each gene's range nearest zero, about which sums are taken."""
        return np.clip(0.0, self.low, self.high)

    @property
    def varying(self) -> Array:
        """The genes that are neither constant nor dropped."""
        return (self.low < self.high) & ~self.dropped

    def settings(self) -> dict[str, object]:
        """What was done to the values, for a result to record."""
        return {
            "normalize": self.target_sum and "log",
            "target_sum": self.target_sum,
            "filled_values": int(self.missing[~self.dropped].sum()),
            "dropped_genes": int(self.dropped.sum()),
        }


def prepare(view: View, groups: Groups, how: Preparation, totals: Array | None = None) -> Prepared:
    """`totals`, from `sample_totals`, saves that pass when one matrix is prepared for several folds."""
    if totals is None:
        totals = sample_totals(view, groups, how.normalize)
    target = None
    if totals is not None:
        seen = totals[groups.rows]
        target = float(how.target_sum or (np.median(seen[seen > 0]) if seen.any() else 1))
        view = normalized(view, totals, target)
    view, (low, high, missing, _) = checked_ranges(view, groups, allow_nan=how.missing != "raise")
    dropped = (missing > 0) & (how.missing == "drop")
    if missing.any():
        empty = low > high
        low[empty] = high[empty] = 0
        fill = low.copy()
        if how.missing == "mean":
            holed = np.flatnonzero(missing)
            fill[holed] = gene_means(view.take(holed), groups, low[holed], high[holed], missing[holed])
        view = view.then(Fill(fill))
    return Prepared(view, groups, low, high, missing, dropped, target)


def sample_totals(view: View, groups: Groups, normalize: str | None) -> Array | None:
    """Every sample's total, or None if the values are not to be normalised."""
    if normalize is None:
        return None
    job = CountTotalsJob() if normalize == "auto" else SampleTotalsJob()
    found = {name: to_host(array) for name, array in view.reduce(job).items()}
    if normalize == "auto" and (found["other"][0] or not found["zero"][0]):
        return None
    if (found["low"][groups.rows] < 0).any() or (found["high"][groups.rows] > LARGEST).any():
        view, ranges = checked_ranges(view, groups, allow_nan=True)
        advice = 'normalize="log" takes counts, which cannot be negative.'
        _refuse(view, groups, ranges.low < 0, lambda values: values < 0, advice)
    return found["total"]


def normalized(view: View, totals: Array, target: float) -> View:
    return view.then(LogNormalize(np.divide(target, totals, out=np.zeros_like(totals), where=totals > 0)))


def checked_ranges(view: View, groups: Groups, allow_nan: bool) -> tuple[View, Ranges]:
    """The ranges, and a view that the backend reads exactly. Refuses values that cannot be scored."""
    found = Ranges(**{name: to_host(array) for name, array in view.reduce(RangeJob(groups)).items()})
    if found.flushed.any():
        return checked_ranges(view.then(Widen()), groups, allow_nan)
    if (huge := (found.low < -LARGEST) | (found.high > LARGEST)).any():
        advice = f"Values must be finite, and at most {LARGEST:g} in magnitude."
        _refuse(view, groups, huge, lambda values: np.abs(values) > LARGEST, advice)
    if not allow_nan and found.missing.any():
        advice = 'Pass missing="mean" to fill missing values, or missing="drop" to leave such genes out.'
        _refuse(view, groups, found.missing > 0, np.isnan, advice)
    return view, found


def gene_means(view: View, groups: Groups, low: Array, high: Array, missing: Array | int = 0) -> Array:
    """Each gene's mean over the samples that have a value, given its range and how many do not."""
    shift = np.clip(0.0, low, high)
    filled = view.then(Fill(shift)) if np.any(missing) else view
    sums = to_host(filled.reduce(TallyJob(groups.pooled(), shift, np.empty((0, len(shift)))))["sums"])[0, 0]
    return np.clip(shift + sums / np.maximum(groups.size - missing, 1), low, high)


def _refuse(
    view: View, groups: Groups, genes: Array, is_bad: Callable[[Array], Array], advice: str
) -> NoReturn:
    """Name the first bad value of the first of these genes."""
    gene = int(np.argmax(genes))
    values = to_host(view.dense(np.array([gene])))[:, 0]
    row = int(groups.rows[np.argmax(is_bad(values[groups.rows]))])
    column = gene if view.genes is None else int(view.genes[gene])
    value = "NaN" if np.isnan(values[row]) else "an infinity" if np.isinf(values[row]) else f"{values[row]:g}"
    where = f"{view.matrix.describe(GENES, column)}, {view.matrix.describe(SAMPLES, row)}"
    raise ValueError(f"X has {value} at {where}. {advice}")
