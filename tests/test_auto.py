"""What `normalize="auto"` does to each kind of values, and the samples that it refuses."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpusel
from tests.containers import LAYOUTS, each
from tests.scale.stored import PLAIN
from tests.shared_data import shared

RNG = np.random.default_rng(0)
Y = np.arange(12) % 2
BULK = RNG.poisson(RNG.lognormal(4, 2.2, 800) * RNG.uniform(0.5, 2, (12, 1))).astype(float)
CELLS = RNG.poisson(RNG.lognormal(-2.5, 1.3, 800), (12, 800)).astype(float)
FILTERED = BULK[:, BULK.min(axis=0) >= 10]
PER_MILLION = BULK / BULK.sum(axis=1, keepdims=True) * 1e6


def with_value(X, value):
    X = X.copy()
    X[-1, -1] = value
    return X


NORMALISED = {
    "counts": BULK,
    "shallow cells": CELLS,
    "no zero left": FILTERED,
    "no zero, and genes of one level": RNG.poisson(np.full((12, 40), 50) * (1 + 2 * Y[:, None])).astype(
        float
    ),
    "blanks for zeros": np.where(BULK, BULK, np.nan),
    "cells with blanks for zeros": np.where(CELLS, CELLS, np.nan),
    "one fraction": with_value(BULK, 0.5),
    "cells with one fraction": with_value(CELLS, 0.5),
    "estimated counts": BULK * np.where(np.arange(800) % 3, RNG.uniform(0.9, 1, BULK.shape), 1),
    "filtered estimated counts": FILTERED * RNG.uniform(0.9, 1, FILTERED.shape),
    "CPM": PER_MILLION,
    "filtered CPM": PER_MILLION[:, BULK.min(axis=0) >= 100],
    "cells per 10,000": CELLS / CELLS.sum(axis=1, keepdims=True) * 1e4,
}
UNCHANGED = {
    "log2": np.log2(BULK + 1),
    "log1p of cells": np.log1p(CELLS),
    "log2 of cells, mostly whole": np.log2(CELLS + 1),
    "one negative": with_value(BULK, -1),
    "shares": PER_MILLION / 1e6,
    "methylation in percent": 100 * RNG.beta(0.3, 0.3, (12, 800)).round(3),
    "flags": (CELLS > 0) * 1.0,
    "genotypes": np.minimum(CELLS, 2),
    "one gene": BULK[:, [np.argmax((BULK == 0).any(axis=0) & (BULK > 2).any(axis=0))]],
}


@pytest.mark.parametrize("name", [*NORMALISED, *UNCHANGED])
def test_the_answer_does_not_depend_on_the_container(name, tmp_path):
    X, expected = (NORMALISED | UNCHANGED)[name], "log" if name in NORMALISED else None
    given = [
        X,
        np.asfortranarray(X[::-1]),
        sparse.csr_array(X),
        sparse.csc_array(X),
        PLAIN["npy"](X, tmp_path),
    ]
    if dask := pytest.importorskip("dask.array"):
        given.append(dask.from_array(X, chunks=(5, 500)))
    for held in given:
        settings = gpusel.select(held, Y, missing="mean", memory_limit="300kB", backend="numpy").settings
        assert settings["normalize"] == expected, type(held)


PAPERS_SETS = [
    *("alon", "gravier", "khan", "pomeroy", "shipp", "west", "srbct", "mll", "nci60"),
    *(f"dim{size:03}" for size in (32, 64, 128, 256, 512, 1024)),
    *(f"gems_{name}" for name in ("9_Tumors", "11_Tumors", "Brain_Tumor1", "Leukemia1", "SRBCT")),
]


@pytest.mark.parametrize("name", PAPERS_SETS)
def test_the_papers_sets_stay_as_they_are(name):
    assert (
        gpusel.prepare(np.load(shared(f"data/{name}.npz"))["X"], backend="numpy").settings["normalize"]
        is None
    )


@pytest.mark.parametrize("least", [0, 1e-300, 10])
@pytest.mark.parametrize(
    ("name", "separator"),
    [
        ("formats/Mov10_normalized_counts.txt", "\t"),
        ("formats/counts.rpkm", ","),
        ("data/airway_counts.csv.gz", ","),
    ],
)
def test_real_abundances_are_normalised_however_they_are_filtered(name, separator, least):
    X = pd.read_csv(shared(name), sep=separator, index_col=0).to_numpy().T
    assert gpusel.prepare(X[:, X.min(axis=0) >= least], backend="numpy").settings["normalize"] == "log"


@each(LAYOUTS)
@pytest.mark.parametrize("fraction", [False, True])
def test_depth_does_not_pick_the_genes(backend, container, fraction):
    rng = np.random.default_rng(0)
    y, means = np.arange(40) % 2, np.r_[np.full(20, 40), rng.lognormal(3, 1.5, 280)]
    X = rng.poisson(means * np.where(y, 3, 1)[:, None] * np.where(np.outer(1 - y, np.arange(300) < 20), 3, 1))
    X = with_value(X.astype(np.float32), 0.5) if fraction else X.astype(np.float32)
    picked = gpusel.select(container(X), y, method="balanced_region", k=20, backend=backend)
    assert sorted(picked.indices) == list(range(20)) and "normalised" in repr(picked)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("base", [2, np.e])
def test_an_unlogged_sample_among_log_ratios_is_named(container, base):
    data = gpusel.example("srbct")
    for row in range(0, 83, 9):
        X = data.X.copy()
        X[row] = base ** X[row]
        with pytest.raises(ValueError, match=f"sample {row} looks unlogged.*normalize=None"):
            gpusel.select(container(X), data.y)
    assert len(gpusel.select(container(X), data.y, normalize=None)) == 40


@pytest.mark.parametrize(
    "unlogged", [BULK, PER_MILLION, FILTERED + 0.3], ids=["counts", "CPM", "intensities"]
)
def test_mixed_scales_are_refused_either_way(unlogged):
    logs = np.log2(unlogged + 1)
    for rows, message in ([4], "sample 4 looks unlogged"), ([2, 3, 9], "sample 2 and 2 more look unlogged"):
        with pytest.raises(ValueError, match=message):
            gpusel.select(np.where(np.isin(np.arange(12), rows)[:, None], unlogged, logs), Y)
    with pytest.raises(ValueError, match="sample 4 looks logged"):
        gpusel.select(np.where(np.arange(12)[:, None] == 4, logs, unlogged), Y)


def test_cells_that_differ_in_depth_are_not_refused():
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.lognormal(-1, 2, 500) * np.r_[0, rng.lognormal(0, 1.5, 299)][:, None]).astype(float)
    logs = np.log1p(X / np.maximum(X.sum(axis=1, keepdims=True), 1) * 1e4)
    scaled = (logs - logs.mean(axis=0)) / np.maximum(logs.std(axis=0), 1e-9)
    for values in X, X * rng.uniform(0.7, 1, X.shape), np.log1p(X), logs, scaled:
        assert len(gpusel.select(values, np.arange(300) % 2)) == 20
        assert len(gpusel.select(values[:8], np.arange(8) % 2)) == 20


def test_a_z_scored_signature_is_not_refused():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 60)) + 6 * (np.arange(100) < 8)[:, None]
    assert len(gpusel.select((X - X.mean(axis=0)) / X.std(axis=0), np.arange(100) < 8)) == 20


def test_blanks_for_zeros_give_the_genes_of_the_zeros():
    X = BULK.copy()
    X[:, 0] = 500 * Y
    blank, whole = gpusel.select(np.where(X, X, np.nan), Y, missing="mean"), gpusel.select(X, Y)
    pd.testing.assert_frame_equal(blank.to_frame(), whole.to_frame())
    assert 0 in blank.indices and blank.settings["filled_with"] == "zero"


def test_ages_are_not_classes():
    rng = np.random.default_rng(0)
    for n in 80, 600:
        with pytest.raises(ValueError, match="looks continuous"):
            gpusel.select(rng.normal(size=(n, 5)), rng.integers(30, 80, n))
    assert len(gpusel.select(rng.normal(size=(80, 5)), rng.integers(30, 80, 80).astype(str))) == 5
    assert len(gpusel.select(rng.normal(size=(80, 5)), np.r_[np.arange(30), rng.integers(0, 30, 50)])) == 5
