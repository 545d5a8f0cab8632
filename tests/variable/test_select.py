"""The flavours as methods of `select`."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import gpusel
from tests.variable.data import BATCH, COUNTS, FLAVORS, LOGS, values_for


@FLAVORS
@pytest.mark.parametrize("batch", [None, np.arange(len(BATCH)) % 3], ids=["pooled", "batches"])
def test_counts_give_the_genes_of_the_drop_in(flavor, batch, backend):
    picked = gpusel.select(sparse.csr_array(COUNTS), method=flavor, k=30, batch=batch, backend=backend)
    table = gpusel.highly_variable_genes(values_for(flavor), flavor=flavor, n_top_genes=30, batch_key=batch)
    assert sorted(picked.indices) == np.flatnonzero(table["highly_variable"]).tolist()
    scores = table.filter(regex="_norm|residual").iloc[:, 0].where(COUNTS.any(axis=0), 0)
    np.testing.assert_allclose(picked.importances, scores, rtol=1e-7, atol=1e-9)
    assert picked.settings["normalize"] == ("log" if values_for(flavor) is LOGS else None)


@FLAVORS
def test_restrictions_and_picking_again(flavor):
    scores = pickle.loads(pickle.dumps(gpusel.score(COUNTS, methods=flavor)))
    every = scores.select().indices
    assert sorted(every) == list(range(COUNTS.shape[1])) and every[-1] == 0  # That gene is constant.
    assert (np.diff(scores[flavor][every[:-1]]) <= 0).all()
    picked = gpusel.select(COUNTS, method=flavor, k=5, include=[int(every[50])], exclude=every[:2].tolist())
    assert picked.indices.tolist() == [every[50], *every[2:6]]


def test_logarithms_serve_only_the_flavors_that_take_them():
    found = gpusel.select(LOGS / np.log(2), method="seurat", k=30, log_base=2)
    np.testing.assert_array_equal(found.indices, gpusel.select(COUNTS, method="seurat", k=30).indices)
    with pytest.raises(ValueError, match="needs counts, but X holds logarithms"):
        gpusel.select(LOGS, method="pearson_residuals")
    assert len(gpusel.select(LOGS, method="pearson_residuals", k=3, normalize=None)) == 3


@pytest.mark.parametrize("flavor", ["seurat", "pearson_residuals"])
def test_other_values_are_refused(flavor):
    with pytest.raises(ValueError, match="negative values"):
        gpusel.select(LOGS - 1, method=flavor)
    with pytest.raises(ValueError, match="needs counts"):
        gpusel.select(np.random.default_rng(0).random((30, 60)), method=flavor)


def test_missing_counts_are_filled_with_mean_counts():
    holed = COUNTS.copy()
    holed[3, 9] = np.nan
    filled = np.where(np.isnan(holed), np.nanmean(holed, axis=0), holed)
    found = gpusel.score(holed, methods="pearson_residuals", missing="mean")["pearson_residuals"]
    np.testing.assert_allclose(found, gpusel.score(filled, methods="pearson_residuals")["pearson_residuals"])
