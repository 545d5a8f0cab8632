"""How well the genes of each method without labels keep cell types apart: the table of docs/variable-genes.md.

    python benchmarks/variable_genes.py FOLDER

FOLDER holds the files of `SETS`, with raw counts and cell types.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import gpusel

SETS = {"pbmc_facs.h5ad": {"label_column": "celltype"}, "zeisel.npz": {}, "baron.npz": {}, "bladder.npz": {}}
METHODS = "pearson_residuals", "pca_loading", "seurat_v3", "cell_ranger", "seurat"
SIZES = (50, 200, 2000)


def load(path: Path) -> tuple[sparse.csr_array, np.ndarray]:
    """The counts and types, without the types of under 10 cells and the genes seen in under 3."""
    data = gpusel.read(path, **SETS[path.name])
    types = pd.Series(data.y).astype(str)
    kept = (types.map(types.value_counts()) >= 10).to_numpy()
    counts = sparse.csr_array(data.X, dtype=np.float32)[kept]
    return counts[:, (counts > 0).sum(axis=0) >= 3], types[kept].to_numpy()


def error(logs: np.ndarray, types: np.ndarray) -> float:
    """The percent of cells whose 15 nearest neighbours, in 30 components of the scaled genes, vote for another type."""
    points = PCA(30, svd_solver="randomized", random_state=0).fit_transform(scale(logs).clip(-10, 10))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return 100 * (1 - cross_val_score(KNeighborsClassifier(15), points, types, cv=folds).mean())


def errors(path: Path) -> dict[str, list[float]]:
    """For each method, the error at each of `SIZES`."""
    counts, types = load(path)
    totals = counts.sum(axis=1)
    logs = sparse.csc_array(counts * (np.median(totals) / totals)[:, None]).log1p()
    data = gpusel.prepare(counts)
    orders = {f"`{name}`": gpusel.select(data, method=name, k=max(SIZES)).indices for name in METHODS}
    orders["at random"] = np.random.default_rng(0).permutation(counts.shape[1])
    return {
        method: [error(logs[:, order[:k]].toarray().astype(float), types) for k in SIZES]
        for method, order in orders.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    found = {name.partition(".")[0]: errors(folder / name) for name in SETS}
    print("| method |", " | ".join(found), "| mean |\n|" + " --- |" * (len(found) + 2))
    for method in next(iter(found.values())):
        rows = [own[method] for own in found.values()]
        cells = [" / ".join(f"{value:.1f}" for value in row) for row in [*rows, np.mean(rows, axis=0)]]
        print(f"| {method} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
