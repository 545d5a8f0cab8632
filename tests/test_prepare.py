"""`gpusel.prepare`: the same results, no repeated work, and nothing stale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gpusel
from gpusel.engine.view import View
from tests.containers import LAYOUTS, counts, each


@pytest.fixture
def passes(monkeypatch):
    jobs, reduce = [], View.reduce
    monkeypatch.setattr(View, "reduce", lambda view, job: jobs.append(job) or reduce(view, job))
    return jobs


@each(LAYOUTS)
def test_every_function_takes_it(backend, container):
    X, y = counts()
    data, given = gpusel.prepare(container(X), y, backend=backend), {"backend": "numpy"}
    for options in (
        {},
        {"method": "region", "reference": [0, 1]},
        {"method": "wilcoxon", "batch": np.arange(80) % 2},
    ):
        found, expected = gpusel.select(data, **options), gpusel.select(X, y, **options, **given)
        pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.backend == backend
    assert_allclose(
        gpusel.score(data, y[::-1])["moderated_t"], gpusel.score(X, y[::-1], **given)["moderated_t"]
    )
    assert (
        gpusel.select(data, omega=0.4).indices.tolist()
        == gpusel.select(X, omega=0.4, **given).indices.tolist()
    )
    pd.testing.assert_frame_equal(
        gpusel.evaluate(data, cv=2).to_frame(), gpusel.evaluate(X, y, cv=2, **given).to_frame()
    )


def test_what_it_holds_is_not_computed_again(passes):
    X, y = counts()
    data = gpusel.prepare(X, y)
    calls = [
        {},
        {"method": "pearson", "k": 3},
        {"method": "region"},
        {"method": "wilcoxon", "reference": 0},
        {"omega": 1, "k": None},
    ]
    del passes[:]
    for options in calls[:2]:
        gpusel.select(data, **options).to_frame()
    assert not passes
    for options in calls[2:4]:
        gpusel.select(data, **options)
    assert len(passes) == 2
    for options in *calls[:4], {"method": "balanced_region"}, {"method": "spearman", "reference": 0}:
        gpusel.select(data, **options)
    assert len(passes) == 2


def test_the_matrix_is_uploaded_once(emulated):
    X, y = counts(n=3000)
    data = gpusel.prepare(X, y, backend="cuda")
    before = emulated.uploaded_bytes
    gpusel.select(data, method="region")
    assert 0 < emulated.uploaded_bytes - before < X.nbytes / 2 < before


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_changed_matrix_is_refused(backend, container):
    X, y = counts()
    held = container(X)
    data = gpusel.prepare(held, y, backend=backend)
    gpusel.select(data)
    (held.data if sparse.issparse(held) else held.iloc if container is pd.DataFrame else held)[-1] += 1
    for function in gpusel.select, gpusel.score, gpusel.evaluate:
        with pytest.raises(ValueError, match="has changed since it was prepared"):
            function(data)


def test_a_replaced_matrix_is_refused():
    X, y = counts()
    adata = pytest.importorskip("anndata").AnnData(X)
    data = gpusel.prepare(adata, y)
    adata.X = np.log1p(X)
    with pytest.raises(ValueError, match="has changed"):
        gpusel.select(data)
    data = gpusel.prepare(adata, y)
    adata.var_names = [f"new {name}" for name in adata.var_names]
    with pytest.raises(ValueError, match="has changed"):
        gpusel.select(data)


def test_batches_are_copied_and_can_be_added_later():
    (X, y), batch = counts(), np.arange(80) % 2
    data = gpusel.prepare(gpusel.prepare(X), batch=batch)
    batch[:] = 0
    assert gpusel.select(data, y).settings["batches"] == 2
    assert 0 < gpusel.representation_entropy(data) < 1


def test_settled_options_may_be_repeated_but_not_changed():
    X, y = counts()
    data = gpusel.prepare(X, y, normalize=None, batch=np.arange(80) % 2, backend="numpy")
    settings = gpusel.select(data, normalize=None, backend="numpy").settings
    assert (settings["normalize"], settings["batches"]) == (None, 2)
    assert gpusel.select(data, y[::-1]).settings["batches"] == 2
    assert gpusel.select(data, method="pearson_residuals", k=3).settings["batches"] == 2
    assert gpusel.select(data, method="pca_loading", k=3).settings["batches"] is None
    with pytest.raises(ValueError, match="already prepared, so normalize cannot become 'log'"):
        gpusel.select(data, normalize="log")
    with pytest.raises(TypeError, match="Did you mean 'normalize'"):
        gpusel.prepare(X, y, normalise="log")


@pytest.mark.parametrize("layout", ["C", "csr", "dask"])
def test_one_pass_loses_no_digits_to_a_large_mean(backend, layout, passes):
    X, y = np.random.default_rng(0).normal(size=(60, 5)).round(3) * 2**10 // 1 / 2**10, np.arange(60) % 3
    far = X + 2.0**40
    far = (
        pytest.importorskip("dask.array").from_array(far, chunks=(7, 3))
        if layout == "dask"
        else LAYOUTS[layout](far)
    )
    found = gpusel.score(far, y, methods="t-test", normalize=None, backend=backend)
    assert len(passes) == 1 + (layout == "csr")
    assert_allclose(found["t-test"], gpusel.score(X, y, methods="t-test")["t-test"], rtol=1e-9)
