import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, StratifiedKFold
from sklearn.pipeline import make_pipeline

import gpusel
from gpusel.estimators import region_nb
from tests.containers import awkward
from tests.shared_data import shared

GEMS = ["11_Tumors", "9_Tumors", "Brain_Tumor1", "Leukemia1", "SRBCT"]
FITS = {
    "bayes": lambda X, y: gpusel.train(X, y),
    "logistic": lambda X, y: gpusel.train(X, y, classifier="logistic"),
    "pipeline": lambda X, y: make_pipeline(gpusel.GeneSelector(), gpusel.RegionNB()).fit(X, y),
}


def held_out(fit, X, y):
    """For every sample, while it is held out: whether its call is right, and the probability that is claimed."""
    right, claimed = np.empty((2, len(y)))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        model = fit(X[train], y[train])
        right[test], claimed[test] = (
            model.predict(X[test]) == y[test],
            model.predict_proba(X[test]).max(axis=1),
        )
    return right, claimed


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("name", GEMS)
def test_claims_match_the_accuracy_on_gems(name, fit):
    """`pytest -s` prints the figures of docs/classify.md."""
    data = gpusel.read(shared(f"data/gems_{name}.npz"))
    right, claimed = held_out(FITS[fit], data.X, np.asarray(data.y))
    print(f"\n{name}, {fit}: {100 * right.mean():.0f} right, {100 * claimed.mean():.0f} claimed")
    assert abs(right.mean() - claimed.mean()) < 0.1
    assert (1 - right[claimed > 0.99]).sum() <= 1


@pytest.mark.parametrize("fit", ["bayes", "logistic"])
def test_noise_gets_no_confident_calls(fit):
    rng = np.random.default_rng(0)
    _, claimed = held_out(FITS[fit], rng.normal(size=(60, 2000)), np.arange(60) % 2)
    assert claimed.mean() < 0.62


def test_calibration_changes_no_call():
    (X, y), (new, _) = awkward(), awkward(seed=1)
    for fit in (
        (lambda on: gpusel.train(X, y, k=8, calibrate=on)),
        (lambda on: gpusel.RegionNB(calibrate=on).fit(X, y)),
    ):
        tempered, raw = fit(True).predict_proba(new), fit(False).predict_proba(new)
        assert tempered.argmax(axis=1).tolist() == raw.argmax(axis=1).tolist()
        assert tempered.max(axis=1).mean() < raw.max(axis=1).mean()
        np.testing.assert_allclose(tempered.sum(axis=1), 1)


def test_groups_keep_replicates_from_flattering_the_calibration():
    rng, patients = np.random.default_rng(0), np.arange(120) // 4
    X, y = rng.normal(size=(30, 300))[patients] + 0.01 * rng.normal(size=(120, 300)), patients % 2
    assert gpusel.train(X, y, groups=patients).about["accuracy"] < 0.7 < gpusel.train(X, y).about["accuracy"]


def test_leaving_one_out_of_the_counts_equals_fitting_again(monkeypatch):
    rng, seen = np.random.default_rng(0), []
    X, y = rng.integers(0, 3, (30, 5)), np.arange(30) % 3
    expected = [
        gpusel.RegionNB(calibrate=False).fit(X[train], y[train]).predict_proba(X[test])[0]
        for train, test in LeaveOneOut().split(X)
    ]
    monkeypatch.setattr(
        region_nb, "calibrated", lambda scores, *_: seen.append(scores) or region_nb.Calibration()
    )
    gpusel.RegionNB().fit(X, y)
    np.testing.assert_allclose(
        np.exp(seen[0]) / np.exp(seen[0]).sum(axis=1, keepdims=True), expected, atol=1e-8
    )
