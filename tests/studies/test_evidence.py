"""The columns that say how large and how sure, and the filters on them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import gpusel
from tests import reference
from tests.containers import counts
from tests.studies.simulated import study

TESTS = {
    "t-test": lambda a, b: stats.ttest_ind(a, b, equal_var=False).pvalue,
    "wilcoxon": lambda a, b: stats.mannwhitneyu(a, b, method="asymptotic", use_continuity=False).pvalue,
}


@pytest.mark.parametrize("method", TESTS)
@pytest.mark.parametrize("against", [None, 0])
def test_a_method_with_a_test_reports_its_own(backend, method, against):
    X, y = counts()
    X[:, 5] = 0
    picked = pickle.loads(
        pickle.dumps(gpusel.select(X, y, method=method, reference=against, backend=backend))
    )
    table, logs = picked.all_genes(2), reference.log_normalized(X)
    inside, outside, tested = logs[y == 2], logs[y != 2 if against is None else y == 0], np.arange(40) != 5
    p = TESTS[method](inside[:, tested], outside[:, tested])
    assert_allclose(table["p_value"][tested], p, rtol=1e-6)
    assert_allclose(table["fdr"][tested], stats.false_discovery_control(p), rtol=1e-6)
    assert_allclose(table["detected_in_class"], (inside != 0).mean(axis=0))
    assert_allclose(table["detected_in_rest"], (outside != 0).mean(axis=0))
    assert_allclose(
        table["log2_fold_change"], (inside.mean(axis=0) - outside.mean(axis=0)) / np.log(2), atol=1e-12
    )
    assert table.loc[5, ["p_value", "fdr", "mean_in_class"]].tolist() == [1, 1, 0]


def test_other_methods_report_the_moderated_test_of_the_same_design(backend):
    X, y = counts()
    options = {"batch": np.arange(80) % 3, "reference": 1, "backend": backend}
    picked, expected = (gpusel.select(X, y, method=method, **options) for method in ("cosine", "moderated_t"))
    assert list(picked.to_frame())[-5:] == [
        "log2_fold_change",
        "detected_in_class",
        "detected_in_rest",
        "p_value",
        "fdr",
    ]
    assert_allclose(picked.all_genes(2)["fdr"], expected.all_genes(2)["fdr"])
    row = picked.to_frame().iloc[1]
    assert row["p_value"] == pytest.approx(expected.all_genes(row["class"])["p_value"][row["gene"]])


def test_a_class_of_one_sample_has_no_p_value_from_a_two_sample_test():
    X = np.random.default_rng(0).normal(size=(5, 8))
    for method in TESTS:
        table = gpusel.select(X, list("aabbc"), method=method).to_frame()
        assert (table["p_value"].isna() == (table["class"] == "c")).all()


@pytest.mark.parametrize("method", ["t-test", "wilcoxon"])
def test_p_values_across_batches_are_uniform_on_noise(method):
    X = np.random.default_rng(0).normal(size=(48, 4000))
    p = gpusel.select(X, np.arange(48) % 2, method=method, batch=np.arange(48) // 8).all_genes()["p_value"]
    assert 0.03 < (p < 0.05).mean() < 0.065


def per_million(X):
    return X / X.sum(axis=1, keepdims=True) * 1e6


FORMS = {
    "counts": (lambda X: X, {}),
    "counts as they are": (lambda X: X, {"normalize": None}),
    "CPM": (per_million, {}),
    "intensities": (lambda X: X + 0.37, {"normalize": None}),
    "log2": (lambda X: np.log2(X + 1), {}),
    "log ratios": (lambda X: np.log2(X + 1) - np.log2(X + 1).mean(axis=0), {}),
    "natural logs of CPM": (lambda X: np.log1p(per_million(X)), {}),
    "log10, declared": (lambda X: np.log10(X + 1), {"log_base": 10}),
    "percentages": (lambda X: per_million(X) / 1e4, {}),
    "shares": (lambda X: per_million(X) / 1e6, {}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["moderated_t", "balanced_region"])
def test_a_fourfold_change_reads_2_on_any_scale(form, method):
    rng = np.random.default_rng(0)
    y, means = np.arange(20) % 2, np.r_[500, rng.lognormal(5, 2, 1999)]
    X = rng.poisson(means * np.where(np.outer(y, np.arange(2000) == 0), 4, 1))
    convert, options = FORMS[form]
    table = gpusel.select(convert(X), y, method=method, **options).all_genes(1)
    assert table["log2_fold_change"][0] == pytest.approx(2, abs=0.06)


def test_cells_are_taken_for_natural_logarithms_unless_anndata_says_otherwise():
    X, y = counts(n=200, p=100)
    logs = sparse.csr_matrix(np.log1p(X * (X > 2) * 1.1))
    assert gpusel.select(logs, y).settings["log_base"] == np.e
    adata = pytest.importorskip("anndata").AnnData(logs, uns={"log1p": {"base": 2}})
    assert gpusel.select(adata, y).settings["log_base"] == 2


def test_a_file_declares_its_base(tmp_path):
    anndata = pytest.importorskip("anndata")
    X, y = counts()
    anndata.AnnData(np.log1p(X) / np.log(10), uns={"log1p": {"base": 10}}).write_h5ad(tmp_path / "x.h5ad")
    assert gpusel.select(gpusel.read(tmp_path / "x.h5ad"), y).settings["log_base"] == 10
    assert gpusel.select(gpusel.example("srbct")).settings["log_base"] == np.e


def test_a_side_of_zeros_has_a_finite_fold_change():
    X = np.array([[0, 5], [0, 6], [40, 5], [60, 7]])
    table = gpusel.select(X, list("aabb"), normalize=None).all_genes("b")
    assert table["log2_fold_change"][0] == pytest.approx(np.log2(50 / 0.25))


@pytest.mark.parametrize("method", ["moderated_t", "balanced_region", "wilcoxon"])
@pytest.mark.parametrize("direction", ["both", "up", "down"])
def test_filters_keep_exactly_the_genes_that_pass(backend, method, direction):
    X, y = study(0, 9, n_genes=600)
    y[::5] = 2
    X[:, ::3] *= np.random.default_rng(0).random((18, 200)) < 0.6
    filters = {"max_fdr": 0.3, "min_log2_fold_change": 0.6, "min_detected": 0.9}
    options = {"method": method, "direction": direction, "backend": backend, **filters}
    picked = gpusel.select(X, y, k="all", **options)
    every = (
        pd.concat({label: picked.all_genes(label) for label in range(3)})
        .set_index("gene", append=True)
        .droplevel(1)
    )
    change = every["log2_fold_change"]
    detected = every["detected_in_class"].where(change > 0, every["detected_in_rest"])
    way = {"both": True, "up": change > 0, "down": change < 0}[direction]
    passing = set(every.index[(every["fdr"] <= 0.3) & (change.abs() >= 0.6) & (detected >= 0.9) & way])
    assert 5 < len(picked) < 200 and set(picked.indices) == {gene for _, gene in passing}
    assert set(zip(picked.details["class"], picked.indices, strict=True)) <= passing
    assert gpusel.select(X, y, k=5, **options).indices.tolist() == picked.indices[:5].tolist()


def test_filters_may_leave_nothing(backend):
    X = np.random.default_rng(0).normal(size=(10, 300))
    picked = gpusel.select(X, np.arange(10) % 2, max_fdr=0.01, backend=backend)
    assert len(picked) == picked.n_significant == 0 and "fdr" in picked.to_frame()


@pytest.mark.parametrize("options", [{"max_fdr": 5}, {"min_detected": 25}, {"min_log2_fold_change": -1}])
def test_filters_out_of_range_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        gpusel.select(*counts(), **options)
    with pytest.raises(ValueError, match="needs labels"):
        gpusel.select(counts()[0], max_fdr=0.05)


def test_a_selection_does_not_hold_the_matrix():
    X, y = counts(n=4000)
    assert len(pickle.dumps(gpusel.select(X, y))) < X.nbytes / 20


def test_a_negative_mean_has_a_finite_fold_change():
    X = np.array([[-400, -90], [-500, -80], [1000, -70], [1048, -60]])
    assert gpusel.select(X, list("aabb")).all_genes("b")["log2_fold_change"].tolist() == [10, 0]


def test_adjusted_fold_changes_of_unlogged_values_mirror_each_other():
    y, batch = np.repeat([0, 1, 0, 1], [6, 2, 2, 6]), np.repeat([0, 1], 8)
    X = np.outer((1 + y) * (1 + 9 * batch), [60.1, 70.3]) + np.random.default_rng(0).random((16, 2))
    picked = gpusel.select(X, y, batch=batch, normalize=None)
    down, up = (picked.all_genes(label)["log2_fold_change"][0] for label in (0, 1))
    assert up == pytest.approx(-down) and up == pytest.approx(1, abs=0.15)


def test_small_values_can_be_declared_unlogged():
    X = np.array([[1.1, 3.3], [0.9, 3.5], [4.1, 3.2], [3.9, 3.4]])
    assert gpusel.select(X, list("aabb"), log_base=0).all_genes("b")["log2_fold_change"][0] == pytest.approx(
        2
    )


def test_pairs_get_a_test_under_any_method():
    X = np.random.default_rng(0).normal(size=(20, 50))
    X[1::2, 0] += 4
    picked = gpusel.select(X, np.arange(20) % 2, method="t-test", batch=np.arange(20) // 2)
    assert picked.settings["test"] == "moderated_t" and picked.n_significant == 1
