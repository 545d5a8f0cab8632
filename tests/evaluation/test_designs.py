import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold

import gpusel
from tests.containers import LAYOUTS, awkward, counts, each

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def picks(result):
    return [outcome.picks[0].tolist() for outcome in result._outcomes]


@each(LAYOUTS)
@pytest.mark.parametrize("limit", [None, 200_000])
def test_merged_moments_pick_what_each_fold_would(backend, container, limit):
    X, y = awkward(n=240)
    X[5, 0] = 1e9  # This outlier sets the range of all folds but one.
    for method in "moderated_t", "euclidean":
        result = gpusel.evaluate(
            container(X), y, methods=method, k=12, cv=FOLDS, backend=backend, memory_limit=limit
        )
        alone = [gpusel.select(X[rows], y[rows], method=method, k=12) for rows, _ in FOLDS.split(X, y)]
        assert picks(result) == [picked.indices.tolist() for picked in alone]


@pytest.mark.parametrize(
    "options",
    [
        {"batch": np.arange(80) % 4},
        {"batch": np.arange(80) % 4, "method": "wilcoxon"},
        {"covariates": np.arange(80.0)},
        {"reference": 1},
        {"include": [7, 2], "exclude": [0, 1, 3, 4], "max_share": 0.04},
        {"max_fdr": 1e-9, "min_log2_fold_change": 1.5, "min_detected": 0.5},
        {"min_samples": 45},
    ],
    ids=lambda options: "-".join(options),
)
def test_options_apply_inside_each_fold(options):
    X, y = counts()
    renamed = {"methods" if name == "method" else name: value for name, value in options.items()}
    result = gpusel.evaluate(X, y, k=12, cv=FOLDS, **renamed)
    for found, (_, test) in zip(picks(result), FOLDS.split(X, y), strict=True):
        labels = np.where(np.isin(np.arange(80), test), np.nan, y)
        own = options | ({"reference": 1.0} if "reference" in options else {})
        assert found == gpusel.select(X, labels, k=len(found), **own).indices.tolist()
        assert len(found) == 12 or "min_samples" in options or len(gpusel.select(X, labels, k=12, **own)) < 12


@pytest.mark.parametrize("classifier", ["bayes", "logistic"])
def test_a_fold_may_pick_nothing(classifier):
    X, y = np.random.default_rng(0).poisson(3, size=(60, 50)), np.arange(60) % 3 > 0
    result = gpusel.evaluate(X, y, max_fdr=1e-6, classifier=classifier)
    row = result.to_frame().iloc[0]
    assert (row["n_genes"], row["roc_auc"]) == (0, 0.5) and row["accuracy"] == pytest.approx(2 / 3)
    assert result.frequency().empty and result.overlap().iloc[0, 0] == 0


@pytest.mark.parametrize("method", ["moderated_t", "balanced_region"])
def test_a_class_that_loses_its_shared_batches_in_a_fold(method):
    X, y = counts()
    batch = np.where(y == 2, "own", np.where(np.arange(80) % 2, "a", "b"))
    with pytest.raises(ValueError, match="Class 2 is confounded"):
        gpusel.evaluate(X, y, methods=method, batch=batch)
    batch[np.argmax(y == 2)] = "a"
    result = gpusel.evaluate(X, y, methods=method, batch=batch)
    assert result.settings["simplified_splits"] == 1 and result.to_frame()["accuracy"][0] > 0.9


def test_studies_too_small_for_their_design_to_survive_a_split():
    X = np.random.default_rng(0).normal(size=(6, 60)) + 9 * np.outer(np.arange(6) % 2, np.arange(60) < 20)
    y = np.arange(6) % 2
    assert gpusel.evaluate(X, y, batch=np.arange(6) // 2, cv=3).to_frame()["accuracy"][0] == 1
    assert gpusel.evaluate(X[:4], y[:4], cv=2).methods == ["balanced_region"]


def test_the_default_method_is_decided_once():
    assert gpusel.evaluate(*awkward(n=510), k=3).methods == ["balanced_region"]
    assert gpusel.evaluate(*awkward(n=490), k=3).methods == ["moderated_t"]


def test_prepared_data_gives_the_same():
    X, y = counts()
    batch = np.arange(80) % 4
    found = gpusel.evaluate(gpusel.prepare(X, y, batch=batch), k=5)
    pd.testing.assert_frame_equal(found.to_frame(), gpusel.evaluate(X, y, batch=batch, k=5).to_frame())


def test_only_the_calls_leave_a_gpu(emulated):
    import cupy

    rng = np.random.default_rng(0)
    X, y = cupy.asarray(rng.normal(size=(3000, 40))), np.arange(3000) % 20
    emulated.reset_counters()
    gpusel.evaluate(X, y, k=10, cv=3)
    assert emulated.downloaded_bytes < 8 * 3000 * 20 / 2  # That is half of the samples' scores.
