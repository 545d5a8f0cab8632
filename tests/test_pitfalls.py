"""Values and settings that have broken other gene selection tools."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpusel
import gpusel_kernels
from tests.containers import LAYOUTS, awkward, each
from tests.reference import NINE, assert_same, assert_scores
from tests.shared_data import shared


@each(LAYOUTS)
def test_a_large_mean_does_not_cancel(backend, container):
    for X in np.float32([[10000, 10001, 10002, 10003]]).T, np.arange(4.0)[:, None] + 1e15:
        scores = gpusel.score(container(X), list("aabb"), methods="all", backend=backend)
        assert scores["pearson"][1, 0] == pytest.approx(0.894427, abs=1e-6)
        assert scores["signal_to_noise"][1, 0] == pytest.approx(2)


@each(LAYOUTS)
@pytest.mark.parametrize("normalize", [None, "log"])
def test_nan_and_infinity_are_located(backend, container, normalize):
    options = {"backend": backend, "normalize": normalize}
    with pytest.raises(ValueError, match=r"NaN at gene 1, sample 1.*missing="):
        gpusel.select(container(np.array([[1, 2, 3, 4], [1, np.nan, 2, 3]]).T), list("aabb"), **options)
    for bad in np.inf, -np.inf:
        with pytest.raises(ValueError, match="infinity at gene 1, sample 2"):
            X = np.array([[1, 2, 3, 4], [np.nan, 0, bad, 3]]).T
            gpusel.select(container(X), list("aabb"), missing="mean", **options)


def test_errors_use_names():
    frame = pd.DataFrame({"TP53": [1, np.nan, 2, 3]}, index=list("wxyz"))
    with pytest.raises(ValueError, match=r"gene 'TP53' \(column 0\), sample 'x' \(row 1\)"):
        gpusel.select(frame, list("aabb"))


@each(LAYOUTS)
def test_nothing_but_zeros(backend, container):
    X, y = np.zeros((5, 3)), list("aabbc")
    scores = gpusel.score(container(X), y, methods="all", backend=backend)
    assert_scores(scores, X, y)
    assert scores.select().indices.tolist() == [0, 1, 2]


def test_no_gene_beats_a_perfect_marker(backend):
    X, y = awkward()
    X[:, 0] = y == 1
    scores = gpusel.score(X, y, methods=[*NINE, "t-test", "wilcoxon", "cosg"], backend=backend)
    for method, values in scores.items():
        assert np.isfinite(values).all()
        assert values[1, 0] == values[1].max(), method


def test_ties_do_not_depend_on_column_order(backend):
    data = gpusel.read(
        shared("formats/Mov10_normalized_counts.txt"), labels=shared("formats/Mov10_full_meta.txt")
    )
    forward = gpusel.select(data, data.y, backend=backend).genes
    backward = data.genes[::-1][gpusel.select(data.X[:, ::-1], data.y, backend=backend).indices]
    assert "MOV10" in forward
    assert forward.tolist() == backward.tolist()


def test_identical_genes_give_the_lowest_columns(backend):
    X = np.tile([[1.0], [2], [5], [7]], 50)
    for method in NINE:
        assert gpusel.select(X, list("aabb"), method=method, k=3, backend=backend).indices.tolist() == [
            0,
            1,
            2,
        ]


@each(LAYOUTS)
def test_float64_ranks_keep_every_bit(backend, container):
    rng = np.random.default_rng(0)
    steps = rng.integers(0, 200, (300, 4)) * np.finfo(float).eps
    X, y = np.c_[1 + steps, -1 - steps, rng.choice([-1, 0, 1], (300, 4)) * (1 + steps)], np.arange(300) % 3
    X[:4, -1] = [5e-324, -5e-324, -0.0, 1e-323]
    assert_scores(gpusel.score(container(X), y, methods="spearman", backend=backend), X, y)


@pytest.mark.parametrize("n", [50, 300, 3000])
def test_ranks_of_values_that_bunch_far_from_an_outlier(backend, n):
    X = (1 + np.random.default_rng(0).integers(0, n, (n, 3)) * 2.0**-23).astype(np.float32)
    X[7], y = [-3e38, 3e38, 0], np.arange(n) % 3
    assert_scores(gpusel.score(X, y, methods="spearman", backend=backend), X, y)


@each(LAYOUTS)
def test_float32_subnormals_are_not_zero(backend, container):
    X, y = awkward()
    X[:, 0] = np.arange(len(X)) % 7 * 1e-44
    X[:, 1] = np.resize([-1, 1, -1e-42, 1e-42, 0], len(X))
    assert_scores(gpusel.score(container(X), y, methods="all", backend=backend), X, y)


@each(LAYOUTS)
def test_genes_whose_squares_underflow(backend, container):
    X, y = awkward(dtype=np.float64)
    X[:, 0] = np.arange(len(X)) % 11
    tiny = X * np.r_[2.0**-1074, 2.0**-700, 1, 2.0**-505, 1, 1, 2.0**-600, np.ones(30)]
    assert_scores(gpusel.score(container(tiny), y, methods="all", backend=backend), X, y)
    ours, expected = (gpusel.score(values, backend=backend)["pca_loading"] for values in (container(tiny), X))
    np.testing.assert_allclose(ours, expected, atol=1e-9)


@each(LAYOUTS)
def test_large_classes_do_not_overflow(backend, container):
    y = np.arange(200_000) % 2
    X = np.c_[y, np.arange(200_000) % 6].astype(np.float32)
    assert_scores(gpusel.score(container(X), y, methods="all", normalize=None, backend=backend), X, y)


@pytest.mark.parametrize("name", ["numpy", "cpu"])
def test_offsets_past_2_to_the_31(name):
    """Untouched pages cost nothing, so only the labelled rows take memory."""
    X = np.zeros((2**15 + 8, 2**16), dtype=np.uint8)
    y = np.full(len(X), np.nan)
    X[-6:], y[-6:] = np.random.default_rng(0).integers(0, 9, (6, 2**16)), np.arange(6) % 2
    assert_same(*(gpusel.score(*data, methods="all", backend=name) for data in [(X, y), (X[-6:], y[-6:])]))


@each(LAYOUTS)
@pytest.mark.parametrize("normalize", [None, "log"])
def test_any_block_size_gives_the_same_genes(backend, container, normalize):
    X, y = awkward(1500, 24, 3)
    X = np.abs(X) if normalize else X
    options = {"methods": "all", "normalize": normalize}
    small = gpusel.score(container(X), y, backend=backend, memory_limit="150kB", n_threads=3, **options)
    assert_same(small, gpusel.score(X, y, backend="numpy", **options))


def test_a_repeated_run_is_identical(backend):
    X, y = awkward(3000, 200, dtype=np.float64)
    for container in LAYOUTS.values():
        first, second = (gpusel.score(container(X), y, methods="all", backend=backend) for _ in range(2))
        assert all(np.array_equal(first[method], second[method]) for method in first)


def test_what_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"needs 40\.6 MB of memory, and memory_limit allows 10\.0 MB"):
        gpusel.select(np.eye(100, 20_000), np.arange(100), memory_limit="10MB")


def _picks(backend):
    return gpusel.select(*awkward(600, 700), backend=backend, n_threads=3).indices.tolist()


def test_calls_from_several_threads(backend):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(_picks, [backend] * 8)) == [_picks("numpy")] * 8


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_call_after_fork():
    expected = _picks("cpu")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_picks, ["cpu"]).get(120) == expected


def run_python(code, path, **environment):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path)), **environment}
    done = subprocess.run([sys.executable, "-P", "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_an_install_with_nowhere_to_cache(tmp_path):
    """A file stands where each cache folder would go, which stops even root."""
    for package in gpusel, gpusel_kernels:
        folder = Path(package.__file__).parent
        shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = tmp_path / "gpusel_kernels/cpu/__pycache__"
    blocked.touch()
    code = (
        "import gpusel as g; print(*g.select([[1., 0], [1, 5]], [0, 1], backend='cpu').indices, g.__file__)"
    )
    found = run_python(code, [tmp_path], HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="")
    assert found == ["1", "0", str(tmp_path / "gpusel/__init__.py")]


def test_import_and_a_small_job_load_nothing_heavy():
    code = (
        "import sys, gpusel; data = gpusel.example('srbct'); print(gpusel.select(data, data.y).backend,"
        "*{'numba', 'sklearn', 'cupy'} & set(sys.modules))"
    )
    assert run_python(code, [Path(module.__file__).parents[1] for module in (gpusel, gpusel_kernels)]) == [
        "numpy"
    ]


def test_perfect_markers_tie_under_euclidean_and_go_by_their_gap(backend):
    y = np.array([0, 1, 0, 0, 1, 1])
    X = y[:, None] * np.log(np.arange(2, 42))
    scores = gpusel.score(X, y, methods="euclidean", backend=backend)
    assert not scores["euclidean"][1].any()
    assert scores.select(k=40).indices.tolist() == list(range(39, -1, -1))
