"""`batch=` and `reference=`: each is what scoring the subsets alone gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gpusel
from gpusel.methods.markers.formulas import FORMULAS
from tests.containers import LAYOUTS, awkward, counts, each
from tests.scale.stored import PLAIN, group
from tests.studies.simulated import study, true_share

METHODS = list(FORMULAS)


def alone(X, y, rows):
    return gpusel.score(X[rows], y[rows], methods=METHODS, normalize=None, backend="numpy")


def by_definition(X, y, batch, reference=None):
    """Each class's weighted mean, over the batches, of its score in that batch alone."""
    classes = [label for label in np.unique(y) if label != reference]
    found = {method: [] for method in METHODS}
    for label in classes:
        parts, weights = [], []
        for own in np.unique(batch):
            rows = (batch == own) & (True if reference is None else np.isin(y, [label, reference]))
            inside, outside = np.sum(y[rows] == label), np.sum(y[rows] != label)
            if inside and outside:
                scores = alone(X, y, rows)
                parts.append(
                    {method: scores[method][list(scores.classes).index(label)] for method in METHODS}
                )
                weights.append(inside * outside / (inside + outside))
        for method in METHODS:
            power = 0.5 if method in ("wilcoxon", "t-test") else 1
            total = sum(weight**power * part[method] for weight, part in zip(weights, parts, strict=True))
            found[method].append(total / sum(weights) ** power)
    return found


def batched():
    """Batch 2 lacks class 3, and batch 3 has class 0 alone. Every other cell has several samples."""
    X, _ = awkward(n=96, dtype=np.float64)
    order = np.random.default_rng(0).permutation(96)
    y, batch = order % 4, order // 4 % 3
    batch[(batch == 2) & (y == 3)] = 0
    batch[np.flatnonzero(y == 0)[:2]] = 3
    return X + 0.7 * (X != 0) * batch[:, None] * (np.arange(37) % 4 == 1), y, batch


def assert_close(scores, expected):
    for method in METHODS:
        assert_allclose(scores[method], expected[method], rtol=1e-6, atol=1e-6, err_msg=method)


@each(LAYOUTS)
@pytest.mark.parametrize(("by_batch", "reference"), [(True, None), (False, 1), (True, 1)])
def test_scores_follow_the_definition(backend, container, by_batch, reference):
    X, y, batch = batched()
    scores = gpusel.score(
        container(X),
        y,
        methods=METHODS,
        batch=batch if by_batch else None,
        reference=reference,
        backend=backend,
    )
    assert_close(scores, by_definition(X, y, batch * by_batch, reference))
    assert reference not in scores.classes and reference not in scores.select().details["class"]


@pytest.mark.parametrize("source", ["npy", "csr", "csc", "dask", "sparse dask"])
def test_every_source_gives_the_scores_of_memory(source, tmp_path):
    X, y, batch = batched()
    options = {"methods": [*METHODS, "moderated_t"], "batch": batch, "reference": 1, "backend": "numpy"}
    if source.endswith("dask"):
        given = pytest.importorskip("dask.array").from_array(X, chunks=(17, 20))
        given = given.map_blocks(sparse.csr_matrix) if source != "dask" else given
    else:
        given = (PLAIN.get(source) or group(source))(X, tmp_path)
    found, expected = gpusel.score(given, y, memory_limit="400kB", **options), gpusel.score(X, y, **options)
    assert_close(found, expected)
    pd.testing.assert_frame_equal(
        found.select("moderated_t").to_frame(), expected.select("moderated_t").to_frame()
    )


def test_the_passes_do_not_grow_with_the_groups(monkeypatch):
    from gpusel.engine.view import View

    passes, reduce = [], View.reduce
    monkeypatch.setattr(View, "reduce", lambda view, job: passes.append(job) or reduce(view, job))
    X, counted = np.random.default_rng(0).normal(size=(240, 9)), []
    for n_groups in 2, 12:
        y, before = np.arange(240) % n_groups, len(passes)
        gpusel.score(
            X, y, methods=METHODS, reference=0, batch=np.arange(240) * n_groups // 480, backend="numpy"
        )
        counted.append(len(passes) - before)
    assert counted[1] <= counted[0] + 2 <= 7


def test_several_references_are_pooled():
    X, y = counts(m=4)
    merged = np.where(y >= 2, 9, y)
    for method in "moderated_t", "wilcoxon", "region":
        pooled, one = (gpusel.select(X, a, method=method, reference=b) for a, b in ((y, [2, 3]), (merged, 9)))
        assert pooled.indices.tolist() == one.indices.tolist() and pooled.settings["reference"] == "2+3"
        assert_allclose(pooled.to_frame()["p_value"], one.to_frame()["p_value"])
    assert gpusel.select(X, np.r_[np.nan, y[1:]], reference=0).settings["reference"] == 0
    with pytest.raises(ValueError, match="leave at least one"):
        gpusel.select(X, y, reference=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="Did you mean 'control'"):
        gpusel.select(X, np.where(y, "treated", "control"), reference="contrl")


def test_a_mostly_confounded_batch_is_seen_through():
    batch = np.r_[np.arange(40) < 6, np.arange(40) >= 6].astype(int)  # 85% of each class is in its own batch.
    ignored, adjusted = [], []
    for seed in range(4):
        X, y = study(seed, 40, n_genes=4000, log2_effect=0.7, batch=batch)
        ignored.append(true_share(gpusel.select(X, y, k=50)))
        adjusted.append(true_share(gpusel.select(X, y, k=50, batch=batch)))
    assert np.mean(adjusted) >= 0.9 and np.mean(ignored) < 0.7


@pytest.mark.parametrize("method", ["moderated_t", "balanced_region", "wilcoxon", "t-test"])
def test_direction_and_fold_change_are_those_within_batches(method):
    """Simpson's paradox: class b is higher in each batch, and lower overall."""
    y, batch = np.repeat(["a", "b", "a", "b"], [3, 12, 12, 3]), np.repeat([0, 1], 15)
    X = np.random.default_rng(0).normal(0, 0.05, (30, 40))
    X[:, 7] += (y == "b") + 9 * batch
    row = gpusel.select(X, y, method=method, batch=batch, reference="a", direction="up").to_frame().iloc[0]
    assert (row["gene"], row["direction"]) == (7, "up") and row["mean_in_class"] < row["mean_in_rest"]
    assert row["log2_fold_change"] == pytest.approx(1, abs=0.1) and row["p_value"] < 0.001


@pytest.mark.parametrize("method", ["moderated_t", "balanced_region", "wilcoxon"])
def test_a_class_that_is_its_own_batch_is_an_error(method):
    X, y = counts()
    batch = np.where(y == 2, "march", np.where(np.arange(80) % 2, "may", "june"))
    with pytest.raises(ValueError, match=r"Class 2 is confounded.*'march'.*No analysis can separate"):
        gpusel.select(X, y, method=method, batch=batch)


def test_classes_are_compared_only_with_those_that_batches_link_them_to():
    X, y = counts(m=4)
    scores = gpusel.score(X, y, batch=y // 2)["moderated_t"]
    assert_allclose(scores[[0, 2]], -scores[[1, 3]], atol=1e-9)
    with pytest.raises(ValueError, match="Class 2 is confounded"):
        gpusel.score(X, y, batch=y // 2, reference=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"batch": [None] + ["a", "b", "b"] * 26 + ["a"]},
            "batch is missing for 1 of the samples, such as sample 0",
        ),
        ({"batch": np.linspace(0, 1, 80)}, "batch looks continuous"),
        ({"batch": [1, 2]}, "batch has 2 labels"),
        ({"covariates": np.r_[np.nan, np.ones(79)]}, "covariate 0 is missing"),
        ({"covariates": ["unknown", *range(79)]}, "is text with 80 values, such as 'unknown'"),
        ({"covariates": counts()[1] == 1}, "confounded with covariates"),
        (
            {"covariates": np.arange(80), "method": "wilcoxon"},
            "cannot adjust for covariates. These can: .*moderated_t",
        ),
    ],
)
def test_bad_designs_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        gpusel.select(*counts(), **options)


def test_named_columns_of_a_frame_are_not_genes():
    X, y = counts()
    batch, age = np.arange(80) % 2, np.linspace(20, 70, 80)
    frame = pd.DataFrame(X).add_prefix("g").assign(kind=y, donor=batch, age=age)
    named, given = (
        gpusel.score(frame, "kind", batch="donor", covariates=["age"]),
        gpusel.score(X, y, batch=batch, covariates=age),
    )
    assert_allclose(named["moderated_t"], given["moderated_t"])


def test_evaluate_keeps_pairs_on_one_side():
    rng = np.random.default_rng(0)
    pair, y = np.arange(30) // 2, np.arange(30) % 2
    X = rng.normal(size=(30, 200)) + 3 * rng.normal(size=(15, 200))[pair]
    found, expected = (
        gpusel.evaluate(X, y, batch=pair, **options).to_frame() for options in ({}, {"groups": pair})
    )
    pd.testing.assert_frame_equal(found, expected)
