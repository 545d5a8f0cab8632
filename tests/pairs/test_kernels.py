"""`pair_margins` against a comparison of every sample with every other."""

import numpy as np
import pytest
from scipy import sparse

from gpusel.engine.backends import Backend
from gpusel_kernels.arrays import to_host
from gpusel_kernels.blocks import Sparse, map_arrays
from gpusel_kernels.groups import Groups
from tests.containers import awkward


def as_block(X, layout):
    if layout in "CF":
        return np.asarray(X, order=layout)
    stored = sparse.csc_array(X)
    return Sparse(stored.data, stored.indices, stored.indptr, X.shape, by_gene=True)


def margins(X, codes, weights, backend, layout):
    backend = Backend(backend, 1)
    cells = Groups(codes.astype(np.int32), weights.shape[0] * weights.shape[1])
    block = map_arrays(as_block(X, layout), backend.xp.asarray)
    return to_host(backend.kernels.pair_margins(block, cells, backend.xp.asarray(weights)))


@pytest.mark.parametrize(("n_classes", "n_batches"), [(2, 1), (5, 3), (33, 1), (70, 2)])
@pytest.mark.parametrize(("layout", "dtype"), [("C", np.float32), ("F", np.float64), ("csc", np.float32)])
def test_every_pair_of_samples(backend, layout, dtype, n_classes, n_batches):
    X, rng = awkward(150, 12, dtype=dtype)[0], np.random.default_rng(1)
    codes = rng.integers(-1, n_classes * n_batches, len(X))
    weights = rng.random((n_batches, n_classes, n_classes))
    weights = weights + weights.transpose(0, 2, 1)
    members = (codes[:, None] == np.arange(n_classes * n_batches)).reshape(len(X), n_batches, n_classes)
    signs = np.sign(X[:, None].astype(float) - X[None])
    expected = np.einsum("ika,jkb,ijg,kab->gab", members, members, signs, weights, optimize=True)
    np.testing.assert_allclose(margins(X, codes, weights, backend, layout), expected, atol=1e-10)


@pytest.mark.parametrize("layout", ["C", "csc"])
def test_a_block_of_zeros(backend, layout):
    found = margins(np.zeros((6, 3), np.float32), np.arange(6) % 2, np.ones((1, 2, 2)), backend, layout)
    np.testing.assert_array_equal(found, np.zeros((3, 2, 2)))


def test_wins_beyond_int32(backend):
    codes = np.arange(100_000) % 2
    found = margins(codes[:, None].astype(np.float32) + 1, codes, np.ones((1, 2, 2)), backend, "C")
    assert found[0, 1, 0] == 50_000**2
