"""What is too large for the emulator, or needs another library on a real GPU."""

import numpy as np
import pytest

import gpusel
from tests import emulator
from tests.containers import awkward
from tests.reference import assert_same

pytestmark = pytest.mark.skipif(emulator.unavailable() != "this host has a GPU", reason="needs a real GPU")


def all_scores(X, y):
    return gpusel.score(X, y, methods="all")


@pytest.mark.parametrize("order", "CF")
def test_dense_offsets_past_2_to_the_31(order):
    import cupy

    tail = np.random.default_rng(0).integers(0, 9, (6, 2**16), dtype=np.uint8)
    X = cupy.zeros((2**15 + 8, 2**16), dtype=np.uint8, order=order)
    y = np.full(len(X), np.nan)
    X[-6:], y[-6:] = cupy.asarray(tail), np.arange(6) % 2
    assert_same(all_scores(X, y), all_scores(tail, y[-6:]))


def test_more_than_2_to_the_31_stored_values():
    """Copies of one tile keep every share and mean, and so every score but those with a count of their own."""
    from scipy.sparse import csr_array

    tile = csr_array(np.random.default_rng(0).integers(0, 9, (30, 20_000), dtype=np.uint8))
    copies, y = 2**31 // tile.nnz + 2, np.arange(30) % 3
    indptr = np.append(0, np.cumsum(np.tile(np.diff(tile.indptr), copies), dtype=np.int64))
    X = csr_array((30 * copies, 20_000), dtype=np.uint8)
    X.data, X.indices, X.indptr = np.tile(tile.data, copies), np.tile(tile.indices, copies), indptr
    methods = ["balanced_region", "pearson", "spearman"]
    ours = gpusel.score(X, np.tile(y, copies), methods=methods, backend="cuda")
    for method, expected in gpusel.score(tile, y, methods=methods, backend="numpy").items():
        np.testing.assert_allclose(ours[method], expected, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_torch_tensors(dtype):
    torch = pytest.importorskip("torch")
    X, y = awkward(dtype=dtype)
    tensor = torch.tensor(X, device="cuda", requires_grad=dtype == "float32")
    scores = all_scores(tensor, torch.tensor(y, device="cuda"))
    assert scores.backend == "cuda"
    assert_same(scores, all_scores(X, y))
