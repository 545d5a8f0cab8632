"""Changes to the values, made to a float64 copy of one tile at a time, or by a job as it reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Tile, Window
from gpusel.types import Floats
from gpusel_kernels.arrays import Array, namespace, on_device, to_float64
from gpusel_kernels.blocks import Block, lines_of, stored_by_gene, values_of, with_values
from gpusel_kernels.threads import parallel, spans

_PIECE = 2**16


@dataclass(frozen=True)
class Step:
    """A change to each value."""

    by_gene: ClassVar[tuple[str, ...]] = ()
    """The fields whose last axis is the genes."""

    def __call__(self, tile: Tile) -> None:
        """Change the tile's float64 values in place. A zero must stay zero."""

    def by_kernel(self, tile: Tile, backend: Backend) -> Block | None:
        """The changed float64 copy of a tile, if the backend has a kernel that makes it in one go."""
        return None

    def take(self, genes: Array | slice) -> Self:
        """The same step for a subset of the genes."""
        return replace(self, **{name: getattr(self, name)[..., genes] for name in self.by_gene})


@dataclass(frozen=True)
class LogNormalize(Step):
    scale: Floats
    """For each sample, the target over its total. The values become `log1p(x * scale)`."""
    for_ranks: bool = False
    """Whether a GPU must give exactly the ties that the host gives."""

    def __call__(self, tile: Tile) -> None:
        values = tile.values
        values *= tile.spread(self.scale, SAMPLES)
        if self.for_ranks and on_device(values):
            values[...] = _log1p_with_host_ties(values.ravel()).reshape(values.shape)
        else:
            namespace(values).log1p(values, out=values)

    def by_kernel(self, tile: Tile, backend: Backend) -> Block | None:
        kernel = getattr(backend.kernels, "log_normalize", None)
        return kernel and kernel(tile.block, self.scale[tile.window.rows], backend.threads)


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
class Unlog(Step):
    """Undoes `log(1 + x)` to some base."""

    base: float

    def __call__(self, tile: Tile) -> None:
        values = tile.values
        values *= np.log(self.base)
        namespace(values).expm1(values, out=values)

    def by_kernel(self, tile: Tile, backend: Backend) -> Block | None:
        kernel = getattr(backend.kernels, "unlog", None)
        return kernel and with_values(tile.block, kernel(tile.values, np.log(self.base), backend.threads))


@dataclass(frozen=True)
class Fill(Step):
    values: Floats
    """For each gene, what takes the place of NaN."""
    by_gene = ("values",)

    def __call__(self, tile: Tile) -> None:
        xp = namespace(tile.values)
        xp.copyto(tile.values, tile.spread(self.values, GENES), where=xp.isnan(tile.values))


@dataclass(frozen=True)
class Rescale(Step):
    factors: Floats
    """For each gene, what its values are multiplied by."""
    by_gene = ("factors",)

    def __call__(self, tile: Tile) -> None:
        values = tile.values
        values *= tile.spread(self.factors, GENES)


class Widen(Step):
    """Changes nothing, but makes the exact float64 copy in which a GPU can read float32 subnormals."""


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
        piece = lines_of(changed, axis, span)
        values_of(piece)[...] = values_of(lines_of(block, axis, span))
        inner = Window.whole(block.shape).along(axis, span).moved(window.rows.start, window.columns.start)
        with np.errstate(all="ignore"):  # Samples that are left out may hold anything.
            for step in steps:
                step(Tile(piece, inner))

    parallel(run, spans(block.shape[axis], _PIECE * block.shape[axis] // max(block.size, 1)), threads)
    return Tile(changed, window)
