"""Any backend, container, dtype, block size, thread count and mix of options gives what the definitions give."""

from typing import NamedTuple

import numpy as np
import pytest

import gpusel
from tests import reference
from tests.containers import DEVICE, HOST
from tests.scale.stored import PLAIN, group

IN_MEMORY = {name: convert for name, convert in HOST.items() if name != "polars"}  # it is optional
ON_DISK = {"stored npy": PLAIN["npy"], "stored csr": group("csr"), "stored csc": group("csc")}
# Short lists, as each dtype and number of regions has kernels of its own to compile.
DTYPES = {
    "numpy": ["f2", "f4", "f8", "i1", "u2", "i8"],
    "cpu": ["f4", "f8", "i8"],
    "cuda": ["f4", "f8"],
}
N_REGIONS = {"numpy": [2, 3, 5, 7, 64], "cpu": [2, 5, 6], "cuda": [5]}
CASES = {"numpy": 120, "cpu": 120, "cuda": 40}


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    """NaN marks a sample without a label."""
    options: dict


def draw(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_case(rng, backend, dtype):
    """Tall enough, at times, that a small memory_limit cuts it into several blocks."""
    n, p = draw(rng, [(4, 19), (9, 1), (9, 19), (70, 3), (70, 19), (900, 24), (900, 24), (1500, 19)])
    m = draw(rng, [2, 3, 4])
    y = rng.permutation(np.r_[np.arange(m), rng.integers(0, m, n - m)]).astype(float)
    normalize = draw(rng, [None, None, "log"])
    X = rng.gamma(2, 2, (n, p)) + 3 * (y[:, None] == np.arange(p) % (2 * m))
    X[:, ::2] = np.round(X[:, ::2])
    if normalize is None and dtype.kind != "u":
        X -= rng.integers(0, 9, p)
    X *= rng.random((n, p)) < rng.choice([0, 0.2, 0.7, 1, 1], p)
    X[:, -1] = X[:, 0]
    X = X.astype(dtype)
    missing = draw(rng, ["raise", "mean", "drop"]) if dtype.kind == "f" else "raise"
    if missing != "raise":
        X[rng.random((n, p)) < rng.choice([0, 0, 0, 0.3, 1], p)] = np.nan
    if n > 4 * m:
        y[np.setdiff1d(np.flatnonzero(rng.random(n) < 0.1), np.unique(y, return_index=True)[1])] = np.nan
    options = {
        "n_regions": draw(rng, N_REGIONS[backend]),
        "normalize": normalize,
        "target_sum": normalize and draw(rng, [None, 1e4]),
        "missing": missing,
        "mask": draw(rng, [None, rng.random(p) < 0.8]),
        "min_samples": draw(rng, [0, 0, 2, n // 3]),
        "memory_limit": draw(rng, [None, "120kB", "120kB", "300kB"]),
        "n_threads": draw(rng, [1, 2, 5]),
    }
    return Case(X, y, options)


def prepared(case):
    """The labelled samples' values as they are scored, their labels, and the genes that may be picked."""
    labelled, options = ~np.isnan(case.y), case.options
    X = case.X[labelled].astype(float)
    holes = np.isnan(X)
    if options["normalize"] and np.nansum(X):
        X = reference.log_normalized(X, options["target_sum"])
    dropped = holes.any(axis=0) & (options["missing"] == "drop")
    X[:, dropped | holes.all(axis=0)] = 0
    X = np.where(np.isnan(X), np.clip(np.nanmean(X, axis=0), np.nanmin(X, axis=0), np.nanmax(X, axis=0)), X)
    allowed = ~dropped & (np.count_nonzero(X, axis=0) >= options["min_samples"])
    return X, case.y[labelled], allowed if options["mask"] is None else allowed & options["mask"]


@pytest.mark.parametrize("batch", range(4))
def test_scores_and_picks_follow_the_definitions(backend, batch, tmp_path):
    for seed in range(batch, CASES[backend], 4):
        check(seed, backend, tmp_path)


def check(seed, backend, folder):
    rng = np.random.default_rng([seed, len(backend)])
    dtype = np.dtype(draw(rng, DTYPES[backend]))
    names = [*IN_MEMORY, *ON_DISK, *(DEVICE if backend == "cuda" else ())]
    name = draw(rng, ["C", "F", "pandas", "stored npy"] if dtype == "f2" else names)  # SciPy has no float16
    case = draw_case(rng, backend, dtype)
    methods = rng.choice(reference.NINE, draw(rng, [1, 3]), replace=False).tolist()
    print(f"seed {seed}: {name} {dtype} {case.X.shape} {methods} {case.options}")  # shown on failure

    before = case.X.tobytes()
    (folder := folder / str(seed)).mkdir()
    given = ON_DISK[name](case.X, folder) if name in ON_DISK else (IN_MEMORY | DEVICE)[name](case.X)
    scores = gpusel.score(given, case.y, methods=methods, backend=backend, **case.options)
    assert case.X.tobytes() == before

    X, y, allowed = prepared(case)
    if case.options["normalize"]:  # A gene that is a fixed share of every total varies only by rounding.
        X = np.where(np.ptp(X, axis=0) < 1e-13, X[0], X)
    reference.assert_scores(scores, X, y, case.options["n_regions"])
    if not allowed.any():
        with pytest.raises(ValueError, match="No gene is left"):
            scores.select()
        return
    for method in methods:
        k, direction = int(rng.integers(1, allowed.sum() + 1)), draw(rng, ["both", "up", "down"])
        lists = reference.scores(X, y, method, case.options["n_regions"])
        expected = reference.picks(X, y, lists, k, direction, allowed)
        assert scores.select(method, k, direction).indices.tolist() == expected, (method, k, direction)
