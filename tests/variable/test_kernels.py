"""Undoing logarithms, against NumPy."""

import numpy as np
import pytest

from gpusel.engine.backends import Backend
from gpusel.engine.job import Tile, Window
from gpusel.engine.steps import Unlog, apply
from gpusel_kernels.arrays import to_host


def unlog(values, factor, backend):
    backend, step = Backend(backend, 2), Unlog(np.exp(factor))
    block = backend.xp.asarray(np.atleast_2d(values))
    tile = Tile(block, Window.whole(block.shape))
    changed = step.by_kernel(tile, backend)
    with np.errstate(over="ignore"):
        return to_host(apply([step], tile, 2).block if changed is None else changed).reshape(values.shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize(
    "view", [np.ravel, np.transpose, lambda x: x[::2, ::3]], ids=["flat", "F", "strided"]
)
def test_against_numpy(backend, dtype, view):
    rng = np.random.default_rng(0)
    values = view((rng.uniform(-5, 60, (400, 400)) * 10.0 ** rng.integers(-12, 1, (400, 400))).astype(dtype))
    np.testing.assert_allclose(unlog(values, 0.7, backend), np.expm1(values.astype(float) * 0.7), rtol=1e-14)


def test_special_values(backend):
    zero, nan, *huge, low = unlog(np.array([0, np.nan, np.inf, 1e9, -1e9]), 1, backend)
    assert zero == 0 and np.isnan(nan) and min(huge) > 1e300 and low == -1
    assert unlog(np.empty(0), 1, backend).shape == (0,)
