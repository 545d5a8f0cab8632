"""The statistics by class and gene from which every supervised score is computed."""

from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import Any

import numpy as np

from gpusel.engine.steps import Rescale
from gpusel.statistics.jobs import TallyJob
from gpusel.statistics.preparing import LARGEST, Prepared
from gpusel.statistics.ranks import RankJob, for_ranks
from gpusel_kernels.arrays import Array, namespace

RANK_EFFORT = 15
"""How much longer ranks take than the other statistics."""
_BOOST = 2.0**600


class Need(Flag):
    """What to collect beyond the ranges and the sums."""

    NOTHING = 0
    SQUARES = auto()
    REGIONS = auto()
    UPPER = auto()
    NONZERO = auto()
    RANKS = auto()

    @property
    def effort(self) -> float:
        return RANK_EFFORT if Need.RANKS in self else 1


@dataclass(frozen=True)
class Statistics:
    """Arrays on the backend's side. The last axis is the genes, and the one before it the classes."""

    n: int
    sizes: Array
    """float64 (classes, 1)."""
    low: Array
    span: Array
    """Each gene's range; 0 for a constant gene."""
    shift: Array
    sums: Array
    """Of `x - shift`."""
    squares: Array | None = None
    """Of `(x - shift) * boost`."""
    boost: Array | None = None
    """None, or for each gene a power of two: large if its squares would underflow, and else 1.

    Quantifiers write values such as 1e-200 for a gene that is not expressed.
    """
    above: Array | None = None
    """int32 (n_regions - 1, classes, genes): the samples at or above each inner edge."""
    upper: Array | None = None
    """int32: the samples in the upper of two regions."""
    nonzero: Array | None = None
    ranks: Array | None = None
    """The sum of the midranks, less what it would be by chance."""
    ties: Array | None = None
    """(genes,): the sum of `t**3 - t` over the runs of `t` equal values."""

    def genes(self, genes: slice | Array) -> "Statistics":
        arrays = {name: a for name, a in vars(self).items() if name not in ("n", "sizes") and a is not None}
        return Statistics(self.n, self.sizes, **{name: array[..., genes] for name, array in arrays.items()})

    def boosted(self) -> "Statistics":
        """With every value multiplied by its gene's `boost`, which changes no score."""
        if self.boost is None:
            return self
        scaled = {name: getattr(self, name) * self.boost for name in ("low", "span", "shift", "sums")}
        return replace(self, boost=None, **scaled)


def region_edges(low: Array, high: Array, n_regions: int) -> Array:
    """The inner edges, (n_regions - 1, genes). A constant gene's are infinite: it stays in region 0."""
    edges = low + (np.arange(1, n_regions)[:, None] * (high - low)) / n_regions
    edges[:, low == high] = np.inf
    return edges


def collect(prepared: Prepared, need: Need, n_regions: int = 5) -> Statistics:
    """One pass for everything but ranks, and one for those."""
    view, groups, low, shift = prepared.view, prepared.groups, prepared.low, prepared.shift
    high = np.where(prepared.dropped, low, prepared.high)
    edges = {"none": np.empty((0, len(low)))}
    if Need.REGIONS in need:
        edges["above"] = region_edges(low, high, n_regions)
    if Need.UPPER in need:
        edges["upper"] = region_edges(low, high, 2)
    if Need.NONZERO in need:
        edges["positive"] = np.full((1, len(low)), np.finfo(np.float64).smallest_subnormal)
        if (low < 0).any():
            edges["not_negative"] = np.zeros((1, len(low)))
    found = view.reduce(
        TallyJob(groups, shift, np.concatenate(list(edges.values())), 1 + (Need.SQUARES in need))
    )
    ends = np.cumsum([len(part) for part in edges.values()]).tolist()
    counts = {
        name: found["above"][end - len(edges[name]) : end] for name, end in zip(edges, ends, strict=True)
    }
    with view.backend.activate():
        xp = namespace(found["sums"])
        sizes = xp.asarray(groups.sizes[:, None].astype(np.float64))
        extra = {"above": counts.get("above")}
        if Need.SQUARES in need:
            extra["squares"] = found["sums"][1]
        if len(tiny := np.flatnonzero((low < high) & (high - low < 1 / LARGEST))):
            extra["boost"] = _boost(prepared, tiny, extra.get("squares"), xp)
        if Need.UPPER in need:
            extra["upper"] = counts["upper"][0]
        if Need.NONZERO in need:
            extra["nonzero"] = counts["positive"][0]
            if "not_negative" in counts:
                extra["nonzero"] = counts["positive"][0] + (
                    sizes.astype(np.int32) - counts["not_negative"][0]
                )
        if Need.RANKS in need:
            extra["ranks"], extra["ties"] = _ranks(prepared, sizes)
        per_gene = xp.asarray(np.stack([low, high - low, shift]))
        return Statistics(
            groups.size, sizes, per_gene[0], per_gene[1], per_gene[2], found["sums"][0], **extra
        )


def _boost(prepared: Prepared, genes: Array, squares: Array | None, xp: Any) -> Array:
    """Sum these genes' squares again, at a larger scale."""
    boost = np.ones_like(prepared.low)
    boost[genes] = _BOOST
    if squares is not None:
        job = TallyJob(prepared.groups, prepared.shift[genes] * _BOOST, np.empty((0, len(genes))), powers=2)
        squares[:, xp.asarray(genes)] = prepared.view.then(Rescale(boost)).take(genes).reduce(job)["sums"][1]
    return xp.asarray(boost)


def _ranks(prepared: Prepared, sizes: Array) -> tuple[Array, Array]:
    job = RankJob.on(prepared.view, prepared.groups)
    return job.centred(for_ranks(prepared.view).reduce(job))
