"""A panel is the same on every backend and from every source."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpusel
from gpusel.methods.panel import residuals as drawing
from tests.containers import DEVICE, HOST, LAYOUTS, awkward, counts, each
from tests.panel.test_picks import panel, picks


@pytest.fixture(autouse=True)
def few_drawn(monkeypatch):
    monkeypatch.setattr(drawing, "DRAWN_SAMPLES", 50)
    monkeypatch.setattr(drawing, "_PIECE", 16)


@each(LAYOUTS)
@pytest.mark.parametrize("make", [awkward, counts])
def test_backends_agree(backend, container, make):
    X, y = make()
    options = {"k": 20, "batch": np.arange(len(y)) % 2} if make is counts else {"k": 20}
    expected, found = panel(X, y, **options), panel(container(X), y, backend=backend, **options)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-6)
    assert found.to_frame()["separates"].tolist() == expected.to_frame()["separates"].tolist()


@each(HOST)
def test_containers_agree_with_gaps_and_unlabelled_samples(container):
    X, y = counts()
    X[::7, 3], y = np.nan, np.where(np.arange(len(y)) % 9, y, np.nan)
    kept = ~np.isnan(y)
    assert picks(container(X), y, 20, missing="mean") == picks(X[kept], y[kept], 20, missing="mean")


@each(DEVICE)
def test_data_on_a_gpu(gpu, container):
    X, y = counts()
    assert picks(container(X), y, 5, backend="cuda") == picks(X, y, 5)


@each(LAYOUTS)
def test_small_blocks_change_nothing(container):
    X, y = counts(n=900, p=120)
    assert picks(container(X), y, 20, memory_limit="300KB") == picks(X, y, 20)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_from_disk(tmp_path, form):
    anndata = pytest.importorskip("anndata")
    X, y = counts(n=900, p=120)
    anndata.AnnData(form(X)).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert picks(backed, y, 20, memory_limit="1MB") == picks(X, y, 20)


@pytest.mark.parametrize("chunks", [(23, 40), (80, 7), (30, 15)])
def test_on_dask(chunks):
    array = pytest.importorskip("dask.array")
    X, y = counts()
    assert picks(array.from_array(X, chunks), y, 20) == picks(X, y, 20)


def test_the_correlation_is_that_of_weighted_least_squares_residuals():
    X, y = counts(n=48)
    batch, age = np.arange(48) % 2, np.random.default_rng(0).normal(size=48)
    prepared = gpusel.prepare(X, y, batch=batch, covariates=age, normalize="log", target_sum=100)
    genes = np.argsort(-X.sum(axis=0))[:9]
    logs = np.log1p(X.astype(float) * 100 / X.sum(axis=1, keepdims=True))[:, genes]
    design = np.c_[np.eye(3)[y], batch, age]
    residuals = logs - design @ np.linalg.lstsq(design, logs)[0]
    np.testing.assert_allclose(
        drawing.residuals(prepared, genes).correlation, np.corrcoef(residuals.T), atol=1e-9
    )


def test_a_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 10_000), density=1e-3, format="csr", rng=rng)
    tracemalloc.start()
    try:
        assert len(panel(X, np.arange(20_000) % 3, 5)) == 5
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000 * 1500 * 4


def test_backends_agree_when_rivals_are_drawn(backend):
    X, y = counts(n=280, p=30, m=70)
    assert picks(X, y, 18, backend=backend) == picks(X, y, 18)
