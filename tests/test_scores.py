"""The scores and picks, against the definitions, SciPy and published data."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gpusel
from tests import reference
from tests.containers import LAYOUTS, awkward, counts, each
from tests.reference import NINE, assert_same, assert_scores
from tests.shared_data import shared

WORKED = json.loads(Path(__file__).with_name("worked_example.json").read_text())


def test_worked_example(backend):
    scores = gpusel.score(WORKED["X"], WORKED["y"], methods="all", normalize=None, backend=backend)
    assert sorted(scores) == sorted(NINE)
    assert scores.backend == backend
    for method, expected in WORKED["scores"].items():
        np.testing.assert_allclose(scores[method], expected["positive"], atol=1e-7, err_msg=method)
        if "negative" in expected:
            np.testing.assert_allclose(scores.negative(method), expected["negative"], atol=1e-7)
        assert scores.select(method, k=5).indices.tolist() == WORKED["select_k5"][method]


@pytest.mark.parametrize("study", ["mll", "srbct"])
def test_picks_on_published_data(backend, study):
    expected, data = (
        json.loads(shared("data/expected.json").read_text())[study],
        np.load(shared(f"data/{study}.npz")),
    )
    X, y = data["X"][data["train"]], data["y"][data["train"]]
    for method in NINE:
        assert (
            gpusel.select(X, y, method=method, backend=backend).indices.tolist()
            == expected[method]["indices"]
        )


@each(LAYOUTS)
@pytest.mark.parametrize("n_regions", [2, 6, 64])
def test_any_number_of_regions(backend, container, n_regions):
    X, y = awkward(dtype=np.float64)
    methods = ["region", "balanced_region", "information_gain"]
    assert_scores(
        gpusel.score(container(X), y, methods=methods, n_regions=n_regions, backend=backend), X, y, n_regions
    )


@each(LAYOUTS)
def test_outside_the_nine(backend, container):
    X, y = awkward(dtype=np.float64)
    X = X[:, np.ptp(X, axis=0) > 0]
    scores = gpusel.score(container(X), y, methods=["wilcoxon", "t-test", "cosg"], backend=backend)
    for c in range(4):
        np.testing.assert_allclose(
            scores["t-test"][c], stats.ttest_ind(X[y == c], X[y != c], equal_var=False)[0]
        )
        test = stats.mannwhitneyu(X[y == c], X[y != c], use_continuity=False, method="asymptotic")
        np.testing.assert_allclose(2 * stats.norm.sf(abs(scores["wilcoxon"][c])), test.pvalue)
    cosines = np.array(
        [X[y == c].sum(0) / np.linalg.norm(X, axis=0) / np.sqrt((y == c).sum()) for c in range(4)]
    )
    np.testing.assert_allclose(scores["cosg"], cosines**3 / (cosines**2).sum(axis=0), atol=1e-12)
    np.testing.assert_array_equal(scores.negative("t-test"), -scores["t-test"])


@settings(max_examples=25)
@given(
    n=st.integers(6, 40),
    p=st.integers(1, 40),
    m=st.integers(2, 6),
    levels=st.sampled_from([2, 3, 11, 1000]),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 99),
)
def test_any_small_matrix(backend, n, p, m, levels, layout, dtype, seed):
    """Few levels put many values exactly on an edge."""
    rng = np.random.default_rng(seed)
    X = ((rng.integers(0, levels, (n, p)) - rng.integers(0, levels, p)) / 10).astype(dtype)
    y = rng.permutation(np.r_[np.arange(m), rng.integers(0, m, n - m)])
    assert_scores(gpusel.score(LAYOUTS[layout](X), y, methods="all", backend=backend), X, y)


@settings(max_examples=30)
@given(
    p=st.integers(1, 700),
    share=st.floats(0, 1),
    method=st.sampled_from(["balanced_region", "pearson", "mutual_information", "euclidean"]),
    direction=st.sampled_from(["both", "up", "down"]),
    seed=st.integers(0, 99),
)
def test_lists_take_turns(backend, p, share, method, direction, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (9, p)) * rng.integers(0, 4, p), np.arange(9) % 3
    mask = np.r_[True, rng.random(p - 1) < 0.9]
    k = max(int(share**2 * mask.sum()), 1)
    scores = gpusel.score(X, y, methods=method, mask=mask, normalize=None, backend=backend)
    lists = [scores[method]] + ([] if method == "balanced_region" else [scores.negative(method)])
    picked = scores.select(k=k, direction=direction).indices.tolist()
    assert picked == reference.picks(X, y, lists, k, direction, mask)
    assert scores.select(k=(k + 1) // 2, direction=direction).indices.tolist() == picked[: (k + 1) // 2]


@pytest.mark.parametrize(
    "options", [{}, {"reference": 5}, {"direction": "down"}, {"min_log2_fold_change": 0.3}]
)
def test_lists_that_are_drawn_a_few_classes_at_a_time_give_the_same_genes(options, monkeypatch):
    X, y = awkward(90, 200, 7)
    whole = gpusel.select(X, y, method="pearson", k=150, n_threads=1, **options)
    monkeypatch.setattr("gpusel.methods.markers.picking._BAND", 3 * 200)
    assert (
        gpusel.select(X, y, method="pearson", k=150, n_threads=2, **options)
        .to_frame()
        .equals(whole.to_frame())
    )


@each(LAYOUTS)
@pytest.mark.parametrize(("n", "p", "m"), [(700, 600, 3), (9000, 21, 5), (400, 300, 150), (12, 40_000, 2)])
def test_shapes_that_split_the_work(backend, container, n, p, m):
    X, y = awkward(n, p, m)
    y = np.where(np.arange(n) % 11 == 10, np.nan, y)
    scores = gpusel.score(container(X), y, methods="all", backend=backend, n_threads=5)
    assert_same(
        scores, gpusel.score(X[~np.isnan(y)], y[~np.isnan(y)], methods="all", backend="numpy", n_threads=1)
    )


@each(LAYOUTS)
@pytest.mark.parametrize("target", [None, 1e4])
def test_log_normalisation(backend, container, target):
    X, y = counts()
    X[7] = 0
    scores = gpusel.score(container(X), y, methods="all", normalize="log", target_sum=target, backend=backend)
    assert_scores(scores, reference.log_normalized(X, target), y)


@each(LAYOUTS)
@pytest.mark.parametrize("normalize", [None, "log"])
def test_missing_values(backend, container, normalize):
    X, y = counts()
    X[:, 3], X[:, 9] = np.nan, 0.1
    X[[2, 5, 5, 6], [0, 0, 1, 9]] = np.nan
    options = {"methods": "all", "normalize": normalize, "backend": backend}
    filled = reference.log_normalized(X) if normalize else X.astype(float)
    filled[:, 3] = 0
    filled = np.where(np.isnan(filled), np.nanmean(filled, axis=0), filled)
    scores = gpusel.score(container(X), y, missing="mean", **options)
    assert_scores(scores, filled, y)
    assert scores.settings["filled_values"] == 84
    kept = gpusel.score(container(X), y, missing="drop", **options).select(k=36)
    assert set(range(40)) - set(kept.indices) == {0, 1, 3, 9}


@each(LAYOUTS)
def test_min_samples_and_mask(backend, container):
    X, y = awkward()
    mask = np.arange(37) % 5 > 0
    allowed = mask & ((X != 0).sum(axis=0) >= 22)
    picked = gpusel.select(container(X), y, mask=mask, min_samples=22, backend=backend)
    assert 5 < len(picked) < mask.sum()
    assert sorted(picked.indices) == np.flatnonzero(allowed).tolist()


def test_the_table_describes_each_pick(backend):
    X, y = awkward(dtype=np.float64)
    table = gpusel.select(X, y, method="information_gain", k=37, backend=backend).to_frame()
    table = table.iloc[:, :7]
    assert list(table) == ["rank", "gene", "class", "direction", "score", "mean_in_class", "mean_in_rest"]
    lists = reference.scores(X, y, "information_gain")
    for turn, (_, gene, label, direction, score, inside, outside) in enumerate(table.itertuples(index=False)):
        assert inside == pytest.approx(X[y == label, gene].mean())
        assert outside == pytest.approx(X[y != label, gene].mean())
        assert direction == ("none" if gene in (2, 4) else "up" if inside > outside else "down")
        assert score == pytest.approx(lists[turn // 4 % 2][label, gene])


def test_passes_are_shared_and_only_what_is_needed_is_computed(monkeypatch):
    from gpusel.engine.view import View

    jobs, reduce = [], View.reduce
    monkeypatch.setattr(View, "reduce", lambda view, job: jobs.append(job) or reduce(view, job))
    X, y = awkward(n=2001)
    gpusel.score(X, y, methods="all", normalize=None)
    assert [type(job).__name__ for job in jobs] == ["MomentsJob", "CountJob", "RankJob"]
    gpusel.score(X, y, methods=["pearson", "t-test", "moderated_t", "cosine"], normalize=None)
    gpusel.score(X, y, methods="region", normalize=None)
    assert [type(job).__name__ for job in jobs[3:]] == ["MomentsJob", "MomentsJob", "CountJob"]
    assert len(jobs[-1].edges) == 4
