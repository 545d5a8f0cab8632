"""`moderated_t` against limma, against least squares, and on simulated studies."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpusel
from tests.containers import LAYOUTS, awkward, each
from tests.shared_data import shared
from tests.studies.simulated import study, true_share


@pytest.fixture(scope="module")
def airway():
    counts = pd.read_csv(shared("data/airway_counts.csv.gz"), index_col=0).T
    return counts, pd.read_csv(shared("data/airway_samples.csv"), index_col=0).loc[counts.index]


def assert_is_limmas(scores, name):
    expected = json.loads(shared("data/expected_limma.json").read_text())[name]
    table = scores.to_frame(expected["class"]).set_index("gene")
    assert_allclose(table.loc[expected["genes"], "score"], expected["t"], rtol=1e-6)
    assert_allclose(table.loc[expected["genes"], "p_value"], expected["p"], rtol=1e-6)
    assert scores.settings["prior_df"] == pytest.approx(expected["prior_df"])
    assert (table["fdr"] < 0.05).sum() == expected["under_fdr_0.05"]


def test_airway_is_limmas(backend, airway):
    counts, sheet = airway
    data = gpusel.prepare(counts, sheet["dex"], backend=backend)
    assert_is_limmas(gpusel.score(data), "airway")
    assert_is_limmas(gpusel.score(data, batch=sheet["celltype"]), "airway_by_donor")
    assert_is_limmas(gpusel.score(data, covariates=sheet[["celltype"]]), "airway_by_donor")
    assert len(gpusel.select(data, batch=sheet["celltype"], k="all", max_fdr=0.05)) == 3036


def test_srbct_is_limmas(backend):
    data = gpusel.example("srbct")
    assert_is_limmas(gpusel.score(data.X, data.y, backend=backend), "srbct")


@each(LAYOUTS)
@pytest.mark.parametrize("reference", [None, 1])
def test_contrasts_are_those_of_least_squares(backend, container, reference):
    """Within a gene, t is the contrast over its unscaled error, times one moderated precision."""
    X, y = awkward(dtype=np.float64)
    rng = np.random.default_rng(1)
    batch, age = rng.integers(0, 3, len(y)), rng.normal(50, 9, len(y))
    options = {"batch": batch, "covariates": age, "reference": reference, "backend": backend, "log_base": 2}
    scores = gpusel.score(container(np.delete(X, 6, axis=1)), y, **options)
    X = np.delete(X, 6, axis=1)
    design = np.c_[np.eye(4)[y], np.eye(3)[batch][:, 1:], age]
    contrasts = np.eye(4) - (np.eye(4)[reference] if reference else (1 - np.eye(4)) / 3)
    contrasts = np.c_[contrasts, np.zeros((4, 3))][np.arange(4) != reference]
    differences = contrasts @ np.linalg.lstsq(design, X)[0]
    errors = np.sqrt(np.diag(contrasts @ np.linalg.inv(design.T @ design) @ contrasts.T))
    varying = np.ptp(X, axis=0) > 0
    precision = scores["moderated_t"][:, varying] / (differences / errors[:, None])[:, varying]
    assert_allclose(precision, np.broadcast_to(precision[0], precision.shape), rtol=1e-7)
    assert scores.settings["residual_df"] == len(y) - 7 and not scores["moderated_t"][:, ~varying].any()


@pytest.mark.parametrize(
    ("size", "effect", "least"), [(3, 1.0, 0.45), (5, 1.0, 0.70), (10, 1.0, 0.95), (20, 0.6, 0.92)]
)
def test_small_studies_get_more_true_genes_than_from_other_methods(size, effect, least):
    shares = {"moderated_t": [], "t-test": [], "balanced_region": []}
    for seed in range(6):
        scores = gpusel.score(*study(seed, size, log2_effect=effect), methods=shares, backend="numpy")
        for method, found in shares.items():
            found.append(true_share(scores.select(method, 50)))
    moderated, welch, regions = (np.mean(found) for found in shares.values())
    assert moderated >= least - 0.01 and moderated >= welch and moderated >= regions + 0.1


def test_the_default_follows_the_size_of_the_study():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 9)), np.arange(500) % 2
    assert gpusel.select(X[:499], y[:499]).method == "moderated_t"
    assert gpusel.select(X, y).method == "balanced_region"
    assert gpusel.select(X, y, covariates=X[:, 0] ** 2).method == "moderated_t"
    alone = gpusel.select(X[:2], y[:2])
    assert alone.method == "balanced_region" and alone.to_frame()["p_value"].isna().all()
    with pytest.raises(ValueError, match="needs replicates"):
        gpusel.select(X[:2], y[:2], method="moderated_t")


@pytest.mark.parametrize("n_genes", [1, 2, 3, 7, 40])
def test_few_genes_and_perfect_markers_stay_finite(n_genes):
    y = np.arange(6) % 2
    X = np.c_[y, np.random.default_rng(0).normal(size=(6, n_genes - 1))]
    for scale in 1, 1e-200, 1e130:
        picked = gpusel.select(X * scale, y, k=1, normalize=None)
        assert np.isfinite(picked.scores).all() and 0 <= picked.to_frame()["p_value"][0] <= 1


def test_shuffled_labels_of_many_classes_or_of_cells_seldom_give_a_significant_gene():
    rng = np.random.default_rng(0)
    cells = rng.poisson(rng.lognormal(-4, 2, 1500) * rng.lognormal(0, 0.4, (1000, 1)))
    for X in rng.normal(size=(60, 1000)), cells:
        data = gpusel.prepare(X, backend="numpy")
        runs = [gpusel.select(data, rng.permutation(len(X)) % 10, k=1).n_significant for _ in range(40)]
        assert np.mean(np.array(runs) > 0) <= 0.1


def test_shuffled_labels_seldom_give_a_significant_gene():
    X, y = study(0, 10, n_genes=3000, log2_effect=0)
    rng = np.random.default_rng(0)
    runs = [gpusel.select(X, rng.permutation(y), backend="numpy").n_significant for _ in range(60)]
    assert np.mean(np.array(runs) > 0) <= 0.1


@pytest.mark.parametrize("reference", [None, 0, 3])
def test_an_outlier_in_a_small_class_of_unlogged_values_is_not_significant(reference):
    rng = np.random.default_rng(0)
    X, y = 100 * rng.lognormal(0, 1.2, (60, 2000)), np.repeat(range(4), [4, 6, 10, 40])
    X[:4, 0] = 20_000 + 500 * rng.normal(size=4)
    select = partial(gpusel.select, k=1, reference=reference, normalize=None, backend="numpy")
    assert select(X, y).all_genes(3 if reference == 0 else 0)["fdr"][0] < 0.05
    runs = [select(X[:, 1:], rng.permutation(y)).n_significant for _ in range(30)]
    assert np.mean(np.array(runs) > 0) <= 0.1


def test_a_skewed_gene_gets_no_smaller_a_standard_error_than_welchs():
    rng = np.random.default_rng(0)
    X, y = 100 * rng.lognormal(0, 1, (30, 200)), np.arange(30) >= 6
    scores = gpusel.score(X, y, normalize=None)
    welch, student = (stats.ttest_ind(X[~y], X[y], equal_var=pooled) for pooled in (False, True))
    t = scores["moderated_t"][0] * np.minimum(welch.statistic / student.statistic, 1)
    freedom = np.minimum(welch.df, 28) + scores.settings["prior_df"]
    assert_allclose(scores.to_frame(False)["p_value"], 2 * stats.t.sf(abs(t), freedom), rtol=1e-5)


@pytest.mark.parametrize("name", ["gems_9_Tumors", "gems_11_Tumors", "gems_Brain_Tumor1"])
def test_shuffled_labels_of_unlogged_arrays_seldom_give_a_significant_gene(name):
    found, rng = np.load(shared(f"data/{name}.npz")), np.random.default_rng(0)
    data = gpusel.prepare(found["X"], backend="numpy")
    runs = [gpusel.select(data, rng.permutation(found["y"]), k=1).n_significant for _ in range(20)]
    assert np.mean(np.array(runs) > 0) <= 0.1
