"""Checking, normalising and filling the values of the training samples, in the pass that sums them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import NoReturn

import numpy as np

from gpusel.checks import one_of
from gpusel.engine.job import GENES, SAMPLES, Job, Totals
from gpusel.engine.steps import Fill, LogNormalize, Widen
from gpusel.engine.view import View
from gpusel.errors import InputError, Name, Option, Part, X
from gpusel.inputs.labels import Labels
from gpusel.statistics.collecting import BOUNDS, LARGEST, Moments, Stratum, as_moments, over_classes
from gpusel.statistics.jobs import MomentsJob, RangeJob, SampleTotalsJob
from gpusel.statistics.scale import LARGEST_LOG, Samples, Scale, judge, looks_like_counts, require_one_scale
from gpusel.statistics.subsets import Subset, reduce_each
from gpusel.types import Floats, Mask, Missing, Normalize, Positions
from gpusel_kernels.arrays import all_to_host, namespace, to_host
from gpusel_kernels.groups import Groups

_FEW_SAMPLES = 2000
"""Up to this many samples, one on the wrong scale can spoil a result, so every sample's scale is checked."""


class MissingValueError(InputError):
    """X has NaN. `place` names the gene and the sample, for callers that have other advice to give."""

    place: str


@dataclass(frozen=True)
class Preparation:
    """The caller's options for the values."""

    normalize: Normalize = "auto"
    target_sum: float | None = None
    missing: Missing = "raise"
    log_base: float | None = None

    def __post_init__(self) -> None:
        one_of("normalize", self.normalize, (None, "log", "auto"))
        one_of("missing", self.missing, ("raise", "mean", "drop"))
        if self.target_sum is not None and self.normalize is None:
            raise InputError(Name("target_sum"), " has an effect only with ", Option("normalize", "log"), ".")
        for name, least, wanted in (
            ("target_sum", 0, "positive number"),
            ("log_base", 1, "number above 1, or 0"),
        ):
            value = getattr(self, name)
            if name == "log_base" and value == 0:
                continue
            if value is not None and not (isinstance(value, Real) and least < float(value) < np.inf):
                raise InputError(Name(name), f" must be a {wanted}, not {value!r}.")


@dataclass(frozen=True)
class Survey:
    """What is decided once for a matrix, and then holds for every fold of it."""

    scale: Scale
    """The kind of values that the caller gave."""
    samples: Samples | None = None
    """Every sample's total and extremes, if the values are to be normalised, and else None."""

    @property
    def blanks_are_zeros(self) -> bool:
        """Whether these are counts with ones but no zero at all. Their zeros have then been left blank."""
        return self.samples is not None and self.samples.low.min() == 1 and not self.samples.fractional.any()


@dataclass(frozen=True)
class Values:
    """The values as they are scored, which are finite in the training samples, and what was learnt from them."""

    view: View
    survey: Survey
    target_sum: float | None
    """The total that each sample was scaled to, or None if the values were not normalised."""
    moments: Moments
    missing: Positions
    """How many values each gene lacked."""
    dropped: Mask
    """The genes that `missing="drop"` leaves out. They read as constant."""
    fills: Floats | None
    """For each gene that lacked values, what took their place. It is None if no gene did."""


def fit_values(
    raw: View, groups: Groups, how: Preparation, survey: Survey | None = None, batches: Labels | None = None
) -> Values:
    """Prepare the samples of `groups`. Values that need no change take one pass, and counts take two.

    With `batches`, the pass that sums the classes sums those too.
    """
    found, samples, summing = None, None, MomentsJob(groups, None if batches is None else batches.groups)
    if survey is None:
        if how.normalize == "log" or (how.normalize and looks_like_counts(raw.matrix.source.peek())):
            samples = Samples.in_view(raw)
        if samples and (how.normalize == "log" or samples.only(groups.rows).plain_counts(raw.shape[1])):
            survey = Survey("abundances", samples)
        else:
            raw, found, by_gene, survey = _surveyed(raw, summing, how, samples)
    view, target = raw, None
    if survey.samples is not None:
        require_counts(raw, groups, survey.samples)
        totals = survey.samples.total[groups.rows]
        target = float(how.target_sum or (np.median(totals[totals > 0]) if totals.any() else 1))
        view, found = normalized(raw, survey.samples.total, target), None
    if found is None:
        view, (found,), by_gene = _checked(view, groups, [summing], how.missing != "raise")
    missing, fills, bounds = by_gene["missing"], None, [by_gene[name] for name in BOUNDS]
    dropped = (missing > 0) & (how.missing == "drop")
    if missing.any():
        by_zero = (how.normalize, how.missing) == ("auto", "mean") and survey.blanks_are_zeros
        fills = np.zeros(len(missing)) if by_zero else _fills(view, groups, by_gene, how.missing == "mean")
        view, bounds = view.then(Fill(fills)), []
        _sum_again(view, groups, found, np.flatnonzero(missing))
    (moments,) = as_moments(view, [Stratum(None, groups)], [found], dropped, bounds)
    return Values(view, survey, target, moments, missing, dropped, fills)


def _surveyed(
    raw: View, summing: MomentsJob, how: Preparation, samples: Samples | None
) -> tuple[View, Totals, Totals, Survey]:
    """Sum the values as they are, and judge their scale. The first three results are as from `_checked`."""
    auto, groups, jobs = how.normalize == "auto", summing.groups, [summing, SampleTotalsJob()]
    together = auto and samples is None and raw.shape[0] <= _FEW_SAMPLES
    raw, (found, *more), by_gene = _checked(raw, groups, jobs[: 1 + together], how.missing != "raise")
    samples = Samples.of(more[0]) if more else samples
    low, high, nonzero, missing = (by_gene[name] for name in ("low", "high", "detected", "missing"))
    means = by_gene["origin"] + by_gene["total"] / groups.size
    if gaps := missing.any():  # The sums of a gene with gaps mean nothing, so its range stands in for them.
        low, high = np.where(low <= high, low, 0), np.where(low <= high, high, 0)
        means = np.where(missing > 0, (low + high) / 2, means)
        nonzero = np.where(missing > 0, groups.size - (low == 0), nonzero)

    @cache
    def surveyed() -> Samples:
        return samples or Samples.in_view(raw)

    zeros = 1 - int(nonzero.sum()) / (groups.size * len(nonzero))
    scale = judge(low, high, means, zeros, bool(gaps), lambda: surveyed().total[groups.rows])
    if how.log_base is not None and scale != "abundances" and high.max() <= LARGEST_LOG:
        scale = "logarithms" if how.log_base else "linear"
    normalize = auto and scale == "abundances"
    if auto and (samples or normalize or high.max() > LARGEST_LOG):
        require_one_scale(surveyed(), groups.rows, raw.matrix)
    return raw, found, by_gene, Survey(scale, surveyed() if normalize else None)


def normalized(view: View, totals: Floats, target: float) -> View:
    """The view of `log1p(x * target / total)`, given each sample's total. An empty sample stays empty."""
    return view.then(LogNormalize(np.divide(target, totals, out=np.zeros_like(totals), where=totals > 0)))


def require_counts(view: View, groups: Groups, samples: Samples) -> None:
    """Refuse values that cannot be normalised: negative or infinite ones."""
    if (samples.low[groups.rows] < 0).any() or (samples.high[groups.rows] > LARGEST).any():
        view, ranges = checked_ranges(view, groups, allow_nan=True)
        advice = Option("normalize", "log"), " takes counts, which cannot be negative."
        _refuse(view, groups, ranges["low"] < 0, lambda values: values < 0, *advice)


def checked_ranges(view: View, groups: Groups, allow_nan: bool) -> tuple[View, Totals]:
    """A view that the backend reads exactly, and the totals of `RangeJob` on the host.

    Values that cannot be scored are refused.
    """
    view, _, by_gene = _checked(view, groups, [RangeJob(groups)], allow_nan)
    return view, by_gene


def _checked(
    view: View, groups: Groups, jobs: list[Job], allow_nan: bool
) -> tuple[View, list[Totals], Totals]:
    """Run jobs in one pass. The first finds the ranges, from which bad values are refused.

    It gives a view that the backend reads exactly, each job's totals, and on the host those of the first job
    that have one value a gene.
    """
    found = reduce_each(view, [Subset(None, job) for job in jobs])
    if "sums" in found[0]:
        with view.backend.activate():
            found[0] = over_classes(found[0])
    own = {name: array for name, array in found[0].items() if array.ndim == 1}
    by_gene = dict(zip(own, all_to_host(*own.values()), strict=True))
    huge, holed = (by_gene["low"] < -LARGEST) | (by_gene["high"] > LARGEST), by_gene["missing"] > 0
    if by_gene["flushed"].any():
        return _checked(view.then(Widen()), groups, jobs, allow_nan)
    if huge.any():
        advice = f"Values must be finite, and at most {LARGEST:g} in magnitude."
        _refuse(view, groups, huge, lambda values: np.abs(values) > LARGEST, advice)
    if holed.any() and not allow_nan:
        fill, drop = Option("missing", "mean"), Option("missing", "drop")
        parts = "Pass ", fill, " to fill missing values, or ", drop, " to leave such genes out."
        _refuse(view, groups, holed, np.isnan, *parts)
    return view, found, by_gene


def _fills(view: View, groups: Groups, by_gene: Totals, by_mean: bool) -> Floats:
    """Each gene's least value or, `by_mean`, the mean of the values that it has. A gene with none gets 0."""
    missing = by_gene["missing"]
    low, high = (np.where(missing < groups.size, by_gene[name], 0) for name in ("low", "high"))
    if by_mean:
        holed = np.flatnonzero(missing)
        stand_in = np.clip(0.0, low[holed], high[holed])
        summed = view.take(holed).then(Fill(stand_in)).reduce(MomentsJob(groups.pooled()))
        excess = to_host(summed["sums"])[0, 0] + groups.size * (to_host(summed["origin"]) - stand_in)
        means = stand_in + excess / np.maximum(groups.size - missing[holed], 1)
        low[holed] = np.clip(means, low[holed], high[holed])
    return low


def _sum_again(view: View, groups: Groups, found: Totals, genes: Positions) -> None:
    """Replace the totals of the genes that had gaps with those of their filled values."""
    again = view.take(genes).reduce(MomentsJob(groups))
    for outdated in "batch_sums", "total", "detected":
        found.pop(outdated, None)
    with view.backend.activate():
        columns = namespace(again["low"]).asarray(genes)
        for name in ("low", "high", "origin", "sums", "nonzero"):
            found[name][..., columns] = again[name]


def _refuse(
    view: View, groups: Groups, genes: Mask, is_bad: Callable[[Floats], Mask], *advice: Part
) -> NoReturn:
    """Name the first bad value of the first of these genes."""
    gene = int(np.argmax(genes))
    values = to_host(view.dense(np.array([gene])))[:, 0]
    row = int(groups.rows[np.argmax(is_bad(values[groups.rows]))])
    column = gene if view.genes is None else int(view.genes[gene])
    value = "NaN" if np.isnan(values[row]) else "an infinity" if np.isinf(values[row]) else f"{values[row]:g}"
    place = f"{view.matrix.describe(GENES, column)}, {view.matrix.describe(SAMPLES, row)}"
    error = (MissingValueError if value == "NaN" else InputError)(X, f" has {value} at {place}. ", *advice)
    vars(error)["place"] = place
    raise error
