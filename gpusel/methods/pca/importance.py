"""Each gene's importance, from the principal components of the standardised matrix."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusel.errors import Name
from gpusel.methods.pca.algebra import DECOMPOSITION_BYTES, Operand, eigenpairs, require_gram
from gpusel.methods.pca.correlation import WIDEST, operators
from gpusel.methods.pca.lanczos import NeedsFloat64, basis_size, leading_eigenpairs
from gpusel.methods.pca.scaled import Projection, ScaledGenes
from gpusel.types import Floats
from gpusel_kernels.arrays import Array, namespace, to_host

# Rough costs, in floating-point operations of a large matrix product.
_EIGH = 20
"""For the cube of the matrix's side."""
_ITERATING = 20_000
"""For each stored value, over all the passes of the iterative solver. Sparse values take a third."""
_SPARE_VECTORS = 512
"""With this many more in its basis, the solver seldom needs a restart."""


class Importance(NamedTuple):
    values: Floats
    """The importances, of shape (genes,), on the host."""
    solver: str
    factor: Array | None = None
    """`gene_factor` of the matrix, where that came for free."""


def importance(standardised: ScaledGenes, genes: Array, n_components: int | None) -> Importance:
    """The importance of some genes, none of them constant. `n_components` is None for all."""
    columns = standardised.take(genes)
    backend, least = columns.view.backend, len(genes) ** -0.5
    if n_components is not None and _iterates(columns, n_components):
        return Importance(_iterate(standardised, genes, n_components), "iterative")
    advice = "Pass a small ", Name("n_components"), ", such as 50, together with ", Name("k"), "."
    require_gram(backend, columns.shape, "Decomposing", advice)
    values, vectors = eigenpairs(columns.gram())
    if not columns.wide:
        found = _from_loadings(values[:n_components], vectors[:, :n_components])
        return Importance(found, "exact", gene_factor(values, vectors))
    singular = np.sqrt(to_host(values[:n_components]))
    singular = singular[singular > 0]
    job = _Excess(columns.scaling, Operand(vectors[:, : len(singular)]), singular * least)
    return Importance(to_host(columns.view.reduce(job)["value"]) / singular.sum(), "exact")


def _iterate(standardised: ScaledGenes, genes: Array, count: int) -> Array:
    backend, each = standardised.view.backend, 16 * len(genes)  # A restart copies part of the basis.
    least = basis_size(count, WIDEST)
    backend.require(each * least, f"Finding {count:,} components", "Ask for fewer.")
    # A GPU's products are quick, and its eigendecompositions of a large basis are not.
    roomy = not backend.on_gpu and 2 * each * (least + _SPARE_VECTORS) < backend.room()
    for operator in operators(standardised, genes):
        with suppress(NeedsFloat64):
            return _from_loadings(
                *leading_eigenpairs(operator, count, _from_loadings, roomy * _SPARE_VECTORS)
            )
        del operator  # It may hold a large matrix.
    raise AssertionError("The last operator is in float64.")


def gene_factor(values: Array, vectors: Array) -> Array:
    """From the eigenpairs of Z'Z: a short matrix whose columns have the lengths and angles of those of Z."""
    rank = int((values > 0).sum())
    return (vectors[:, :rank] * namespace(values).sqrt(values[:rank])).T


def _iterates(columns: ScaledGenes, n_components: int) -> bool:
    """Whether iterating beats a full decomposition, or is all that fits."""
    side, source = min(columns.shape), columns.view.matrix.source
    if side <= basis_size(n_components, WIDEST):
        return False
    exact = side**2 * (max(columns.shape) + _EIGH * side)
    iterative = _ITERATING * source.stored / (3 if source.sparse else 1)
    return exact > iterative or DECOMPOSITION_BYTES * side**2 > columns.view.backend.room()


def _from_loadings(values: Array, vectors: Array) -> Array:
    xp = namespace(values)
    singular = xp.sqrt(values)
    return to_host(xp.maximum(abs(vectors) - len(vectors) ** -0.5, 0) @ (singular / singular.sum()))


@dataclass
class _Excess(Projection):
    """A gene's coordinate on component i is `s[i] * v[i]`, so no small singular value is divided by."""

    thresholds: Array
    label = "Weighing the loadings"

    def summary(self, coordinates: Array, genes: slice, xp: Any) -> Array:
        xp.abs(coordinates, out=coordinates)
        coordinates -= xp.asarray(self.thresholds)[:, None]
        return xp.maximum(coordinates, 0, out=coordinates).sum(axis=0)
