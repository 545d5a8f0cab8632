"""The statistics behind `rank_genes_groups`, against SciPy. These need neither anndata nor scanpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpusel.scanpy.compare import Comparison
from gpusel.statistics import pvalues
from gpusel.statistics.study import Study
from tests.containers import LAYOUTS, counts, each

TESTS = {
    "t-test": lambda a, b: stats.ttest_ind(a, b, equal_var=False).pvalue,
    "wilcoxon": lambda a, b: stats.mannwhitneyu(a, b, method="asymptotic", use_continuity=False).pvalue,
}


@each(LAYOUTS)
@pytest.mark.parametrize("method", TESTS)
def test_p_values_are_scipys(backend, container, method):
    X, y = counts()
    X = np.log1p(X + 0.5 * (np.random.default_rng(0).random(X.shape) < 0.3))
    options = {"backend": backend, "normalize": None}
    comparison = Comparison(method, tie_correct=True, pts=True)
    rest, pair = (
        comparison.columns(Study.of(container(X), y, options, reference=r).prepared()) for r in (None, 0)
    )
    assert_allclose(rest["pvals"][1], TESTS[method](X[y == 1], X[y != 1]), rtol=1e-6)
    assert_allclose(pair["pvals"][2], TESTS[method](X[y == 2], X[y == 0]), rtol=1e-6)
    assert_allclose(rest["pts_rest"][1], (X[y != 1] != 0).mean(axis=0))


def test_students_tail_is_within_a_millionth_of_scipys():
    rng = np.random.default_rng(0)
    freedom = np.r_[np.exp(rng.uniform(0, 14, 50_000)), np.full(5_000, 7.0)]
    t = np.sqrt(freedom * np.expm1(2 * rng.random(len(freedom)) ** 3)) * rng.choice([-1, 0, 1], len(freedom))
    assert_allclose(pvalues.student(t, freedom), 2 * stats.t.sf(abs(t), freedom), rtol=1e-6, atol=1e-300)


def test_benjamini_hochberg_is_scipys():
    p = np.random.default_rng(0).random(500).round(2) ** 3
    assert_allclose(pvalues.benjamini_hochberg(p), stats.false_discovery_control(p))
