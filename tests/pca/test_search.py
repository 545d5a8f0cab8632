"""The choice of k, against a search over every k."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusel
from gpusel.engine.backends import Resources
from gpusel.engine.view import open_view
from gpusel.inputs.matrix import as_data
from gpusel.methods.pca.algebra import eigenpairs
from gpusel.methods.pca.scaled import ScaledGenes
from gpusel.methods.pca.search import _Prefixes
from tests.pca.reference import objective, variation

KINDS = ["noise", "low rank", "duplicated", "badly scaled", "absurdly scaled", "clustered", "integers"]


def matrix(kind, n, p, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    match kind:
        case "low rank":
            return rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
        case "duplicated":
            return X[rng.integers(0, n, n) % max(n // 2, 3)][:, rng.integers(0, max(p // 3, 1), p)] + np.eye(
                n, 1
            )
        case "badly scaled":
            return X * 10 ** rng.uniform(-6, 6, p)
        case "absurdly scaled":
            return X * 10 ** rng.uniform(-120, 120, p)
        case "clustered":
            return (X + 3 * rng.normal(size=(3, p))[np.arange(n) % 3]) * rng.lognormal(size=p)
        case "integers":
            return np.round(X) + np.eye(n, 1) / 2
    return X


def assert_optimal(X, omega, **options):
    options |= {"n_components": "all", "min_samples": 0}
    picked = gpusel.select(X, omega=omega, **options)
    order = gpusel.select(X, k=X.shape[1], **options).indices
    expected = objective(X, order, omega)
    sizes, values = picked.objective
    np.testing.assert_array_equal(picked.indices, order[: len(picked)])
    np.testing.assert_allclose(values, expected[sizes - 1], atol=1e-6)
    assert (np.diff(sizes) > 0).all()
    assert picked.settings["eigendecompositions"] == len(sizes) + 1
    assert expected[len(picked) - 1] >= expected.max() - 1e-7  # so the best k, unless rounding hides which


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(st.integers(3, 40), st.integers(1, 90), st.integers(0, 10**6), st.floats(0, 1))
def test_equals_exhaustive_search(kind, n, p, seed, omega):
    assert_optimal(matrix(kind, n, p, seed), omega, backend="numpy")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(12, 150), (150, 40)])
def test_on_every_backend(backend, kind, shape):
    assert_optimal(matrix(kind, *shape, 1), 0.5, backend=backend)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(st.integers(3, 30), st.integers(2, 60), st.integers(0, 10**6))
def test_bounds_hold_and_are_exact_one_gene_away(kind, n, p, seed):
    X = matrix(kind, n, p, seed)
    X -= X.mean(axis=0)
    X /= np.linalg.norm(X, axis=0).max()
    order, k = np.random.default_rng(seed).permutation(p), seed % (p - 1) + 1
    prefixes = _Prefixes(
        ScaledGenes.uncentred(open_view(as_data(X).matrix, Resources("numpy")), np.ones(p)), order
    )
    slack = prefixes.bounds(k, *eigenpairs(prefixes.gram(k)), 1, p) - variation(X, order)
    assert slack.min() >= 0
    assert slack[max(k - 2, 0) : k + 1].max() < 1e-3


def test_tall_noise_needs_few_decompositions():
    assert gpusel.select(matrix("noise", 3000, 200, 0)).settings["eigendecompositions"] <= 20


def test_a_tie_goes_to_the_smallest_k():
    from scipy.linalg import hadamard

    assert len(gpusel.select(hadamard(16)[:, 1:], omega=0.5)) == 1


def test_matrices_stay_on_the_device(emulated):
    import cupy

    X = cupy.asarray(matrix("clustered", 400, 600, 0))
    emulated.reset_counters()
    gpusel.select(X)
    assert max(emulated.downloaded_bytes, emulated.uploaded_bytes) < 8 * 400**2
