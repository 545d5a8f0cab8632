"""The GPU targets, each beside a plain CuPy version. They are set for one H100 and need about 60 GB.

    python -m benchmarks.gpu --json gpu.json [--scale 0.1]

Every timed result is checked against the `cpu` backend on the same data.
"""

import argparse
import json
from datetime import date
from pathlib import Path

import cupy
import cupyx
import numpy as np
from cupyx.scipy.sparse import csr_matrix

import gpusel
from gpusel.bench.run import size_in_bytes
from gpusel.bench.timing import device_bandwidth, processor, timed
from gpusel.bench.workloads import Workload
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
    row["plain_s"] = timed(plain, seconds=0, least=1, device=True).warm
    cupy.get_default_memory_pool().free_all_blocks()
    print(json.dumps(row), flush=True)
    return row


def rows(scale, pinned):
    def scoring(methods):
        return lambda X, backend: gpusel.score(X, y, methods=methods, backend=backend)

    def picking(method):
        return lambda X, backend: gpusel.select(X, y, method=method, backend=backend)

    X, y = Workload(int(100_000 * scale), 20_000, 32).make(cupy)
    host = X.get()
    shape = "{:,} x {:,}".format(*X.shape)
    yield compare(f"eight scores, {shape} dense", 0.012, scoring(EIGHT), X, host, lambda: plain_dense(X, y))
    yield compare("select, default method, the same", None, picking(None), X, host, lambda: plain_dense(X, y))
    yield compare("spearman, the same", 0.4, picking("spearman"), X, host, lambda: plain_ranks(X, y))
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
        "date": date.today().isoformat(),
        "gpu": describe("cuda"),
        "host": f"{processor()}, {describe('cpu')}",
        "scale": options.scale,
        "device_GB_per_s": device_bandwidth() / 1e9,
        "pinned_GB_per_s": pinned / 1e9,
        "rows": [],
    }
    for row in rows(options.scale, pinned):
        figures["rows"].append(row)
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    if not all(row["correct"] for row in figures["rows"]):
        raise SystemExit("The cuda and cpu backends disagree.")


if __name__ == "__main__":
    main()
