"""The importances, in every container and by both solvers."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import gpusel
from gpusel.engine.backends import Backend
from gpusel.engine.view import View
from gpusel.inputs.matrix import as_source
from gpusel.methods.pca.lanczos import Operator, leading_eigenpairs
from tests.containers import DEVICE, HOST, LAYOUTS, awkward, counts, each
from tests.pca.reference import assert_close, cells, importance, log_normalized
from tests.scale.stored import group

SHAPES = pytest.mark.parametrize("shape", [(23, 90), (90, 23)], ids=["wide", "tall"])


def scored(X, **options):
    return gpusel.score(X, **options)["pca_loading"]


@pytest.fixture
def iterating(monkeypatch):
    """The iterative solver, on matrices for which a decomposition would be cheaper."""
    monkeypatch.setattr("gpusel.methods.pca.importance._ITERATING", 0)


@SHAPES
@each(HOST)
def test_containers(backend, container, shape):
    X, _ = awkward(*shape)
    assert_close(scored(container(X), backend=backend), importance(X))


@SHAPES
@each(DEVICE)
def test_device_containers(gpu, container, shape):
    X, _ = awkward(*shape)
    picked, expected = gpusel.select(container(X)), gpusel.select(X, backend="numpy")
    assert picked.backend == "cuda"
    np.testing.assert_array_equal(picked.indices, expected.indices)
    assert_close(picked.importances, importance(X))


@pytest.mark.parametrize("shape", [(12, 900), (900, 12)])
@each(LAYOUTS)
def test_small_blocks_give_the_same_genes(backend, container, shape):
    X, _ = awkward(*shape)
    picked = gpusel.select(container(X), backend=backend, memory_limit="100kB", n_threads=1)
    np.testing.assert_array_equal(picked.indices, gpusel.select(X, backend="numpy").indices)


@SHAPES
@each(LAYOUTS)
def test_options(backend, container, shape):
    X, _ = counts(*shape)
    mask = np.arange(shape[1]) % 4 > 0
    found = scored(container(X), normalize="log", mask=mask, min_samples=8, n_components=3, backend=backend)
    assert_close(found, importance(log_normalized(X), 3, mask & ((X != 0).sum(axis=0) >= 8)))


@SHAPES
def test_missing_values(backend, shape):
    X, _ = awkward(*shape, dtype=np.float64)
    X[[1, 5], [0, 7]] = X[:, 9] = np.nan
    filled = np.where(np.isnan(X), np.nansum(X, axis=0) / (len(X) - 1), X)
    assert_close(scored(X, missing="mean", backend=backend), importance(filled))
    assert_close(
        scored(X, missing="drop", backend=backend), importance(filled, None, ~np.isnan(X).any(axis=0))
    )
    with pytest.raises(ValueError, match="NaN at gene 0, sample 1"):
        scored(X, backend=backend)


@SHAPES
def test_extreme_means_and_scales(backend, shape):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=shape) * 8)
    moved = (X + 2.0**50 * (np.arange(shape[1]) % 2)) * 2.0 ** rng.integers(-400, 400, shape[1])
    assert_close(scored(moved, backend=backend), importance(X))


@pytest.mark.parametrize("shape", [(300, 400), (400, 300)])
def test_low_rank_adds_no_noise_components(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    assert_close(scored(X), importance(X, 2), 1e-9)


@pytest.mark.parametrize("normalize", [None, "log"])
@pytest.mark.parametrize("layout", ["C", "csr", "csc"])
def test_iterative_solver(backend, iterating, layout, normalize):
    X = cells(600, 560)
    scores = gpusel.score(LAYOUTS[layout](X), n_components=8, normalize=normalize, backend=backend)
    assert (scores.settings["solver"], scores.settings["min_samples"]) == ("iterative", 6)
    expected = importance(log_normalized(X) if normalize else X, 8, (X != 0).sum(axis=0) >= 6)
    assert_close(scores["pca_loading"], expected, 1e-3)


@pytest.mark.parametrize("mean", [1e4, 1e13])
def test_iterating_on_a_sparse_gene_far_from_zero(iterating, mean):
    X = cells(600, 560).astype(np.float64)
    X[:, 0] = X[:, :50].sum(axis=1) + mean
    found = scored(sparse.csr_array(X), n_components=5, min_samples=0, normalize=None)
    assert_close(found, importance(X, 5), 1e-3)


@pytest.mark.parametrize("kind", ["low rank", "tiny", "huge and left out"])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_float64_takes_over_where_float32_fails(backend, iterating, layout, kind):
    X, mask = cells(600, 560).astype(np.float64), np.arange(560) > 0
    if kind == "low rank":
        X = X[np.arange(600) % 4]
    else:
        X[:, int(kind == "tiny")] *= 1e-60 if kind == "tiny" else 1e60
    options = {"n_components": 20, "min_samples": 0, "mask": mask, "normalize": None, "backend": backend}
    expected = importance(X, 3 if kind == "low rank" else 20, mask)
    assert_close(scored(LAYOUTS[layout](X), **options), expected, 1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_the_stopping_rule_on_noise(iterating, seed):
    """Noise crowds the spectrum, which is where the solver stops early."""
    rng, count = np.random.default_rng(seed), [1, 2, 5, 10, 20, 30][seed]
    X = sparse.random_array((900, 800), density=0.1, format="csr", rng=rng)
    found = scored(X, n_components=count, normalize=None, backend="numpy")
    assert_close(found, importance(X.toarray(), count), 3e-4)


@pytest.mark.parametrize("layout", ["C", "csr", "csc"])
def test_a_gpu_forms_the_correlation_matrix_in_one_pass_if_it_fits(gpu, iterating, layout, monkeypatch):
    X, jobs, reduce = cells(600, 560), [], View.reduce
    monkeypatch.setattr(View, "reduce", lambda view, job: jobs.append(job) or reduce(view, job))
    monkeypatch.setattr("gpusel.methods.pca.correlation._STRIP", 100)
    options = {"n_components": 4, "min_samples": 0, "normalize": None, "backend": "cuda"}
    assert_close(scored(LAYOUTS[layout](X), **options), importance(X, 4), 1e-3)
    assert len(jobs) == 2
    jobs.clear()
    assert_close(scored(LAYOUTS[layout](X), **options, memory_limit="3.7MB"), importance(X, 4), 1e-3)
    assert len(jobs) > 4


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("on_disk", [False, True])
def test_iterating_normalises_once_if_there_is_room(iterating, layout, on_disk, monkeypatch, tmp_path):
    X, passes, reduce = cells(600, 560), [], View.reduce
    monkeypatch.setattr(
        View, "reduce", lambda view, job: passes.append(bool(view.steps)) or reduce(view, job)
    )
    given = group(layout)(X, tmp_path) if on_disk else LAYOUTS[layout](X)
    options = {"n_components": 4, "min_samples": 0, "normalize": "log", "backend": "numpy"}
    assert_close(scored(given, **options), importance(log_normalized(X), 4), 1e-3)
    assert sum(passes) == 2
    passes.clear()
    monkeypatch.setattr(Backend, "room", lambda *_, **__: 16 * np.count_nonzero(X) - 1)
    assert_close(scored(given, **options), importance(log_normalized(X), 4), 1e-3)
    assert sum(passes) > 4


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_iterating_on_several_devices(emulated, iterating, layout):
    emulated.device_count, X = 2, cells(600, 560)
    found = scored(LAYOUTS[layout](X), n_components=5, min_samples=0, normalize=None, devices="all")
    assert_close(found, importance(X, 5), 1e-3)


@pytest.mark.parametrize(
    "spectrum", [[9, 4, 1], [3] * 600, np.linspace(2, 1, 600)], ids=["low", "equal", "even"]
)
def test_lanczos_on_hard_spectra(spectrum):
    diagonal = np.pad(np.array(spectrum, dtype=float), (0, 600 - len(spectrum)))[:, None]
    values, vectors = leading_eigenpairs(Operator(diagonal.__mul__, 600, 16), 10, lambda _, found: abs(found))
    np.testing.assert_allclose(values, diagonal[:10, 0], atol=1e-8)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(10), atol=1e-10)
    np.testing.assert_allclose(diagonal * vectors, vectors * values, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_product_kernel(backend, layout, dtype):
    from gpusel_kernels.arrays import to_host
    from gpusel_kernels.blocks import map_arrays

    rng, on = np.random.default_rng(0), Backend(backend, 2)
    X = (rng.poisson(1, (700, 400)) * (np.arange(700)[:, None] % 9 > 0)).astype(dtype)
    vectors, out = rng.normal(size=(400, 32)), on.xp.ones((700, 32))
    block = map_arrays(as_source(LAYOUTS[layout](X)).block, on.xp.asarray)
    on.kernels.multiply(block, on.xp.asarray(vectors), out, 2)
    np.testing.assert_allclose(to_host(out), 1 + X @ vectors, atol=1e-10)


def test_jobs_survive_pickling(backend, iterating, monkeypatch):
    reduce, X = View.reduce, cells(500, 560)
    monkeypatch.setattr(View, "in_float32", lambda view: view)  # as for Dask, the one source that pickles
    monkeypatch.setattr(View, "reduce", lambda view, job: reduce(view, pickle.loads(pickle.dumps(job))))
    picked = gpusel.select(
        sparse.csr_array(X), n_components=3, min_samples=0, omega=0.5, normalize=None, backend=backend
    )
    assert_close(picked.importances, importance(X, 3), 1e-3)
