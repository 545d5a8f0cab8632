"""What a panel holds, and how the options change it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusel
from gpusel.methods.panel import method
from tests.containers import awkward
from tests.shared_data import shared


def panel(X, y, k=None, backend="numpy", **options):
    return gpusel.select(X, y, method="panel", k=k, backend=backend, **options)


def picks(*arguments, **options):
    return panel(*arguments, **options).indices.tolist()


def blobs(n=240, p=80, m=6, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % m)
    return rng.normal(size=(n, p)) + (rng.normal(size=(m, p)) * (rng.random((m, p)) < 0.2))[y], y


def easy_and_hard():
    """Genes 0 to 19 tell "far" from the others, and only gene 25 tells the twins apart."""
    rng = np.random.default_rng(1)
    y = rng.permutation(np.repeat(["far", "twin a", "twin b"], 80))
    X = rng.normal(size=(240, 40))
    X[y == "far", :20] += 8
    X[y == "twin b", 25] += 2
    return X, y


def test_genes_go_to_the_pair_that_is_still_confused():
    picked = panel(*easy_and_hard(), k=2)
    table = picked.to_frame()
    assert table["gene"][0] < 20 and table["gene"][1] == 25
    assert set(table["separates"][0].split("; ")) == {"far > twin a", "far > twin b"}
    assert table.loc[1, ["class", "direction", "separates"]].tolist() == ["twin b", "up", "twin b > twin a"]
    assert (picked.scores > 0).all() and picked.scores.sum() < 1
    hardest = picked.hardest_pairs()
    assert hardest.loc[0, ["class_a", "class_b"]].tolist() == ["twin a", "twin b"]
    assert 1.3 < hardest["separation"][0] < 2.3 and (hardest["separation"][1:] > 5).all()


def test_other_methods_have_no_hardest_pairs():
    with pytest.raises(ValueError, match="does not compare pairs"):
        gpusel.select(*blobs(), k=3).hardest_pairs()


def test_a_gene_that_shares_the_noise_of_a_picked_one_loses_to_a_weaker_independent_one():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    shared, own = rng.normal(size=(2000, 1)), rng.normal(size=(2000, 3))
    X = np.c_[0.85 * shared + 0.5 * own[:, :2], own[:, 2]] + y[:, None] * [1.5, 1.3, 0.9]
    assert picks(X, y, 2) == [0, 2]


@pytest.mark.parametrize("n", [12, 240])
def test_copies_and_constant_genes_come_last(n):
    X, y = blobs(n, p=30, m=3)
    found = picks(np.c_[np.ones(n), X, X, 5 - X], y, "all")
    assert sorted(found[:30]) == list(range(1, 31))
    assert sorted(found) == list(range(91)) and found[-1] == 0


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(method, "_ROUND", 36)
    monkeypatch.setattr(method, "_CANDIDATES", 40)


def test_a_smaller_panel_is_a_prefix_across_stages_and_rounds(short_rounds):
    X, y = blobs(p=100)
    whole = panel(X, y, "all")
    assert sorted(whole.indices) == list(range(100))
    for k in 1, 15, 16, 17, 32, 33, 36, 37, 72, 73:
        part = panel(X, y, k)
        np.testing.assert_array_equal(part.indices, whole.indices[:k])
        np.testing.assert_array_equal(part.scores, whole.scores[:k])


@settings(max_examples=25)
@given(st.integers(2, 9), st.integers(0, 12), st.integers(9, 40), st.integers(0, 99))
def test_awkward_data_gives_k_distinct_genes_and_finite_scores(m, spare, p, seed):
    X, y = awkward(m + spare, p, m, seed)
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        whole = panel(X, y, p)
    assert sorted(whole.indices) == list(range(p))
    assert (whole.scores >= 0).all() and whole.scores.sum() <= 1
    assert np.isfinite(whole.hardest_pairs(None)["separation"]).sum() == m * (m - 1) // 2
    assert picks(X, y, p // 2) == whole.indices[: p // 2].tolist()


@pytest.mark.parametrize("factor", [1e-200, 1e-6, 1e100])
def test_the_unit_makes_no_difference(factor):
    X, y = blobs()
    assert picks(X * factor, y, 20) == picks(X, y, 20)


def test_only_constant_genes_still_give_k():
    assert picks(np.ones((6, 4)), [0, 1, 2] * 2, 3) == [0, 1, 2]


def test_included_genes_come_first_and_the_rest_complement_them(short_rounds):
    X, y = easy_and_hard()
    assert picks(X, y, 2, include=[7]) == [7, 25]
    X = np.c_[X, np.random.default_rng(0).normal(size=(240, 60)), np.zeros(240)]
    found = picks(X, y, 90, include=[100, 25, 99], mask=np.arange(101) < 90)
    assert found[:3] == [100, 25, 99] and found[3] < 20
    assert len(set(found)) == 90 and max(found[3:]) < 90


@pytest.mark.parametrize("size", [3, 16, 21, 35])
def test_extending_a_panel_gives_the_larger_panel(size):
    X, y = blobs()
    larger = picks(X, y, 45)
    assert picks(X, y, 45, include=larger[:size]) == larger


def test_a_mask_is_the_same_as_leaving_the_genes_out():
    X, y = blobs()
    kept = np.flatnonzero(np.arange(80) % 3)
    assert picks(X, y, 20, mask=np.arange(80) % 3 > 0) == kept[picks(X[:, kept], y, 20)].tolist()


def test_filters_may_leave_fewer_than_k():
    table = panel(*easy_and_hard(), k=40, max_fdr=1e-4).to_frame()
    assert sorted(table["gene"]) == [*range(20), 25] and (table["fdr"] <= 1e-4).all()


def test_a_reference_leaves_only_its_own_pairs():
    X, y = easy_and_hard()
    picked = panel(X, y, 3, reference="far")
    assert picked.indices.max() < 20 and "far" not in picked.details["class"]
    assert (picked.hardest_pairs(None)["class_a"] == "far").tolist() == [True, True]


@pytest.mark.parametrize("direction", ["up", "down"])
def test_direction_holds_against_a_reference(direction):
    table = panel(*blobs(m=2), k=8, reference=0, direction=direction).to_frame()
    assert set(table["direction"]) == {direction}


@pytest.mark.parametrize("term", ["batch", "covariates"])
def test_additive_effects_change_nothing(term):
    X, y = blobs()
    rng = np.random.default_rng(3)
    batch = np.where(rng.random(len(y)) < 0.6, y % 3, rng.integers(0, 3, len(y)))
    levels = batch if term == "batch" else batch * 1.5 + 20
    effects = 3 * (
        rng.normal(size=(3, 80))[batch] if term == "batch" else np.outer(levels, rng.normal(size=80))
    )
    clean, spoiled = (picks(values, y, 10, **{term: levels}) for values in (X, X + effects))
    assert clean == spoiled
    assert picks(X + effects, y, 10) != picks(X, y, 10)


def test_classes_that_share_no_chain_of_batches_are_not_compared():
    X, y = blobs(m=4)
    pairs = panel(X, y, 5, batch=y // 2).hardest_pairs(None)
    assert sorted(zip(pairs["class_a"], pairs["class_b"], strict=True)) == [(0, 1), (2, 3)]


def test_hundreds_of_classes_get_the_genes_that_encode_them():
    rng = np.random.default_rng(0)
    y = np.arange(1024) % 256
    X = rng.normal(size=(1024, 80))
    X[:, 40:48] += 6 * (y[:, None] >> np.arange(8) & 1)
    X[:, 48:56] += 6 * (y[:, None] & 1)
    found = np.array(picks(X, y, 8))
    assert set(range(41, 48)) < set(found) and ((found >= 40) & (found < 56)).all()


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="up to 1,000; there are 1,001"):
        panel(np.random.default_rng(0).normal(size=(1001, 3)), np.arange(1001), 2)


def test_scores_pick_the_same_panel_later():
    X, y = blobs()
    scores = gpusel.score(pd.DataFrame(X), y, methods="panel")
    assert scores["panel"].shape == (6, 80)
    assert scores.select(k=9).indices.tolist() == picks(X, y, 9)


def test_the_separation_follows_the_definition_in_the_docs():
    X, y = blobs(n=200, p=30, m=3)
    picked = panel(X, y, 12)
    n, genes = np.bincount(y)[:, None], picked.indices
    weights = np.sqrt(n[:, 0]) / np.sqrt(n).sum()
    within = np.array([np.cov(X[y == c].T, bias=True) for c in range(3)])
    means, variances = np.array([X[y == c].mean(axis=0) for c in range(3)]), np.einsum("cjj->cj", within)
    d = weights @ variances + np.median(weights @ variances) / 2
    S = np.tensordot(weights, within, 1) * 0.7 * 200 / 280
    np.fill_diagonal(S, d)
    v = ((n * variances / d + 30) / (n + 30))[:, genes]
    r = np.linalg.solve(np.linalg.cholesky(S[np.ix_(genes, genes)]), means[:, genes].T).T
    for a, b in (0, 1), (0, 2), (1, 2):
        e = 1 / n[a] + 1 / n[b]
        g = np.maximum((r[a] - r[b]) ** 2 / (0.15 + 0.85 * (v[a] + v[b]) / 2) - e, 0)
        assert picked.separation[a, b] ** 2 == pytest.approx((g**2 / (g + 5 * e)).sum())


def test_sixteen_genes_beat_twice_as_many_of_a_ranked_list_on_sorted_blood_cells():
    pytest.importorskip("anndata")
    data = gpusel.read(shared("data/pbmc_facs.h5ad"), label_column="celltype")
    result = gpusel.evaluate(
        data, methods=["panel", "balanced_region"], k=[16, 32], cv=3, classifier="logistic", own_counts=False
    )
    accuracy = result.to_frame().set_index(["method", "k"])["accuracy"]
    assert accuracy["panel", 16] > accuracy["balanced_region", 32] and accuracy["panel", 32] > 0.885
