import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import gpusel
from gpusel_kernels.arrays import on_device, to_host
from tests.containers import DEVICE, HOST, LAYOUTS, awkward, counts, each

ESTIMATORS = [gpusel.RegionNB(), gpusel.GeneSelector(), gpusel.LoadingSelector()]
raw_nb = partial(gpusel.RegionNB, calibrate=False)


def categorical(train, y, new, d=5, alpha=None):
    """scikit-learn's log probabilities on the region codes."""
    train, new = train.astype(np.float64), new.astype(np.float64)
    low, high = train.min(axis=0), train.max(axis=0)
    edges = low + (np.arange(1, d)[:, None] * (high - low)) / d
    codes = [(X[:, None] >= edges).sum(axis=1)[:, low < high] for X in (train, new)]
    return CategoricalNB(alpha=alpha or 1 / d, min_categories=d).fit(codes[0], y).predict_log_proba(codes[1])


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS[1:], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "get_feature_names_out_error",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform",
        "set_output_transform_pandas",
        "global_output_transform_pandas",
        "set_output_transform_polars",
        "global_set_output_transform_polars",
    ],
)
def test_names_out_and_set_output(estimator, check):
    if "polars" in check:
        pytest.importorskip("polars")
    getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator)


@each(LAYOUTS)
@pytest.mark.parametrize("limit", [None, 20_000])
def test_equals_categorical_nb(backend, container, limit):
    (X, y), (new, _) = awkward(), awkward(seed=1)
    model = raw_nb(backend=backend).fit(container(X), y).set_params(memory_limit=limit)
    np.testing.assert_allclose(model.predict_log_proba(container(new)), categorical(X, y, new), atol=1e-8)


@each(DEVICE)
def test_device_data_gives_the_very_same_probabilities(gpu, container):
    X, y = awkward()
    found = gpusel.RegionNB().fit(container(X), y).predict_proba(container(X))
    np.testing.assert_array_equal(found, gpusel.RegionNB(backend="numpy").fit(X, y).predict_proba(X))


@given(st.integers(0, 999), st.integers(2, 9), st.sampled_from([None, 1.0, 1e-3]), st.booleans())
def test_values_on_and_beside_the_edges(seed, d, alpha, dense):
    rng = np.random.default_rng(seed)
    X, y = (rng.integers(-d, d + 1, (24, 4)) / 10).astype(np.float32), np.arange(24) % 3
    model = raw_nb(d, alpha=alpha, backend="numpy").fit(X, y)
    edges = model.edges_.T.astype(np.float32)
    new = np.concatenate([X, 3 * X, edges, edges * np.float32(1 + 1e-7), edges * np.float32(1 - 1e-7)])
    found = model.predict_log_proba(new if dense else sparse.csr_array(new))
    np.testing.assert_allclose(found, categorical(X, y, new, d, alpha), atol=1e-8)


def test_raw_frequencies_are_the_limit_of_small_alpha(backend):
    (X, y), (new, _) = awkward(), awkward(seed=1)
    found = gpusel.RegionNB(alpha=0, backend=backend).fit(X, y).predict_proba(new)
    assert (found == 0).any()
    np.testing.assert_allclose(found, np.exp(categorical(X, y, new, alpha=1e-40)), atol=1e-8)


def test_constant_genes_leave_the_priors():
    model = gpusel.RegionNB().fit(np.ones((4, 3)), list("abbb"))
    np.testing.assert_allclose(model.predict_proba([[0, 1, 2]]), [[0.25, 0.75]])


@each(LAYOUTS)
def test_new_samples_are_normalised_and_filled_as_in_training(backend, container):
    (X, y), (new, _) = counts(), counts(seed=1)
    X[3, 1] = new[0, 1] = new[5, 7] = np.nan
    target = np.median(np.nansum(X, axis=1))
    logs = [np.log1p(A * (target / np.nansum(A.astype(float), axis=1, keepdims=True))) for A in (X, new)]
    filled = [np.where(np.isnan(A), np.nanmean(logs[0], axis=0), A) for A in logs]
    model = raw_nb(normalize="auto", missing="mean", backend=backend).fit(container(X), y)
    expected = categorical(filled[0], y, filled[1])
    np.testing.assert_allclose(model.predict_log_proba(container(new)), expected, atol=1e-8)


@pytest.mark.parametrize("gene", [0, 2])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "an infinity")])
def test_bad_new_values_are_named(gene, value, word):
    X, y = awkward()
    model = gpusel.RegionNB().fit(X, y)
    X[7, gene] = value
    with pytest.raises(ValueError, match=f"{word} at gene {gene}, sample 7"):
        model.predict(X)


def test_sparse_data_is_not_densified():
    X = sparse.random_array((5000, 5000), density=1e-3, format="csr", rng=0)
    model = gpusel.RegionNB(backend="numpy").fit(X, np.arange(5000) % 2)
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_classes_are_sorted_and_labels_go_by_position():
    X, y = awkward()
    names = np.array(list("abcd"))[y]
    labels = pd.Series(pd.Categorical(names, list("dcba")), index=np.arange(len(y))[::-1])
    model = raw_nb().fit(pd.DataFrame(X), labels)
    assert model.classes_.tolist() == list("abcd")
    np.testing.assert_allclose(model.predict_log_proba(X), categorical(X, names, X), atol=1e-8)


@each(HOST)
def test_transform_gives_the_picked_columns(container):
    X, y = awkward()
    found = gpusel.GeneSelector("pearson", 7).fit_transform(container(X), y)
    assert sparse.issparse(found) == sparse.issparse(container(X))
    expected = X[:, np.sort(gpusel.select(X, y, method="pearson", k=7).indices)]
    np.testing.assert_array_equal(found.toarray() if sparse.issparse(found) else found, expected)


@each(DEVICE)
def test_transform_keeps_data_on_the_gpu(gpu, container):
    X, y = awkward()
    selector = gpusel.GeneSelector(k=7)
    found = selector.fit_transform(container(X), y)
    found = found.toarray() if hasattr(found, "toarray") else found
    assert on_device(found)
    np.testing.assert_array_equal(to_host(found), X[:, selector.get_support()])


def test_loading_selector_picks_as_select_does():
    X, _ = awkward()
    support = gpusel.LoadingSelector(omega=0.6).fit(X).get_support(indices=True)
    np.testing.assert_array_equal(support, np.sort(gpusel.select(X, omega=0.6).indices))


def test_anndata_brings_names_whose_order_is_checked():
    anndata = pytest.importorskip("anndata")
    X, y = awkward()
    adata = anndata.AnnData(sparse.csr_matrix(X))
    adata.obs["kind"], adata.var_names = y, [f"g{j}" for j in range(X.shape[1])]
    selector = gpusel.GeneSelector(k=4).fit(adata, "kind")
    assert set(selector.get_feature_names_out()) == set(selector.selection_.genes)
    assert selector.transform(adata).shape == (len(X), 4)
    with pytest.raises(ValueError, match="same order"):
        selector.transform(adata[:, ::-1])


def test_repeated_names_work_and_their_order_is_checked():
    X, y = awkward()
    frame = pd.DataFrame(X, columns=[f"g{j // 2}" for j in range(X.shape[1])])
    model = raw_nb().fit(frame, y)
    np.testing.assert_allclose(model.predict_log_proba(frame), categorical(X, y, X), atol=1e-8)
    with pytest.raises(ValueError, match="another order"):
        model.predict(frame.iloc[:, ::-1])


def test_grid_search():
    data = gpusel.example("srbct")
    grid = {"geneselector__k": [1, 40], "regionnb__alpha": [0.2, 1]}
    search = GridSearchCV(make_pipeline(gpusel.GeneSelector(), gpusel.RegionNB()), grid, cv=3)
    search.fit(data.X[data.train], data.y[data.train])
    assert search.best_params_["geneselector__k"] == 40
    assert pickle.loads(pickle.dumps(search)).score(data.X[~data.train], data.y[~data.train]) >= 0.9


@pytest.mark.parametrize("container", [sparse.dok_array, sparse.lil_array, sparse.bsr_array])
def test_rarer_containers(container):
    X, y = counts()
    expected = gpusel.GeneSelector(k=4).fit_transform(X, y)
    np.testing.assert_array_equal(gpusel.GeneSelector(k=4).fit_transform(container(X), y).toarray(), expected)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_what_todense_gives():
    X, y = counts()
    matrix = sparse.csr_matrix(X).todense()
    found, expected = (gpusel.RegionNB().fit(Z, y).predict_proba(Z) for Z in (matrix, X))
    np.testing.assert_array_equal(found, expected)


def test_dates_keep_their_time_zone_and_mixed_labels_are_refused():
    X, y = counts()
    days = pd.Series(pd.to_datetime(y, unit="D", utc=True))
    assert gpusel.RegionNB().fit(X, days).classes_.tolist() == sorted(days.unique())
    with pytest.raises(TypeError, match="Make them all text"):
        gpusel.RegionNB().fit(X, [[1, "a", "b"][c] for c in y])


@pytest.mark.parametrize("names", [[1, 2, None], ["a", "b", np.nan]])
def test_accuracy_leaves_out_samples_without_a_label(names):
    X, y = counts()
    X, labels, weights = X[:, :2], [names[c] for c in y], np.arange(len(y))
    model = gpusel.RegionNB().fit(X, labels)
    right = model.predict(X[y < 2]) == [names[c] for c in y[y < 2]]
    assert model.score(X, labels, weights) == pytest.approx(np.average(right, weights=weights[y < 2]))
