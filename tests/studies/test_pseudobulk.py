"""Summing cells by donor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpusel
from tests.containers import LAYOUTS, counts, each


def cells(seed=0, n_donors=8):
    """Donors differ from each other, and the conditions do not."""
    rng = np.random.default_rng(seed)
    donor = np.repeat(np.arange(n_donors), 300)
    X = rng.poisson(rng.gamma(1, 2, 200) * rng.lognormal(0, 0.3, (n_donors, 200))[donor])
    return X, pd.DataFrame(
        {"donor": [f"d{n}" for n in donor], "condition": np.where(donor % 2, "ill", "well")}
    )


@each(LAYOUTS)
def test_sums_are_exact(backend, container):
    X, y = counts()
    X[:, 3] += 1e6
    by = pd.DataFrame({"donor": np.where(np.arange(80) % 9, np.arange(80) % 2, np.nan), "kind": y})
    summed = gpusel.pseudobulk(container(X), by, backend=backend)
    expected = pd.DataFrame(X.astype(float)).groupby([by["donor"], by["kind"]]).sum()
    assert_array_equal(summed.X, expected)
    assert summed.annotations["kind"].tolist() == [0, 1, 2] * 2 and summed.annotations["n_cells"].sum() == 71
    assert "Left out 9 cells" in summed.notes[1]


def test_differences_between_donors_are_not_called_significant():
    X, obs = cells()
    data = gpusel.Dataset(
        X, annotations={name: column.to_numpy() for name, column in obs.assign(n=range(len(X))).items()}
    )
    assert gpusel.select(data, "condition").n_significant > 50
    summed = gpusel.pseudobulk(data, "donor")
    assert list(summed.annotations) == ["donor", "condition", "n_cells"] and summed.samples[0] == "d0"
    assert gpusel.select(summed, "condition").n_significant == 0


def test_logarithms_are_refused_and_a_layer_is_not():
    X, obs = cells()
    adata = pytest.importorskip("anndata").AnnData(np.log1p(X), obs.rename(index=str), layers={"counts": X})
    with pytest.raises(ValueError, match="sums counts"):
        gpusel.pseudobulk(adata, ["donor", "condition"])
    summed = gpusel.pseudobulk(adata[100:], ["donor", "condition"], layer="counts", min_cells=250)
    assert summed.samples[0] == "d1_ill" and summed.X.sum() == X[300:].sum()
