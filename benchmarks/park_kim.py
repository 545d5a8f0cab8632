"""Park and Kim's (2014) two tables beside gpusel's results.

    python benchmarks/park_kim.py FOLDER

FOLDER holds alon.npz, dim032.npz and so on, each with `X` (samples x genes) and the classes `y`.
"""

import argparse
from math import isnan, nan
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import gpusel

OMEGAS = 0.5, 0.3


class Published(NamedTuple):
    """Triples are for all genes and then for each of `OMEGAS`."""

    genes: tuple[int, int, int]
    entropies: tuple[float, float, float]
    digits: int
    accuracy: float = nan
    """k-NN on all genes, in percent."""


MICROARRAYS = {
    "alon": Published((2000, 378, 182), (0.81, 0.82, 0.80), 2, 73.06),
    "gravier": Published((2905, 657, 189), (0.93, 0.94, 0.91), 2, 66.54),
    "khan": Published((2308, 627, 159), (0.89, 0.90, 0.88), 2, 38.42),
    "pomeroy": Published((7128, 3136, 293), (0.86, 0.86, 0.80), 2, 58.83),
    "shipp": Published((7129, 1620, 197), (0.80, 0.77, 0.74), 2, 86.67),
    "west": Published((7129, 2486, 329), (0.88, 0.92, 0.92), 2, 51.64),
}
CLUSTERS = {
    "dim032": Published((32, 14, 1), (0.684, 0.790, nan), 3),
    "dim064": Published((64, 25, 1), (0.594, 0.699, nan), 3),
    "dim128": Published((128, 36, 10), (0.529, 0.648, 0.759), 3),
    "dim256": Published((256, 71, 16), (0.470, 0.570, 0.763), 3),
    "dim512": Published((512, 152, 31), (0.425, 0.493, 0.663), 3),
    "dim1024": Published((1024, 257, 33), (0.381, 0.451, 0.655), 3),
}
PAPER = MICROARRAYS | CLUSTERS


def accuracy(X, y, splits):
    """The mean over random half splits, with the square root of the number of samples as neighbours."""
    halves = ShuffleSplit(splits, test_size=0.5, random_state=0)
    return 100 * cross_val_score(KNeighborsClassifier(round(len(y) ** 0.5)), X, y, cv=halves).mean()


def silhouette(X, y):
    return silhouette_score(X, KMeans(len(np.unique(y)), n_init=10, random_state=0).fit_predict(X))


def beside(ours, theirs, digits):
    return "-" if isnan(ours) else f"{ours:.{digits}f}" + ("" if isnan(theirs) else f" ({theirs:.{digits}f})")


def rows(path, splits):
    with np.load(path) as file:
        X, y, paper = file["X"].astype(np.float64), file["y"], PAPER[path.stem]
    scores = gpusel.score(X)
    for nth, omega in enumerate((None, *OMEGAS)):
        kept = X if omega is None else X[:, scores.select(omega=omega).indices]
        entropy = gpusel.representation_entropy(kept, "singular")
        yield {
            "data": path.stem,
            "omega": "all genes" if omega is None else str(omega),
            "genes": beside(kept.shape[1], paper.genes[nth], 0),
            "entropy": beside(entropy, paper.entropies[nth], paper.digits),
            "k-NN %": beside(accuracy(kept, y, splits), nan if nth else paper.accuracy, 2),
            "silhouette": f"{silhouette(kept, y):.3f}",
        }


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=PAPER, default=list(PAPER), metavar="NAME")
    parser.add_argument("--splits", type=int, default=100, help="half splits for k-NN (default 100)")
    options = parser.parse_args(arguments)
    paths = {name: options.folder / f"{name}.npz" for name in options.only}
    if absent := [path.name for path in paths.values() if not path.is_file()]:
        parser.error(f"{options.folder} lacks {', '.join(absent)}; pick the others with --only")
    for title, names in ("Microarrays", MICROARRAYS), ("Synthetic clusters", CLUSTERS):
        if table := [row for name in names if name in paths for row in rows(paths[name], options.splits)]:
            print(f"{title}: gpusel (Park and Kim)\n{pd.DataFrame(table).to_string(index=False)}\n")


if __name__ == "__main__":
    main()
