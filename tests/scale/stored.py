"""One matrix in each form on disk, and the comparison with the same matrix in memory."""

import h5py
import numpy as np
import pytest
from scipy import sparse

import gpusel


def _npy(order, dtype=None):
    def store(X, folder):
        np.save(folder / "x.npy", np.asarray(X, order=order, dtype=dtype))
        return np.load(folder / "x.npy", mmap_mode="r")

    return store


def _hdf5(**options):
    def store(X, folder):
        with h5py.File(folder / "x.h5", "w") as file:
            file["odd"] = np.zeros(3, np.uint8)  # so that the matrix is not aligned
            file.create_dataset("X", data=X, **options)
        return h5py.File(folder / "x.h5")["X"]

    return store


def _zarr(X, folder):
    return pytest.importorskip("zarr").create_array(folder / "x.zarr", data=X, chunks=(150, 16))


def group(form, index=np.int32, **options):
    def store(X, folder):
        matrix = getattr(sparse, f"{form}_array")(X)
        with h5py.File(folder / "x.h5", "w") as file:
            stored = file.create_group("X")
            stored.attrs.update({"encoding-type": f"{form}_matrix", "shape": X.shape})
            stored.create_dataset("data", data=matrix.data, **options)
            stored.create_dataset("indices", data=matrix.indices.astype(index), **options)
            stored["indptr"] = matrix.indptr
        return h5py.File(folder / "x.h5")["X"]

    return store


def annotated(X, y=None):
    adata = pytest.importorskip("anndata").AnnData(X)
    if y is not None:
        adata.obs["class"] = [f"c{label}" for label in y]
    return adata


def _backed(convert):
    def store(X, folder):
        annotated(convert(X)).write_h5ad(folder / "x.h5ad")
        return pytest.importorskip("anndata").read_h5ad(folder / "x.h5ad", backed="r")

    return store


def _zarr_group(X, folder):
    zarr = pytest.importorskip("zarr")
    annotated(sparse.csr_matrix(X)).write_zarr(folder / "x.zarr")
    return zarr.open(folder / "x.zarr", mode="r")["X"]


PLAIN = {"npy": _npy("C"), "csr": group("csr", chunks=(50,)), "csc": group("csc")}
STORES = PLAIN | {
    "npy by gene": _npy("F"),
    "npy big-endian": _npy("C", ">f8"),
    "hdf5": _hdf5(),
    "hdf5 in bands": _hdf5(chunks=(16, 60), compression="gzip"),
    "hdf5 in squares": _hdf5(chunks=(250, 30)),
    "zarr": _zarr,
    "csr gzip": group("csr", np.uint32, chunks=(700,), compression="gzip"),
    "zarr csr": _zarr_group,
    "backed dense": _backed(np.asarray),
    "backed csr": _backed(sparse.csr_matrix),
    "backed csc": _backed(sparse.csc_matrix),
}


def assert_same(stored, X, y, methods=("balanced_region", "pearson", "wilcoxon"), values=None, **settings):
    found = gpusel.score(stored, y, methods=methods, **(values or {}), **settings)
    expected = gpusel.score(X, y, methods=methods, **(values or {}), backend="numpy")
    for method in methods:
        np.testing.assert_allclose(found[method], expected[method], rtol=1e-7, atol=1e-9)
        np.testing.assert_array_equal(found.select(method, 8).indices, expected.select(method, 8).indices)


def assert_same_elsewhere(stored, X, y, **settings):
    """pca_loading and evaluate, whose passes cut the matrix in other ways."""
    for options in {}, {"n_components": 3}:
        found = gpusel.score(stored, **options, **settings)["pca_loading"]
        np.testing.assert_allclose(found, gpusel.score(X, **options)["pca_loading"], rtol=1e-5, atol=1e-8)
    options = {"methods": ["spearman"], "k": [4], "cv": 2}
    found, expected = gpusel.evaluate(stored, y, **options, **settings), gpusel.evaluate(X, y, **options)
    assert found.to_frame()["accuracy"].tolist() == expected.to_frame()["accuracy"].tolist()
