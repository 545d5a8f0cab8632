"""`pca_loading` beside scikit-learn, scanpy and a search over every k."""

import time
from functools import partial

import numpy as np
import scanpy
from sklearn.decomposition import PCA

import gpusel
from benchmarks.measuring import Row, faster, race
from gpusel.bench.peers import annotated
from gpusel.bench.workloads import WORKLOADS, Workload
from tests.shared_data import ROOT

PUBLISHED = ["alon", "gravier", "khan", "pomeroy", "shipp", "west", *(f"dim{2**i:03}" for i in range(5, 11))]


def _every_k(X, order):
    """The best k, with one rank-one update and one eigendecomposition of the Gram matrix for each."""
    centred, gram, V = (X - X.mean(axis=0))[:, order], np.zeros((len(X), len(X))), []
    for gene in centred.T:
        gram += np.outer(gene, gene)
        V.append(np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum())
    return 1 + np.argmax(np.array(V) / V[-1] - np.arange(1, len(V) + 1) / len(V))


def pca():
    """`pca_loading`"""
    X, _ = Workload(2000, 20_000, 32).make()
    wide = X.astype(np.float64)
    calls = {0: partial(gpusel.select, X, k=500, backend="cpu"), 1: partial(PCA(svd_solver="full").fit, wide)}
    yield faster(
        "`pca_loading`, 2,000 x 20,000, k given", "scikit-learn's full PCA", 6, *race(calls).values()
    )

    X = np.load(ROOT / "data/gems_11_Tumors.npz")["X"].astype(np.float64)
    ours, start = race({0: partial(gpusel.select, X)})[0], time.perf_counter()
    k = _every_k(X, gpusel.select(X, k=X.shape[1]).indices)
    yield faster("gems_11_Tumors, choosing k", "trying every k", 50, ours, time.perf_counter() - start)
    assert k == len(gpusel.select(X))

    studies = [np.load(ROOT / f"data/{name}.npz")["X"] for name in PUBLISHED]
    most = max(gpusel.select(X, omega=w).settings["eigendecompositions"] for X in studies for w in (0.3, 0.5))
    yield Row("most eigendecompositions on a published set", "", most, "<=", 40, unit="")

    X, y = WORKLOADS["cells"].make()
    adata = annotated(X[:, np.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0] // 100], y)
    gpusel.select(X[:5000], backend="cpu")
    calls = {0: partial(gpusel.select, X, backend="cpu"), 1: partial(scanpy.pp.pca, adata, n_comps=50)}
    yield faster("cells: `pca_loading`", "scanpy's `pp.pca`", 5, *race(calls).values())

    del X, adata, calls
    for shape, options in ((2000, 60_000), {"k": 500}), ((2000, 60_000), {}), ((200_000, 2000), {"k": 500}):
        X, _ = Workload(*shape, 32).make()
        seconds = race({0: partial(gpusel.select, X, **options)}, rounds=0)[0]
        job = "{:,} x {:,}, ".format(*shape) + ("k given" if options else "choosing k")
        yield Row(job, "", seconds, "<=", unit=" s")
