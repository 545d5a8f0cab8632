"""New samples that are unlike the training ones get an error or no call, and honest ones get a call."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpusel
from tests.containers import LAYOUTS, each
from tests.shared_data import shared

OUTSIDE = "outside the training range"


@cache
def study(kind):
    """Unlogged values of 600 genes in 120 samples, and their three classes."""
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    if kind == "ratios":
        data = gpusel.example("srbct")
        order = np.argsort(~data.train, kind="stable")
        return pd.DataFrame(np.exp(data.X[order])).add_prefix("g"), data.y[order]
    means = np.exp(rng.normal(0, 1.5, 600) + 1.5 * (rng.random((3, 600)) < 0.05))[y]
    means = means * np.exp(rng.normal(0, 0.3, (120, 600)))
    depths = np.exp(rng.normal(0, 0.3, (120, 1)))
    X = {
        "intensities": 20 + 300 * means**0.6,
        "bulk": rng.poisson(100 * means * depths),
        "cells": rng.poisson(0.5 * means * depths),
    }
    X["tpm"] = 1e6 * X["bulk"] / X["bulk"].sum(axis=1, keepdims=True)
    X["cp10k"] = 1e4 * X["cells"] / X["cells"].sum(axis=1, keepdims=True)
    return pd.DataFrame(X[kind].astype(float)).add_prefix("g"), y


def logged(kind, X):
    return np.log(X) if kind == "ratios" else np.log1p(X) if kind in ("cells", "cp10k") else np.log2(X + 1)


@pytest.mark.parametrize("kind", ["intensities", "ratios", "bulk", "tpm", "cells", "cp10k"])
@pytest.mark.parametrize("trained_on_logs", [True, False])
@pytest.mark.parametrize("normalize", ["auto", None])
def test_logged_against_unlogged(kind, trained_on_logs, normalize):
    X, y = study(kind)
    right, wrong = (logged(kind, X), X)[:: 1 if trained_on_logs else -1]
    model = gpusel.train(right[:63], y[:63], normalize=normalize, calibrate=False)
    needed = slice(None) if model.target_sum else model.genes
    for genes in slice(None), needed:
        honest, other = right[63:].loc[:, genes], wrong[63:].loc[:, genes]
        assert pd.notna(model.predict(honest)).all()
        with pytest.raises(ValueError, match=OUTSIDE):
            model.predict(other)
    mixed = pd.concat([right[63:70], wrong[70:71], right[71:]])
    for new in mixed, wrong[70:71]:
        with pytest.raises(ValueError, match=f"{OUTSIDE}: sample '70'|{OUTSIDE}: sample 70"):
            model.predict(new)
    if wrong.min().min() >= 0:
        assert len(model.predict(mixed, any_scale=True)) == len(mixed)


@pytest.mark.parametrize("kind", ["intensities", "ratios", "bulk"])
@pytest.mark.parametrize("trained_on_logs", [True, False])
def test_region_nb_refuses_them_too(kind, trained_on_logs):
    X, y = study(kind)
    X = X[gpusel.select(X[:63], y[:63]).genes]
    right, wrong = (logged(kind, X), X)[:: 1 if trained_on_logs else -1]
    model = gpusel.RegionNB().fit(right[:63], y[:63])
    assert model.score(right[63:], y[63:]) > 0.8
    with pytest.raises(ValueError, match=OUTSIDE):
        model.predict(wrong[63:])
    assert len(model.set_params(any_scale=True).predict(wrong[63:])) == len(X) - 63


def test_another_base_of_logarithms_is_refused():
    X, y = study("intensities")
    with pytest.raises(ValueError, match=OUTSIDE):
        gpusel.train(np.log2(X), y, calibrate=False).predict(np.log10(X))


def test_a_version_1_model_refuses_unlogged_values():
    model, data = gpusel.Model.load(Path(__file__).with_name("model_v1.json")), gpusel.example("srbct")
    with pytest.raises(ValueError, match=OUTSIDE):
        model.predict(gpusel.Dataset(np.exp(data.X), genes=data.genes))


@pytest.mark.parametrize("kind", ["bulk", "cells"])
def test_depth_and_units_are_no_other_scale(kind):
    X, y = study(kind)
    model, new = gpusel.train(X[:63], y[:63]), X[63:]
    for same in 50 * new, new.div(new.sum(axis=1), axis=0) * 1e6:
        np.testing.assert_allclose(model.predict_proba(same), model.predict_proba(new))
    halved = pd.DataFrame(np.random.default_rng(0).binomial(new.astype(int), 0.5), columns=new.columns)
    assert (model.predict(halved) == y[63:]).mean() > 0.9
    assert len(gpusel.RegionNB().fit(X[:63], y[:63]).predict(20 * new)) == len(new)


@pytest.mark.parametrize("classifier", ["bayes", "logistic"])
def test_absent_genes_that_hold_much_of_the_total(classifier):
    X, y = study("bulk")
    model = gpusel.train(X[:63], y[:63], k=20, classifier=classifier)
    others = X.sum().drop(model.genes).sort_values().index
    for new in X[model.genes], X.drop(columns=others[-10:]):
        with pytest.raises(ValueError, match="totals are not known"):
            model.predict(new, allow_absent=True)
    fewer = X.drop(columns=[*others[:100], model.genes[0]])
    assert (model.predict(fewer, allow_absent=True) == y).all()
    holed = X.copy()
    holed.loc[5, others[-10:]] = np.nan
    table = model.predict_table(holed)
    assert table["no_call"][5] == "its total is not known" and table["predicted"].isna().sum() == 1


@each(LAYOUTS)
@pytest.mark.parametrize("kind", ["bulk", "cells", "intensities", "ratios"])
def test_empty_samples_get_no_confident_call(backend, container, kind):
    X, y = study(kind)
    X = (X if kind in ("bulk", "cells") else logged(kind, X)).to_numpy()[:, :600]
    options = {"missing": "mean", "normalize": "auto"}
    model, new = gpusel.train(X[:63], y[:63], calibrate=False, **options), X[63:70].copy()
    new[0], new[1], new[2, 20:], new[3, 20:] = np.nan, 0, np.nan, 0
    table = model.predict_table(container(new), backend=backend)
    assert table["predicted"].isna().tolist() == [True] * 4 + [False] * 3
    np.testing.assert_allclose(table["probability"][:4], 1 / len(model.classes))
    estimator = gpusel.RegionNB(backend=backend, **options).fit(X[:63], y[:63])
    found = estimator.predict_proba(container(new))
    np.testing.assert_allclose(found[:4], 1 / len(model.classes), atol=1e-5)
    assert estimator.classes_[found.argmax(axis=1)].tolist() == estimator.predict(new).tolist()


@pytest.mark.parametrize(
    "name",
    [
        "gems_9_Tumors",
        "gems_11_Tumors",
        "gems_Brain_Tumor1",
        "mll",
        "nci60",
        "alon",
        "gravier",
        "west",
        "baron",
    ],
)
@pytest.mark.parametrize("k", [3, None])
def test_real_held_out_samples_pass(name, k):
    data = gpusel.read(shared(f"data/{name}.npz"))
    X, train = sparse.csr_array(data.X) if name == "baron" else data.X, np.arange(len(data.y)) % 2 == 0
    model = gpusel.train(X[train], np.asarray(data.y)[train], k=k, calibrate=False)
    assert pd.notna(model.predict(X[~train])).all()
    if model.target_sum is None:
        estimator = gpusel.RegionNB().fit(X[train][:, model.genes], np.asarray(data.y)[train])
        assert len(estimator.predict(X[~train][:, model.genes])) == (~train).sum()


def test_logarithms_of_raw_counts_are_not_those_of_normalised_ones():
    (X, y), scaled = study("cells"), study("cp10k")[0]
    for right, wrong in [(np.log2(X + 1), np.log1p(scaled)), (np.log1p(scaled), np.log2(X + 1))]:
        with pytest.raises(ValueError, match=OUTSIDE):
            gpusel.train(right, y, calibrate=False).predict(wrong)


def test_small_values_among_a_panel_in_other_units_are_not_taken_for_logarithms():
    X, y = study("cells")
    model = gpusel.train(X, y, k=30, own_counts=True)
    scaled = X[model.genes].mul(np.geomspace(0.3, 30, 120), axis=0)
    np.testing.assert_allclose(model.predict_proba(scaled), model.predict_proba(X))
