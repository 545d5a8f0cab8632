"""Weighted sums over each sample's genes."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.view import View
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import namespace, to_float64, to_host
from gpusel_kernels.blocks import Sparse, spread, values_of, with_values


def weighted_sums(view: View, weights: Floats) -> Floats:
    """The matrix times `weights` of shape (genes, any), on the host."""
    return to_host(view.reduce(_Products(weights))["sums"]).T


@dataclass
class _Products(Job):
    weights: Floats
    label = "Classifying"
    scratch = 16

    def outputs(self) -> dict[str, Output]:
        return {"sums": Output((self.weights.shape[1],), along=SAMPLES)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        if tile.block.size:
            block = with_values(tile.block, to_float64(values_of(tile.block)))
            matrix = block.as_matrix() if isinstance(block, Sparse) else block
            out["sums"] += (matrix @ backend.xp.asarray(self.weights[tile.window.columns])).T


@dataclass(frozen=True)
class MarkGaps:
    """A step that turns NaN into 1, and all else into 0."""

    def __call__(self, tile: Tile) -> None:
        values = values_of(tile.block)
        values[...] = namespace(values).isnan(values)

    def take(self, genes: Positions) -> "MarkGaps":
        return self


@dataclass(frozen=True)
class MarkOutside:
    """A step that turns a non-zero value outside its gene's bounds into 1, and all else into 0."""

    low: Floats
    high: Floats

    def __call__(self, tile: Tile) -> None:
        values = values_of(tile.block)
        low, high = (
            spread(tile.block, namespace(values).asarray(bound[tile.window.columns]), GENES)
            for bound in (self.low, self.high)
        )
        values[...] = ((values < low) | (values > high)) & (values != 0)

    def take(self, genes: Positions) -> "MarkOutside":
        return MarkOutside(self.low[genes], self.high[genes])


def marked(view: View, step: MarkGaps | MarkOutside, weights: Floats | None = None) -> Floats:
    """For each sample, how many of its values the step marks, or the sum of those genes' `weights`."""
    weights = np.ones(view.shape[1]) if weights is None else weights
    return weighted_sums(view.then(step), weights[:, None])[:, 0]
