"""The GPU targets, beside plain CuPy and, if it is installed, rapids-singlecell.

They are set for one H100 and need about 60 GB.

    python -m benchmarks.gpu --json gpu.json [--scale 0.1]

Every timed selection is checked against the `cpu` backend on the same data.
"""

import argparse
import json
from datetime import date
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import cupy
import cupyx
import numpy as np
from cupyx.scipy.sparse import csr_matrix

import gpusel
from gpusel.bench.peers import annotated
from gpusel.bench.run import size_in_bytes
from gpusel.bench.timing import device_bandwidth, processor, timed
from gpusel.bench.workloads import WORKLOADS, Workload
from gpusel.engine.backends import describe
from gpusel.methods.registry import named
from gpusel_kernels.threads import spans

EIGHT = [method.name for method in named("all") if method.name != "spearman"]


def one_hot(y):
    return cupy.asarray(np.eye(y.max() + 1, dtype=np.float32)[y])


def plain_dense(X, y):
    """Only the statistics, in float32, by one-hot products."""
    member, low, high = one_hot(y).T, X.min(axis=0), X.max(axis=0)
    edges = [low + share * (high - low) for share in (0.2, 0.4, 0.5, 0.6, 0.8)]
    return member @ X, member @ (X * X), [member @ (edge <= X).astype(np.float32) for edge in edges]


def plain_sparse(X, y):
    member, high = one_hot(y), cupy.zeros(X.shape[1], dtype=np.float32)
    cupy.maximum.at(high, X.indices, X.data)

    def by_class(values):
        weights = csr_matrix((values.astype(np.float32, copy=False), X.indices, X.indptr), shape=X.shape)
        weights.has_canonical_format = True
        return weights.T @ member

    counts = [by_class(X.data >= share * high[X.indices]) for share in (0.2, 0.4, 0.5, 0.6, 0.8)]
    return by_class(X.data), by_class(X.data * X.data), counts


def plain_ranks(X, y):
    """Rank sums by `argsort`, with no care for ties."""
    member, sums = one_hot(y).T, []
    for genes in spans(X.shape[1], 2**28 // len(X)):
        order = cupy.argsort(X[:, genes].T, axis=1)
        ranks = cupy.empty(order.shape, dtype=np.float32)
        ranks[cupy.arange(len(order))[:, None], order] = cupy.arange(len(X), dtype=np.float32)
        sums.append(member @ ranks.T)
    return sums


def plain_loadings(X):
    """Importances from an SVD, and the objective at only ten evenly spaced k."""
    centred = X - X.mean(axis=0, dtype=np.float64)
    _, singular, loadings = cupy.linalg.svd(centred / centred.std(axis=0), full_matrices=False)
    order = cupy.argsort(-singular @ cupy.maximum(abs(loadings) - X.shape[1] ** -0.5, 0))
    gram, V = cupy.zeros((len(X), len(X))), []
    for genes in spans(len(order), len(order) // 10):
        part = centred[:, order[genes]]
        gram += part @ part.T
        V.append(float(cupy.sqrt(cupy.linalg.eigvalsh(gram).clip(0)).sum()))
    return np.argmax(np.array(V) / V[-1] - np.arange(1, len(V) + 1) / len(V))


def pinned_rate():
    host, device = cupyx.zeros_pinned(2**30, dtype=np.uint8), cupy.empty(2**30, dtype=np.uint8)
    return host.nbytes / timed(lambda: device.set(host), device=True).warm


def same(a, b):
    if isinstance(a, gpusel.Selection):
        return len(a) == len(b) and np.allclose(a.scores, b.scores, rtol=1e-6, atol=1e-6 * b.scores.max())
    close = all(np.allclose(a[method], b[method], rtol=1e-6, atol=1e-6) for method in a)
    return close and all(np.array_equal(a.select(m).indices, b.select(m).indices) for m in a)


def compare(job, target, call, X, host, plain):
    ours = timed(lambda: call(X, "cuda"), seconds=0.5, device=True)
    on_cpu = timed(lambda: call(host, "cpu"), seconds=0, least=1)
    row = {"job": job, "GB": size_in_bytes(X) / 1e9, "target_s": target, "seconds": ours.warm}
    row |= {"first_s": ours.first, "cpu_s": on_cpu.warm, "correct": bool(same(ours.result, on_cpu.result))}
    cupy.get_default_memory_pool().free_all_blocks()
    row["plain_s"] = plain and timed(plain, seconds=0, least=1, device=True).warm
    cupy.get_default_memory_pool().free_all_blocks()
    print(json.dumps(row), flush=True)
    return row


def beside_rapids(job, target, X, ours, theirs=None):
    """`theirs` takes the module rapids_singlecell."""
    found = timed(ours, seconds=0.5, device=True)
    row = {
        "job": job,
        "GB": size_in_bytes(X) / 1e9,
        "target_s": target,
        "seconds": found.warm,
        "first_s": found.first,
    }
    if theirs and find_spec("rapids_singlecell"):
        row["peer_s"] = timed(partial(theirs, import_module("rapids_singlecell")), least=1, device=True).warm
    cupy.get_default_memory_pool().free_all_blocks()
    print(json.dumps(row), flush=True)
    return row


def rankings(name, X, y, targets, **options):
    adata = annotated(X, y)
    for method, target in zip(("wilcoxon", "t-test"), targets, strict=True):
        given = {"method": method, "tie_correct": True, **options}
        ours = partial(gpusel.rank_genes_groups, adata, "class", backend="cuda", **given)
        theirs = lambda rsc, given=given: rsc.tl.rank_genes_groups(adata, "class", **given)  # noqa: E731
        yield beside_rapids(f"{method} ranking: {name}", target, X, ours, theirs)


def single_cell_rows(scale):
    """The jobs that rapids-singlecell also does, and those that are timed on the same matrices. Needs anndata."""

    def made(workload):
        return workload._replace(samples=max(int(workload.samples * scale), 4 * workload.classes)).make(cupy)

    yield from rankings("dense", *made(Workload(100_000, 20_000, 32)), (0.15, 0.02))
    for samples, groups, targets in (100_000, 200, (0.1, 0.05)), (400_000, 2000, (0.5, None)):
        screen = made(WORKLOADS["screen"]._replace(samples=samples, classes=groups))
        yield from rankings(f"{groups:,} groups against a control", *screen, targets, reference="0")
    for name, targets, pca in ("cells", (0.03, 0.02), 0.75), ("atlas", (0.14, 0.04), 6):
        X, y = made(WORKLOADS[name])
        yield from rankings(name, X, y, targets)
        adata, kept = annotated(X, y), cupy.bincount(X.indices, minlength=X.shape[1]) >= X.shape[0] // 100
        theirs = lambda rsc, adata=adata, kept=kept: rsc.pp.pca(adata, n_comps=50, mask_var=kept.get())  # noqa: E731
        yield beside_rapids(f"pca_loading: {name}", pca, X, partial(gpusel.select, X), theirs)
        if name == "cells":
            theirs = lambda rsc, adata=adata: rsc.pp.highly_variable_genes(adata)  # noqa: E731
            yield beside_rapids(
                "variable genes: cells", 0.01, X, partial(gpusel.highly_variable_genes, adata), theirs
            )
    for job, target, call in [
        ("select, default method", 0.025, partial(gpusel.select, X, y)),
        ("select, normalising", 0.05, partial(gpusel.select, WORKLOADS["atlas"].counts(X), y)),
        ("panel, 100 genes", 0.4, partial(gpusel.select, X, y, method="panel", k=100)),
        ("evaluate, 5 folds", 0.6, partial(gpusel.evaluate, X, y)),
    ]:
        yield beside_rapids(f"{job}: atlas", target, X, call)
    yield from rankings("atlas on the host", X.get(), y, (0.4, 0.33))


def rows(scale, pinned):
    def scoring(methods):
        return lambda X, backend: gpusel.score(X, y, methods=methods, backend=backend)

    def picking(method):
        return lambda X, backend: gpusel.select(X, y, method=method, backend=backend)

    X, y = Workload(int(100_000 * scale), 20_000, 32).make(cupy)
    host = X.get()
    shape = "{:,} x {:,}".format(*X.shape)
    yield compare(f"eight scores, {shape} dense", 0.012, scoring(EIGHT), X, host, lambda: plain_dense(X, y))
    yield compare(
        "select, default method, the same", 0.011, picking(None), X, host, lambda: plain_dense(X, y)
    )
    yield compare("spearman, the same", 0.4, picking("spearman"), X, host, lambda: plain_ranks(X, y))
    counts = Workload(*X.shape, 32).counts(X)
    yield compare("select, normalising, the same", 0.025, picking(None), counts, counts.get(), None)
    del counts
    target = host.nbytes / (0.7 * pinned)
    yield compare(
        "select, the same from host memory",
        target,
        picking(None),
        host,
        host,
        lambda: plain_dense(cupy.asarray(host), y),
    )

    X, y = Workload(int(1_000_000 * scale), 20_000, 30, 0.055).make(cupy)
    host = X.get()
    shape = "{:,} x {:,} CSR, {:.2g} stored".format(*X.shape, X.nnz)
    yield compare(f"eight scores, {shape}", 0.05, scoring(EIGHT), X, host, lambda: plain_sparse(X, y))

    X, y = WORKLOADS["microarray"].make(cupy)
    yield compare("select on microarray", 0.003, picking(None), X, X.get(), None)

    X, _ = Workload(int(2_000 * scale**0.5), 20_000, 32).make(cupy)
    job = "pca_loading choosing k, {:,} x {:,}".format(*X.shape)
    yield compare(
        job, 2.0, lambda X, backend: gpusel.select(X, backend=backend), X, X.get(), lambda: plain_loadings(X)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--scale", type=float, default=1, help="shrink the samples, for a smaller GPU")
    options = parser.parse_args()
    pinned = pinned_rate()
    figures = {
        "version": gpusel.__version__,
        "date": date.today().isoformat(),
        "gpu": describe("cuda"),
        "host": f"{processor()}, {describe('cpu')}",
        "scale": options.scale,
        "device_GB_per_s": device_bandwidth() / 1e9,
        "pinned_GB_per_s": pinned / 1e9,
        "rows": [],
    }
    for row in chain(
        rows(options.scale, pinned), single_cell_rows(options.scale) if find_spec("anndata") else []
    ):
        figures["rows"].append(row)
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    if not all(row.get("correct", True) for row in figures["rows"]):
        raise SystemExit("The cuda and cpu backends disagree.")


if __name__ == "__main__":
    main()
