"""Print Hong and Cho's test accuracies beside ours, and cross-validated accuracies on the GEMS sets.

    python benchmarks/hong_cho.py FOLDER

FOLDER holds .npz files with `X` (samples x genes) and `y`: mll.npz and srbct.npz, which also have the mask
`train`, nci60.npz and gems_*.npz. Every result is naive Bayes on 10 genes a class.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import gpusel

PAPERS_METHODS = [
    *("pearson", "spearman", "euclidean", "cosine"),
    *("information_gain", "mutual_information", "signal_to_noise", "region"),
]
# Table 5 of the paper, in percent.
PUBLISHED = {
    "gcm": [48, 46, 33, 48, 35, 44, 52, 50],
    "mll": [100, 93, 100, 100, 93, 80, 100, 100],
    "nci60": [50, 56, 39, 72, 56, 50, 61, 72],
    "srbct": [100, 100, 75, 95, 65, 85, 95, 95],
}


def accuracies(path, repeats):
    """In percent: on the file's own split if it has one, else over repeated 5-fold cross-validation."""
    with np.load(path) as stored:
        X, y, train = stored["X"], stored["y"], stored.get("train")
    splitting = {"cv": 5, "repeats": repeats} if train is None else {"train": train}
    result = gpusel.evaluate(X, y, methods=[*PAPERS_METHODS, "balanced_region", "moderated_t"], **splitting)
    found = result.to_frame().set_index("method")["accuracy"]
    tests = [rows["sample"].to_numpy() for _, rows in result.predictions().groupby("split")]
    same_splits = [(np.setdiff1d(np.arange(len(y)), test), test) for test in tests]
    baseline = make_pipeline(VarianceThreshold(), SelectKBest(k=result.k[0]), gpusel.RegionNB())
    found["SelectKBest"] = cross_val_score(baseline, X, y, cv=same_splits, error_score="raise").mean()
    return 100 * found, "CV" if train is None else "split"


def show(title, table):
    print(f"\n{title}\n{table.rename_axis(None).to_string(float_format='{:.1f}'.format, na_rep='-')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="of the 5 folds (default 3)")
    arguments = parser.parse_args()
    if not any(arguments.folder.glob("*.npz")):
        parser.error(f"{arguments.folder} holds no .npz files")

    columns = {}
    for name, published in PUBLISHED.items():
        columns[name, "paper"] = pd.Series(published, PAPERS_METHODS, dtype=float)
        if (path := arguments.folder / f"{name}.npz").exists():
            found, protocol = accuracies(path, arguments.repeats)
            columns[name, f"ours, {protocol}"] = found
    show("Accuracy in percent, beside Hong and Cho's table 5", pd.concat(columns, axis=1, sort=False))

    paths = sorted(arguments.folder.glob("gems_*.npz"))
    gems = pd.DataFrame({p.stem.removeprefix("gems_"): accuracies(p, arguments.repeats)[0] for p in paths})
    if paths:
        show(f"GEMS: accuracy in percent, {arguments.repeats} x 5 folds", gems.assign(mean=gems.mean(axis=1)))


if __name__ == "__main__":
    main()
