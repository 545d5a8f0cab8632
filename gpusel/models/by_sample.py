"""Weighted sums over each sample's genes."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.steps import Step
from gpusel.engine.view import View
from gpusel.types import Floats
from gpusel_kernels.arrays import namespace, to_float64, to_host
from gpusel_kernels.blocks import Sparse, with_values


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
            block = with_values(tile.block, to_float64(tile.values))
            matrix = block.as_matrix() if isinstance(block, Sparse) else block
            out["sums"] += (matrix @ backend.xp.asarray(self.weights[tile.window.columns])).T


class MarkGaps(Step):
    """Turns NaN into 1, and all else into 0."""

    def __call__(self, tile: Tile) -> None:
        tile.values[...] = namespace(tile.values).isnan(tile.values)


@dataclass(frozen=True)
class MarkOutside(Step):
    """Turns a non-zero value outside its gene's bounds into 1, and all else into 0."""

    low: Floats
    high: Floats
    by_gene = ("low", "high")

    def __call__(self, tile: Tile) -> None:
        values = tile.values
        outside = (values < tile.spread(self.low, GENES)) | (values > tile.spread(self.high, GENES))
        values[...] = outside & (values != 0)


def marked(view: View, step: Step, weights: Floats | None = None) -> Floats:
    """For each sample, how many of its values the step marks, or the sum of those genes' `weights`."""
    weights = np.ones(view.shape[1]) if weights is None else weights
    return weighted_sums(view.then(step), weights[:, None])[:, 0]
