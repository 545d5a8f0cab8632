"""Dense linear algebra on NumPy or CuPy arrays, and the memory that it takes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.sources.base import Source
from gpusel.errors import Part
from gpusel_kernels.arrays import Array, beside, device_of, namespace, on_device, to_host

DECOMPOSITION_BYTES = 48
"""For each entry of a Gram matrix: itself, its eigenvectors, the workspace of `eigh` and a piece of X."""
_ROUNDING = 2 * np.finfo(np.float64).eps
_HEAVY = 1e9
"""Work, as `choose_backend` counts it, under which loading numba or CUDA cannot pay."""


class Operand:
    """An array in a job. It is copied to a GPU at most once, and pickles as a host array."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._copies = {device_of(array): array} if on_device(array) else {}

    def _host(self) -> Array:
        with beside(self._array):
            return to_host(self._array)

    def __reduce__(self) -> tuple[type, tuple[Array]]:
        return Operand, (self._host(),)

    def on(self, xp: Any) -> Array:
        """The array on the host, or on the current device."""
        if xp is np:
            return self._host()
        device = xp.cuda.runtime.getDevice()
        if device not in self._copies:
            self._copies[device] = xp.asarray(self._host())
        return self._copies[device]


def _checked(matrix: Array) -> AbstractContextManager[object]:
    """CuPy ignores a failure to converge unless it is told not to."""
    if not on_device(matrix):
        return nullcontext()
    import cupyx

    return cupyx.errstate(linalg="raise")


def _denoised(values: Array) -> Array:
    """Zero the eigenvalues that rounding explains, whose square roots would add up to a visible error."""
    return values * (values > namespace(values).maximum(_ROUNDING * values[0], -4 * values[-1]))


def eigenvalues(gram: Array) -> Array:
    """Those of a Gram matrix, largest first."""
    with _checked(gram):
        return _denoised(namespace(gram).linalg.eigvalsh(gram)[::-1])


def eigenpairs(gram: Array) -> tuple[Array, Array]:
    """The eigenvalues of a Gram matrix, largest first, and its eigenvectors as columns."""
    with _checked(gram):
        values, vectors = namespace(gram).linalg.eigh(gram)
    return _denoised(values[::-1]), vectors[:, ::-1].copy()


def require_gram(
    backend: Backend, shape: tuple[int, int], what: str, advice: Sequence[Part], spare: int = 0
) -> None:
    """Refuse a decomposition that cannot fit together with `spare` more Gram matrices."""
    size = (DECOMPOSITION_BYTES + 8 * spare) * min(shape) ** 2
    backend.require(size, f"{what} {shape[0]:,} samples x {shape[1]:,} genes", *advice)


def effort(source: Source, decompositions: int = 1) -> float:
    """The `effort` for `open_view`. A light job counts only its plain passes, as the rest is BLAS."""
    each = 60 if source.sparse else decompositions * min(source.shape) / 30
    return max(each, 1) if each * source.stored >= _HEAVY else 1
