import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusel
from gpusel.models import model_file
from tests.containers import DEVICE, HOST, LAYOUTS, awkward, counts, each
from tests.reference import log_normalized

VERSION_2 = Path(__file__).with_name("model_v2.json")
CLASSIFIERS = pytest.mark.parametrize("classifier", ["bayes", "logistic"])


def named(X):
    return pd.DataFrame(X).add_prefix("g")


@each(LAYOUTS)
@pytest.mark.parametrize("m", [2, 3])
def test_logistic_equals_scikit_learn(backend, container, m):
    X, y = counts(n=120, m=m)
    model = gpusel.train(
        container(X[:80]), y[:80], k=6, classifier="logistic", calibrate=False, backend=backend
    )
    logs = log_normalized(X, np.median(X[:80].sum(axis=1)))[:, model.genes]
    expected = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(logs[:80], y[:80])
    found = model.predict_proba(container(X[80:]), backend=backend)
    np.testing.assert_allclose(found, expected.predict_proba(logs[80:]), atol=1e-6)


@each(HOST)
def test_any_container_gives_the_same(container):
    X, y = awkward()
    found, expected = (gpusel.train(A, y, k=8).predict_proba(A) for A in (container(X), X))
    np.testing.assert_allclose(found, expected)


@each(DEVICE)
@CLASSIFIERS
def test_device_data_gives_the_same(gpu, container, classifier):
    X, y = counts()
    X[3, 5] = np.nan
    options = {"k": 8, "classifier": classifier, "missing": "mean", "calibrate": False}
    found, expected = (gpusel.train(A, y, **options).predict_proba(A) for A in (container(X), X))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_dask_and_prepared_data_give_the_same():
    X, y = counts()
    expected = gpusel.train(X, y, k=8).predict_proba(X)
    data = gpusel.prepare(X, y)
    np.testing.assert_allclose(gpusel.train(data, k=8).predict_proba(data), expected)
    lazy = pytest.importorskip("dask.array").from_array(X, chunks=(50, 25))
    np.testing.assert_allclose(gpusel.train(lazy, y, k=8).predict_proba(lazy), expected)


@CLASSIFIERS
@pytest.mark.parametrize("own_counts", [False, True])
@pytest.mark.parametrize("labels", [["B", "NK", "T"], [10, 2, 7]])
def test_a_saved_model_predicts_the_same(tmp_path, classifier, own_counts, labels):
    X, y = counts()
    for given in X, named(X):
        model = gpusel.train(given, np.array(labels)[y], k=9, classifier=classifier, own_counts=own_counts)
        model.save(str(tmp_path / "model.json"))
        for copy in gpusel.Model.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
            pd.testing.assert_frame_equal(copy.predict_table(given), model.predict_table(given))
            assert copy.genes.tolist() == model.genes.tolist() and copy.about == model.about
        assert (model.predict(given) == np.array(labels)[y]).mean() > 0.9
        assert set(model.genes) == set(model.selection.genes)


def test_genes_are_matched_by_name_in_any_container():
    anndata = pytest.importorskip("anndata")
    X, y = counts()
    frame = named(X).assign(kind=np.array(list("abc"))[y], site=np.arange(80) % 2)
    model = gpusel.train(frame, "kind", k=6, batch="site")
    expected = model.predict_proba(named(X))
    cells = anndata.AnnData(sparse.csr_matrix(X[:, ::-1]), var=pd.DataFrame(index=named(X).columns[::-1]))
    for new in frame, frame.iloc[:, ::-1], cells:
        np.testing.assert_allclose(model.predict_proba(new), expected)
    np.testing.assert_allclose(model.predict_proba(frame.iloc[4]), expected[4:5])
    with pytest.raises(ValueError, match="no gene names"):
        model.predict(X)


def test_a_model_finds_its_genes_by_their_symbols():
    X, y = counts()
    symbols = named(X).columns.to_numpy()
    model = gpusel.train(
        gpusel.Dataset(X, y=y, genes=np.char.add("ENSG", np.arange(40).astype(str)), symbols=symbols)
    )
    assert "symbols" in model.predict_table(named(X)).attrs["notes"][0]


@CLASSIFIERS
def test_own_counts_need_no_other_gene(classifier):
    X, y = counts(n=160)
    for given in named(X), named(log_normalized(X, 1e4)):
        model = gpusel.train(given[:80], y[:80], k=12, classifier=classifier, own_counts=True)
        assay = named(X)[80:][model.genes]
        expected = model.predict_proba(assay)
        assert (model.predict(assay) == y[80:]).mean() > 0.9
        for new in given[80:], 30 * assay:
            np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "panel", "batch": np.arange(80) % 4, "include": [5], "exclude": [0, 1]},
        {"covariates": np.arange(80.0), "reference": 0, "max_share": 0.05},
        {"max_fdr": 1e-12, "min_detected": 0.3},
    ],
)
def test_the_options_of_select_pick_the_genes(options):
    X, y = counts()
    model = gpusel.train(X, y, k=10, **options)
    assert model.selection.indices.tolist() == gpusel.select(X, y, k=10, **options).indices.tolist()
    assert model.about["accuracy"] > 0.8


@pytest.mark.parametrize("n", [2, 3, 4, 6])
@pytest.mark.parametrize("method", [None, "panel"])
def test_tiny_studies_train_and_claim_little(n, method):
    y = np.arange(n) % 2
    X = np.random.default_rng(0).normal(size=(n, 60)) + 9 * np.outer(y, np.arange(60) < 20)
    model = gpusel.train(X, y, method=method)
    assert model.predict(X).tolist() == y.tolist() and model.predict_proba(X).max() < 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pca_loading"}, "use labels"),
        ({"method": "all"}, "Unknown method"),
        ({"classifier": "svm"}, "bayes, logistic"),
        ({"classifier": "logistic", "alpha": 1}, "belongs to naive Bayes"),
        ({"max_fdr": 0}, "No gene passes max_fdr"),
        ({"y": None}, "needs classes"),
    ],
)
def test_bad_arguments(options, message):
    X, y = counts()
    with pytest.raises(ValueError, match=message):
        gpusel.train(X, **{"y": y} | options)


def test_version_2_files_keep_their_calls():
    data = gpusel.example("srbct")
    table = gpusel.Model.load(VERSION_2).predict_table(data)
    content = json.loads(VERSION_2.read_text())["model"]
    scores = data.X[:, content["columns"]] @ np.array(content["weights"]) + content["intercepts"]
    odds = np.exp(scores / content["temperature"])
    expected = (1 - content["floor"]) * odds / odds.sum(axis=1, keepdims=True) + content["floor"] / 4
    np.testing.assert_allclose(table.iloc[:, 3:], expected)
    assert (table["predicted"] == data.y).mean() > 0.9


@pytest.mark.parametrize(
    "change",
    [
        {"weights": [[1, 2]]},
        {"temperature": 0},
        {"floor": 1},
        {"classifier": "forest"},
        {"low": [0]},
        {"profile_all": {}},
        {"profile_own": 3},
        {"cut_from": {"n_genes": 3, "columns": [0]}},
        {"target_sum": 100},
    ],
    ids=str,
)
def test_bad_version_2_files(tmp_path, change):
    document = json.loads(VERSION_2.read_text())
    document["model"] |= change
    (tmp_path / "bad.json").write_text(
        json.dumps(document | {"sha256": model_file._checksum(document["model"])})
    )
    with pytest.raises(ValueError, match="is damaged"):
        gpusel.Model.load(tmp_path / "bad.json")


def test_numbered_columns_are_positions_to_an_array():
    X, y = counts()
    model = gpusel.train(pd.DataFrame(X), y, k=6)
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(pd.DataFrame(X).iloc[:, ::-1]))


def test_a_gap_is_an_error_unless_training_allowed_gaps():
    X, y = counts()
    model = gpusel.train(X, y, k=6)
    X[7] = np.nan
    with pytest.raises(ValueError, match=r'sample 7.*trained with missing="mean"'):
        model.predict(X)
