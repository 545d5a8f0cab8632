import json

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

import gpusel
from gpusel.engine.view import View
from gpusel.inputs.matrix import as_source
from tests.containers import DEVICE, LAYOUTS, awkward, counts, each
from tests.shared_data import shared

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def by_hand(X, y, train, method, k, classifier, normalize=False):
    """The test samples' classes, from copies that are normalised and filled from the training rows alone."""
    X = X.astype(np.float64)
    if normalize:
        totals = np.nansum(X, axis=1, keepdims=True)
        X = np.log1p(X * (np.median(totals[train]) / totals))
    X = np.where(np.isnan(X), np.nanmean(X[train], axis=0), X)
    model = make_pipeline(gpusel.GeneSelector(method, k, backend="numpy"), classifier)
    return model.fit(X[train], y[train]).predict(X[~train])


@pytest.mark.parametrize("name", ["mll", "srbct"])
def test_published_splits(name):
    expected = json.loads(shared("data/expected.json").read_text())[name]
    data = gpusel.read(shared(f"data/{name}.npz"))
    result = gpusel.evaluate(data, methods="all", train=data.train)
    assert len(result.methods) == 9
    for method in result.methods:
        assert np.trace(result.confusion(method)) == expected[method]["test_correct"]
        assert result.frequency(method)["column"].tolist() == expected[method]["indices"]


@each(LAYOUTS)
def test_equals_cross_validating_a_pipeline(backend, container):
    X, y = awkward()
    result = gpusel.evaluate(
        container(X), y, methods=["region", "spearman"], k=[9, 3], cv=FOLDS, backend=backend
    )
    assert result.k == [3, 9]
    for row in result.to_frame().itertuples():
        model = make_pipeline(gpusel.GeneSelector(row.method, row.k), gpusel.RegionNB())
        found = cross_validate(model, X, y, cv=FOLDS, scoring=["accuracy", "balanced_accuracy"])
        for name in "accuracy", "balanced_accuracy":
            assert getattr(row, name) == pytest.approx(found[f"test_{name}"].mean())
            assert getattr(row, f"{name}_sd") == pytest.approx(found[f"test_{name}"].std(ddof=1))


@each(DEVICE)
def test_device_data(gpu, container):
    X, y = awkward()
    found, expected = (gpusel.evaluate(A, y, k=[3, 9], cv=2) for A in (container(X), X))
    assert found.backend == "cuda"
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize("layout", ["C", "csr", "csc"])
@pytest.mark.parametrize("classifier", [None, LogisticRegression()], ids=["bayes", "logistic"])
def test_preparation_is_fitted_on_the_training_samples(backend, layout, classifier):
    X, y = counts(n=120)
    train, rng = np.arange(120) < 60, np.random.default_rng(0)
    X[~train] *= 7
    X[60:][rng.random((60, 40)) < 0.5] = X[:60, :9][rng.random((60, 9)) < 0.1] = np.nan
    options = {"normalize": "auto", "missing": "mean", "backend": backend, "memory_limit": 40_000}
    options["methods"] = "balanced_region"
    result = gpusel.evaluate(LAYOUTS[layout](X), y, k=[4, 12], train=train, classifier=classifier, **options)
    for k in result.k:
        expected = by_hand(X, y, train, "balanced_region", k, classifier or gpusel.RegionNB(), normalize=True)
        np.testing.assert_array_equal(result.predictions(k=k)["predicted"], expected)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "NaN"),
        (np.inf, {"missing": "mean"}, "an infinity"),
        (-1, {"normalize": "log"}, "-1"),
    ],
)
def test_bad_values_in_test_samples(value, options, message):
    X, y = counts()
    X[70, 3] = value
    with pytest.raises(ValueError, match=f"{message} at gene 3, sample 70"):
        gpusel.evaluate(X, y, k=2, train=np.arange(80) < 60, **options)


def test_noise_gets_chance_accuracy():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 5000)), rng.permutation(np.arange(50) % 2)
    accuracy = gpusel.evaluate(X, y, methods="all", repeats=2).to_frame()["accuracy"]
    assert 0.38 < accuracy.mean() < 0.62
    leaked = X[:, gpusel.select(X, y).indices]
    assert gpusel.evaluate(leaked, y).to_frame()["accuracy"][0] > 0.85


def test_all_methods_and_counts_share_the_passes(monkeypatch):
    passes, reduce = [], View.reduce
    monkeypatch.setattr(
        View, "reduce", lambda view, job: passes.append(view.shape[1] == 37) or reduce(view, job)
    )
    options = {"methods": ["region", "pearson", "mutual_information"], "k": [2, 4, 6], "cv": 3}
    gpusel.evaluate(*awkward(), **options)
    assert sum(passes) == 1 + 2 * 3
    passes.clear()
    gpusel.evaluate(*awkward(n=200), **options)  # One pass now gives the moments of every fold.
    assert sum(passes) == 2 + 3


def test_a_class_that_is_absent_from_training(backend):
    X, y = awkward()
    y, train = y + 1, np.arange(len(y)) < 40
    y[-1] = 0
    result = gpusel.evaluate(X, y, methods="balanced_region", k=8, train=train, backend=backend)
    expected = by_hand(X, y, train, "balanced_region", 8, gpusel.RegionNB())
    np.testing.assert_array_equal(result.confusion(), confusion_matrix(y[~train], expected, labels=range(5)))


def test_a_real_class_of_two():
    result = gpusel.evaluate(gpusel.read(shared("data/gems_9_Tumors.npz")))
    assert result.confusion().sum(axis=1).min() == 2
    assert result.to_frame()["balanced_accuracy"][0] > 2 / 9


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(2, 7), st.booleans())
def test_folds_test_each_labelled_sample_once_a_repeat(seed, folds, grouped):
    X, y = awkward(seed=seed)
    y = np.where(np.arange(len(y)) % 10 == 0, np.nan, y)
    groups = np.arange(len(y)) // 4 if grouped else None
    rows = gpusel.evaluate(X, y, k=2, cv=folds, repeats=2, groups=groups, random_state=seed).predictions()
    for _, repeat in rows.groupby(rows["split"] // folds):
        assert sorted(repeat["sample"]) == np.flatnonzero(~np.isnan(y)).tolist()
        assert repeat["split"].nunique() == folds
        if grouped:
            assert (repeat.groupby(repeat["sample"] // 4)["split"].nunique() == 1).all()
        else:
            assert np.ptp(pd.crosstab(repeat["class"], repeat["split"]).to_numpy(), axis=1).max() <= 1


def test_groups_stop_replicates_from_leaking():
    rng = np.random.default_rng(0)
    patients = np.arange(120) // 4
    X, y = rng.normal(size=(30, 300))[patients] + 0.01 * rng.normal(size=(120, 300)), patients % 2
    assert gpusel.evaluate(X, y).to_frame()["accuracy"][0] > 0.9
    for cv in 5, GroupKFold(5):
        assert gpusel.evaluate(X, y, cv=cv, groups=patients).to_frame()["accuracy"][0] < 0.7


@pytest.mark.filterwarnings("ignore:y_pred contains")
def test_balanced_accuracy_with_one_test_sample_a_split():
    result = gpusel.evaluate(*awkward(n=30), k=4, cv=LeaveOneOut())
    rows = result.predictions()
    expected = balanced_accuracy_score(rows["class"], rows["predicted"])
    assert result.to_frame()["balanced_accuracy"][0] == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"cv": ShuffleSplit(3)}, {"classifier": RandomForestClassifier(3)}])
def test_the_seed_decides(options):
    a, b, c = (gpusel.evaluate(*awkward(), k=4, random_state=s, **options).predictions() for s in (1, 1, 2))
    assert a.equals(b) and not a.equals(c)


def test_frequency_and_overlap():
    X, y = awkward()
    frame = pd.DataFrame(X).add_prefix("g").assign(kind=y)
    result = gpusel.evaluate(frame, "kind", methods=["region", "cosg"], k=[5, 9], cv=FOLDS)
    picks = {
        method: [gpusel.select(X[rows], y[rows], method=method, k=5).indices for rows, _ in FOLDS.split(X, y)]
        for method in result.methods
    }
    expected = pd.Series(np.concatenate(picks["cosg"])).value_counts().add_prefix("g")
    assert result.frequency("cosg", 5).set_index("gene")["count"].to_dict() == expected.to_dict()
    both = np.mean([len(set(a) & set(b)) for a, b in zip(*picks.values(), strict=True)])
    np.testing.assert_allclose(result.overlap(5), [[5, both], [both, 5]])
    best = result.to_frame().sort_values("balanced_accuracy").iloc[-1]
    assert result.best() == (best["method"], best["k"])


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": [3, 99]}, "only 37 genes"),
        ({"k": []}, "k is empty"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 62}, "only 61 labelled samples"),
        ({"cv": 0.2}, "cv must be"),
        ({"cv": []}, "no splits"),
        ({"cv": [(range(40), range(39, 61))]}, "sample 39 in both"),
        ({"cv": [(range(40), [61])]}, "distinct rows"),
        ({"cv": KFold(3), "groups": np.arange(61) % 7}, "one group in both"),
        ({"cv": KFold(3), "repeats": 2}, "repeats needs"),
        ({"cv": 3, "train": np.arange(61) < 40}, "either cv or train"),
        ({"train": np.arange(61) < 99}, "no labelled test sample"),
        ({"train": np.arange(61) < 1}, "fewer than two classes"),
        ({"train": np.arange(61)}, "True for each training sample"),
        ({"groups": [None, *range(60)]}, "no value for sample 0"),
        ({"classifier": "svn"}, "Did you mean 'svm'"),
        ({"classifier": LogisticRegression}, "scikit-learn classifier"),
        ({"alpha": -1}, "at least 0"),
        ({"methods": "pca_loading"}, "LoadingSelector"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpusel.evaluate(*awkward(), **options)


@pytest.mark.parametrize("place", ["dask", "file"])
def test_data_that_is_not_in_memory(place, tmp_path):
    X, y = counts()
    with h5py.File(tmp_path / "x.h5", "w") as file:
        if place == "dask":
            held = pytest.importorskip("dask.array").from_array(X, chunks=(30, 15))
        else:
            held = gpusel.Dataset(as_source(file.create_dataset("X", data=X)))
        for results in [
            lambda A: gpusel.evaluate(A, y, k=[3, 9], cv=2, normalize="auto").to_frame(),
            lambda A: gpusel.RegionNB(normalize="log").fit(A, y).predict_proba(A),
            lambda A: gpusel.GeneSelector(k=5).fit_transform(A, y),
        ]:
            np.testing.assert_array_equal(results(held), results(X))


@pytest.mark.parametrize(
    ("argument", "values"), [("groups", np.arange(80) // 4), ("train", np.arange(80) < 50)]
)
def test_groups_and_train_may_name_a_column_of_a_frame(argument, values):
    X, y = counts()
    frame = pd.DataFrame(X).assign(kind=y, side=values)
    found = gpusel.evaluate(frame, "kind", k=40, **{argument: "side"})
    expected = gpusel.evaluate(X, y, k=40, **{argument: values})
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    with pytest.raises(ValueError, match="only 40 genes"):
        gpusel.evaluate(frame, "kind", k=41, **{argument: "side"})


def test_many_classes_get_the_same_calls_from_a_sparse_matrix(backend):
    X, y = counts(n=210, p=60, m=35)
    found, expected = (gpusel.evaluate(A, y, k=30, cv=2, backend=backend) for A in (LAYOUTS["csr"](X), X))
    pd.testing.assert_frame_equal(found.predictions(), expected.predictions())
