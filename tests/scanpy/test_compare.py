"""The statistics behind `rank_genes_groups`, against SciPy. These need neither anndata nor scanpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpusel.scanpy.compare import Comparison, rankings
from gpusel.scanpy.records import ranked
from gpusel.statistics import pvalues
from gpusel.statistics.study import Study
from tests.containers import LAYOUTS, counts, each

TESTS = {
    "t-test": lambda a, b: stats.ttest_ind(a, b, equal_var=False).pvalue,
    "wilcoxon": lambda a, b: stats.mannwhitneyu(a, b, method="asymptotic", use_continuity=False).pvalue,
}


def logged(n_samples=90, n_genes=40, n_classes=3):
    X, y = counts(n_samples, n_genes, n_classes)
    return np.log1p(X + 0.5 * (np.random.default_rng(0).random(X.shape) < 0.3)), y


def prepared(X, y, backend, reference=None):
    return Study.of(X, y, {"backend": backend, "normalize": None}, reference=reference).prepared()


def tables(data, comparison, count=None):
    """The finished tables of every class but the reference."""
    columns = comparison.columns(data, data.design.compared, np.e)
    return ranked(columns, count or data.shape[1], "benjamini-hochberg", data.backend)


def by_gene(found, name, place):
    return found[name][np.argsort(found["order"][:, place]), place]


@each(LAYOUTS)
@pytest.mark.parametrize("method", TESTS)
def test_p_values_are_scipys(backend, container, method):
    X, y = logged()
    comparison = Comparison(method, tie_correct=True)
    rest, pair = (tables(prepared(container(X), y, backend, r), comparison) for r in (None, 0))
    for found, own, other in (rest, y == 1, y != 1), (pair, y == 2, y == 0):
        expected = TESTS[method](X[own], X[other])
        assert_allclose(by_gene(found, "pvals", 1), expected, rtol=1e-6)
        assert_allclose(by_gene(found, "pvals_adj", 1), stats.false_discovery_control(expected), rtol=1e-6)
        assert (np.diff(found["scores"], axis=0) <= 0).all()


def test_the_continuity_correction_is_scipys(backend):
    X, y = logged()
    found = tables(prepared(X, y, backend, 0), Comparison("wilcoxon", tie_correct=True, use_continuity=True))
    expected = stats.mannwhitneyu(X[y == 2], X[y == 0], method="asymptotic").pvalue
    assert_allclose(by_gene(found, "pvals", 1), expected, rtol=1e-9)


@pytest.mark.parametrize("method", rankings())
def test_every_method_against_a_reference_scores_as_if_the_two_were_alone(backend, method, monkeypatch):
    for name in "gpusel.scanpy.records._HOST_BLOCK", "gpusel.scanpy.records._DEVICE_BLOCK":
        monkeypatch.setattr(name, 80)
    X, y = logged(n_classes=4)
    X[:, 3], X[:, 4] = y == 1, 0  # One gene is constant in most pairs, and the other in all.
    found = tables(prepared(X, y, backend, 0), Comparison(method))
    two = (y == 0) | (y == 3)
    alone = tables(prepared(X[two], y[two], "numpy"), Comparison(method))
    assert_allclose(found["scores"][:, 2], alone["scores"][:, 1], rtol=1e-6, atol=1e-7)
    for name in found.keys() - {"order"}:
        assert_allclose(by_gene(found, name, 2), by_gene(alone, name, 1), rtol=1e-6, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("reference", [None, 0])
@pytest.mark.parametrize(("method", "waits"), [("t-test", 6), ("wilcoxon", 5)])
def test_a_gpu_sends_only_the_finished_tables(emulated, method, waits, reference):
    X, y = logged(600, 130, 40)
    data, comparison = prepared(X, y, "cuda", reference), Comparison(method)
    data.statistics(comparison.scoring.need)
    emulated.reset_counters()
    found = tables(data, comparison, count=10)
    assert (emulated.uploads, emulated.downloads, emulated.synchronisations) == (1, 5, waits)
    assert emulated.downloaded_bytes == sum(table.nbytes for table in found.values())
    assert found["order"].shape == (10, 40 - (reference is not None))


def test_students_tail_on_a_gpu(gpu):
    import cupy

    t, freedom = np.meshgrid(np.linspace(-30, 30, 41), [1, 2.5, 6, 40, 1e5])
    found = pvalues.student(cupy.asarray(t), cupy.asarray(freedom)).get()
    assert_allclose(found, 2 * stats.t.sf(abs(t), freedom), rtol=1e-6)


def test_students_tail_is_within_a_millionth_of_scipys():
    rng = np.random.default_rng(0)
    freedom = np.r_[np.exp(rng.uniform(0, 14, 50_000)), np.full(5_000, 7.0)]
    t = np.sqrt(freedom * np.expm1(2 * rng.random(len(freedom)) ** 3)) * rng.choice([-1, 0, 1], len(freedom))
    assert_allclose(pvalues.student(t, freedom), 2 * stats.t.sf(abs(t), freedom), rtol=1e-6, atol=1e-300)


def test_benjamini_hochberg_is_scipys():
    p = np.random.default_rng(0).random(500).round(2) ** 3
    assert_allclose(pvalues.benjamini_hochberg(p), stats.false_discovery_control(p))
