"""Held-out error of `method="panel"` and its peers with 16, 32 and 64 genes, and the time each takes to pick.

    python -m benchmarks.panels [--judges logistic knn forest] [--peer-python PYTHON]

In single cells, classes under 10 cells are dropped and counts are log-normalised. Genes are picked inside
each of three shuffled stratified folds, and each judge is fitted to the picked genes, standardised. A peer
that is not installed is left out. The peers' picks and times are kept in `--cache`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

DATA = Path(os.environ.get("GPUSEL_DATA", Path(__file__).resolve().parents[2] / "shared")) / "data"
RESULTS = Path(__file__).parent / "results" / "panels.json"
SIZES = (16, 32, 64)
CELLS = ("pbmc_facs", "zeisel", "baron", "bladder", "kang")
MICROARRAYS = (
    "gems_11_Tumors",
    "gems_9_Tumors",
    "gems_Brain_Tumor1",
    "gems_Leukemia1",
    "nci60",
    "mll",
    "srbct",
)
MICROARRAY_REPEATS = 3
"""A few dozen samples give a noisy error, so their folds are shuffled this many times."""
OWN = ("panel", "balanced_region", "moderated_t")
FOR_CELLS = ("panel", "balanced_region", "scranpy", "mrmr", "spapros")
FOR_MICROARRAYS = ("panel", "balanced_region", "moderated_t", "mrmr")
SMALLEST_CLASS = 10
MRMR_GENES = 2000
SPAPROS_GENES = 8000


def load(name):
    """X and the class codes. Single cells come as log-normalised CSR, and microarrays as they are stored."""
    if name == "pbmc_facs":
        import anndata

        cells = anndata.read_h5ad(DATA / "pbmc_facs.h5ad")
        X, y = cells.X, cells.obs["celltype"].cat.codes
    else:
        stored = np.load(DATA / f"{name}.npz")
        X, y = stored["X"], stored["y"]
    y = np.unique(y, return_inverse=True)[1]
    if name not in CELLS:
        return X, y
    kept = np.bincount(y)[y] >= SMALLEST_CLASS
    X = sparse.csr_matrix(X)[kept].astype(np.float32)
    totals = np.asarray(X.sum(axis=1)).ravel()
    X.data = np.log1p(X.data * np.repeat(np.median(totals) / totals, np.diff(X.indptr)))
    return X, np.unique(y[kept], return_inverse=True)[1]


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def scranpy_picks(X, y, k, trees):
    """The classes take turns to give their best remaining gene by mean AUC."""
    import scranpy

    markers = scranpy.score_markers(X.T, y.tolist())
    lists = [np.argsort(-np.asarray(markers["auc"][c]["mean"]), kind="stable") for c in range(y.max() + 1)]
    picks = []
    for turn in range(k):
        picks.append(next(gene for gene in lists[turn % len(lists)] if gene not in picks))
    return picks


def mrmr_picks(X, y, k, trees):
    """mrmr_selection's defaults, on the genes with the highest F, since it needs a dense table."""
    import pandas as pd
    from mrmr import mrmr_classif
    from sklearn.feature_selection import f_classif

    genes = np.argsort(-np.nan_to_num(f_classif(X, y)[0]))[:MRMR_GENES]
    table = pd.DataFrame(dense(X[:, genes]), columns=genes)
    return mrmr_classif(table, pd.Series(y), K=k, n_jobs=1, show_progress=False)


def spapros_picks(X, y, k, trees):
    """Spapros on the most variable genes. Its `n` only cuts its ranked list, so one run serves every size."""
    import scanpy as sc
    import spapros

    cells = sc.AnnData(sparse.csr_matrix(X), obs={"label": [f"class {c}" for c in y]})
    cells.obs["label"] = cells.obs["label"].astype("category")
    sc.pp.filter_genes(cells, min_cells=1)
    sc.pp.highly_variable_genes(cells, flavor="cell_ranger", n_top_genes=min(SPAPROS_GENES, cells.n_vars))
    forest = {"n_trees": trees, "subsample": 1000, "test_subsample": 3000}
    selector = spapros.se.ProbesetSelector(cells, "label", n=k, forest_hparams=forest, verbosity=0, n_jobs=1)
    selector.select_probeset()
    return selector.probeset.sort_values("gene_nr").index[:k]


PEERS = {"scranpy": scranpy_picks, "mrmr": mrmr_picks, "spapros": spapros_picks}


def timed(pick):
    start, cpu_start = time.perf_counter(), time.process_time()
    genes = [int(gene) for gene in pick()]
    return {
        "genes": genes,
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
    }


def folds(y, seed=0):
    from sklearn.model_selection import StratifiedKFold

    return list(StratifiedKFold(3, shuffle=True, random_state=seed).split(y, y))


def run_peer(peer, name, seed, fold, trees):
    """Pick in one fold. This runs in the peer's own interpreter, which need not have gpusel."""
    __import__(peer)
    X, y = load(name)
    train = folds(y, seed)[fold][0]
    X, y = X[train], y[train]
    return timed(lambda: PEERS[peer](X, y, max(SIZES), trees))


def peer_picks(peer, name, seed, fold, options):
    """A peer's genes and time, from the cache or from a process of its own. None if it cannot be had."""
    label = peer + str(options.trees) * (peer == "spapros")
    path = options.cache / f"{label}-{name}-{seed}-{fold}.json"
    if options.fresh or not (path.exists() or options.cached_only):
        python = next((python for python in (sys.executable, options.peer_python) if has(python, peer)), None)
        if python is not None:
            job = json.dumps([peer, name, seed, fold, options.trees])
            subprocess.run([python, __file__, "--run-peer", job, path], check=True, stdout=sys.stderr)
    return json.loads(path.read_text()) if path.exists() else None


@cache
def has(python, package):
    code = f"import importlib.util, sys; sys.exit(importlib.util.find_spec({package!r}) is None)"
    return python is not None and subprocess.run([python, "-c", code], check=False).returncode == 0


def own_picks(method, X, y):
    """The second of two calls is timed, as the first may compile kernels."""
    import gpusel

    def pick():
        return gpusel.select(X, y, method=method, k=max(SIZES), normalize=None, backend="cpu").indices

    pick()
    return timed(pick)


def error(judge, X, y, train, test):
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    classifier = {
        "logistic": LogisticRegression(max_iter=1000),
        "knn": KNeighborsClassifier(15 if len(train) > 500 else 3),
        "forest": RandomForestClassifier(100, random_state=0),
    }[judge]
    model = make_pipeline(StandardScaler(), classifier).fit(X[train], y[train])
    return 100 * (1 - model.score(X[test], y[test]))


def measure(name, method, X, y, options):
    """One method's mean errors and times on one data set, or None unless it ran in every fold."""
    runs = []
    for seed in range(1 if name in CELLS else MICROARRAY_REPEATS):
        for fold, (train, test) in enumerate(folds(y, seed)):
            if method in OWN:
                run = own_picks(method, X[train], y[train])
            elif (run := peer_picks(method, name, seed, fold, options)) is None:
                return None
            values = dense(X[:, run["genes"]])
            for judge in options.judges:
                run[judge] = [error(judge, values[:, :k], y, train, test) for k in SIZES]
            runs.append(run)
    fields = (*options.judges, "seconds", "cpu_seconds")
    return {field: np.mean([run[field] for run in runs], axis=0).round(4).tolist() for field in fields}


def show(results, options):
    def table(title, cell):
        print(f"\n{title}\n\n| | {' | '.join(options.methods)} |\n|{' --- |' * (len(options.methods) + 1)}")
        for name, found in results.items():
            cells = (cell(found[method]) if found[method] else "not run" for method in options.methods)
            print(f"| {name} | {' | '.join(cells)} |")

    for judge in options.judges:
        title = f"Error in percent with {' / '.join(map(str, SIZES))} genes, by {judge}"
        table(title, lambda found, judge=judge: " / ".join(f"{value:.1f}" for value in found[judge]))
        shares = {
            name: 1 - found["panel"][judge][1] / min(best)
            for name, found in results.items()
            if found.get("panel") and (best := [found[p][judge][1] for p in PEERS if found.get(p)])
        }
        if shares:
            each = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
            mean = np.mean(list(shares.values()))
            print(f"\nFewer errors than the best peer with {SIZES[1]} genes: {each}; mean {mean:.0%}")
    table(f"Seconds to pick {max(SIZES)} genes in one fold", lambda found: f"{found['seconds']:.3g}")


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--sets", nargs="*", default=CELLS + MICROARRAYS, choices=CELLS + MICROARRAYS)
    add("--methods", nargs="+", default=[*OWN, *PEERS], choices=[*OWN, *PEERS])
    add("--judges", nargs="*", default=["logistic"], choices=["logistic", "knn", "forest"])
    add("--trees", type=int, default=5, help="trees in each forest of Spapros, whose own default is 50")
    add("--peer-python", help="an interpreter that has the peers which this one lacks")
    add("--cache", type=Path, default=Path.home() / ".cache" / "gpusel" / "panels")
    again = parser.add_mutually_exclusive_group().add_argument
    again("--fresh", action="store_true", help="run the peers even if their picks are in the cache")
    again("--cached-only", action="store_true", help="run no peer")
    add("--save-times", action="store_true", help="save the times too; the machine must be otherwise idle")
    add("--output", type=Path, default=RESULTS)
    add("--run-peer", nargs=2, help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    warnings.simplefilter("ignore")
    options = parse()
    if options.run_peer:
        job, path = options.run_peer
        Path(path).write_text(json.dumps(run_peer(*json.loads(job))))
        return
    options.cache.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in options.sets:
        X, y = load(name)
        suited = [m for m in options.methods if m in (FOR_CELLS if name in CELLS else FOR_MICROARRAYS)]
        results[name] = dict.fromkeys(options.methods) | {m: measure(name, m, X, y, options) for m in suited}
    show(results, options)
    saved = {"sizes": SIZES, "spapros_trees": options.trees, "sets": results}
    if not options.save_times:
        for found in filter(None, (found for methods in results.values() for found in methods.values())):
            del found["seconds"], found["cpu_seconds"]
    options.output.write_text(json.dumps(saved, indent=1) + "\n")


if __name__ == "__main__":
    main()
