"""The jobs that `benchmarks.release` times. They use only what both versions of gpusel have.

As a program it takes orders on stdin: "next" names the next job, and "time" gives that job's best seconds.
Files go in the working folder, which the two versions share.
"""

import subprocess
import sys
import warnings
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import anndata
import numpy as np

import gpusel
from benchmarks.layouts import VARIANTS
from benchmarks.measuring import race
from benchmarks.scale import on_two_workers, write_tiled
from benchmarks.test_reading import write_table
from gpusel.bench.peers import annotated
from gpusel.bench.workloads import WORKLOADS, Workload

SIZES = {"83 x 2,308": Workload(83, 2308, 4)} | {n: WORKLOADS[n] for n in ("microarray", "cohort", "cells")}
SAME = {"method": "balanced_region", "normalize": None, "backend": "cpu"}
"""The defaults of 0.1.0, under which both versions give one answer."""
_TURN_SECONDS = 0.3


def _once(name, write):
    """A file that whichever version comes first writes."""
    if not (path := Path(name)).exists():
        write(path)
    return path


def _on_arrays(X, y):
    adata, select = annotated(X, y), partial(gpusel.select, X, y, backend="cpu")
    ranking = partial(gpusel.rank_genes_groups, adata, "class", backend="cpu")
    return {
        "`select`, default method": select,
        "`select`, `balanced_region`": partial(select, **SAME),
        "`select`, `balanced_region`, one thread": partial(select, **SAME, n_threads=1),
        "`select`, `information_gain`": partial(select, method="information_gain", normalize=None),
        "`GeneSelector.fit`": partial(gpusel.GeneSelector(**SAME).fit, X, y),
        "`numpy` backend": partial(select, **SAME | {"backend": "numpy"}),
        "all nine scores": partial(gpusel.score, X, y, methods="all", normalize=None, backend="cpu"),
        **{f"{method} ranking": partial(ranking, method=method) for method in ("wilcoxon", "t-test", "cosg")},
    }


def _command(*arguments):
    return partial(
        subprocess.run, [sys.executable, "-m", "gpusel", *arguments], check=True, capture_output=True
    )


def _select_file(name, data, method):
    def write(path):
        X, y = data()
        annotated(X, y).write_h5ad(path) if name == "cells" else np.savez(path, X=X, y=y)

    return _command("select", _once(name + (".h5ad" if name == "cells" else ".npz"), write), "-m", method)


def _backed(name, copies, as_bytes=False):
    X, y = WORKLOADS["cells"]._replace(samples=10_000).make()
    X.data = np.ceil(X.data * 16).astype(np.uint8) if as_bytes else X.data
    path = _once(name, lambda path: write_tiled(path, X, y, copies))
    return partial(gpusel.select, anndata.read_h5ad(path, backed="r"), "class", **SAME)


def _on_dask(cleanup):
    X, y = WORKLOADS["cells"]._replace(samples=200_000).make()
    return partial(gpusel.select, cleanup.enter_context(on_two_workers(X, 4)), y, **SAME)


def _pca(workload, **options):
    return partial(gpusel.select, workload.make()[0], backend="cpu", **options)


def jobs(cleanup):
    """Each job's name, and a function that sets it up and returns the call to time."""
    for command in "select", "evaluate":
        yield f"`gpusel {command} --example srbct`", partial(_command, command, "--example", "srbct")
    for name, workload in SIZES.items():
        data = cache(workload.make)
        for job in _on_arrays(*Workload(4, 4, 2).make()):
            yield f"{name}: {job}", lambda job=job, data=data: _on_arrays(*data())[job]
        for method in "balanced_region", "spearman":
            yield f"{name}: `gpusel select -m {method}`", partial(_select_file, name, data, method)
        if name == "cohort":
            yield "cohort: `evaluate`", lambda data=data: partial(gpusel.evaluate, *data(), backend="cpu")
        for variant, convert in VARIANTS.get(name, {}).items():
            job = variant if variant[0] in "13" else f"{name}: {variant}"
            yield job, lambda convert=convert, data=data: partial(gpusel.select, *convert(*data()), **SAME)
    yield "`pca_loading`, 2,000 x 20,000", partial(_pca, Workload(2000, 20_000, 32), k=500)
    yield "`pca_loading`, 174 x 12,533, choosing k", partial(_pca, Workload(174, 12_533, 11))
    yield "`pca_loading`, 2,000 x 60,000, choosing k", partial(_pca, Workload(2000, 60_000, 32))
    yield "`pca_loading`, 200,000 x 2,000", partial(_pca, Workload(200_000, 2000, 32), k=500)
    yield "cells: `pca_loading`", partial(_pca, WORKLOADS["cells"])
    for shape in "wide", "tall":
        yield f"reading a {shape} table", lambda s=shape: partial(gpusel.read, _once(f"{s}.csv", write_table))
    yield "backed `.h5ad`, 1,000,000 cells", partial(_backed, "backed.h5ad", 100)
    yield "backed `.h5ad`, over 2^31 stored values", partial(_backed, "huge.h5ad", 178, as_bytes=True)
    yield "two Dask workers, 200,000 cells", partial(_on_dask, cleanup)


def main(cleanup):
    warnings.simplefilter("ignore")
    # Until glibc has seen a block this large freed, chance decides whether it keeps freed memory for the next call.
    np.empty(30 * 2**20, np.uint8)
    waiting = jobs(cleanup)
    for order in sys.stdin:
        if order.strip() == "next":
            call = None  # Its data is freed before the next job's is made.
            name, set_up = next(waiting, ("", lambda: None))
            call = set_up()
            print(name, flush=True)
        else:
            print(race({0: call}, _TURN_SECONDS, rounds=1, slow=_TURN_SECONDS)[0], flush=True)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
