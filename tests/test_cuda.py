"""What only the CUDA path has: compiled kernels, transfers, device memory and several devices."""

import importlib
import inspect
import re
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gpusel
import gpusel_kernels
from gpusel.engine.backends import Resources
from gpusel.engine.sources.memory import SparseSource
from gpusel.engine.steps import LogNormalize
from gpusel.engine.view import Matrix, open_view
from gpusel.inputs.matrix import as_source
from gpusel.statistics.jobs import CountJob, MomentsJob, SampleTotalsJob
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.groups import Groups
from tests import emulator
from tests.containers import DEVICE, HOST, LAYOUTS, awkward, counts, each
from tests.reference import assert_same, assert_scores
from tests.test_ranks import ranked


def all_scores(X, y, **options):
    return gpusel.score(X, y, methods="all", **options)


def declared_kernels():
    sources = "".join(path.read_text() for path in Path(gpusel_kernels.__file__).parent.glob("cuda/*.py"))
    return set(re.findall(r"@rawkernel\(\)\s+def (\w+)", sources))


def run_layouts(dtype, n_regions=5, normalize=None):
    X, y = counts(3000, 130)
    y = np.where(np.arange(3000) % 7, y, np.nan)
    options = {"n_regions": n_regions, "normalize": normalize}
    expected = all_scores(X, y, backend="numpy", **options)
    for container in LAYOUTS.values():
        assert_same(all_scores(container(X.astype(dtype)), y, backend="cuda", **options), expected)


def run_cuts():
    X, y = counts(1000, 130)
    options = {"methods": "spearman", "normalize": "log"}
    ours = gpusel.score(DEVICE["cupy csr"](X), y, memory_limit="12MB", **options)
    assert_same(ours, gpusel.score(X, y, backend="numpy", **options))


def run_ranks_against_a_reference():
    X, y = counts(1000, 130)
    groups = Groups(np.unique(y, return_inverse=True)[1].astype(np.int32), len(set(y)))
    np.testing.assert_equal(ranked(X, groups, "cuda", 1), ranked(X, groups, "numpy", 1))


def run_pairs():
    X, y = counts(300, 40)
    ours, expected = (gpusel.pairwise(X, y, backend=backend).to_frame(0) for backend in ("cuda", "numpy"))
    np.testing.assert_allclose(ours["auc_mean"].sort_index(), expected["auc_mean"].sort_index())


def run_products():
    import cupy

    from gpusel_kernels.cuda import multiply

    X = LAYOUTS["csr"](counts(900, 130)[0])
    block = Sparse(*map(cupy.asarray, (X.data, X.indices, X.indptr)), X.shape, by_gene=False)
    for ours, theirs in (block, X), (block.T, X.T):
        vectors, out = np.random.default_rng(0).random((ours.shape[1], 16)), cupy.zeros((ours.shape[0], 16))
        multiply(ours, cupy.asarray(vectors), out, 1)
        np.testing.assert_allclose(out.get(), theirs @ vectors)


# Between them these launch every kernel. They avoid cuSOLVER and many small blocks, to be quick to sanitize.
RUNS = {
    "float32": partial(run_layouts, np.float32),
    "float64": partial(run_layouts, np.float64, 64),
    "int32": partial(run_layouts, np.int32),
    "normalising": partial(run_layouts, np.float32, normalize="log"),
    "cuts": run_cuts,
    "reference": run_ranks_against_a_reference,
    "pairs": run_pairs,
    "products": run_products,
}


@pytest.mark.parametrize("name", RUNS)
def test_every_kernel(gpu, name):
    """This is what `.ci/gpu` runs under compute-sanitizer, which needs allocations of the exact size."""
    import cupy

    with cupy.cuda.using_allocator(None) if emulator.unavailable() else nullcontext():
        RUNS[name]()


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_kernel_compiles_without_spills(emulated, architecture):
    for run in RUNS.values():
        run()
    assert {kernel.name for kernel in emulated.specialisations} == declared_kernels()
    for kernel in emulated.specialisations:
        report = emulator.compile_report(kernel, architecture)
        assert (report.spills, report.stack_frame) == (0, 0), kernel


def test_a_planted_bug_is_caught(emulated, monkeypatch, tmp_path):
    source = inspect.getsource(importlib.import_module("gpusel_kernels.cuda.count"))
    assert "value >= limits[" in source
    (tmp_path / "planted.py").write_text(source.replace("value >= limits[", "value > limits["))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("gpusel_kernels.cuda.count", importlib.import_module("planted").count)
    X, y = counts()
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_scores(all_scores(X, y, backend="cuda"), X, y)


def test_normalised_ranks_do_not_depend_on_the_last_bit_of_the_gpus_logarithm(emulated, monkeypatch):
    import cupy

    importlib.import_module("gpusel_kernels.cuda")  # The kernels take CuPy's own log1p as they are imported.
    exact = cupy.log1p
    monkeypatch.setattr(cupy, "log1p", lambda x, out=None: cupy.subtract(exact(x) + 8, 8, out=out))
    X, y = counts(3000, 20)
    ours, expected = (
        gpusel.score(X, y, methods="spearman", normalize="log", backend=b) for b in ("cuda", "numpy")
    )
    np.testing.assert_array_equal(ours["spearman"], expected["spearman"])


def test_auto_starts_cuda_only_for_large_heavy_jobs(gpu, monkeypatch):
    from gpusel.engine.backends import choose_backend

    monkeypatch.delitem(sys.modules, "gpusel_kernels.cuda", raising=False)
    jobs = [(10**10, 1), (10**10, 15), (10**8, 15)]
    assert [choose_backend(Resources(n_threads=16), values=n, effort=e).name for n, e in jobs] == [
        "cpu",
        "cuda",
        "cpu",
    ]


def test_cuda_without_a_device_says_what_to_install(emulated):
    emulated.device_count = 0
    with pytest.raises(ValueError, match=r"no working NVIDIA GPU.*Install"):
        gpusel.select(*awkward(), backend="cuda")


def test_only_shortlists_leave_the_device(emulated):
    X, y = awkward(200, 20_000, 16)
    on_device = DEVICE["cupy C"](X)
    emulated.reset_counters()
    gpusel.select(on_device, y, method="balanced_region")
    assert emulated.downloaded_bytes < 16 * 20_000 * 8 / 2
    assert emulated.synchronisations <= 8


@each(LAYOUTS)
@pytest.mark.parametrize("normalizes", [False, True])
def test_a_pass_reads_the_matrix_once_and_never_waits(emulated, container, normalizes):
    X, y = counts(3000, 130)
    view = open_view(Matrix(as_source(container(X))), Resources(backend="cuda"))
    view.reduce(SampleTotalsJob())  # This uploads X.
    view = view.then(LogNormalize(np.ones(len(X)))) if normalizes else view
    groups = Groups(y.astype(np.int32), 3)
    for job, uploads in (MomentsJob(groups), 3), (CountJob(groups, np.ones((4, 130))), 1):
        emulated.reset_counters()
        held = emulated.peak_memory
        view.reduce(job)
        launched = [kernel.name for kernel in emulated.specialisations.elements()]
        assert len([name for name in launched if name != "_merge"]) == 1
        assert emulated.synchronisations == 0
        assert emulated.uploads <= uploads + normalizes
        assert emulated.peak_memory - held < X.nbytes / 4


def test_one_build_serves_both_widths_of_offset(emulated):
    import cupy

    X, y = counts()
    for layout in "csr", "csc":
        matrix, built = LAYOUTS[layout](X), []
        for dtype in np.int32, np.int64:
            parts = map(cupy.asarray, (matrix.data, matrix.indices, matrix.indptr.astype(dtype)))
            view = open_view(Matrix(SparseSource(Sparse(*parts, X.shape, layout == "csc"))), Resources())
            view.reduce(MomentsJob(Groups(y.astype(np.int32), 3)))
            built.append(set(emulated.specialisations))
        assert built[0] == built[1]


@each(HOST)
def test_uploads_in_many_pieces(gpu, container, monkeypatch):
    """On a device, this is what would show a missing wait between the streams."""
    monkeypatch.setattr("gpusel.engine.sources.gpu.upload.BUFFER_BYTES", 2**12)
    X, y = awkward(2500, 160)
    expected = all_scores(X, y, backend="numpy")
    for limit in None, "1MB":
        assert_same(all_scores(container(X), y, backend="cuda", memory_limit=limit, n_threads=4), expected)


@each(LAYOUTS)
def test_a_matrix_that_fits_is_uploaded_once(emulated, container):
    X, y = awkward(4000, 100)
    emulated.reset_counters()
    all_scores(container(X), y, backend="cuda")
    assert X.nbytes <= emulated.uploaded_bytes < 1.7 * X.nbytes


@each(HOST)
def test_a_matrix_larger_than_the_device_streams(emulated, container):
    X, y = awkward(2500, 160)
    emulated.memory = X.nbytes // 2
    assert_same(all_scores(container(X), y, backend="cuda"), all_scores(X, y, backend="numpy"))
    assert emulated.uploaded_bytes > 3 * X.nbytes * 0.9


def test_blocks_shrink_when_the_device_runs_out(emulated, monkeypatch):
    from gpusel.engine.backends import Backend

    X, y = awkward(2500, 160)
    emulated.memory = X.nbytes // 2
    monkeypatch.setattr(Backend, "room", lambda self, host=False: self.memory_limit or 10**8)  # a wrong guess
    assert_same(all_scores(X, y, backend="cuda"), all_scores(X, y, backend="numpy"))


@each(LAYOUTS)
@pytest.mark.parametrize("memory", [2**30, 400_000])
def test_several_devices(emulated, container, memory):
    X, y = counts(2500, 160)
    emulated.device_count, emulated.memory = 3, memory
    spread = all_scores(container(X), y, devices=[2, 0, 1], normalize="log")
    assert_same(spread, all_scores(X, y, backend="numpy", normalize="log"))


def test_data_on_another_device_is_scored_there(emulated):
    import cupy

    X, y = awkward()
    emulated.device_count = 2
    with cupy.cuda.Device(1):
        on_device = cupy.asarray(X)
    assert_same(all_scores(on_device, y, min_samples=1), all_scores(X, y, min_samples=1))
    with pytest.raises(ValueError, match="X is on GPU 1"):
        gpusel.select(on_device, y, devices=[0])
