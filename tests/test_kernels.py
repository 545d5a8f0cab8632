"""The jobs that call the kernels, against plain NumPy, for every layout and backend."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gpusel.engine.backends import Backend
from gpusel.engine.job import Job, Output, Tile, Window, merge
from gpusel.engine.steps import LogNormalize
from gpusel.engine.task import Task
from gpusel.statistics.jobs import CountJob, MomentsJob, SampleTotalsJob, TallyJob
from gpusel_kernels.arrays import to_host
from gpusel_kernels.blocks import Sparse, densify, joined, map_arrays, take_samples
from gpusel_kernels.groups import Groups
from tests.containers import awkward


def _sparse(matrix):
    """Every value is stored in the first rows, so that some zeros are stored and some are not."""

    def convert(X):
        kept = (X != 0) | (np.arange(len(X)) < 3)[:, None]
        found = matrix((X[kept], np.nonzero(kept)), shape=X.shape)
        return Sparse(found.data, found.indices, found.indptr, X.shape, found.format == "csc")

    return convert


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "strided F": lambda X: np.asfortranarray(np.repeat(X, 2, axis=0))[::2],
    "csr": _sparse(sparse.csr_array),
    "csc": _sparse(sparse.csc_array),
}
SHAPES = {"small": (61, 37, 4), "wide": (70, 2101, 5), "tall": (6000, 35, 40)}
"""Samples, genes and classes. The larger two are shared among threads, by gene and by sample."""


@pytest.fixture(params=LAYOUTS)
def run(request, backend):
    """Run a job over X, cut into tiles at these rows, and return its totals on the host."""
    chosen = Backend(backend, 3, devices=(0,)) if backend == "cuda" else Backend(backend, 3)

    def run(job, X, *steps, cuts=()):
        bounds, partials = [0, *cuts, len(X)], []
        for rows in map(slice, bounds, bounds[1:]):
            block = map_arrays(LAYOUTS[request.param](X[rows]), chosen.xp.asarray)
            window = Window(rows, slice(0, X.shape[1]))
            partials.append(Task(job, chosen, steps).run([Tile(block, window)], window))
        return {name: to_host(total) for name, total in merge(job, partials).totals.items()}

    run.on_host = backend != "cuda"
    return run


def labelled(shape):
    X, y = awkward(*SHAPES[shape])
    return X, Groups(np.where(np.arange(len(y)) % 7 == 1, -1, y).astype(np.int32), SHAPES[shape][2] + 1)


def raw_counts(shape):
    """Mostly small whole numbers, with some that no table of logarithms holds."""
    X, groups = labelled(shape)
    rng = np.random.default_rng(1)
    X = np.where(rng.random(X.shape) < 0.9, np.floor(np.abs(X)), np.abs(X) * 30).astype(np.float32)
    X[1] = -5  # This sample is left out.
    scale = rng.uniform(0.1, 9, len(X))
    with np.errstate(invalid="ignore"):
        return X, groups, LogNormalize(scale), np.log1p(X * scale[:, None])


def by_class(values, groups):
    return np.stack([values[groups.codes == code].sum(axis=0) for code in range(groups.n_classes)])


def assert_moments(found, X, groups, rtol=0):
    X = X.astype(np.float64)
    np.testing.assert_allclose(found["low"], np.fmin.reduce(X[groups.rows]), rtol=rtol)
    np.testing.assert_allclose(found["high"], np.fmax.reduce(X[groups.rows]), rtol=rtol)
    np.testing.assert_array_equal(found["missing"], np.isnan(X[groups.rows]).sum(axis=0))
    assert not found["flushed"].any()
    whole, deltas = found["missing"] == 0, X - found["origin"]
    np.testing.assert_array_equal(found["nonzero"][:, whole], by_class(X != 0, groups)[:, whole])
    expected = np.stack([by_class(deltas, groups), by_class(deltas**2, groups)])
    np.testing.assert_allclose(found["sums"][..., whole], expected[..., whole], rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_moments(run, shape):
    X, groups = labelled(shape)
    X[[0, 1, 30], 10], X[:, 12], X[1, 14] = np.nan, np.nan, np.inf
    found = run(MomentsJob(groups), X)
    assert (found["low"][12], found["high"][12]) == (np.inf, -np.inf)
    found["low"][12] = found["high"][12] = np.nan
    assert_moments(found, X, groups)


@pytest.mark.parametrize("shape", SHAPES)
def test_batch_sums_merge_across_tiles_with_different_origins(run, shape):
    X, groups = labelled(shape)
    batches = Groups((np.arange(len(X)) * 7 % 11 // 4).astype(np.int32), 3)
    found = run(MomentsJob(groups, batches), X, cuts=(1, 2, 20))
    assert_moments(found, X, groups)
    expected = by_class(X - found["origin"], batches.only(groups.rows))
    np.testing.assert_allclose(found["batch_sums"], expected, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize(("shape", "n_edges"), [("small", 1), ("small", 9), ("wide", 4), ("tall", 4)])
def test_counts(run, shape, n_edges):
    X, groups = labelled(shape)
    edges = X[np.arange(n_edges) * 3].astype(np.float64)
    edges[::2] = np.nextafter(edges[::2], np.inf)
    expected = [by_class(edge <= X, groups) for edge in edges]
    np.testing.assert_array_equal(run(CountJob(groups, edges), X)["above"], expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_sample_totals(run, shape):
    X, _ = labelled(shape)
    X[3, ::4], X[4], X[5], X[6], X[7] = np.nan, 0, np.abs(X[5]) + 1, -np.abs(X[6]) - 1, 1e-42
    found, known = run(SampleTotalsJob(), X), np.nan_to_num(X).astype(np.float64)
    np.testing.assert_allclose(found["total"], known.sum(axis=1), rtol=1e-12)
    np.testing.assert_array_equal(found["low"], np.nanmin(X, axis=1))
    np.testing.assert_array_equal(found["high"], np.nanmax(X, axis=1))
    np.testing.assert_array_equal(found["nonzero"], (known != 0).sum(axis=1))
    np.testing.assert_array_equal(found["fractional"], (known % 1 != 0).sum(axis=1))


@pytest.mark.parametrize("shape", SHAPES)
def test_kernels_normalise_as_numpy_does(run, shape):
    """On the host to the last bit: the edges here are values, and their nearest neighbours."""
    X, groups, step, logs = raw_counts(shape)
    assert_moments(run(MomentsJob(groups), X, step), logs, groups, rtol=0 if run.on_host else 1e-15)
    edges = logs[[0, 5]] * (1 if run.on_host else 1 - 1e-12)
    edges = np.concatenate([edges, np.nextafter(edges, np.inf)])
    expected = [by_class(logs >= edge, groups) for edge in edges]
    np.testing.assert_array_equal(run(CountJob(groups, edges), X, step, cuts=(9,))["above"], expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_other_jobs_get_the_same_normalised_values(run, shape):
    X, _, step, logs = raw_counts(shape)

    class Copy(Job):
        def outputs(self):
            return {"values": Output((len(X),))}

        def add(self, tile, out, backend):
            out["values"][tile.window.rows] = densify(tile.block)

    np.testing.assert_array_equal(run(Copy(), X, step, cuts=(9,))["values"], logs)


def test_sums_about_a_given_shift_do_not_cancel(run):
    X = np.array([[1e8, 0], [1e8 + 8, 2], [1e8 + 16, 0], [1e8 + 24, 3]], dtype=np.float32)
    job = TallyJob(Groups(np.array([0, 0, 1, 1], dtype=np.int32), 2), np.array([1e8, 0]), 2)
    np.testing.assert_array_equal(run(job, X)["sums"], [[[8, 2], [40, 3]], [[64, 4], [832, 9]]])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float64])
@pytest.mark.parametrize("run", ["C", "csr"], indirect=True)
def test_other_types(run, dtype):
    X, groups = labelled("small")
    X = (np.abs(X).clip(0, 200).astype(np.int64) * (1 if dtype == np.uint8 else 2**30 + 1)).astype(dtype)
    found = run(MomentsJob(groups), X)
    np.testing.assert_array_equal(found["high"], X[groups.rows].max(axis=0))
    np.testing.assert_allclose(found["sums"][0], by_class(X - found["origin"], groups), rtol=1e-12)
    np.testing.assert_array_equal(run(SampleTotalsJob(), X)["total"], X.sum(axis=1))
    scale = np.linspace(1, 2, len(X))
    found = run(MomentsJob(groups), X, LogNormalize(scale))
    assert_moments(found, np.log1p(X * scale[:, None]), groups, rtol=0 if run.on_host else 1e-15)


@settings(max_examples=15)
@given(
    shape=st.tuples(st.sampled_from([1, 2, 17, 300]), st.sampled_from([1, 16, 33, 260])),
    density=st.sampled_from([0, 0.05, 1]),
    n_classes=st.sampled_from([1, 3, 150]),
    normalizes=st.booleans(),
)
def test_any_shape(run, shape, density, n_classes, normalizes):
    rng = np.random.default_rng(0)
    X = (rng.geometric(0.3, shape) * (rng.random(shape) < density)).astype(np.float32)
    groups = Groups(np.append(0, rng.integers(-1, n_classes, len(X) - 1)).astype(np.int32), n_classes)
    np.testing.assert_array_equal(run(SampleTotalsJob(), X)["total"], X.sum(axis=1))
    scale = rng.uniform(1, 2, len(X))
    steps, values = ([LogNormalize(scale)], np.log1p(X * scale[:, None])) if normalizes else ([], X)
    assert_moments(run(MomentsJob(groups), X, *steps), values, groups, rtol=1e-15)
    edges = rng.uniform(-1, 3, (2, shape[1]))
    expected = [by_class(values >= edge, groups) for edge in edges]
    np.testing.assert_array_equal(run(CountJob(groups, edges), X, *steps)["above"], expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(rows=st.sets(st.integers(0, 11), min_size=1))
def test_samples_are_taken_and_joined_in_any_layout(layout, rows):
    X, rows = awkward(12, 9)[0], np.array(sorted(rows))
    block = LAYOUTS[layout](X)
    np.testing.assert_array_equal(densify(take_samples(block, rows)), X[rows])
    axis = int(layout == "csc")
    np.testing.assert_array_equal(densify(joined([block, block], axis)), np.concatenate([X, X], axis))
