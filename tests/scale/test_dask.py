"""Dask arrays, on threads and on a cluster of worker processes."""

import os
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import gpusel
from gpusel.cli import main
from gpusel.engine.sources.disk.spill import Spill
from tests.containers import awkward, counts
from tests.scale.stored import annotated, assert_same, assert_same_elsewhere

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

X, y = awkward(120, 40)
X, y = X[np.argsort(y)], np.sort(y)  # so that chunks lack classes
UNEVEN = (1, 50, 0, 9, 60), (15, 0, 25)
KINDS = pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_array])


def chunked(X, kind=np.asarray, chunks=UNEVEN):
    return da.from_array(X, chunks=chunks).map_blocks(kind, meta=kind(X[:0, :0]))


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options, scheduler_kwargs=scheduler) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        yield client


@KINDS
def test_uneven_and_empty_chunks(kind, backend):
    assert_same(chunked(X, kind), X, y, backend=backend, n_threads=1 if backend == "cuda" else 2)


@KINDS
def test_ranks_without_a_cluster_spill(kind, backend, monkeypatch):
    pieces, add = [], Spill.add
    monkeypatch.setattr(Spill, "add", lambda *arguments: pieces.append(add(*arguments)))
    assert_same(chunked(X, kind), X, y, backend=backend, n_threads=1, memory_limit="40kB")
    assert len(pieces) >= 4


@KINDS
def test_normalising_filling_and_other_jobs(kind):
    X, y = counts(120, 40)
    assert_same_elsewhere(chunked(X, kind), X, y)
    X[70, 20] = np.nan
    assert_same(chunked(X, kind), X, y, values={"normalize": "auto", "missing": "mean"})
    with pytest.raises(ValueError, match="NaN at gene 20, sample 70"):
        gpusel.select(chunked(X, kind), y)


def test_unknown_chunk_sizes():
    keep = np.arange(120) % 60 > 35
    array = da.from_array(X, chunks=(30, 40))[da.from_array(keep, chunks=30)]
    assert_same(array, X[keep], y[keep])
    assert np.isnan(array.shape[0])


def test_cupy_chunks(gpu):
    import cupy

    array = chunked(X, cupy.asarray, (50, 40))
    assert gpusel.select(array, y, n_threads=1).backend == "cuda"
    assert_same(array, X, y, methods=["balanced_region", "pearson"], n_threads=1)


def test_a_corrupt_chunk():
    def forged(block):
        matrix = sparse.csr_matrix(block)
        matrix.indices[-1:] = 40
        return matrix

    with pytest.raises(ValueError, match="corrupt"):
        gpusel.select(chunked(X, forged), y)


@KINDS
def test_on_a_cluster(kind, client):
    assert_same(chunked(X, kind).persist(), X, y)


def test_anndata_on_a_cluster(client):
    X, y = counts(120, 40)
    X = np.log1p(X)
    lazy, loaded = annotated(chunked(X, sparse.csr_matrix, (50, 40)), y), annotated(X, y)
    for adata in lazy, loaded:
        gpusel.rank_genes_groups(adata, "class", method="wilcoxon")
    np.testing.assert_array_equal(*(adata.uns["rank_genes_groups"]["scores"] for adata in (lazy, loaded)))
    np.testing.assert_allclose(gpusel.score(lazy)["pca_loading"], gpusel.score(X)["pca_loading"], atol=1e-8)


@pytest.mark.parametrize("name", ["x.h5ad", "x.npy", "x.npz"])
def test_the_command(name, cluster, tmp_path, capsys):
    path = tmp_path / name
    np.save(tmp_path / "y.npy", y)
    if name == "x.h5ad":
        annotated(sparse.csc_matrix(X)).write_h5ad(path)
    else:
        (np.save if name == "x.npy" else np.savez)(path, X.T)
    command = ["select", str(path), "--labels", str(tmp_path / "y.npy"), "-m", "wilcoxon", "-k", "8"]
    outputs = []
    for more in [], ["--memory-limit", "100kB"], ["--scheduler", cluster.scheduler_address]:
        with pytest.raises(SystemExit, match="0"):
            main(command + more)
        outputs.append(capsys.readouterr())
    assert outputs[0].out == outputs[1].out == outputs[2].out != ""
    assert "2 workers" in outputs[2].err


def test_the_other_commands(cluster, tmp_path, capsys):
    annotated(sparse.csr_matrix(X), y).write_h5ad(path := tmp_path / "x.h5ad")
    outputs = []
    for more in [], ["--memory-limit", "120kB"], ["--scheduler", cluster.scheduler_address]:
        model = str(tmp_path / f"{len(outputs)}.json")
        for command in (
            ["select", str(path), "--omega", "0.3", "--matrix-out", str(tmp_path / "picked.csv")],
            ["evaluate", str(path), "--method", "pearson", "-k", "4", "--folds", "2"],
            ["train", str(path), "-k", "4", "-o", model],
            ["predict", str(path), "--model", model],
        ):
            with pytest.raises(SystemExit, match="0"):
                main(command + more)
        outputs.append([line.split("\t")[:2] for line in capsys.readouterr().out.splitlines()])
    assert outputs[0] == outputs[1] == outputs[2] != []


def test_a_dead_scheduler(capsys, monkeypatch):
    monkeypatch.setattr("gpusel.cli.reading._CONNECT_SECONDS", 0.3)
    with socket.socket() as ours, pytest.raises(SystemExit, match="1"):
        ours.bind(("127.0.0.1", 0))  # and never listens
        main(["select", "--example", "srbct", "--scheduler", f"127.0.0.1:{ours.getsockname()[1]}"])
    assert "No Dask scheduler answers at 127.0.0.1" in capsys.readouterr().err


def test_a_worker_is_killed_mid_run(client, tmp_path):
    marker, parent = str(tmp_path / "killed"), os.getpid()

    def fatal(block, block_id=None):
        if block_id == (4, 0) and os.getpid() != parent and not os.path.exists(marker):
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    assert_same(da.from_array(X, chunks=(20, 40)).map_blocks(fatal, meta=X[:0, :0]), X, y)
    assert os.path.exists(marker)
