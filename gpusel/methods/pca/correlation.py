"""The correlation matrix of the genes, `Z'Z`, as an operator. The standardised matrix Z is never formed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.view import View
from gpusel.methods.pca.algebra import Operand
from gpusel.methods.pca.lanczos import NeedsFloat64, Operator
from gpusel.methods.pca.scaled import ScaledGenes, Scaling
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.protocol import PRODUCT_COLUMNS
from gpusel_kernels.threads import spans

WIDEST = 2 * PRODUCT_COLUMNS
"""Narrow blocks of vectors need less arithmetic in all, and wide ones fewer passes."""
_FARTHEST, _FARTHEST_SINGLE = 1e6, 100
"""The most standard deviations from a gene's mean to zero at which centring can wait for the product."""
_GPU_ITERATING = {True: 4e5, False: 3e4}
"""What all the passes over a sparse or a dense matrix cost a GPU for each stored value, in the float32
operations of a matrix product."""
_STRIP = 1024


def operators(standardised: ScaledGenes, genes: Array) -> Iterator[Operator]:
    """Ways to multiply by the correlation matrix of some genes, the fastest first. The last is in float64."""
    view, columns = standardised.view, standardised.take(genes)
    source, backend, scaling = view.matrix.source, view.backend, columns.scaling
    (n_samples, size), scale = columns.shape, scaling.scale
    if (
        backend.devices
        and n_samples * size**2 < _GPU_ITERATING[source.sparse] * source.stored
        and 4 * size**2 < backend.room() / 3
    ):
        yield _formed(columns)
    # Each column of Z has length 1, and so a standard deviation of 1 / sqrt(samples).
    farthest = np.abs((scaling.shift + scaling.offset) * scale).max() * n_samples**0.5
    if not source.sparse or farthest > _FARTHEST:
        yield Operator(partial(_dense_product, columns), size, WIDEST)
        return
    if not backend.on_gpu and farthest < _FARTHEST_SINGLE and np.abs(np.log10(scale)).max() < 15:
        yield _SparseCorrelation(view.in_float32(), scaling, genes, np.float32).operator()
    yield _SparseCorrelation(view, scaling, genes, np.float64).operator()


def _formed(columns: ScaledGenes) -> Operator:
    """A GPU builds the whole matrix in one pass. In float32 that is quick on consumer cards too."""
    size = columns.shape[1]
    gram = columns.view.reduce(_LowerGram(columns.scaling, size))["gram"]
    xp = namespace(gram)
    for strip in spans(size, _STRIP):  # Mirroring a strip at a time takes no second matrix.
        gram[strip, strip.stop :] = gram[strip.stop :, strip].T
        gram[strip, strip] += xp.tril(gram[strip, strip], -1).T
    return Operator(
        lambda vectors: (gram @ xp.asarray(vectors, np.float32)).astype(float), size, WIDEST, True
    )


@dataclass
class _LowerGram(Job):
    """The lower triangle of `Z'Z` in float32, on a GPU."""

    scaling: Scaling
    size: int
    whole = SAMPLES
    label = "Building the correlation matrix"
    scratch = 8

    def outputs(self) -> dict[str, Output]:
        return {"gram": Output((self.size, self.size), along=None, dtype=np.float32)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        from cupy.cublas import syrk

        for piece in self.scaling.pieces(tile, SAMPLES, backend):
            syrk("T", piece.values.astype(np.float32, order="C"), out["gram"], beta=1.0, lower=True)


def _dense_product(columns: ScaledGenes, vectors: Array) -> Array:
    return columns.view.reduce(_DenseRoundTrip(columns.scaling, Operand(vectors), vectors.shape))["product"]


class _SparseCorrelation:
    """Multiplies by X as it is stored, and centres and scales the vectors in its place.

    The genes that are left out get a weight of zero, which is cheaper than cutting them out on every pass.
    """

    def __init__(self, view: View, scaling: Scaling, genes: Array, dtype: Any) -> None:
        """`view` has every gene, and `scaling` only the chosen `genes`. Products are taken in `dtype`."""
        self._view, self._dtype, self._size = view, dtype, len(genes)
        self._scale, self._places = Operand(scaling.scale[:, None]), Operand(genes)
        self._means = Operand((scaling.shift + scaling.offset) * scaling.scale)

    def operator(self) -> Operator:
        return Operator(
            self, self._size, WIDEST if self._view.steps else PRODUCT_COLUMNS, self._dtype == np.float32
        )

    @np.errstate(all="ignore")  # A gene that is left out may overflow float32, which shows in the totals.
    def __call__(self, vectors: Array) -> Array:
        (n_samples, n_genes), xp, width = self._view.shape, namespace(vectors), vectors.shape[1]
        weights = xp.zeros((n_genes, width), self._dtype)
        weights[self._places.on(xp)] = vectors * self._scale.on(xp)
        scratch = 8 * self._view.backend.on_gpu
        if self._view.matrix.source.major == SAMPLES:
            centre = Operand(self._means.on(xp) @ vectors)
            found = self._view.reduce(_SparseRoundTrip(Operand(weights), centre, weights.shape, scratch))
            product, total = found["product"], found["total"]
        else:
            job = _SparseProduct(Operand(weights), SAMPLES, (n_samples, width), scratch)
            scores = self._view.reduce(job)["product"]
            scores = (scores - scores.mean(axis=0)).astype(self._dtype, copy=False)
            job = replace(job, vectors=Operand(scores), axis=GENES, shape=weights.shape)
            product, total = self._view.reduce(job)["product"], scores.sum(axis=0, dtype=float)
        if self._dtype == np.float32 and not np.isfinite(total).all():
            raise NeedsFloat64
        xp = namespace(product)
        return product[self._places.on(xp)] * self._scale.on(xp) - self._means.on(xp)[:, None] * total


@dataclass
class _DenseRoundTrip(Job):
    """`Z'(Z V)`, of `shape` (genes, width)."""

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
        vectors = self.vectors.on(xp)
        scores = xp.zeros((block.shape[0], self.shape[1]), vectors.dtype)
        backend.kernels.multiply(block, vectors, scores, backend.threads)
        scores -= self.centre.on(xp)
        backend.kernels.multiply(block.T, scores, out["product"], backend.threads)
        out["total"] += scores.sum(axis=0, dtype=float)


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
