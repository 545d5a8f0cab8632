"""What other libraries, other systems and small or old GPUs do to a run."""

import mmap
import os
import subprocess
import sys
import threading

import h5py
import numpy as np
import pytest
from scipy import sparse

import gpusel
from gpusel.cli import main
from gpusel.engine.backends import Resources, choose_backend
from gpusel.engine.sources.disk.layouts import SparseOnDisk
from tests.containers import awkward, counts, each
from tests.scale.stored import PLAIN, STORES, annotated, assert_same

X, y = awkward(300, 60)
BACKED = pytest.mark.parametrize("backed", [False, True])


def zarr_store(matrix, path, version=3, **options):
    """An AnnData store whose sparse parts have chunks of 40 values."""
    zarr, anndata = pytest.importorskip("zarr"), pytest.importorskip("anndata")
    root = zarr.open_group(path, mode="w", zarr_format=version)
    anndata.io.write_elem(root, "/", annotated(matrix, y), dataset_kwargs={"chunks": (40,), **options})
    return path


@BACKED
@pytest.mark.parametrize(("version", "form"), [(2, "csr"), (3, "csr"), (3, "csc")])
@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_a_zarr_store_that_lost_a_chunk(part, version, form, backed, tmp_path):
    path = zarr_store(
        sparse.csr_matrix(X[:, :45] * (X[:, :45] > 2)).asformat(form), tmp_path / "x.zarr", version
    )
    folder = path / "X" / part / ("c" if version == 3 else "")
    chunks = sorted(
        (file for file in folder.iterdir() if file.name.isdigit()), key=lambda file: int(file.name)
    )
    for chunk in {chunks[0], chunks[len(chunks) // 2], chunks[-1]}:
        chunk.rename(tmp_path / "away")
        with pytest.raises(ValueError, match=rf"x\.zarr: its chunk X/{part}/(c/)?{chunk.name} is missing"):
            gpusel.read(path, backed=backed)
        with pytest.raises(ValueError, match="is missing"):
            gpusel.select(sys.modules["zarr"].open(path, mode="r")["X"], y)
        (tmp_path / "away").rename(chunk)


def test_a_zarr_store_that_lost_a_shard(tmp_path):
    path = zarr_store(sparse.csr_matrix(X), tmp_path / "x.zarr", shards=(4000,))
    assert_same(gpusel.read(path), X, y)
    (path / "X/data/c/1").unlink()
    with pytest.raises(ValueError, match="X/data/c/1 is missing"):
        gpusel.read(path)


@BACKED
def test_chunks_that_zarr_rightly_leaves_out(backed, tmp_path):
    holed = X.copy()
    holed[:200], holed[100:200, 0] = 0, 1 + y[100:200]
    path = zarr_store(sparse.csr_matrix(holed), tmp_path / "x.zarr", shards=None)
    assert not (path / "X/indptr/c/1").exists() and not (path / "X/indices/c/1").exists()
    assert_same(gpusel.read(path, backed=backed), holed, y)
    holed[:150] = 0
    dense = STORES["zarr"](holed, tmp_path / "dense")
    assert dense.nchunks_initialized < dense.nchunks
    assert_same(dense, holed, y)


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "150kB"]])
def test_zstd_works_or_is_named(limit, tmp_path):
    filters = pytest.importorskip("hdf5plugin").FILTERS
    annotated(sparse.csr_matrix(X), y).write_h5ad(path := tmp_path / "x.h5ad", compression=filters["zstd"])

    def run(setup):  # A new process, in which nothing has loaded the filter.
        command = [sys.executable, "-c", f"import sys, gpusel.cli; {setup}; gpusel.cli.main()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        arguments = ["select", str(path), "-k", "4", *limit]
        return subprocess.run(command + arguments, capture_output=True, text=True, env=environment)

    assert len(run("pass").stdout.splitlines()) == 5
    assert "needs HDF5 filter 32015" in run("sys.modules['hdf5plugin'] = None").stderr


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
def test_read_lazy_with_gene_symbols(tmp_path):
    pytest.importorskip("xarray")
    adata = annotated(sparse.csr_matrix(X), y)
    adata.var["text"] = [f"g{n}" for n in range(60)]
    adata.var["category"] = [f"g{n // 2}" if n % 7 else None for n in range(60)]
    adata.write_zarr(tmp_path / "x.zarr")
    lazy = pytest.importorskip("anndata.experimental").read_lazy(tmp_path / "x.zarr")
    for column in "text", "category":
        found, expected = (gpusel.select(data, "class", gene_symbols=column) for data in (lazy, adata))
        assert found.to_frame()["gene"].tolist() == expected.to_frame()["gene"].tolist()
        assert list(found.classes) == list(expected.classes)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_selector_keeps_a_backed_matrix_sparse(form, tmp_path):
    annotated(sparse.csr_matrix(X).asformat(form), y).write_h5ad(path := tmp_path / "x.h5ad")
    selector = gpusel.GeneSelector(k=7).fit(gpusel.read(path), y)
    backed = pytest.importorskip("anndata").read_h5ad(path, backed="r")
    for data in gpusel.read(path, backed=True), backed:
        picked = selector.transform(data)
        assert sparse.issparse(picked) and picked.dtype == X.dtype
        np.testing.assert_array_equal(picked.toarray(), X[:, selector.get_support()])


@each(PLAIN)
def test_without_the_calls_that_windows_lacks(container, tmp_path, monkeypatch):
    for module, name in (os, "preadv"), (os, "pread"), (os, "sched_getaffinity"), (mmap, "MADV_DONTNEED"):
        monkeypatch.delattr(module, name, raising=False)
    assert_same(container(X, tmp_path), X, y, backend="numpy", memory_limit="150kB")


def test_one_thread_reads_a_file_itself(tmp_path, monkeypatch):
    readers, load = set(), SparseOnDisk.load
    monkeypatch.setattr(
        SparseOnDisk, "load", lambda *given: readers.add(threading.get_ident()) or load(*given)
    )
    assert_same(PLAIN["csr"](X, tmp_path), X, y, n_threads=1, memory_limit="150kB")
    assert readers == {threading.get_ident()}


def test_a_loaded_file_is_closed(tmp_path):
    annotated(sparse.csr_matrix(X), y).write_h5ad(tmp_path / "x.h5ad")
    data = gpusel.read(tmp_path / "x.h5ad")
    h5py.File(tmp_path / "x.h5ad", "w").close()
    np.testing.assert_array_equal(data.X.toarray(), X)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_sparse_arrays_of_cupy(form, gpu):
    import cupyx.scipy.sparse

    if not hasattr(cupyx.scipy.sparse, "csr_array"):
        pytest.skip("this CuPy has only sparse matrices")
    array = getattr(cupyx.scipy.sparse, f"{form}_array")(sparse.csr_matrix(X).asformat(form))
    assert_same(array, X, y)
    selector = gpusel.GeneSelector(k=7).fit(array, y)
    np.testing.assert_array_equal(selector.transform(array).get().toarray(), X[:, selector.get_support()])


def test_blocks_heed_the_limit_of_cupys_pool(gpu, monkeypatch):
    import cupy

    pool, backend = cupy.get_default_memory_pool(), choose_backend(Resources("cuda"))
    limited = type("Limited", (), {"get_limit": lambda: 10**8, "used_bytes": lambda: 6 * 10**7})
    limited.free_bytes = pool.free_bytes
    monkeypatch.setattr(cupy, "get_default_memory_pool", lambda: limited)
    assert (backend.room(), backend.block_bytes(10**9)) == (4 * 10**7, 10**7)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_sort_that_runs_out_of_memory_gets_smaller_pieces(on_device, emulated, monkeypatch):
    import cupy

    import gpusel_kernels.cuda as kernels

    X, y = counts(400, 90)
    rank_sums, most = kernels.rank_sums, [X.size // 5]

    def limited(block, *arguments, **options):
        if block.size > most[0]:
            raise MemoryError("std::bad_alloc")
        return rank_sums(block, *arguments, **options)

    monkeypatch.setattr(kernels, "rank_sums", limited)
    given = cupy.asarray(X) if on_device else X
    assert_same(given, X, y, methods=["spearman"], backend="cuda")
    most[0] = 0
    with pytest.raises(MemoryError, match="even for the smallest block"):
        gpusel.select(given, y, method="spearman", backend="cuda")


def test_a_card_that_nvrtc_cannot_compile_for(emulated, monkeypatch, capsys):
    import cupy

    monkeypatch.setattr(cupy.cuda.Device, "compute_capability", property(lambda card: ["61", "86"][card.id]))
    emulated.device_count = 2
    assert choose_backend(Resources(), values=10**11, effort=15).name == "cpu"
    assert choose_backend(Resources(devices="all")).devices == (1,)
    assert gpusel.select(cupy.asarray(X), y).backend != "cuda"
    with pytest.raises(ValueError, match=r"GPU 0 is sm_61.*sm_75"):
        gpusel.select(X, y, backend="cuda")
    with pytest.raises(SystemExit, match="0"):
        main(["info"])
    assert "unavailable: GPU 0 is sm_61" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--memory-limit", "lots"], "--memory-limit must be"),
        (["--memory-limit", "1kB"], "--memory-limit allows 1.0 KB"),
        (["--devices", "0", "--backend", "cpu"], "--devices names GPUs, so it needs --backend cuda"),
    ],
)
def test_the_commands_word_errors_as_options(options, message, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["select", "--example", "srbct", *options])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("types", [["int32"], ["uint8", "int64", "float32"], ["uint64", "int8", "bool"]])
def test_frames_of_separate_columns_of_whole_numbers(library, types):
    X, y = counts(300, 60)
    columns = {f"g{n}": X[:, n].astype(types[n % len(types)]) for n in range(60)}
    frame = pytest.importorskip(library).DataFrame(columns)
    assert_same(frame, np.column_stack(list(columns.values())).astype(float), y, memory_limit="400kB")
