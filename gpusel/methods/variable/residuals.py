"""The flavour `pearson_residuals` (Lause, Berens and Kobak 2021).

A count is expected to be `mu`, its sample's total times its gene's share of the batch. Its residual is
`(x - mu) / sqrt(mu + mu**2 / theta)`, clipped, and a gene's score is the variance of its residuals.

Sparse counts stay sparse. The residuals are first summed as if every count were 0, which takes no pass over X.
One pass then corrects those sums for the stored values.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import SAMPLES, Job, Output, Partial, Tile, Totals
from gpusel.engine.steps import Step, apply
from gpusel.engine.view import View
from gpusel.methods.variable.moments import BatchMoments, by_batch
from gpusel.statistics.jobs import MomentsJob
from gpusel.statistics.scale import Samples
from gpusel.types import Floats
from gpusel_kernels.arrays import namespace, to_host
from gpusel_kernels.blocks import densify, spread
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel, spans

THETA = 100
EFFORT = 10
"""The time that this flavour takes, as a multiple of that of `balanced_region`."""
_TINY = 1e-300
"""Keeps the residual 0 where `mu` is, which is in an empty sample or gene."""
_HOST_TILE = 2**16
_DEVICE_TILE = 2**24


def residual_variances(
    view: View,
    batches: Groups,
    moments: BatchMoments,
    clips: Floats,
    theta: float = THETA,
    depths: Floats | None = None,
) -> Floats:
    """The scores, of shape (batches, genes). `clips` has each batch's bound, and `depths` each sample's total."""
    if depths is None:
        depths = Samples.in_view(view).total
    shares = moments.totals / np.maximum(moments.totals.sum(axis=1, keepdims=True), _TINY)
    residuals, sparse = _Residuals(batches, depths, shares, theta, clips), view.matrix.source.sparse
    sums = to_host(view.reduce(_ResidualsJob(residuals, sparse))["sums"])
    if sparse:
        with view.backend.activate():
            for batch in range(batches.n_classes):
                rows = batches.members(batch)
                sums[:, batch] += _sums_of_zeros(
                    depths[rows], shares[batch], theta, clips[batch], view.backend
                )
    means, mean_squares = sums / moments.sizes
    return np.maximum(mean_squares - means**2, 0)


@dataclass(frozen=True)
class _Residuals(Step):
    """A step that turns each value into its residual or, if `of_zeros`, into the residual that a 0 would have."""

    batches: Groups
    depths: Floats
    shares: Floats
    theta: float
    clips: Floats
    of_zeros: bool = False
    by_gene = ("shares",)

    def __call__(self, tile: Tile) -> None:
        values, xp = tile.values, namespace(tile.values)
        mu = tile.spread(self.depths, SAMPLES) * by_batch(tile, self.shares, self.batches)
        xp.subtract(0.0 if self.of_zeros else values, mu, out=values)
        mu *= mu * (1 / self.theta) + 1
        mu += _TINY
        values /= xp.sqrt(mu, out=mu)
        clip = self.clips[0]
        if (self.clips != clip).any():
            clip = spread(tile.block, xp.asarray(self.clips[self.batches.codes[tile.window.rows]]), SAMPLES)
        xp.clip(values, -clip, clip, out=values)


@dataclass
class _ResidualsJob(Job):
    """`sums` (2, batches, genes): of the residuals and of their squares. If `sparse`, less those of all zeros."""

    residuals: _Residuals
    sparse: bool
    label = "Summing the residuals"
    scratch = 40

    def outputs(self) -> dict[str, Output]:
        return {"sums": Output((2, self.residuals.batches.n_classes))}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        if self.sparse:
            out["sums"] -= self._sums(replace(self.residuals, of_zeros=True), tile, backend)
        else:  # A Dask array that calls itself dense may still have sparse chunks.
            tile = Tile(densify(tile.block), tile.window)
        out["sums"] += self._sums(self.residuals, tile, backend)

    def _sums(self, step: _Residuals, tile: Tile, backend: Backend) -> Floats:
        job = MomentsJob(step.batches)
        partial = Partial.start(job.outputs(), tile.window, backend.xp)
        partial.totals["origin"][...] = 0  # Residuals lie about 0, and sums about one origin simply add up.
        partial.add(job, apply([step], tile, backend.threads), backend)
        return partial.totals["sums"]


def _sums_of_zeros(depths: Floats, shares: Floats, theta: float, clip: float, backend: Backend) -> Floats:
    """The sums (2, genes) of the residuals and their squares in one batch, if every count were 0.

    Such a residual depends only on the totals of its sample and its gene, so each distinct pair is visited once.
    """
    xp, sums = backend.xp, np.zeros((2, len(shares)))
    depths, repeats = np.unique(depths[depths > 0], return_counts=True)
    distinct, places = np.unique(shares[shares > 0], return_inverse=True)
    per_depth, per_share, weights = map(xp.asarray, (1 / depths, 1 / distinct, repeats.astype(np.float64)))
    found = xp.zeros((2, len(distinct)))

    def run(part: slice) -> None:
        # The squared residual of a 0 is `1 / (1 / mu + 1 / theta)`.
        squares = per_share[part, None] * per_depth
        squares += 1 / theta
        xp.minimum(xp.divide(1.0, squares, out=squares), clip * clip, out=squares)
        found[1, part] = (squares * weights).sum(axis=1)
        found[0, part] = -(xp.sqrt(squares, out=squares) * weights).sum(axis=1)

    tile = _HOST_TILE if xp is np else min(_DEVICE_TILE, backend.room() // 64)
    parallel(run, spans(len(distinct), tile // max(len(depths), 1)), backend.threads if xp is np else 1)
    sums[:, shares > 0] = to_host(found)[:, places]
    return sums
