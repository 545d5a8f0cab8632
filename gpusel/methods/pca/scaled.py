"""A matrix with centred and scaled genes, which exists only one dense piece at a time."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.sources.memory import part_of
from gpusel.engine.steps import Rescale, Step, apply
from gpusel.engine.view import View
from gpusel.methods.pca.algebra import Operand
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.blocks import densify
from gpusel_kernels.threads import shares

_HOST_PIECE = 2**20
_DEVICE_PIECE = 2**26
_PIECE_BYTES = 24
"""For each value of a piece: its dense form, the float64 copy and a product of the same size."""
_SCRATCH = 8
"""Pieces bound their own memory; this keeps tiles short enough for the progress bar to move."""
_BLAS_LINES = 4096
"""Lines in a piece that repay a visit to a large Gram matrix."""


@dataclass(frozen=True)
class Scaling(Step):
    """`(x - shift - offset) * scale` by gene, for dense pieces. A mean in two parts loses no digits if it is large."""

    shift: Floats
    offset: Floats
    scale: Floats
    by_gene = ("shift", "offset", "scale")

    def __call__(self, tile: Tile) -> None:
        values = tile.values
        values -= tile.spread(self.shift, GENES)
        values -= tile.spread(self.offset, GENES)
        values *= tile.spread(self.scale, GENES)

    def pieces(self, tile: Tile, axis: int, backend: Backend) -> Iterator[Tile]:
        """A tile, cut along an axis into dense and scaled float64 pieces."""
        count, length = tile.window.length(axis), tile.window.length(1 - axis)
        values = _DEVICE_PIECE if backend.on_gpu else _HOST_PIECE
        lines = min(max(values // length, min(2 * length, _BLAS_LINES)), count)
        lines = max(backend.block_bytes(lines * length * _PIECE_BYTES) // (length * _PIECE_BYTES), 1)
        start = tile.window[axis].start
        for span in shares(count, -(-count // lines)):
            window = tile.window.along(axis, slice(start + span.start, start + span.stop))
            piece = densify(part_of(tile.block, axis, span, backend))
            yield apply([self], Tile(piece, window), backend.threads)


@dataclass(frozen=True)
class ScaledGenes:
    view: View
    scaling: Scaling

    @classmethod
    def uncentred(cls, view: View, scale: Array) -> "ScaledGenes":
        return cls(view, Scaling(np.zeros_like(scale), np.zeros_like(scale), scale))

    @property
    def shape(self) -> tuple[int, int]:
        return self.view.shape

    @property
    def wide(self) -> bool:
        return self.shape[0] <= self.shape[1]

    def take(self, genes: Array) -> "ScaledGenes":
        """Only these genes, which must be in rising order."""
        return ScaledGenes(self.view.take(genes), self.scaling.take(genes))

    def times(self, factor: Array | float) -> "ScaledGenes":
        old = self.scaling
        return ScaledGenes(self.view, Scaling(old.shift, old.offset, old.scale * factor))

    def gram(self, side: int | None = None) -> Array:
        """The products of all pairs of SAMPLES or of GENES; by default, of whichever are fewer."""
        if side is None:
            side = SAMPLES if self.wide else GENES
        return self.view.reduce(_Gram(self.scaling, self.shape[side], 1 - side))["gram"]


@dataclass(frozen=True)
class Standardised:
    """`columns` has centred genes of length 1, and zeros for those that do not vary. The rest is by gene."""

    columns: ScaledGenes
    lengths: Array
    """The length of the centred gene before it was scaled."""

    @classmethod
    def of(cls, prepared: Prepared) -> "Standardised":
        stats = prepared.statistics()
        shift, view, boost = to_host(stats.shift), prepared.view, np.ones(1)
        if stats.boost is not None:
            boost = to_host(stats.boost)
            view, stats = view.then(Rescale(boost)), stats.boosted()
        sums, squares = to_host(stats.sums)[0], to_host(stats.squares)[0]
        offset = sums / stats.n
        varying = prepared.varying
        lengths = np.sqrt(np.where(varying, squares - sums * offset, 0))
        scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=varying)
        return cls(ScaledGenes(view, Scaling(shift * boost, offset, scale)), lengths / boost)


@dataclass
class _Gram(Job):
    scaling: Scaling
    size: int
    whole: int = GENES
    label = "Building the Gram matrix"
    scratch = _SCRATCH

    def outputs(self) -> dict[str, Output]:
        return {"gram": Output((self.size, self.size), along=None)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        for piece in self.scaling.pieces(tile, self.whole, backend):
            block = piece.values
            # NumPy sees that the two factors share their memory, and computes only one triangle.
            out["gram"] += block @ block.T if self.whole == GENES else block.T @ block


@dataclass
class Projection(Job):
    """One `value` for each gene, from its coordinates in a basis of shape (samples, components)."""

    scaling: Scaling
    basis: Operand
    whole = GENES
    scratch = _SCRATCH

    @abstractmethod
    def summary(self, coordinates: Array, genes: slice, xp: Any) -> Array:
        """`coordinates` is components x genes, and may be overwritten."""

    def outputs(self) -> dict[str, Output]:
        return {"value": Output()}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        basis = self.basis.on(backend.xp)
        for block, window in self.scaling.pieces(tile, GENES, backend):
            genes = window.within(tile.window).columns
            out["value"][genes] = self.summary(basis.T @ block, window.columns, backend.xp)
