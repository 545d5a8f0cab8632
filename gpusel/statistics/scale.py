"""Telling what kind of values a matrix holds. docs/methods.md has the rules and their reasons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.view import Matrix, View
from gpusel.errors import InputError, Option
from gpusel.statistics.jobs import SampleTotalsJob
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import Array, all_to_host, to_float64, to_host
from gpusel_kernels.blocks import densify, take_samples

Scale: TypeAlias = Literal["abundances", "linear", "logarithms"]
"""Unlogged counts, TPM and the like, which "auto" normalises; other unlogged values; or logarithms."""

LARGEST_LOG = 50
"""No logarithm of an abundance comes near this, so a larger value is not one."""
_FEW_ROWS = 32
_LEAST_FOR_DEPTH = 20
_LEAST_FOR_RATIOS = 300
_LEAST_GENES = 50
"""With fewer genes, a sample's extremes say too little about its scale."""


class Samples(NamedTuple):
    """What `SampleTotalsJob` finds for each sample, on the host."""

    total: Floats
    low: Floats
    high: Floats
    nonzero: Positions
    fractional: Positions

    @classmethod
    def of(cls, totals: Totals) -> "Samples":
        return cls(*all_to_host(*(totals[name] for name in cls._fields)))

    @classmethod
    def in_view(cls, view: View) -> "Samples":
        """The samples of a view, which takes one pass."""
        return cls.of(view.reduce(SampleTotalsJob()))

    def only(self, rows: Positions) -> "Samples":
        return Samples(**{name: values[rows] for name, values in self._asdict().items()})

    def plain_counts(self, n_genes: int) -> bool:
        """Whether these are whole numbers with some zeros. `judge` would then say "abundances" too."""
        whole = not self.fractional.any() and self.low.min() >= 0 and 2 < self.high.max() < np.inf
        return bool(whole and self.nonzero.min() < n_genes and n_genes > 1)


def looks_like_counts(values: Array | None) -> bool:
    """A hint from a few values, which decides only which pass comes first."""
    return values is not None and bool(((values >= 0) & (values == np.floor(values))).all())


def judge(
    low: Floats, high: Floats, means: Floats, zeros: float, has_gaps: bool, totals: Callable[[], Floats]
) -> Scale:
    """The scale, from each gene's least, greatest and mean value, and the share of all values that are 0.

    Whole numbers are looked for among the genes' greatest values above 2. That passes over flags and
    genotypes, and over `log2(count + 1)` of sparse counts, most of whose values are 1 or 2. `totals` gives the
    samples' totals, which may take a pass, so it is called only where nothing else decides.
    """
    top, peaks = max(high.max(), -low.min()), high[high > 2]
    large = top > LARGEST_LOG
    if low.min() < 0:
        return "linear" if large else "logarithms"
    if len(high) == 1:  # One gene is its own total, so normalising would erase it.
        return "linear" if large else "logarithms"
    if not len(peaks):
        return "linear" if top <= 1 or (high == np.floor(high)).all() else "logarithms"
    whole = np.mean(peaks == np.floor(peaks)) > (0.25 if large else 0.5)
    if not whole and not large:
        # Percentages of each sample's total are the one small scale that is no logarithm.
        percent = abs(means.sum() - 100) < 0.01 and np.ptp(totals()) < 0.01
        return "linear" if percent else "logarithms"
    # Many genes that reach nearly 100, and none beyond, are percentages, as of methylation.
    if (top == 100 or (top < 100 and not whole)) and np.mean(high > 80) > 0.1:
        return "linear"
    if (whole and (zeros > 0 or has_gaps)) or zeros >= 0.005:
        return "abundances"
    # Without zeros, sequencing is told from array intensities by the far wider spread of its genes' means.
    least, rare, typical, common, most = np.quantile(means[means > 0], [0, 0.01, 0.5, 0.99, 1])
    per_million = 0.9e6 < means.sum() < 1.001e6
    wide = most >= 10 * least if whole else common >= 200 * rare or most >= 60 * typical
    if wide or per_million:
        return "abundances"
    # Whole numbers on a narrow range are counts if the samples' totals differ as depths do.
    deep = whole and len(high) >= _LEAST_FOR_DEPTH and (depths := totals()).std() > 0.15 * depths.mean()
    return "abundances" if deep else "linear"


def require_one_scale(samples: Samples, rows: Positions, matrix: Matrix) -> None:
    """Refuse a matrix in which some samples are logarithms and others are not.

    An unlogged sample reaches far higher than the logged ones, and its highest value stands much further
    above its mean. Samples that differ only in depth have neither the gap nor the other shape.
    """
    own = samples.only(rows)
    logged = (own.high <= LARGEST_LOG) & (own.fractional > own.nonzero // 2)
    if (signed := logged & (own.low < 0)).any():
        logged = signed
    if matrix.source.shape[1] < _LEAST_GENES or logged.all() or not logged.any():
        return
    with np.errstate(all="ignore"):  # An empty sample has no shape.
        shape = (own.high - own.low) / (own.total / own.nonzero - own.low)
    others, top = ~logged & (own.nonzero > 0) & (own.low >= 0), own.high[logged]
    skewed = others & (shape > 2.5 * np.median(shape[logged]))
    if signed.any():
        # Log ratios are small even when unlogged. What gives a few such samples away is having no negative.
        centred = -np.median(own.low[logged]) > 0.25 * np.median(top) and 0 < others.sum() <= 0.1 * len(rows)
        centred &= matrix.source.shape[1] >= _LEAST_FOR_RATIOS
        unlogged = others & (own.low > 0) & (shape > 1.4 * np.median(shape[logged])) & centred
        unlogged |= skewed & (own.high > 1.5 * np.median(top))
    else:  # Cells that run from shallow to deep leave no gap.
        gap = not (others & (own.fractional > 0) & (own.high <= 4 * top.max())).any()
        unlogged = skewed & (own.high > 4 * top.max()) & gap
    if not unlogged.any():
        return
    few = unlogged.sum() <= logged.sum()
    odd, usual = (unlogged, logged) if few else (logged, unlogged)
    first, more = int(np.argmax(odd)), int(odd.sum()) - 1
    raise InputError(
        f"The samples are on different scales: {matrix.describe(SAMPLES, int(rows[first]))} "
        f"{f'and {more:,} more look' if more else 'looks'} {'unlogged' if few else 'logged'}, with values from "
        f"{own.low[first]:.3g} to {own.high[first]:.3g}, where others run from about "
        f"{np.median(own.low[usual]):.3g} to {np.median(own.high[usual]):.3g}. "
        "Put all on one scale or, to score them as they are, pass ",
        Option("normalize", None),
        ".",
    )


def likely_base(
    view: View, rows: Positions, low: Floats, high: Floats, detections: Callable[[], Positions]
) -> float:
    """The base of logarithms that nobody has declared: e for single cells, as scanpy takes it, and else 2.

    Values that could be either are natural logarithms if undoing those gives the first samples one total.
    """
    if low.min() != 0 or high.max() > np.log1p(1e6):
        return 2.0
    if detections().mean() < 0.4 * len(rows):
        return float(np.e)
    totals = to_host(view.reduce(_UnloggedTotals(rows[:_FEW_ROWS], view.shape[1]))["totals"])
    totals = totals[totals > 0]
    return float(np.e) if len(totals) and np.ptp(totals) <= 0.02 * totals.max() else 2.0


@dataclass
class _UnloggedTotals(Job):
    """The totals of `expm1(x)` in a few rows. It stops reading once it has seen all their values."""

    rows: Positions
    n_genes: int

    def outputs(self) -> dict[str, Output]:
        return {"totals": Output((len(self.rows),), along=None), "seen": Output((1,), along=None)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        rows, xp = tile.window.rows, backend.xp
        own = slice(*np.searchsorted(self.rows, [rows.start, rows.stop]).tolist())
        if own.start < own.stop:
            values = densify(take_samples(tile.block, self.rows[own] - rows.start))
            out["totals"][own] += xp.expm1(to_float64(values)).sum(axis=1)
            out["seen"] += values.size

    def settled(self, totals: Totals) -> bool:
        return bool(totals["seen"][0] == len(self.rows) * self.n_genes)
