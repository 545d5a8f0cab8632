"""Defaults, results and errors without labels, and the representation entropy."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import svdvals
from scipy.stats import entropy
from threadpoolctl import threadpool_info

import gpusel
from tests.containers import HOST, LAYOUTS, awkward, counts, each
from tests.pca.reference import assert_close, cells, importance, log_normalized

X, Y = awkward()


def test_worked_example(backend):
    example = json.loads((Path(__file__).parents[1] / "worked_example.json").read_text())
    scores = gpusel.score(example["X"], methods="pca_loading", normalize=None, backend=backend)
    np.testing.assert_allclose(scores["pca_loading"], example["pca_loading"], atol=1e-8)
    assert {omega: len(scores.select(omega=float(omega))) for omega in example["subset_size"]} == example[
        "subset_size"
    ]


def test_a_selection():
    frame = pd.DataFrame(X).add_prefix("g")
    picked = gpusel.select(frame, method="pca_loading", k=5)
    assert list(picked.genes) == [f"g{j}" for j in np.argsort(-importance(X))[:5]]
    assert list(picked.to_frame()) == ["rank", "gene", "score"]
    assert picked.objective is None
    expected = {"k": 5, "omega": None, "n_components": "all", "min_samples": 0, "eigendecompositions": 1}
    assert expected.items() <= json.loads(json.dumps(picked.settings)).items()
    np.testing.assert_array_equal(gpusel.score(frame).select().indices, gpusel.select(X, omega=0.5).indices)


def test_constant_genes_come_last_and_do_not_count(backend):
    everything = gpusel.select(X, k=37, backend=backend)
    assert list(everything.indices[-2:]) == [2, 4]
    assert not everything.scores[-2:].any()
    assert [len(gpusel.select(X, omega=omega, backend=backend)) for omega in (0, 1)] == [1, 35]
    assert list(gpusel.select(np.ones((4, 3)), k=2, backend=backend).indices) == [0, 1]


def test_one_gene_and_identical_genes(backend):
    assert list(gpusel.select(X[:, :1], backend=backend).indices) == [0]
    for n_genes in 50, 100:
        assert list(gpusel.select(X[:, [0] * n_genes], k=3, backend=backend).indices) == [0, 1, 2]


@each(LAYOUTS)
def test_single_cell_defaults(container):
    counted = cells(250, 2600)
    picked = gpusel.select(container(counted), normalize=None)
    assert {"n_components": 50, "min_samples": 3, "k": 2000, "omega": None}.items() <= picked.settings.items()
    assert_close(picked.importances, importance(counted, 50, (counted != 0).sum(axis=0) >= 3))
    papers = gpusel.select(counted, n_components="all", min_samples=0, normalize=None)
    assert_close(papers.importances, importance(counted))


@pytest.mark.parametrize(
    ("n_samples", "mean", "components"), [(1000, 0.8, 50), (999, 0.8, "all"), (1000, 2, "all")]
)
def test_many_samples_count_as_cells_with_fewer_zeros(n_samples, mean, components):
    counted = np.random.default_rng(0).poisson(mean, (n_samples, 80))  # 45% or 14% are zeros.
    assert gpusel.select(counted, k=5).settings["n_components"] == components


def test_key_added():
    adata = pytest.importorskip("anndata").AnnData(X)
    gpusel.select(adata)
    assert adata.var.empty
    picked = gpusel.select(adata, k=4, key_added="loading")
    assert list(np.flatnonzero(adata.var["loading"])) == sorted(picked.indices)
    assert_close(adata.var["loading_importance"], importance(X))
    adata.raw = adata[:, :5].copy()
    with pytest.raises(ValueError, match=r"not those of \.raw"):
        gpusel.select(adata, use_raw=True, key_added="loading")


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (ValueError, "takes no labels", {"y": Y, "method": "pca_loading"}),
        (ValueError, "'pearson' needs labels", {"method": "pearson"}),
        (ValueError, "Did you mean 'pca_loading'", {"method": "pca_loadings"}),
        (ValueError, "omega is an option of pca_loading", {"y": Y, "omega": 0.5}),
        (ValueError, "n_components is an option", {"y": Y, "n_components": 2}),
        (ValueError, "either k or omega", {"k": 3, "omega": 0.5}),
        (ValueError, "direction='up'.*needs labels", {"direction": "up"}),
        *((ValueError, "omega must be from 0 to 1", {"omega": omega}) for omega in (-0.1, 1.5, np.nan)),
        (TypeError, "omega must be a number", {"omega": "0.5"}),
        (ValueError, "n_components must be at least 1", {"n_components": 0}),
        (ValueError, 'whole number or "all"', {"n_components": "some"}),
        (ValueError, "k is 38", {"k": 38}),
        (ValueError, "No gene is left", {"min_samples": 100}),
        (ValueError, "at least 3 samples", {"X": X[:2]}),
        (ValueError, "Every gene .* is constant", {"X": np.ones((4, 3))}),
        (TypeError, "needs an AnnData", {"key_added": "picked"}),
    ],
)
def test_errors(error, message, arguments):
    with pytest.raises(error, match=message):
        gpusel.select(**{"X": X, **arguments})


@pytest.mark.parametrize("options", [{"omega": 0.5}, {"k": 5, "n_components": "all"}])
def test_a_decomposition_that_cannot_fit_is_refused(options):
    huge = sparse.eye_array(300_000, format="csr")
    with pytest.raises(MemoryError, match=r"300,000 samples x 300,000 genes needs [\d.]+ TB.*n_components"):
        gpusel.select(huge, min_samples=0, **options)


@pytest.mark.parametrize("shape", [(40, 50_000), (50_000, 40)])
@pytest.mark.parametrize("layout", ["C", "csr"])
def test_no_dense_copy_is_made(layout, shape):
    matrix = LAYOUTS[layout](np.random.default_rng(0).poisson(0.1, shape).astype(np.float32))
    gpusel.select(X, backend="numpy")
    tracemalloc.start()
    gpusel.select(matrix, k=5, backend="numpy", memory_limit="8MB", n_threads=16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2_000_000


def test_n_threads_holds_blas_for_the_call(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before, seen, eigh = threads(), set(), np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: seen.update(threads()) or eigh(matrix))
    gpusel.select(X, n_threads=1, backend="numpy")
    assert (seen, threads()) == ({1}, before)


@pytest.mark.parametrize("shape", [(23, 90), (90, 23)])
@each(HOST)
def test_entropy(backend, container, shape):
    values = awkward(*shape)[0].astype(np.float64)
    found = [
        gpusel.representation_entropy(container(values), s, backend=backend)
        for s in ("covariance", "singular")
    ]
    variances = svdvals(values - values.mean(axis=0)) ** 2
    expected = [entropy(variances, base=shape[1]), entropy(svdvals(values), base=23)]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_entropy_of_a_subset_and_at_the_edges():
    counted, mask = counts()[0], np.arange(40) < 9
    found = gpusel.representation_entropy(counted, mask=mask, normalize="log")
    assert found == pytest.approx(gpusel.representation_entropy(log_normalized(counted)[:, mask]))
    assert gpusel.representation_entropy(X[:, [0, 0, 0]]) == 0
    assert np.isnan([gpusel.representation_entropy(m) for m in (X[:, :1], X[:1], np.ones((4, 3)))]).all()
    with pytest.raises(ValueError, match="Did you mean 'singular'"):
        gpusel.representation_entropy(X, "singlar")
