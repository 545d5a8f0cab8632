"""`gpusel.pairwise` against SciPy and scranpy, on every backend and source."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import gpusel
from gpusel.methods.pairs import summaries
from tests.containers import DEVICE, LAYOUTS, awkward, counts, each
from tests.pairs.reference import EFFECTS, SUMMARIES, assert_matches, between
from tests.scale.stored import PLAIN, annotated

X, Y = awkward(90, 21, m=5)
BATCH = np.random.default_rng(3).integers(0, 4, len(Y))


def assert_same(found, expected):
    assert found.tables.keys() == expected.tables.keys()
    for name, table in expected.tables.items():
        np.testing.assert_allclose(found.tables[name], table, rtol=1e-7, atol=1e-9, err_msg=name)


@each(LAYOUTS)
@pytest.mark.parametrize("batch", [None, BATCH], ids=["pooled", "batches"])
def test_against_scipy(backend, container, batch, monkeypatch):
    monkeypatch.setattr(summaries, "_HOST_TILE", 200)
    monkeypatch.setattr(summaries, "_DEVICE_TILE", 400)
    pairs = gpusel.pairwise(container(X), Y, batch=batch, backend=backend)
    assert_matches(pairs, X, Y, batch)
    for a, b in (0, 1), (3, 0):
        found = pairs.between(a, b)[list(EFFECTS)].T
        np.testing.assert_allclose(found, between(X, Y, a, b, batch), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(
        pairs.to_frame(2)["mean_in_class"], X[Y == 2].mean(axis=0, dtype=float), atol=1e-9
    )
    np.testing.assert_allclose(pairs.to_frame(2)["detected_in_class"], (X[Y == 2] != 0).mean(axis=0))


@settings(max_examples=25)
@given(
    arrays(float, (14, 4), elements=st.sampled_from([0, 0, 0.1, 0.1, -1, 2.5])),
    arrays(int, 10, elements=st.integers(0, 3)),
    arrays(int, 10, elements=st.integers(0, 2)),
    st.sampled_from(["numpy", "cpu"]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_tiny_constant_and_absent_classes(values, labels, batch, backend, container):
    labels, batch = np.r_[0:4, labels], np.r_[0, 0, 1, 1, batch]
    pairs = gpusel.pairwise(container(values), labels, batch=batch, normalize=None, backend=backend)
    assert_matches(pairs, values, labels, batch)


def test_against_scranpy_wherever_it_is_finite(backend):
    scranpy = pytest.importorskip("scranpy")
    values, labels = counts(200, 60, m=6)
    values, labels[:2] = np.log1p(values.astype(float)), [6, 7]  # Two classes have one sample each.
    values[:, 0], values[:, 1], values[:, 2] = 0, labels % 2, values[:, 2] * (labels == 3)
    expected, pairs = (
        scranpy.score_markers(values.T, labels),
        gpusel.pairwise(values, labels, backend=backend),
    )
    infinite = 0
    for label in pairs.classes:
        for effect in EFFECTS:
            for name in SUMMARIES:
                ours, theirs = pairs.to_frame(label)[f"{effect}_{name}"], expected[effect][int(label)][name]
                finite = np.isfinite(theirs)
                np.testing.assert_allclose(ours[finite], theirs[finite], rtol=1e-6, atol=1e-9)
                assert np.isfinite(ours).all()
                infinite += (~finite).sum()
    assert infinite


def test_batches_against_scranpy_where_the_weights_agree():
    scranpy = pytest.importorskip("scranpy")
    values, labels, batch = counts(180, 30)[0] + np.float64(0.5), np.arange(180) % 3, np.arange(180) // 60
    values *= np.random.default_rng(0).random(values.shape)
    expected = scranpy.score_markers(values.T, labels, block=batch, all_pairwise=True)
    found = gpusel.pairwise(values, labels, batch=batch, normalize=None).between(2, 0)
    for effect in EFFECTS:
        np.testing.assert_allclose(found[effect], expected[effect][0, 2], rtol=1e-6, atol=1e-9)


@each(PLAIN)
def test_from_disk(container, tmp_path):
    found = gpusel.pairwise(container(X, tmp_path), Y, batch=BATCH, memory_limit="40kB")
    expected = gpusel.pairwise(X, Y, batch=BATCH)
    assert_same(found, expected)
    pd.testing.assert_frame_equal(found.between(0, 1), expected.between(0, 1))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_on_dask(convert, backend):
    array = pytest.importorskip("dask.array").from_array(X, chunks=(40, 12)).map_blocks(convert)
    found, expected = (
        gpusel.pairwise(array, Y, batch=BATCH, backend=backend),
        gpusel.pairwise(X, Y, batch=BATCH),
    )
    assert_same(found, expected)
    pd.testing.assert_frame_equal(found.between(0, 1), expected.between(0, 1))


@each({name: DEVICE[name] for name in ("cupy C", "cupy csr")})
def test_on_a_device(container, gpu):
    assert_same(gpusel.pairwise(container(X), Y), gpusel.pairwise(X, Y, backend="numpy"))


@pytest.mark.parametrize("batch", [None, BATCH], ids=["pooled", "batches"])
def test_vanishing_values_keep_their_effects(batch):
    tiny, plain = (
        gpusel.pairwise(X.astype(float) * factor, Y, batch=batch, normalize=None) for factor in (2.0**-650, 1)
    )
    np.testing.assert_allclose(tiny.tables["cohens_d_mean"], plain.tables["cohens_d_mean"], atol=1e-9)
    np.testing.assert_allclose(
        tiny.tables["delta_mean_max"] * 2.0**650, plain.tables["delta_mean_max"], atol=1e-9
    )


def test_counts_are_normalised_and_prepared_data_is_taken(backend):
    values, labels = counts()
    totals = values.sum(axis=1, keepdims=True, dtype=float)
    pairs = gpusel.pairwise(sparse.csr_array(values), labels, backend=backend)
    assert "normalised" in repr(pairs)
    assert_matches(pairs, np.log1p(values * (np.median(totals) / totals)), labels)
    batch = np.arange(len(labels)) % 2
    prepared = gpusel.prepare(values, labels, batch=batch, backend=backend)
    assert_same(gpusel.pairwise(prepared), gpusel.pairwise(values, labels, batch=batch))


def test_names_missing_labels_and_restricted_genes(backend):
    adata = annotated(X.copy(), Y)
    adata.var_names = [f"MT-{i}" if i < 3 else f"g{i}" for i in range(X.shape[1])]
    adata.obs.loc[adata.obs_names[:5], "class"], adata.X[:5] = None, np.nan
    pairs = gpusel.pairwise(adata, "class", exclude="MT-*", min_samples=50, backend=backend)
    kept = np.flatnonzero((X[5:] != 0).sum(axis=0) >= 50)
    kept = kept[kept >= 3]
    table = pairs.between("c1", "c0")
    assert table.index.tolist() == kept.tolist() and table["gene"].tolist() == [f"g{i}" for i in kept]
    np.testing.assert_allclose(table[list(EFFECTS)].T, between(X[5:, kept], Y[5:], 1, 0), atol=1e-6)
    assert_matches(pairs, X[5:, kept], adata.obs["class"].to_numpy()[5:])


def test_between_refuses_a_changed_matrix_only_if_it_needs_it():
    values = X.copy()
    with_auc, without = gpusel.pairwise(values, Y), gpusel.pairwise(values, Y, auc=False)
    before = with_auc.between(0, 1)
    values[3, 3] += 1
    with pytest.raises(ValueError, match="has changed"):
        with_auc.between(0, 1)
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(without)).between(0, 1), before.drop(columns="auc")
    )
    assert not [name for name in without.to_frame(0) if name.startswith("auc")]


def test_memory_does_not_follow_the_pairs():
    values, labels = np.random.default_rng(0).random((300, 400), np.float32), np.arange(300) % 150
    gpusel.pairwise(values[:, :2], labels, backend="cpu")
    tracemalloc.start()
    gpusel.pairwise(values, labels, backend="cpu", n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * 150 * 400 * 8 / 3


def test_refusals():
    with pytest.raises(ValueError, match="needs labels"):
        gpusel.pairwise(X)
    with pytest.raises(ValueError, match="confounded"):
        gpusel.pairwise(X, Y, batch=Y == 2)
    with pytest.raises(ValueError, match="at most 2,000"):
        gpusel.pairwise(np.zeros((4002, 2)), np.arange(4002) // 2)
    with pytest.raises(ValueError, match="Skip the AUC"):
        gpusel.pairwise(np.zeros((4000, 2)), np.arange(4000) // 2, batch=np.arange(4000) % 40)
    with pytest.raises(ValueError, match="No gene is left"):
        gpusel.pairwise(X, Y, min_samples=1000)
    pairs = gpusel.pairwise(X, Y, batch=Y < 2)
    with pytest.raises(ValueError, match="share no batch"):
        pairs.between(0, 3)
    with pytest.raises(ValueError, match="two different"):
        pairs.between(1, "1")
    with pytest.raises(ValueError, match="Unknown class"):
        pairs.to_frame(9)
