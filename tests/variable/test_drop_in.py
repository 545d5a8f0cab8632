"""`gpusel.highly_variable_genes` against scanpy, on every backend and source."""

import importlib.util
import sys
import warnings
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpusel
from gpusel.engine.view import View
from tests.containers import DEVICE, LAYOUTS, each
from tests.scale.stored import PLAIN, STORES, annotated
from tests.variable.data import BATCH, COUNTS, FLAVORS, LOGS, values_for

sc = pytest.importorskip("scanpy")
BATCH_KEYS = pytest.mark.parametrize("batch_key", [None, "donor"])


def cells(X):
    adata = annotated(X)
    adata.var_names = [f"g{i:03}" for i in range(adata.n_vars)]
    adata.obs["donor"] = BATCH
    return adata


@contextmanager
def equal_means_tied():
    """Round what the loess is given, so that genes with equal means tie.

    With batches, scanpy 1.12 gives equal means different last bits. The loess then cuts its cells at other
    places, and differs by 0.1% from what scanpy itself fits to each batch alone.
    """
    module = pytest.importorskip("skmisc.loess")
    loess = module.loess
    with mock.patch.object(module, "loess", lambda x, y, **options: loess(x.round(12), y, **options)):
        yield


def by_scanpy(adata, **options):
    module = sc.experimental.pp if options.get("flavor") == "pearson_residuals" else sc.pp
    batched_loess = options.get("batch_key") and options.get("flavor", "").startswith("seurat_v3")
    with warnings.catch_warnings(), equal_means_tied() if batched_loess else nullcontext():
        warnings.simplefilter("ignore")
        return module.highly_variable_genes(adata, **options)


def assert_like_scanpy(X, container=np.asarray, uns=None, ours=None, **options):
    found, expected = cells(container(X)), cells(X.copy())
    found.uns, expected.uns = dict(uns or {}), dict(uns or {})
    assert gpusel.highly_variable_genes(found, **options, **(ours or {})) is None
    by_scanpy(expected, **options)
    pd.testing.assert_frame_equal(found.var, expected.var, rtol=1e-6, atol=1e-9)
    assert found.uns["hvg"] == expected.uns["hvg"] and found.var["highly_variable"].any()


@FLAVORS
@BATCH_KEYS
@each(LAYOUTS)
def test_every_backend_and_layout(flavor, batch_key, container, backend):
    options = {"flavor": flavor, "batch_key": batch_key, "n_top_genes": 40}
    assert_like_scanpy(values_for(flavor), container, ours={"backend": backend}, **options)


@BATCH_KEYS
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"flavor": "cell_ranger"},
        {"min_mean": 0.3, "max_mean": 1.5, "min_disp": -0.5, "max_disp": 1, "n_bins": 70},
        {"flavor": "pearson_residuals", "n_top_genes": 30, "theta": 3, "clip": 1.2},
        {"flavor": "pearson_residuals", "n_top_genes": 30, "theta": np.inf, "clip": np.inf},
        {"n_top_genes": 25, "subset": True},
    ],
)
def test_options(options, batch_key):
    assert_like_scanpy(values_for(options.get("flavor")), sparse.csr_matrix, batch_key=batch_key, **options)


def test_span_and_subset():
    pytest.importorskip("skmisc")
    assert_like_scanpy(COUNTS, flavor="seurat_v3", n_top_genes=30, span=0.8, subset=True)


def test_the_base_of_the_logarithms():
    assert_like_scanpy(LOGS / np.log(2), uns={"log1p": {"base": 2}})


@FLAVORS
@BATCH_KEYS
def test_the_returned_table_and_layers(flavor, batch_key):
    adata = cells(np.zeros_like(COUNTS))
    adata.layers["own"] = sparse.csr_matrix(values_for(flavor))
    options = {"flavor": flavor, "batch_key": batch_key, "n_top_genes": 40, "layer": "own", "inplace": False}
    found = gpusel.highly_variable_genes(adata, **options)
    assert adata.var.columns.empty and not adata.uns
    as_text = {"mean_bin": str} if "mean_bin" in found else {}  # scanpy 1.12 turns the intervals into text.
    expected = by_scanpy(adata, **options).astype(as_text)
    pd.testing.assert_frame_equal(found.astype(as_text), expected, rtol=1e-6, atol=1e-9)
    only = gpusel.highly_variable_genes(adata, subset=True, **options)
    pd.testing.assert_frame_equal(only, found[found["highly_variable"]])


def assert_as_in_memory(stored, flavor, **resources):
    options = {"flavor": flavor, "batch_key": BATCH, "n_top_genes": 40, "inplace": False}
    found = gpusel.highly_variable_genes(stored, **options, **resources).drop(
        columns="gene_name", errors="ignore"
    )
    expected = gpusel.highly_variable_genes(values_for(flavor), **options)[found.columns]
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected, rtol=1e-7, atol=1e-9)


@FLAVORS
@each(PLAIN | {"backed": STORES["backed csr"]})
def test_from_disk(flavor, container, tmp_path):
    assert_as_in_memory(container(values_for(flavor), tmp_path), flavor, memory_limit="400kB")


@FLAVORS
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_on_dask(flavor, convert):
    array = pytest.importorskip("dask.array").from_array(values_for(flavor), chunks=(110, 130))
    assert_as_in_memory(array.map_blocks(convert), flavor)


@FLAVORS
def test_on_a_device(flavor, gpu):
    assert_as_in_memory(DEVICE["cupy csr"](values_for(flavor)), flavor)


@FLAVORS
def test_prepared_counts_serve_every_flavor(flavor):
    assert_as_in_memory(gpusel.prepare(COUNTS), flavor)


@FLAVORS
def test_batches_add_no_pass(flavor, monkeypatch):
    passes, reduce = [], View.reduce
    monkeypatch.setattr(View, "reduce", lambda view, job: passes.append(job) or reduce(view, job))
    gpusel.highly_variable_genes(values_for(flavor), flavor=flavor, batch_key=BATCH)
    assert len(passes) == {"seurat": 1, "cell_ranger": 1, "pearson_residuals": 3}.get(flavor, 2)


@FLAVORS
def test_samples_without_a_batch_are_left_out(flavor, backend):
    values, batch = values_for(flavor).copy(), np.array(BATCH, dtype=object)
    values[:9], batch[:9] = np.nan, None
    found = gpusel.highly_variable_genes(
        sparse.csr_array(values), flavor=flavor, batch_key=batch, backend=backend
    )
    expected = gpusel.highly_variable_genes(values[9:], flavor=flavor, batch_key=batch[9:])
    columns = [name for name in found if name != "highly_variable_rank"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], rtol=1e-7, atol=1e-9)


def test_an_empty_cell_has_residuals_of_zero():
    padded = sparse.csr_array(np.vstack([COUNTS, np.zeros(COUNTS.shape[1])]))
    found = gpusel.highly_variable_genes(padded, flavor="pearson_residuals")["residual_variances"]
    mu = np.outer(COUNTS.sum(axis=1), COUNTS.sum(axis=0)) / COUNTS.sum()
    bound = np.sqrt(padded.shape[0])
    residuals = np.clip((COUNTS - mu) / np.sqrt(mu + mu**2 / 100 + 1e-99), -bound, bound)
    np.testing.assert_allclose(found, np.vstack([residuals, 0 * mu[0]]).var(axis=0), atol=1e-10)


def test_cell_ranger_takes_many_unexpressed_genes():
    table = gpusel.highly_variable_genes(np.hstack([LOGS, 0 * LOGS]), flavor="cell_ranger", n_top_genes=20)
    assert table["highly_variable"][: LOGS.shape[1]].sum() == 20


def test_warnings():
    with pytest.warns(UserWarning, match="non-integers"):
        gpusel.highly_variable_genes(LOGS, flavor="pearson_residuals")
    with pytest.warns(UserWarning, match="look like counts"):
        gpusel.highly_variable_genes(np.minimum(COUNTS, 20))
    with pytest.warns(UserWarning, match="cut-offs are ignored"):
        gpusel.highly_variable_genes(LOGS, n_top_genes=5, min_mean=1)
    with pytest.warns(UserWarning, match="have a dispersion"):
        gpusel.highly_variable_genes(LOGS, n_top_genes=1000)
    with warnings.catch_warnings(action="error"):
        gpusel.highly_variable_genes(COUNTS, flavor="pearson_residuals")
        gpusel.highly_variable_genes(LOGS, flavor="pearson_residuals", check_values=False)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (COUNTS * 100, {}, "needs logarithms"),
        (COUNTS - 1, {"flavor": "pearson_residuals"}, "negative values"),
        (np.where(COUNTS == 7, np.nan, LOGS), {}, "NaN at gene 'g"),
        (np.where(COUNTS == 7, np.inf, LOGS), {"flavor": "cell_ranger"}, "an infinity at gene 'g"),
        (LOGS, {"flavor": "seuratv3"}, "Did you mean 'seurat_v3'"),
        (LOGS, {"batch_key": "donr"}, "Did you mean 'donor'"),
        (LOGS, {"batch_key": np.arange(len(LOGS)) == 0}, "batch True has 1"),
        (LOGS, {"n_top_genes": 0}, "at least 1"),
        (LOGS, {"theta": 0}, "theta must be above 0"),
        (LOGS, {"clip": -1}, "clip must be at least 0"),
    ],
)
def test_refusals_write_nothing(values, options, message):
    adata = cells(values)
    with pytest.raises(ValueError, match=message):
        gpusel.highly_variable_genes(adata, **options)
    assert adata.var.columns.empty and not adata.uns


def test_a_backed_anndata_is_marked_but_not_cut(tmp_path):
    backed = STORES["backed csr"](LOGS, tmp_path)
    with pytest.raises(ValueError, match="backed"):
        gpusel.highly_variable_genes(backed, subset=True)
    gpusel.highly_variable_genes(backed, n_top_genes=10)
    assert backed.var["highly_variable"].sum() == 10


@pytest.mark.skipif(not importlib.util.find_spec("skmisc"), reason="needs scikit-misc")
@pytest.mark.parametrize("values", [COUNTS[:, :3], np.eye(60)], ids=["few genes", "equal means"])
def test_a_trend_that_cannot_be_fitted(values):
    with pytest.raises(ValueError, match="cannot be fitted"):
        gpusel.highly_variable_genes(values, flavor="seurat_v3")


def test_the_span_is_widened_where_scanpy_fails():
    pytest.importorskip("skmisc")
    adata = cells(np.hstack([COUNTS, np.eye(len(COUNTS))[:, :150]]))
    with pytest.raises(ValueError):
        by_scanpy(adata, flavor="seurat_v3")
    with pytest.warns(UserWarning, match="spans up to") as caught:
        found = gpusel.highly_variable_genes(adata, flavor="seurat_v3", inplace=False)
    span = float(str(caught[0].message).split()[-3])
    expected = by_scanpy(adata, flavor="seurat_v3", span=span, inplace=False)
    np.testing.assert_allclose(found["variances_norm"], expected["variances_norm"], atol=1e-9)


def test_prepared_data_writes_to_its_anndata():
    adata, expected = cells(COUNTS), cells(LOGS)
    gpusel.highly_variable_genes(gpusel.prepare(adata, batch="donor"), n_top_genes=20)
    by_scanpy(expected, n_top_genes=20, batch_key="donor")
    pd.testing.assert_frame_equal(adata.var, expected.var, rtol=1e-6)


def test_the_flavor_follows_scanpys_preset(monkeypatch):
    preset = SimpleNamespace(highly_variable_genes=SimpleNamespace(flavor="cell_ranger"))
    monkeypatch.setattr(sc, "settings", SimpleNamespace(preset=preset))
    gpusel.highly_variable_genes(adata := cells(LOGS))
    assert adata.uns["hvg"] == {"flavor": "cell_ranger"}


def test_without_the_loess_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "skmisc.loess", None)
    with pytest.raises(ImportError, match="pip install scikit-misc"):
        gpusel.highly_variable_genes(COUNTS, flavor="seurat_v3")
