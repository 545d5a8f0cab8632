import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from tests.emulator import ForeignTensor

X = np.random.default_rng(0).normal(size=(6, 4))


@pytest.fixture
def sparse(machine):
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse


@pytest.mark.parametrize(
    "expression",
    [
        "(np.float64(2) * x - 1) ** 2 @ x.T",
        "np.float32(0) < x",
        "x.sum(axis=0, keepdims=True) / x.std()",
        "x[1, 2]",
        "x[[0, 2]][:, np.array([3, 1])]",
        "x[x > 0]",
        "x[: x.argmax() % 3 + 1]",
        "x.astype(np.float32, copy=False).view(np.int32).reshape(-1, 2)",
        "xp.where(xp.isnan(x), 0, xp.maximum(x, 0.5))",
        "xp.concatenate([x, xp.zeros_like(x), xp.full((1, 4), xp.inf)])",
        "xp.take_along_axis(x, xp.argsort(-x, axis=1), axis=1)",
        "xp.linalg.eigh(x.T @ x)[1]",
        "xp.einsum('ij,ij->j', x, x)",
        "xp.add.reduceat(x, xp.asarray([0, 2]), axis=0)",
        "xp.unique(x.round(), return_counts=True)[1]",
        "xp.count_nonzero(x)",
        "xp.subtract.outer(x[0], x[1])",
        "xp.random.default_rng(0).standard_normal((2, 3))",
        "xp.lib.stride_tricks.as_strided(x, (3, 2), (8, 8))",
        "np.sqrt(np.sum(abs(x), axis=1))",
    ],
)
def test_results_are_numpys_and_stay_on_the_device(cp, expression):
    result = eval(expression, {"np": np, "xp": cp, "x": cp.asarray(X)})
    assert isinstance(result, cp.ndarray)
    assert_array_equal(result.get(), eval(expression, {"np": np, "xp": np, "x": X}), strict=True)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        *((mixed, TypeError) for mixed in ("x + X", "X + x", "X @ x.T", "x += X", "x[:] = X", "x + [1]")),
        *((mixed, TypeError) for mixed in ("np.asarray(x)", "cp.sum(X)", "cp.stack([x, X])", "X[x > 0]")),
        ("cp.add(x, 1, where=x > 0)", TypeError),
        ("cp.sum(x, initial=1)", TypeError),
        ("x.max(where=x > 0)", TypeError),
        ("cp.zeros((x > 0).sum())", TypeError),
        ("range((x > 0).sum())", TypeError),
        ("cp.logical_or.accumulate(x)", NotImplementedError),
        ("cp.argsort(x, kind='quicksort')", ValueError),
        ("cp.asarray(['a'])", ValueError),
        ("cp.busday_count", AttributeError),
    ],
)
def test_what_cupy_refuses_is_refused(cp, statement, error):
    with pytest.raises(error):
        exec(statement, {"np": np, "cp": cp, "x": cp.asarray(X), "X": X.copy()})


def test_views_share_memory_and_transfers_do_not(cp):
    host = X.copy()
    x = cp.asarray(host)
    x[1, 1][...] = 7
    x.T[0] *= 0
    cp.add.at(x, (cp.asarray([2, 2]), 0), 1)
    x.get()[:] = -1
    assert (x[1, 1].item(), x[:, 0].tolist()) == (7, [0, 0, 2, 0, 0, 0])
    assert_array_equal(host, X)
    assert cp.from_dlpack(x).data.ptr == cp.asarray(x).data.ptr == x.data.ptr
    assert_array_equal(cp.from_dlpack(ForeignTensor(X)).get(), X)
    assert_array_equal(pickle.loads(pickle.dumps(x)).get(), x.get())
    assert np.isnan(cp.empty(3).get()).all()


def test_float32_subnormals_read_as_zero_but_survive_copies(cp):
    x = cp.asarray([1e-40], np.float32)
    assert [(x > 0).item(), cp.sqrt(x).item(), x.max().item(), x.astype(float).item()] == [0, 0, 0, 0]
    assert x.astype(np.float32)[[0]].item() > 0
    assert (cp.asarray([1e-310]) > 0).item()


def test_transfers_and_synchronisations_are_counted(cp, machine):
    x = cp.asarray(X)
    total = (x * 2).sum()
    assert (machine.uploads, machine.uploaded_bytes, machine.synchronisations) == (1, X.nbytes, 0)
    float(total), x[x > 0], cp.nonzero(x), cp.cuda.get_current_stream().synchronize()
    assert (machine.downloads, machine.synchronisations) == (1, 4)


def test_memory_runs_out_and_comes_back(cp, machine):
    machine.device_count, machine.memory = 3, 4096
    with cp.cuda.Device(2) as device:
        view = cp.zeros(3072, np.uint8)[:1]
        assert device.mem_info == (1024, 4096)
        with pytest.raises(cp.cuda.memory.OutOfMemoryError):
            cp.zeros(1025, np.uint8)
        del view
        assert cp.zeros(4096, np.uint8).device.id == 2
    assert machine.peak_memory >= 4096


def test_devices(cp, machine):
    machine.device_count = 2
    x = cp.asarray(X)
    with cp.cuda.Device(1):
        moved = cp.asarray(x)
        assert (moved.device.id, x[:2].device.id) == (1, 0)
        with pytest.raises(ValueError, match="current device"):
            x + moved
    machine.device_count = 0
    for needs_a_device in (cp.cuda.runtime.getDeviceCount, lambda: cp.zeros(1)):
        with pytest.raises(cp.cuda.runtime.CUDARuntimeError, match="InsufficientDriver"):
            needs_a_device()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_matrices(cp, sparse, layout):
    dense = np.maximum(X, 0)
    matrix = getattr(sparse, f"{layout}_matrix")(scipy.sparse.csr_matrix(dense))
    assert sparse.issparse(matrix)
    assert (matrix.format, matrix.nnz) == (layout, np.count_nonzero(dense))
    assert_array_equal(pickle.loads(pickle.dumps(matrix)).get().toarray(), dense)
    assert_array_equal(matrix.tocsc()[1:4, cp.asarray([2, 0])].toarray().get(), dense[1:4, [2, 0]])
    assert_allclose((matrix.T @ cp.asarray(X)).get(), dense.T @ X)
    assert_allclose((cp.asarray(X.T) @ matrix).get(), X.T @ dense)
    with pytest.raises(TypeError):
        matrix @ X.T


def test_sparse_matrices_from_parts(cp, sparse):
    data, indices, indptr = cp.ones(2), cp.asarray([1, 1]), cp.asarray([0, 2])
    matrix = sparse.csr_matrix((data, indices, indptr), shape=(1, 3))
    assert (matrix.indices.dtype, matrix.data.data.ptr) == (np.int32, data.data.ptr)
    assert not matrix.has_canonical_format
    matrix.sum_duplicates()
    assert (matrix.data.tolist(), data.tolist()) == ([2], [1, 1])
    with pytest.raises(ValueError, match="dtype"):
        sparse.csr_matrix((indices, indices, indptr))


def test_other_libraries_work_beside_the_stand_in():
    pytest.importorskip("anndata")
    pytest.importorskip("distributed")
    script = """
from tests import emulator
emulator.install().device_count = 1
import anndata, cupy, dask.array
from distributed.protocol import deserialize, serialize
x = cupy.arange(12.0).reshape(4, 3)
assert anndata.AnnData(x)[1:3].X.sum() == 33
assert dask.array.from_array(x, chunks=2, asarray=False).rechunk(3).sum(0).compute().tolist() == [18, 22, 26]
assert deserialize(*serialize(x)).tolist() == x.tolist()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
