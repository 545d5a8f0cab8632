"""The effects that follow from the classes' moments: Cohen's d, and the differences in mean and in detection."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.methods.pairs.summaries import (
    SUMMARIES,
    Summariser,
    batch_shares,
    over_tiles,
    summarise_differences,
)
from gpusel.statistics.by_class import Statistics
from gpusel.types import Positions
from gpusel_kernels.arrays import Array, to_host

SEPARATED = 1000.0
"""Cohen's d where the means differ and neither class varies, in place of an infinity."""
_NO_VARIANCE = 1e-300
"""Stands for a variance of 0, so that dividing by its root gives 0 or a huge number, and never NaN."""
_HUGE = 1e15


class Batch(NamedTuple):
    """The classes that one batch holds, and their moments."""

    codes: Positions
    stats: Statistics


class _Moments(NamedTuple):
    """One batch in a tile of genes. The arrays have shape (genes, classes), and are 0 for an absent class."""

    means: Array
    variances: Array
    detected: Array
    boost: Array | None
    """None, or what each gene's values were multiplied by, as in `Statistics`."""


class Effects:
    """The effects between some classes, a tile of genes at a time."""

    def __init__(self, batches: Sequence[Batch], codes: Positions, xp: Any) -> None:
        """`codes` names the classes, in rising order."""
        self._xp, self._n_classes, self._batches = xp, len(codes), []
        sizes = np.zeros((len(batches), len(codes)), dtype=np.int64)
        for nth, (own, stats) in enumerate(batches):
            _, rows, columns = np.intersect1d(own, codes, return_indices=True)
            sizes[nth, columns] = to_host(stats.sizes)[rows, 0]
            self._batches.append((stats, xp.asarray(rows), xp.asarray(columns)))
        # Two single samples have no variance between them. With one, the other class's variance stands alone.
        shares, d_shares = batch_shares(sizes), batch_shares(sizes, least=3)
        self.compared, self.d_compared = shares.sum(axis=0) > 0, d_shares.sum(axis=0) > 0
        self._shares, self._d_shares = xp.asarray(shares), xp.asarray(d_shares)
        both_vary = np.minimum(sizes[:, :, None], sizes[:, None]) > 1
        self._d_factors = xp.asarray(d_shares * np.where(both_vary, np.sqrt(2), 1))
        """What turns a difference over the root of the summed variances into a batch's share of d."""
        self._used = np.flatnonzero(shares.any(axis=(1, 2))).tolist()

    def moments(self, genes: slice) -> Iterator[tuple[int, _Moments]]:
        """For each batch that compares any pair, its number and its moments."""
        xp = self._xp
        for nth in self._used:
            whole, rows, columns = self._batches[nth]
            stats = whole.genes(genes).boosted()
            sizes, sums, squares = stats.sizes[rows], stats.sums[rows], stats.squares[rows]
            spread = squares - sums * (sums / sizes)
            # What is left of a constant class is rounding error.
            spread *= spread > squares * (sizes * 2**-51)
            table = xp.zeros((3, sums.shape[1], self._n_classes))
            found = sums / sizes, spread / xp.maximum(sizes - 1, 1), stats.nonzero[rows] / sizes
            table[:, :, columns] = xp.stack(found).transpose(0, 2, 1)
            boost = None if whole.boost is None else whole.boost[genes]
            yield nth, _Moments(table[0], table[1], table[2], boost)

    def of_pairs(self, genes: slice, differences: bool = True) -> dict[str, Array]:
        """Each effect of class a over class b, at [gene, a, b]. It is 0 for a pair that is not compared.

        Without `differences` there is only Cohen's d. On a GPU the call waits for the device.
        """
        xp, totals = self._xp, dict[str, Array]()

        def add(name: str, values: Array, weights: Array) -> None:
            values *= weights
            totals[name] = xp.add(totals[name], values, out=values) if name in totals else values

        for nth, (means, variances, detected, boost) in self.moments(genes):
            gaps, variances = _between(means), variances + _NO_VARIANCE
            ratios = variances[:, :, None] + variances[:, None]
            xp.divide(gaps, xp.sqrt(ratios, out=ratios), out=ratios)
            if ratios.max() > _HUGE:  # Some pair has no variance, and its means differ, if only by rounding.
                still = xp.abs(ratios) > _HUGE
                rounding = 1e-10 * xp.abs(means).max(axis=1)[:, None, None]
                signs = xp.sign(gaps) * (still & (xp.abs(gaps) > rounding))
                add("left out", xp.abs(signs), self._d_shares[nth])
                add("signs", signs, self._d_shares[nth])
                ratios *= ~still
            add("cohens_d", ratios, self._d_factors[nth])
            if differences:
                add("delta_mean", gaps if boost is None else gaps / boost[:, None, None], self._shares[nth])
                add("delta_detected", _between(detected), self._shares[nth])
        if "signs" in totals:
            # An infinite d in one small batch would swamp the others, so it counts only if all are infinite.
            kept, signs = 1 - totals.pop("left out"), totals.pop("signs")
            totals["cohens_d"] = xp.where(
                kept > 1e-12, totals["cohens_d"] / xp.maximum(kept, 1e-12), SEPARATED * signs
            )
        return totals


def _between(values: Array) -> Array:
    return values[:, :, None] - values[:, None]


def summarise_effects(batches: Sequence[Batch], n_classes: int, backend: Backend) -> dict[str, Array]:
    """The summaries of each effect, of shape (4, classes, genes). Every class must be in some batch."""
    xp, first = backend.xp, batches[0].stats
    effects, n_genes = Effects(batches, np.arange(n_classes), xp), first.sums.shape[1]
    plain = Summariser(effects.compared, xp)
    summarisers = {
        "cohens_d": Summariser(effects.d_compared, xp),
        "delta_mean": plain,
        "delta_detected": plain,
    }
    found = {name: xp.empty((len(SUMMARIES), n_classes, n_genes)) for name in summarisers}

    def by_pairs(genes: slice) -> None:
        for name, values in effects.of_pairs(genes, differences=len(batches) > 1).items():
            found[name][..., genes] = summarisers[name](values)

    def by_classes(genes: slice) -> None:
        for name, table in ("delta_mean", first.sums), ("delta_detected", first.nonzero):
            found[name][..., genes] = summarise_differences(table[:, genes] / first.sizes)

    over_tiles(by_pairs, n_genes, n_classes**2, backend)
    if len(batches) == 1:
        over_tiles(by_classes, n_genes, 2 * n_classes, backend)
    return found
