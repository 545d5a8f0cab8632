"""The leading eigenpairs of a matrix known only by its products: block Lanczos with thick restarts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusel.errors import InputError, Option
from gpusel.methods.pca.algebra import eigenpairs
from gpusel.progress import progress
from gpusel_kernels.arrays import Array, namespace, to_host

# A vector's residual over the gap to the nearest eigenvalue bounds the sine of its error.
_TIGHT = 1e-3
"""The solver stops when that ratio is this small for every vector."""
_LOOSE = 0.5
"""In a crowded spectrum the bound is far too high, as the basis holds the neighbours too. So the solver also
stops at this ratio, once the summary has settled."""
_SETTLED = 3e-4
"""The most that a settled summary moves between two checks, as a share of its largest value."""
_RESOLUTION = 1e-10
"""Where eigenvalues repeat there is no gap, and a residual of this share of the largest one is enough."""
_SINGLE_RESOLUTION = 1e-6
"""The same for float32 products, as a share of the vector's own eigenvalue."""
_SINGLE_RANGE = 1e-4
"""float32 products do not resolve eigenvalues under this share of the largest."""
_CHECK_EVERY = 48
"""New vectors between two checks, each of which is a small eigendecomposition."""
_MOST_STEPS = 5000


class NeedsFloat64(ArithmeticError):
    """float32 products cannot give these eigenpairs."""


class Operator(NamedTuple):
    """A positive semidefinite matrix of `size` x `size`."""

    multiply: Callable[[Array], Array]
    """From float64 (size, width) to the float64 product, which may lie on another side."""
    size: int
    width: int
    single: bool = False
    """Whether the product is only as exact as float32."""


def basis_size(count: int, width: int) -> int:
    """The fewest vectors that the solver must be able to hold."""
    return 4 * count + 12 * width


def leading_eigenpairs(
    operator: Operator, count: int, summary: Callable[[Array, Array], Array], spare: int = 0
) -> tuple[Array, Array]:
    """`count` eigenvalues, largest first, and their vectors as columns, on the side where products land.

    `summary` makes of those the host array that the caller is after. The operator's size must exceed
    `basis_size`. Holding `spare` more vectors saves restarts, and so products. The start is seeded and drawn
    on the host, so every backend takes the same steps.
    """
    multiply, size, width, single = operator
    random, capacity = np.random.default_rng(0), min(basis_size(count, width) + spare, size - width)
    block = np.linalg.qr(random.standard_normal((size, width)))[0]
    with progress("Finding the leading components", None) as advance:
        image = multiply(block)
        xp = namespace(image)
        # `basis[:held]` has orthonormal rows, and `projected` is the matrix in that basis.
        basis, projected = xp.empty((capacity, size)), xp.zeros((capacity, capacity))
        held, recent, due, before = 0, 0, count + 2 * width, None
        for _ in range(_MOST_STEPS):
            new, held = slice(held, held + width), held + width
            basis[new], overlap = xp.asarray(block).T, xp.zeros((held, width))
            # Only the vectors from `recent` on overlap the image. The second round removes rounding errors.
            for rows in slice(recent, held), slice(0, held):
                found = basis[rows] @ image
                image -= (found.T @ basis[rows]).T
                overlap[rows] += found
            projected[:held, new], projected[new, :held] = overlap, overlap.T
            block, coupling = _next_block(image, basis[:held], float(abs(overlap).max()), random)
            recent, full = new.start, held + width > capacity
            if full or held >= due:
                values, vectors = eigenpairs(projected[:held, :held])
                residuals = to_host(xp.linalg.norm(coupling @ vectors[new, :count], axis=0))
                ratio = _worst_ratio(to_host(values[: count + 1]), residuals, single)
                if ratio <= 4 * _LOOSE:
                    pairs = values[:count], basis[:held].T @ vectors[:, :count]
                    now = summary(*pairs)
                    moved = np.inf if before is None else abs(now - before).max()
                    if ratio <= _TIGHT or (ratio <= _LOOSE and moved <= _SETTLED * abs(now).max()):
                        return pairs
                    before = now
                if full:
                    held, recent = capacity // 2, 0
                    basis[:held] = vectors[:, :held].T @ basis[: len(vectors)]
                    projected[:held, :held] = xp.diag(values[:held])
                due = held + _CHECK_EVERY * (1 if ratio < 20 * _LOOSE else 2)
            advance()
            image = multiply(block)
    raise InputError("The leading components did not converge. Pass ", Option("n_components", "all"), ".")


def _next_block(image: Array, basis: Array, scale: float, random: np.random.Generator) -> tuple[Array, Array]:
    """Orthonormal columns that span what is left of the image, and the image in terms of them."""
    xp = namespace(image)
    block, coupling = xp.linalg.qr(image)
    if float(abs(xp.diag(coupling)).min()) > 1e-4 * scale:
        return block, coupling
    # Little or nothing is left in some direction. A trace of noise supplies a fresh one.
    block = image + xp.asarray(random.random(image.shape) - 0.5) * (1e-14 * scale + 1e-15)
    for _ in range(2):
        block = xp.linalg.qr(block - basis.T @ (basis @ block))[0]
    return block, block.T @ image


def _worst_ratio(values: Array, residuals: Array, single: bool) -> float:
    """The greatest residual over its gap. `values` has one more entry than `residuals`."""
    if single and values[-2] + residuals.max() < _SINGLE_RANGE * values[0]:
        raise NeedsFloat64
    below = -np.diff(values)
    gaps = np.minimum(below, np.append(np.inf, below[:-1]))
    enough = np.maximum(_RESOLUTION * values[0], single * _SINGLE_RESOLUTION * values[:-1])
    return float((residuals / np.maximum(gaps, enough / _TIGHT)).max())
