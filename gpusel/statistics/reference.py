"""Counting the samples of a reference against the regions that it shares with each of many classes."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Job, Output, Tile, Totals
from gpusel.engine.sources.memory import part_of
from gpusel.statistics.by_class import region_edges
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import Array, namespace, on_device, to_float64
from gpusel_kernels.blocks import densify, take_samples
from gpusel_kernels.threads import parallel, spans

_HOST_PIECE = 2**18
_DEVICE_PIECE = 2**22


@dataclass
class ReferenceCountJob(Job):
    """`above` (edges, classes, genes): how many of the reference's values are at or above each class's edges.

    Each gene's values in the reference are sorted once, and every edge is looked up among them.
    """

    rows: Positions
    """The reference's rows of X, in rising order."""
    reference: int
    low: Floats
    """The least value of each class together with the reference, of shape (classes, genes)."""
    high: Floats
    cuts: tuple[int, ...]
    """Numbers of regions. Their inner edges follow one another."""
    label = "Counting the reference"
    whole = GENES
    scratch = 8
    takes_strided = True

    def outputs(self) -> dict[str, Output]:
        return {"above": Output((sum(self.cuts) - len(self.cuts), len(self.low)), dtype=np.int32)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        xp, device = namespace(tile.values), on_device(tile.values)
        own = take_samples(tile.block, self.rows)
        lows, highs = self.low[:, tile.window.columns], self.high[:, tile.window.columns]

        def count(span: slice) -> None:
            piece = part_of(own, GENES, span, backend)
            ordered = xp.ascontiguousarray(to_float64(densify(piece.T)))
            ordered.sort(axis=1)
            # Most classes lie within the reference's own range, and so share its edges.
            low, high = lows[:, span], highs[:, span]
            wider = (low != low[self.reference]) | (high != high[self.reference])
            wider[self.reference] = True
            classes, genes = np.nonzero(wider)
            edges = np.concatenate([region_edges(low[wider], high[wider], d) for d in self.cuts])
            counts = len(self.rows) - _count_below(ordered, xp.asarray(genes), xp.asarray(edges))
            first, above = int(np.searchsorted(classes, self.reference)), out["above"][:, :, span]
            above[...] = counts[:, None, first : first + len(ordered)]
            above[:, xp.asarray(classes), xp.asarray(genes)] = counts

        width = (_DEVICE_PIECE if device else _HOST_PIECE) // max(len(self.rows), len(self.low))
        parallel(count, spans(tile.block.shape[1], width), 1 if device else backend.threads)


def _count_below(ordered: Array, lines: Array, edges: Array) -> Array:
    """For each of `edges` (edges, n), how many values are below it in its line `lines` (n,) of `ordered`.

    This is `searchsorted` for many lines at once: each step settles one bit of every count.
    """
    xp, length = namespace(ordered), ordered.shape[1]
    counts, before_line = xp.zeros(edges.shape, dtype=np.int64), lines * length - 1
    for bit in reversed(range(length.bit_length())):
        tried = xp.minimum(counts + 2**bit, length)
        counts = xp.where(ordered.take(before_line + tried) < edges, tried, counts)
    return counts.astype(np.int32)
