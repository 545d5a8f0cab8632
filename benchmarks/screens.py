"""Count the false and true hits of the t-test and of Wilcoxon's test on a simulated screen.

    python benchmarks/screens.py

Counts are negative binomial, with log-normal gene means and depths. Each perturbation doubles or halves a few
genes, and leaves the rest as they are in the controls. A hit is a gene with an adjusted p-value under 0.05.
"""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import gpusel

GENES, CONTROLS, PERTURBATIONS, CHANGED = 4000, 2000, 40, 20
DISPERSION = 0.3
TESTS = {
    "t-test": {"method": "t-test"},
    "wilcoxon": {"method": "wilcoxon"},
    "wilcoxon, tie_correct": {"method": "wilcoxon", "tie_correct": True},
}


def simulate(cells, seed=0):
    """A log-normalised screen with this many cells a perturbation, and which genes each one changes."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(-1.8, 1.6, GENES)
    effects = np.ones((PERTURBATIONS + 1, GENES))
    for row in effects[1:]:
        row[rng.choice(np.flatnonzero(means > 0.5), CHANGED, replace=False)] = rng.choice([0.5, 2], CHANGED)
    group = np.repeat(np.arange(PERTURBATIONS + 1), [CONTROLS] + [cells] * PERTURBATIONS)
    expected = rng.lognormal(0, 0.3, (len(group), 1)) * means * effects[group]
    counts = rng.negative_binomial(1 / DISPERSION, 1 / (1 + DISPERSION * expected))
    X = sparse.csr_matrix(np.log1p(counts * (1e4 / counts.sum(axis=1, keepdims=True))), dtype=np.float32)
    obs = pd.DataFrame({"target": pd.Categorical(group.astype(str))}, index=np.arange(len(group)).astype(str))
    return anndata.AnnData(X, obs), effects != 1


def hits(adata, changed, **test):
    """The mean numbers of false and of true hits for a perturbation."""
    gpusel.rank_genes_groups(adata, "target", reference="0", **test)
    found, false, true = adata.uns["rank_genes_groups"], [], []
    for group in found["names"].dtype.names:
        real = changed[int(group), found["names"][group][found["pvals_adj"][group] < 0.05].astype(int)]
        false.append((~real).sum())
        true.append(real.sum())
    return {"false": np.mean(false), "true": np.mean(true)}


def main():
    rows = {}
    for cells in 25, 100, 400:
        adata, changed = simulate(cells)
        print(
            f"{cells} cells a perturbation: {adata.X.nnz / np.prod(adata.shape):.0%} of the values are not 0"
        )
        rows |= {(cells, name): hits(adata, changed, **test) for name, test in TESTS.items()}
    print(pd.DataFrame(rows).T.round(1))


if __name__ == "__main__":
    main()
