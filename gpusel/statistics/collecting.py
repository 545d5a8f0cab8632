"""Running the passes behind `Statistics`, for all samples or for several batches at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusel.engine.job import Totals
from gpusel.engine.steps import LogNormalize, Rescale
from gpusel.engine.view import View
from gpusel.statistics.by_class import Need, Statistics, region_edges
from gpusel.statistics.contrasts import Contrast
from gpusel.statistics.jobs import CountJob, MomentsJob, RangeJob, TallyJob
from gpusel.statistics.ranks import RankJob, for_ranks
from gpusel.statistics.reference import ReferenceCountJob
from gpusel.statistics.subsets import Subset, reduce_each
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, all_to_host, namespace, to_host
from gpusel_kernels.groups import Groups

LARGEST = 1e140
"""The largest magnitude whose squares add up safely in float64. Under its inverse, squares underflow."""
BOUNDS = ("low", "high", "origin")
_BOOST = 2.0**600
_ROUNDING = 4e-15
_FEW_CLASSES = 32
"""Up to this many classes, counting the reference again for each is faster than sorting it once."""
_FAR = 8
"""How many times its own range a gene may lie from the origin of its sums before they lose digits."""


@dataclass(frozen=True)
class Stratum:
    """Samples that are scored as if they were the only ones: all of them, or one batch."""

    rows: Positions | None
    """Its rows of X, or None for all."""
    groups: Groups
    """The class of each of those rows. Every class has a sample."""
    reference: int | None = None

    def members(self, codes: Sequence[int]) -> tuple[Positions, Groups]:
        """The rows of X that are in these classes, and their groups with the classes numbered from 0."""
        own = [self.groups.members(code) for code in codes]
        places = np.concatenate(own)
        numbers = np.repeat(np.arange(len(own), dtype=np.int32), list(map(len, own)))
        order = np.argsort(places, kind="stable")
        rows = places[order] if self.rows is None else self.rows[places[order]]
        return rows, Groups(numbers[order], len(own))


@dataclass(frozen=True)
class Moments:
    """What the first pass gives for one stratum."""

    stratum: Stratum
    stats: Statistics
    low: Floats
    """Each gene's least value, on the host."""
    high: Floats
    """Each gene's greatest value. For a gene that is left out it is `low`, so that it reads as constant."""
    batch_sums: Array | None = None
    """The sum of `x - shift` in each batch, of shape (batches, genes), if that pass took it too."""


def moments_by_stratum(view: View, strata: Sequence[Stratum], dropped: Mask) -> list[Moments]:
    """One pass for all strata. The view's values must have been checked and filled."""
    found = reduce_each(view, [Subset(stratum.rows, MomentsJob(stratum.groups)) for stratum in strata])
    return as_moments(view, strata, found, dropped)


def over_classes(totals: Totals) -> Totals:
    """The totals of `MomentsJob`, with the `total` and `detected` of `Statistics`."""
    if "total" in totals:
        return totals
    with np.errstate(all="ignore"):  # Values that overflow are refused once the ranges are on the host.
        total = totals["sums"][0].sum(axis=0)
    return totals | {"total": total, "detected": totals["nonzero"].sum(axis=0, dtype=np.int32)}


def as_moments(
    view: View,
    strata: Sequence[Stratum],
    found: Sequence[Totals],
    dropped: Mask,
    bounds: Sequence[Floats] = (),
) -> list[Moments]:
    """From the totals of `MomentsJob`. The rare genes whose sums have lost digits are summed again.

    Those are genes with a vanishing range, and genes of a sparse matrix that are far from 0 in every sample.
    `bounds` has each stratum's `low`, `high` and `origin`, if the caller already has them on the host.
    """
    with view.backend.activate():
        xp = namespace(found[0]["sums"])
        bounds = bounds or all_to_host(*(totals[name] for totals in found for name in BOUNDS))
        low, high, origin = (_stacked(bounds[nth :: len(BOUNDS)]) for nth in range(len(BOUNDS)))
        span, constant = high - low, dropped
        # A gene that is the same share of every total varies, once normalised, only by the logarithm's rounding.
        if any(isinstance(step, LogNormalize) for step in view.steps):
            constant = dropped | (span <= _ROUNDING * high)
        if constant.any():
            high, span = np.where(constant, low, high), np.where(constant, 0, span)
        odd = tiny = (span > 0) & (span < 1 / LARGEST)
        if view.matrix.source.sparse:
            odd = tiny | ((np.maximum(low - origin, origin - high) > _FAR * span) & ~dropped)
        result, sound = [], not odd.any()
        for nth, (stratum, totals) in enumerate(zip(strata, map(over_classes, found), strict=True)):
            sizes = xp.asarray(stratum.groups.sizes[:, None].astype(np.float64))
            by_gene = totals["low"], xp.asarray(span[nth]), totals["origin"]
            by_class = totals["sums"][0], totals["sums"][1], totals["nonzero"]
            stats = Statistics(
                stratum.groups.size, sizes, *by_gene, *by_class, totals["total"], totals["detected"]
            )
            by_batch = totals.get("batch_sums") if sound else None  # They are about the first shifts.
            result.append(Moments(stratum, stats, low[nth], high[nth], by_batch))
        return result if sound else _mended(view, result, odd, tiny)


def _mended(view: View, strata: list[Moments], odd: Mask, tiny: Mask) -> list[Moments]:
    """Sum the `odd` genes about the point of their range nearest 0, and boost the squares of the `tiny` ones.

    Both masks are of shape (strata, genes).
    """
    xp, genes = namespace(strata[0].stats.sums), np.flatnonzero(odd.any(axis=0))
    low, high = np.array([m.low for m in strata]), np.array([m.high for m in strata])
    at, nearest = xp.asarray(genes), np.clip(0.0, low, high)
    for stats, shift, (sums, squares) in _summed_again(view, strata, genes, nearest):
        stats.shift[at], stats.total[at] = xp.asarray(shift), sums.sum(axis=0)
        stats.sums[:, at], stats.squares[:, at] = sums, squares
    # A gene is boosted only if it is tiny throughout. Where it is tiny in one batch, it scores about 0.
    genes = np.flatnonzero(tiny.any(axis=0) & (np.maximum(-low, high) < 1e-100).all(axis=0))
    if not len(genes):
        return strata
    boost = np.ones(odd.shape[1])
    boost[genes] = _BOOST
    for stats, _, sums in _summed_again(view.then(Rescale(boost)), strata, genes, nearest * boost):
        stats.squares[:, xp.asarray(genes)] = sums[1]
    return [replace(m, stats=replace(m.stats, boost=xp.asarray(boost))) for m in strata]


def _stacked(rows: Sequence[Floats]) -> Floats:
    """One table of these rows. A single row is not copied."""
    return rows[0][None] if len(rows) == 1 else np.array(rows)


def _summed_again(
    view: View, strata: list[Moments], genes: Positions, shifts: Floats
) -> Iterator[tuple[Statistics, Floats, Array]]:
    """For each stratum, its statistics, its shift for these genes, and their sums and squares about that."""
    pairs = list(zip(strata, shifts[:, genes], strict=True))
    jobs = [Subset(m.stratum.rows, TallyJob(m.stratum.groups, shift, 2)) for m, shift in pairs]
    for (moments, shift), found in zip(pairs, reduce_each(view.take(genes), jobs), strict=True):
        yield moments.stats, shift, found["sums"]


def further(view: View, strata: Sequence[Moments], need: Need, n_regions: int) -> list[dict[str, Array]]:
    """For each stratum, the fields of `Statistics` that `need` adds to its moments.

    Regions take one pass and ranks another, however many strata and classes there are. Against a reference,
    the ranges of the classes take one more, and with many classes so do the reference's own regions.
    """
    found: list[dict[str, Array]] = [{} for _ in strata]
    cuts = {
        name: d
        for name, d, flag in (("above", n_regions, Need.REGIONS), ("upper", 2, Need.UPPER))
        if flag in need
    }
    if strata[0].stratum.reference is not None and need & ~Need.RANKS:
        found = _against_reference(view, strata, cuts)
    elif cuts:
        jobs = [
            Subset(m.stratum.rows, CountJob(m.stratum.groups, _edges(m.low, m.high, cuts))) for m in strata
        ]
        found = [_split(totals["above"], cuts) for totals in reduce_each(view, jobs)]
    if Need.RANKS in need:
        ranking = [RankJob.on(view, m.stratum.groups, m.stratum.reference) for m in strata]
        subsets = [Subset(m.stratum.rows, job) for m, job in zip(strata, ranking, strict=True)]
        for own, job, totals in zip(found, ranking, reduce_each(for_ranks(view), subsets), strict=True):
            with view.backend.activate():
                own["ranks"], own["ties"] = job.centred(totals)
    return found


def completed(moments: Moments, fields: dict[str, Any]) -> Statistics:
    """A stratum's statistics, with the fields that `further` found and with its contrast."""
    return replace(moments.stats, contrast=Contrast(moments.stratum.reference), **fields)


def _edges(low: Floats, high: Floats, cuts: dict[str, int]) -> Floats:
    edges = [region_edges(low, high, n_regions) for n_regions in cuts.values()]
    return edges[0] if len(edges) == 1 else np.concatenate(edges)


def _split(counts: Array, cuts: dict[str, int], prefix: str = "") -> dict[str, Array]:
    """The counts at the edges that `_edges` joined, as fields of `Statistics`."""
    return {prefix + name: counts[: d - 1] if name == "above" else counts[-1] for name, d in cuts.items()}


def _against_reference(view: View, strata: Sequence[Moments], cuts: dict[str, int]) -> list[dict[str, Array]]:
    """Each class and the reference get the range, and so the regions, that they would have alone."""
    classes = [(m.stratum, code) for m in strata for code in range(m.stratum.groups.n_classes)]
    alone = (stratum.members([code]) for stratum, code in classes)
    ranges = iter(reduce_each(view, [Subset(rows, RangeJob(groups)) for rows, groups in alone]))
    found, jobs, lookups = [], [], []
    many = max(m.stratum.groups.n_classes for m in strata) > _FEW_CLASSES
    with view.backend.activate():
        for moments in strata:
            stratum, xp = moments.stratum, namespace(moments.stats.sums)
            assert stratum.reference is not None
            own = [next(ranges) for _ in range(stratum.groups.n_classes)]
            low, high = (to_host(xp.stack([totals[name] for totals in own])) for name in ("low", "high"))
            low = np.minimum(low, low[stratum.reference])
            high = np.where(moments.low < moments.high, np.maximum(high, high[stratum.reference]), low)
            found.append({"low": xp.asarray(low), "span": xp.asarray(high - low)})
            if not cuts:
                continue
            for code in range(len(own)):
                rows, pair = stratum.members(
                    [code] if many else list(dict.fromkeys([code, stratum.reference]))
                )
                jobs.append(Subset(rows, CountJob(pair, _edges(low[code], high[code], cuts))))
            if many:
                rows, regions = stratum.members([stratum.reference])[0], tuple(cuts.values())
                lookups.append(Subset(None, ReferenceCountJob(rows, stratum.reference, low, high, regions)))
        counts, looked_up = iter(reduce_each(view, jobs)), iter(reduce_each(view, lookups))
        for fields in found if cuts else []:
            pairs = [next(counts)["above"] for _ in range(len(fields["low"]))]
            fields |= _split(xp.stack([pair[:, 0] for pair in pairs], axis=1), cuts)
            other = next(looked_up)["above"] if many else xp.stack([pair[:, -1] for pair in pairs], axis=1)
            fields |= _split(other, cuts, "reference_")
    return found
