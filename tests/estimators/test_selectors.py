import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import gpusel
from gpusel.methods.registry import registry
from gpusel_kernels.arrays import to_host
from tests.containers import DEVICE, HOST, awkward, counts, each
from tests.reference import log_normalized

BATCH, AGE = np.arange(80) % 4, np.linspace(20, 70, 80)


def dense(values):
    return to_host(values.toarray() if hasattr(values, "toarray") else values)


def test_scores_and_p_values_are_those_of_the_test():
    from scipy.stats import ttest_ind

    X, y = awkward(m=2)
    X = X[:, 10:].astype(float)
    selector, expected = (
        gpusel.GeneSelector("t-test", "all"),
        ttest_ind(X[y == 0], X[y == 1], equal_var=False),
    )
    with pytest.raises(NotFittedError):
        _ = selector.pvalues_
    assert selector.fit(X, y).get_support().all()
    np.testing.assert_allclose(selector.scores_, np.abs(expected.statistic), rtol=1e-6)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(selector)).pvalues_, expected.pvalue, rtol=1e-6)


@pytest.mark.parametrize(("reference", "others"), [(None, [0, 1, 2]), (1, [0, 2])])
def test_p_values_allow_for_the_number_of_classes(reference, others):
    selector = gpusel.GeneSelector(reference=reference).fit(*counts())
    each_class = [selector.selection_.all_genes(label)["p_value"] for label in others]
    np.testing.assert_allclose(selector.pvalues_, np.minimum(len(others) * np.min(each_class, axis=0), 1))


@pytest.mark.parametrize("method", registry())
def test_every_method_fits_and_its_pickle_holds_no_data(method):
    X, y = counts(n=3000, p=60)
    kind = gpusel.GeneSelector if registry()[method].labelled else gpusel.LoadingSelector
    selector = kind(method=method, k=5).fit(X, y)
    assert selector.scores_.shape == (60,) and selector.transform(X).shape == (3000, 5)
    assert len(pickle.dumps(selector)) < X.nbytes / 20


def test_a_classifier_pickles_without_its_data():
    X, y = counts(n=3000, p=60)
    for model in gpusel.RegionNB().fit(X, y), gpusel.train(X, y):
        assert len(pickle.dumps(model)) < X.nbytes / 20


def test_batches_and_covariates_reach_select():
    X, y = counts()
    expected = gpusel.select(X, y, k=20, batch=BATCH, covariates=AGE).indices.tolist()
    assert expected != gpusel.select(X, y, k=20).indices.tolist()
    frame = pd.DataFrame(X).add_prefix("g")
    sheet = pd.DataFrame({"site": np.array(list("abcd"))[BATCH], "age": AGE, "kind": y})
    shuffled = sheet.set_axis(np.arange(80)[::-1])
    by_name = gpusel.GeneSelector(k=20, batch="site", covariates=["age"])
    for selector in (
        gpusel.GeneSelector(k=20).fit(frame, y, batch=shuffled["site"], covariates=shuffled[["age"]]),
        gpusel.GeneSelector(k=20).fit(gpusel.prepare(X, y, batch=BATCH, covariates=AGE)),
        by_name.fit(frame.join(sheet), "kind"),
    ):
        assert selector.selection_.indices.tolist() == expected
    by_name.set_output(transform="pandas")
    for new in frame, frame.join(sheet):
        pd.testing.assert_frame_equal(by_name.transform(new), frame.iloc[:, sorted(expected)])
    cells = pytest.importorskip("anndata").AnnData(X, obs=sheet.rename(index=str))
    assert by_name.fit(cells, "kind").selection_.indices.tolist() == expected


def test_a_pipeline_with_prepared_output_equals_evaluate():
    X, y = counts()
    folds, options = StratifiedKFold(4), {"k": 3, "exclude": [0, 1]}
    model = make_pipeline(gpusel.GeneSelector(output="prepared", **options), gpusel.RegionNB())
    found = cross_val_score(model, X, y, cv=folds, params={"geneselector__batch": BATCH})
    expected = gpusel.evaluate(X, y, cv=folds, batch=BATCH, **options).to_frame()["accuracy"][0]
    assert found.mean() == pytest.approx(expected)


@each(HOST | DEVICE | {"prepared": lambda X: gpusel.prepare(sparse.csr_array(X), missing="mean")})
def test_output(gpu, container):
    X, y = counts()
    X[3] = np.where(np.arange(40) % 2, np.nan, X[3])
    selector = gpusel.GeneSelector(k=8, missing="mean").fit(container(X), y)
    columns = selector.get_support()
    np.testing.assert_array_equal(dense(selector.transform(container(X))), X[:, columns])
    totals = np.nansum(X.astype(float), axis=1, keepdims=True)
    logs = np.log1p(X * (np.median(totals) / totals))
    found = selector.set_params(output="prepared").transform(container(X))
    np.testing.assert_allclose(
        dense(found), np.where(np.isnan(logs), np.nanmean(logs, axis=0), logs)[:, columns]
    )


def test_counts_are_normalised_to_pick_by_default():
    X, y = counts()
    logs = log_normalized(X, np.median(X.sum(axis=1)))
    for selector in gpusel.GeneSelector(k=8), gpusel.LoadingSelector(k=8):
        assert selector.fit(X, y).get_support().tolist() == selector.fit(logs, y).get_support().tolist()


@estimator_checks.parametrize_with_checks([gpusel.GeneSelector(output="prepared")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
