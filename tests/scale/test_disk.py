"""Matrices on disk give what they give in memory."""

import h5py
import numpy as np
import pytest
from scipy import sparse

import gpusel
from gpusel.engine.sources.disk.stores import hdf5_store
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.inputs.matrix import as_data
from tests.containers import awkward, counts, each
from tests.scale.stored import PLAIN, STORES, annotated, assert_same, assert_same_elsewhere, group

X, y = awkward(300, 60)
SMALL = "150kB"


@each(STORES)
@pytest.mark.parametrize("limit", [None, SMALL])
def test_every_store(container, limit, tmp_path):
    assert_same(container(X, tmp_path), X, y, backend="numpy", memory_limit=limit)


def test_a_block_is_not_overwritten_while_any_view_of_it_is_held(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        store = hdf5_store(file.create_dataset("X", data=X))
        held = store.read(slice(0, 100), slice(0, 60)).T[3:]
        for first in 100, 200:
            np.testing.assert_array_equal(
                store.read(slice(first, first + 100), slice(0, 60)), X[first:][:100]
            )
        np.testing.assert_array_equal(held, X[:100].T[3:])


@each(PLAIN)
def test_every_backend_normalises(container, backend, tmp_path):
    X, y = counts(300, 60)
    assert_same(
        container(X, tmp_path), X, y, values={"normalize": "auto"}, backend=backend, memory_limit="400kB"
    )


@each(PLAIN)
@pytest.mark.parametrize("limit", [None, "90kB"])
def test_two_gpus(container, limit, emulated, tmp_path):
    emulated.device_count = 2
    assert_same(container(X, tmp_path), X, y, devices="all", memory_limit=limit)


@each(PLAIN)
@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
def test_loadings_and_evaluation(container, shape, tmp_path):
    X, y = counts(*shape)
    assert_same_elsewhere(container(X, tmp_path), X, y, backend="numpy", memory_limit="300kB")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_views_and_raw_of_a_backed_anndata(convert, tmp_path):
    adata = annotated(convert(X), y)
    adata.raw = annotated(convert(-X))
    adata.layers["double"] = convert(2 * X)
    adata.write_h5ad(tmp_path / "x.h5ad")
    backed = pytest.importorskip("anndata").read_h5ad(tmp_path / "x.h5ad", backed="r")
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(300)[:200], rng.permutation(60)[:45]
    for rows, columns in (y != 1, slice(None)), (slice(5, None, 2), slice(3, 50)), shuffled:
        view = backed[rows, columns]
        assert isinstance(as_data(view).matrix.source, OnDisk)
        assert_same(view, X[rows][:, columns], y[rows], memory_limit=SMALL)
        for choice, whole in ({"use_raw": True}, -X[rows]), ({"layer": "double"}, 2 * X[rows][:, columns]):
            found = gpusel.score(view, "class", methods="pearson", **choice)["pearson"]
            np.testing.assert_allclose(
                found, gpusel.score(whole, y[rows], methods="pearson")["pearson"], atol=1e-9
            )


def test_rank_genes_groups_on_a_backed_anndata(tmp_path):
    adata = annotated(sparse.csr_matrix(np.log1p(counts(300, 60)[0])), y)
    adata.write_h5ad(tmp_path / "x.h5ad")
    backed = pytest.importorskip("anndata").read_h5ad(tmp_path / "x.h5ad", backed="r")
    for data, limit in (adata, None), (backed, SMALL):
        gpusel.rank_genes_groups(data, "class", method="wilcoxon", memory_limit=limit)
    for key in "names", "scores":
        np.testing.assert_array_equal(
            backed.uns["rank_genes_groups"][key], adata.uns["rank_genes_groups"][key]
        )


def test_unsorted_indices_and_empty_stretches(tmp_path):
    holed = X * (np.arange(300) > 200)[:, None] * (np.arange(60) < 40)
    group("csr")(holed, tmp_path).file.close()
    with h5py.File(tmp_path / "x.h5", "r+") as file:
        last = slice(int(file["X/indptr"][-2]), None)
        for name in "X/data", "X/indices":
            file[name][last] = file[name][last][::-1]
        assert_same(file["X"], holed, y, memory_limit="60kB")


def test_a_map_keeps_its_unsaved_changes(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros_like(X))
    for mode in "c", "r+":
        mapped = np.load(tmp_path / "x.npy", mmap_mode=mode)
        mapped[:] = X
        assert_same(mapped[::-2, 3:], X[::-2, 3:], y[::-2], memory_limit=SMALL)
        np.testing.assert_array_equal(mapped, X)


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
def test_read_leaves_large_matrices_on_disk(name, tmp_path):
    adata = annotated(sparse.csr_matrix(X), y)
    (adata.write_h5ad if name == "x.h5ad" else adata.write_zarr)(path := tmp_path / name)
    assert sparse.issparse(gpusel.read(path).X)
    assert sparse.issparse(gpusel.read(path, memory_limit=SMALL, backed=False).X)
    for data in gpusel.read(path, memory_limit=SMALL), gpusel.read(path, backed=True):
        assert isinstance(data.X, OnDisk)
        assert_same(data, X, data.y)


@pytest.mark.parametrize("backed", [False, True])
def test_read_plain_hdf5(backed, tmp_path):
    with h5py.File(tmp_path / "named.h5", "w") as file:
        file["X"], file["y"], file["genes"] = X, y, [f"g{n}" for n in range(60)]
    with h5py.File(tmp_path / "bare.hdf5", "w") as file:
        file["expression"] = X.T
    data = gpusel.read(tmp_path / "named.h5", backed=backed)
    assert data.genes[1] == "g1" and isinstance(data.X, OnDisk) == backed
    assert_same(data, X, data.y)
    assert_same(gpusel.read(tmp_path / "bare.hdf5", genes_in="rows", backed=backed), X, y, memory_limit=SMALL)


def test_read_backed_cell_ranger(tmp_path):
    matrix, genes = sparse.csr_array(X), np.arange(60) % 7 > 0
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        for name in "data", "indices", "indptr":
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/shape"], file["matrix/barcodes"] = (60, 300), [f"b{n}" for n in range(300)]
        file["matrix/features/id"] = file["matrix/features/name"] = [f"g{n}" for n in range(60)]
        file["matrix/features/feature_type"] = ["Gene Expression" if g else "Antibody Capture" for g in genes]
    assert_same(gpusel.read(path, backed=True), X[:, genes], y, memory_limit=SMALL)


def test_a_sparse_file_with_no_stored_values(tmp_path):
    annotated(sparse.csr_matrix((6, 4), dtype=np.float32)).write_h5ad(tmp_path / "x.h5ad")
    data = gpusel.read(tmp_path / "x.h5ad", backed=True, label_column=False)
    assert not gpusel.score(data, [0, 1] * 3, methods="pearson")["pearson"].any()


@pytest.mark.parametrize("dtype", [">f4", "f2", "?", ">i2"])
def test_hdf5_blocks_keep_any_type(dtype, tmp_path):
    values = counts(40, 30)[0].astype(dtype)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        block = hdf5_store(file.create_dataset("X", data=values)).read(slice(5, 30), slice(2, 20))
    np.testing.assert_array_equal(block, values[5:30, 2:20], strict=True)
