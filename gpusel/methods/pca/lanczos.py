"""The leading eigenpairs of a matrix known only by its products: block Lanczos with thick restarts."""

from collections.abc import Callable

import numpy as np

from gpusel.methods.pca.algebra import eigenpairs
from gpusel.progress import progress
from gpusel_kernels.arrays import Array, namespace, to_host

_ANGLE = 1e-2
"""A vector is done when its residual is this share of the gap to the nearest eigenvalue.

That bounds its error loosely: the residual is orthogonal to the neighbours, which the basis holds too.
"""
_RESOLUTION = 1e-10
"""Or when its residual is this share of the largest eigenvalue, as where eigenvalues repeat."""
_CHECK_EVERY = 48
"""New vectors between tests for convergence, each of which is a small eigendecomposition."""
_MOST_STEPS = 5000


def basis_size(count: int, width: int) -> int:
    """The most vectors that the solver holds."""
    return 4 * count + 12 * width


def leading_eigenpairs(
    multiply: Callable[[Array], Array], size: int, count: int, width: int
) -> tuple[Array, Array]:
    """`count` eigenvalues, largest first, and their vectors as columns, on the side where products land.

    `multiply` applies a positive semidefinite matrix to `width` columns. `size` must exceed `basis_size`.
    The start is seeded and drawn on the host, so every backend takes the same steps.
    """
    random, capacity = np.random.default_rng(0), basis_size(count, width)
    block = np.linalg.qr(random.standard_normal((size, width)))[0]
    with progress("Finding the leading components", None) as advance:
        image = multiply(block)
        xp = namespace(image)
        basis, projected = xp.empty((capacity, size)), xp.zeros((capacity, capacity))
        held = checked = 0
        for _ in range(_MOST_STEPS):
            new, held = slice(held, held + width), held + width
            basis[new] = xp.asarray(block).T
            overlap = basis[:held] @ image
            projected[:held, new], projected[new, :held] = overlap, overlap.T
            image -= basis[:held].T @ overlap
            # Where the space has nothing new to give, a trace of noise supplies fresh directions.
            noise = xp.asarray(random.random((size, width)) - 0.5) * (1e-14 * abs(overlap).max() + 1e-15)
            block = _orthonormal(image + noise, basis[:held])
            full = held + width > capacity
            if held > count + width and (full or held >= checked + _CHECK_EVERY):
                values, vectors = eigenpairs(projected[:held, :held])
                residuals = xp.linalg.norm((block.T @ image) @ vectors[new, :count], axis=0)
                if _converged(to_host(values), to_host(residuals)):
                    return values[:count], basis[:held].T @ vectors[:, :count]
                if full:
                    kept = capacity // 2
                    basis[:kept] = vectors[:, :kept].T @ basis[:held]
                    projected[:kept, :kept], held = xp.diag(values[:kept]), kept
                checked = held
            advance()
            image = multiply(block)
    raise ValueError('The leading components did not converge. Pass n_components="all".')


def _orthonormal(block: Array, basis: Array) -> Array:
    for _ in range(2):
        block = namespace(block).linalg.qr(block - basis.T @ (basis @ block))[0]
    return block


def _converged(values: Array, residuals: Array) -> bool:
    below = -np.diff(values[: len(residuals) + 1])
    gaps = np.minimum(below, np.append(np.inf, below[:-1]))
    return bool((residuals <= np.maximum(_ANGLE * gaps, _RESOLUTION * values[0])).all())
