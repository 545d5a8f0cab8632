"""Park and Kim's tables, and real single cells."""

import numpy as np
import pytest

import gpusel
from benchmarks.park_kim import OMEGAS, PAPER, main
from tests.shared_data import shared


@pytest.mark.parametrize("name", PAPER)
def test_gene_counts_and_entropies(name):
    X, paper = np.load(shared(f"data/{name}.npz"))["X"], PAPER[name]
    scores = gpusel.score(X)
    picks = [scores.select(omega=omega) for omega in OMEGAS]
    assert (X.shape[1], *map(len, picks)) == paper.genes
    assert max(picked.settings["eigendecompositions"] for picked in picks) <= 40
    found = [
        gpusel.representation_entropy(part, "singular") for part in (X, *(X[:, p.indices] for p in picks))
    ]
    np.testing.assert_array_equal([round(value, paper.digits) for value in found], paper.entropies)


def test_gene_counts_on_every_backend(backend):
    assert len(gpusel.select(np.load(shared("data/alon.npz"))["X"], backend=backend)) == 378


def test_the_script_prints_both_tables(capsys):
    main([str(shared("data")), "--only", "alon", "dim032", "--splits", "2"])
    printed = capsys.readouterr().out
    assert "378 (378)" in printed
    assert "0.790 (0.790)" in printed


def test_single_cells():
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    adata = pytest.importorskip("anndata").read_h5ad(shared("data/pbmc_facs.h5ad"))
    picked = gpusel.select(adata, k=200, normalize="log", target_sum=1e4, backend="cpu")
    assert picked.settings["solver"] == "iterative"
    values = np.log1p(
        adata.X[:, picked.indices].toarray() * 1e4 / np.asarray(adata.X.sum(axis=1)).reshape(-1, 1)
    )
    assert cross_val_score(LogisticRegression(max_iter=500), values, adata.obs["subpop"], cv=3).mean() > 0.98
