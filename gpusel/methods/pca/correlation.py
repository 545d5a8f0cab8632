"""The correlation matrix of the genes as an operator: `Z'(Z V)`, where Z is never formed."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals
from gpusel.methods.pca.algebra import Operand
from gpusel.methods.pca.columns import Columns, Scaling
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.protocol import PRODUCT_COLUMNS

_FARTHEST = 1e6
"""The most standard deviations between a gene's mean and zero at which centring can wait for the product."""


class Correlation:
    """Multiplies by the correlation matrix of some `genes`, `width` columns at a time.

    A sparse matrix is read whole and as it is stored, with a weight of zero for the other genes: that is
    cheaper than leaving them out on every pass.
    """

    WIDEST = 2 * PRODUCT_COLUMNS

    def __init__(self, standardised: Columns, genes: Array) -> None:
        self._view, self._genes, self._columns = standardised.view, genes, standardised.take(genes)
        source, scaling = self._view.matrix.source, self._columns.scaling
        self._scale = Operand(scaling.scale[:, None])
        means = (scaling.shift + scaling.offset) * scaling.scale
        self._means, self._places = Operand(means), Operand(genes)
        self._sparse = source.sparse and np.abs(means).max() * source.shape[0] ** 0.5 < _FARTHEST
        # Narrow blocks need less arithmetic in all, and wide ones fewer passes.
        self.width = PRODUCT_COLUMNS if self._sparse and not self._view.steps else self.WIDEST

    def __call__(self, vectors: Array) -> Array:
        if not self._sparse:
            dense = _DenseRoundTrip(self._columns.scaling, Operand(vectors), vectors.shape)
            return self._columns.view.reduce(dense)["product"]
        (n_samples, n_genes), xp = self._view.shape, namespace(vectors)
        weights = xp.zeros((n_genes, self.width))
        weights[self._places.on(xp)] = vectors * self._scale.on(xp)
        scratch = 8 * self._view.backend.on_gpu
        if self._view.matrix.source.major == SAMPLES:
            centre = Operand(self._means.on(xp) @ vectors)
            found = self._view.reduce(_SparseRoundTrip(Operand(weights), centre, weights.shape, scratch))
            product, total = found["product"], found["total"]
        else:
            scores = self._one_way(weights, SAMPLES, n_samples, scratch)
            scores -= scores.mean(axis=0)
            product, total = self._one_way(scores, GENES, n_genes, scratch), scores.sum(axis=0)
        xp = namespace(product)
        return product[self._places.on(xp)] * self._scale.on(xp) - self._means.on(xp)[:, None] * total

    def _one_way(self, vectors: Array, axis: int, length: int, scratch: int) -> Array:
        job = _SparseProduct(Operand(vectors), axis, (length, self.width), scratch)
        return self._view.reduce(job)["product"]


@dataclass
class _DenseRoundTrip(Job):
    scaling: Scaling
    vectors: Operand
    shape: tuple[int, int]
    whole = SAMPLES

    def outputs(self) -> dict[str, Output]:
        return {"product": Output(self.shape, along=None)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        for block, _ in self.scaling.pieces(tile, SAMPLES, backend):
            out["product"] += block.T @ (block @ self.vectors.on(backend.xp))


@dataclass
class _SparseRoundTrip(Job):
    """`X'W` and the column sums of W, for `W = X V - centre`."""

    vectors: Operand
    centre: Operand
    shape: tuple[int, int]
    scratch: int = 0
    whole = SAMPLES

    def outputs(self) -> dict[str, Output]:
        return {"product": Output(self.shape, along=None), "total": Output(self.shape[1:], along=None)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        block, xp = tile.block, backend.xp
        assert isinstance(block, Sparse)
        scores = xp.zeros((block.shape[0], self.shape[1]))
        backend.kernels.multiply(block, self.vectors.on(xp), scores, backend.threads)
        scores -= self.centre.on(xp)
        backend.kernels.multiply(block.T, scores, out["product"], backend.threads)
        out["total"] += scores.sum(axis=0)


@dataclass
class _SparseProduct(Job):
    """`X V` if the result runs along SAMPLES, and `X'V` if along GENES. Tiles may have any shape."""

    vectors: Operand
    axis: int
    shape: tuple[int, int]
    scratch: int = 0

    def outputs(self) -> dict[str, Output]:
        return {"product": Output(self.shape, along=None)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        block = tile.block.T if self.axis == GENES else tile.block
        assert isinstance(block, Sparse)
        vectors = self.vectors.on(backend.xp)[tile.window[1 - self.axis]]
        backend.kernels.multiply(block, vectors, out["product"][tile.window[self.axis]], backend.threads)
