"""Changes to the values, made to a float64 copy of one tile at a time, or by a job as it reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from gpusel.engine.job import GENES, SAMPLES, Job, Tile, Window
from gpusel_kernels.arrays import Array, namespace, on_device, to_float64
from gpusel_kernels.blocks import Block, Sparse, spread, stored_by_gene, values_of, with_values
from gpusel_kernels.threads import parallel, spans

_PIECE = 2**16


class Step(Protocol):
    def __call__(self, tile: Tile) -> None:
        """Change the tile's float64 values in place. A zero must stay zero."""

    def take(self, genes: Array) -> "Step":
        """The same step for a subset of the genes."""


@dataclass(frozen=True)
class LogNormalize:
    scale: Array
    """float64 (samples,): the target over each sample's total. The values become `log1p(x * scale)`."""
    for_ranks: bool = False
    """Whether a GPU must give exactly the ties that the host gives."""

    def __call__(self, tile: Tile) -> None:
        values = values_of(tile.block)
        xp = namespace(values)
        values *= spread(tile.block, xp.asarray(self.scale[tile.window.rows]), SAMPLES)
        if self.for_ranks and on_device(values):
            values[...] = _log1p_with_host_ties(values.ravel()).reshape(values.shape)
        else:
            xp.log1p(values, out=values)

    def take(self, genes: Array) -> "LogNormalize":
        return self


@dataclass
class NormalizingJob(Job):
    """A job whose kernel can normalise as it reads. If `LogNormalize` is the only step, no tile is copied."""

    scale: Array | None = field(default=None, kw_only=True)
    """That step's scale. A `Task` sets it."""

    def scale_of(self, rows: slice) -> Array | None:
        return None if self.scale is None else self.scale[rows]


def _log1p_with_host_ties(values: Array) -> Array:
    """`log1p` on a GPU, with the same ties as on the host.

    Scaled counts such as 3/300 and 1/100 can differ in their last bit. Whether their logarithms then tie
    depends on rounding, which differs on a GPU. So values with so near a neighbour get the host's logarithm.
    """
    xp = namespace(values)
    distinct, places = xp.unique(values, return_inverse=True)
    logs = xp.log1p(distinct)
    near = xp.flatnonzero(logs[1:] - logs[:-1] <= 1e-14 * logs[1:])
    near = xp.concatenate([near, near + 1])
    logs[near] = xp.asarray(np.log1p(distinct[near].get()))
    return logs[places]


@dataclass(frozen=True)
class Fill:
    values: Array
    """For each gene, what takes the place of NaN."""

    def __call__(self, tile: Tile) -> None:
        values = values_of(tile.block)
        xp = namespace(values)
        fills = spread(tile.block, xp.asarray(self.values[tile.window.columns]), GENES)
        xp.copyto(values, fills, where=xp.isnan(values))

    def take(self, genes: Array) -> "Fill":
        return Fill(self.values[genes])


@dataclass(frozen=True)
class Rescale:
    factors: Array
    """For each gene, what its values are multiplied by."""

    def __call__(self, tile: Tile) -> None:
        values = values_of(tile.block)
        values *= spread(tile.block, namespace(values).asarray(self.factors[tile.window.columns]), GENES)

    def take(self, genes: Array) -> "Rescale":
        return Rescale(self.factors[genes])


@dataclass(frozen=True)
class Widen:
    """Changes nothing, but makes the exact float64 copy in which a GPU can read float32 subnormals."""

    def __call__(self, tile: Tile) -> None:
        pass

    def take(self, genes: Array) -> "Widen":
        return self


def apply(steps: Sequence[Step], tile: Tile, threads: int) -> Tile:
    """The tile after the steps. On the host they run on cache-sized pieces, in parallel."""
    block, window = tile
    values = values_of(block)
    if on_device(values):
        result = Tile(with_values(block, to_float64(values)), window)
        for step in steps:
            step(result)
        return result
    changed = with_values(block, np.empty_like(values, dtype=np.float64, subok=False))
    axis = int(stored_by_gene(block))

    def run(span: slice) -> None:
        piece = _lines(changed, axis, span)
        values_of(piece)[...] = values_of(_lines(block, axis, span))
        inner = Window.whole(block.shape).along(axis, span).moved(window.rows.start, window.columns.start)
        with np.errstate(all="ignore"):  # Samples that are left out may hold anything.
            for step in steps:
                step(Tile(piece, inner))

    parallel(run, spans(block.shape[axis], _PIECE * block.shape[axis] // max(block.size, 1)), threads)
    return Tile(changed, window)


def _lines(block: Block, axis: int, span: slice) -> Block:
    if isinstance(block, Sparse):
        return block.lines(span.start, span.stop)
    return block[:, span] if axis == GENES else block[span]
