import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpusel
from tests.containers import LAYOUTS, awkward, counts, each
from tests.reference import log_normalized

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def test_per_class_equals_scikit_learn():
    result = gpusel.evaluate(*awkward(n=120), k=3)
    rows, table, confusion = result.predictions(), result.per_class(), result.confusion().to_numpy()
    expected = precision_recall_fscore_support(rows["class"], rows["predicted"], zero_division=np.nan)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "samples"]].T, expected)
    wrong = confusion - np.diag(np.diag(confusion))
    assert table["mistaken_for"].tolist() == wrong.argmax(axis=1).tolist()
    np.testing.assert_allclose(table["mistaken_share"], wrong.max(axis=1) / confusion.sum(axis=1))


def test_hardest_pairs_come_from_the_confusion_matrix():
    result = gpusel.evaluate(*awkward(n=120), k=3)
    shares = result.confusion().pipe(lambda table: table.div(table.sum(axis=1), axis=0)).to_numpy()
    pairs = result.hardest_pairs(n=None)
    np.testing.assert_allclose(pairs["a_as_b"], shares[pairs["class_a"], pairs["class_b"]])
    np.testing.assert_allclose(pairs["b_as_a"], shares[pairs["class_b"], pairs["class_a"]])
    assert pairs["error"].is_monotonic_decreasing and len(result.hardest_pairs(n=2)) == 2
    assert pairs["mistakes"].sum() == 120 - np.trace(result.confusion())


def test_a_perfect_result_has_no_mistakes():
    data = gpusel.example("srbct")
    result = gpusel.evaluate(data, methods="region", train=data.train)
    assert result.hardest_pairs().empty and result.per_class()["mistaken_for"].isna().all()
    assert "roc_auc" not in result.to_frame()


@pytest.mark.parametrize("classifier", [None, LogisticRegression(), KNeighborsClassifier()], ids=repr)
def test_roc_auc_equals_scikit_learn(classifier):
    X, y = awkward(m=2)
    X, labels = X[:, 10:], pd.Categorical(np.array(["b", "a"])[y], ["b", "a"])
    found = gpusel.evaluate(X, labels, k=3, cv=FOLDS, classifier=classifier).to_frame()
    model = make_pipeline(gpusel.GeneSelector(k=3), classifier or gpusel.RegionNB())
    expected = cross_val_score(model, X, y, cv=FOLDS, scoring="roc_auc")
    assert found["roc_auc"][0] == pytest.approx(expected.mean(), abs=0.005)  # Ties may round apart.


def test_roc_auc_pools_splits_of_one_sample():
    X, y = awkward(n=24, m=2)
    found = gpusel.evaluate(X, y, genes=[0, 1], cv=LeaveOneOut(), classifier=LogisticRegression())
    margins = cross_val_predict(
        LogisticRegression(), X[:, :2], y, cv=LeaveOneOut(), method="decision_function"
    )
    assert found.to_frame()["roc_auc"][0] == pytest.approx(roc_auc_score(y, margins))


def test_classifiers_by_name():
    X, y = awkward()
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    named, given = (gpusel.evaluate(X, y, k=5, classifier=c) for c in ("logistic", model))
    pd.testing.assert_frame_equal(named.predictions(), given.predictions())
    for name in "bayes", "svm", "knn":
        assert gpusel.evaluate(X, y, k=8, cv=2, classifier=name).to_frame()["accuracy"][0] > 0.4


def test_any_list_is_scored(tmp_path):
    X, y = awkward()
    frame, columns = pd.DataFrame(X).add_prefix("g"), [9, 0, 17, 1, 3]
    (tmp_path / "panel.txt").write_text("\n".join(f"G{j}" for j in columns))
    expected = [cross_val_score(gpusel.RegionNB(), X[:, columns[:k]], y, cv=FOLDS).mean() for k in (2, 5)]
    for genes in columns, [f"g{j}" for j in columns], tmp_path / "panel.txt":
        found = gpusel.evaluate(frame, y, genes=genes, k=[2, 5], cv=FOLDS).to_frame()
        np.testing.assert_allclose(found["accuracy"], expected)
    picked = gpusel.select(frame, y, k=4)
    assert gpusel.evaluate(frame, y, genes=picked).frequency()["gene"].tolist() == picked.genes.tolist()


def test_lists_stand_beside_methods():
    X, y = awkward()
    found = gpusel.evaluate(
        X, y, methods="pearson", genes={"short": [0, 1], "long": [3, 9, 10, 11]}
    ).to_frame()
    assert found["method"].tolist() == ["pearson", "pearson", "short", "short", "long", "long"]
    assert found["k"].tolist() == [2, 4] * 3 and found["n_genes"].tolist() == [2, 4, 2, 2, 2, 4]
    alone = gpusel.evaluate(X, y, methods="pearson", k=[2, 4]).to_frame()
    assert found["accuracy"][:2].tolist() == alone["accuracy"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": []}, "empty list"),
        ({"genes": {}}, "empty list"),
        ({"genes": ["g1", "g100"]}, "Did you mean 'g10'"),
        ({"genes": [1, 2], "k": 3}, "has only 2"),
        ({"genes": [1, 2], "exclude": [1]}, "fixed list"),
        ({"genes": {"pearson": [1]}, "methods": "pearson"}, "Rename"),
        ({"classifier": "logistic", "alpha": 1}, "belongs to naive Bayes"),
    ],
)
def test_bad_lists(options, message):
    X, y = awkward()
    with pytest.raises(ValueError, match=message):
        gpusel.evaluate(pd.DataFrame(X).add_prefix("g"), y, **options)


@each(LAYOUTS)
def test_own_counts_equal_an_assay_of_only_those_genes(backend, container):
    (X, y), genes = counts(n=120), [3, 30, 8, 12, 21, 5]
    result = gpusel.evaluate(container(X), y, genes=genes, k=[3, 6], cv=FOLDS, backend=backend)
    assay = gpusel.RegionNB(normalize="log")
    expected = [cross_val_score(assay, X[:, genes[:k]], y, cv=FOLDS).mean() for k in (3, 6)]
    np.testing.assert_allclose(result.to_frame()["own_counts_accuracy"], expected)
    np.testing.assert_allclose(result.own_counts.to_frame()["accuracy"], expected)
    assert result.to_frame()["accuracy"].tolist() != expected


def test_own_counts_of_logarithms_are_measured_on_request():
    X, y = counts(n=120)
    logs, options = log_normalized(X, 1e4), {"genes": [3, 30, 8, 12, 21, 5], "classifier": "logistic"}
    assert gpusel.evaluate(logs, y, **options).own_counts is None
    found = gpusel.evaluate(logs, y, own_counts=True, **options).own_counts
    expected = gpusel.evaluate(np.expm1(logs), y, **options).own_counts
    pd.testing.assert_frame_equal(found.predictions(), expected.predictions())
