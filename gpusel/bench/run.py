"""One run of `gpusel bench`: a row for each backend and method, and for each peer."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import gpusel
from gpusel.bench.peers import PEERS
from gpusel.bench.timing import Timing, device_bandwidth, host_bandwidth, timed
from gpusel.bench.workloads import Workload
from gpusel.checks import one_of
from gpusel.engine.backends import BACKENDS, Resources, choose_backend
from gpusel.methods.registry import registry
from gpusel.methods.selection import Selection

Row = dict[str, Any]
_PCA_GENES = 100


def size_in_bytes(X: Any) -> int:
    return X.nbytes if hasattr(X, "strides") else X.data.nbytes + X.indices.nbytes + X.indptr.nbytes


def on_gpu(X: Any) -> Any:
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    return cupy.asarray(X) if isinstance(X, np.ndarray) else csr_matrix(X)


def _pick(X: Any, y: Any, method: str, backend: str, threads: int) -> Selection:
    options: dict[str, Any] = {"backend": backend, "n_threads": threads}
    if method == "all":
        return gpusel.score(X, y, methods="all", **options).select("spearman")
    if not registry()[method].labelled:
        return gpusel.select(X, method=method, k=min(_PCA_GENES, -(-X.shape[1] // 10)), **options)
    return gpusel.select(X, y, method=method, **options)


def agrees(picked: Selection, expected: Selection, X: Any, y: Any) -> bool:
    """Whether the picks are those of the `numpy` backend, and their class means those of X itself."""
    if picked.classes is None:  # An iterative solver may swap near-equal neighbours.
        return bool(np.allclose(picked.scores, expected.scores, rtol=0, atol=2e-3 * expected.scores.max()))
    genes, labels = picked.indices[:8], picked.details["class"][:8]
    columns = X[:, genes] if isinstance(X, np.ndarray) else X[:, genes].toarray()
    means = [columns[y == label, j].mean(dtype=np.float64) for j, label in enumerate(labels)]
    same = np.array_equal(picked.indices, expected.indices)
    return same and bool(np.allclose(picked.details["mean_in_class"][:8], means))


def measure(
    workload: Workload, backends: Sequence[str], methods: Sequence[str], threads: int, peer_deadline: float
) -> Iterator[Row]:
    """No peer but scikit-learn starts later than `peer_deadline` seconds in; its row then has no times."""
    start = time.monotonic()
    needed = int(workload.samples * workload.genes * (4 if workload.density == 1 else 16 * workload.density))
    choose_backend(Resources("numpy")).require(needed, "Making this matrix", "Choose a smaller shape.")
    X, y = workload.make()
    bandwidth = host_bandwidth(threads)

    def row(tool: str, method: str, timing: Timing, bandwidth: float, correct: bool | None) -> Row:
        rate = size_in_bytes(X) / timing.warm
        return {
            "backend": tool,
            "method": method,
            "first_s": timing.first,
            "warm_s": timing.warm,
            "values_per_s": X.size / timing.warm,
            "GB_per_s": rate / 1e9,
            "bandwidth_share": rate / bandwidth,
            "correct": correct,
        }

    expected: dict[str, Selection] = {}
    for backend in sorted(backends, key=lambda name: name != "numpy"):
        device = choose_backend(Resources(one_of("backend", backend, BACKENDS))).on_gpu
        ceiling = device_bandwidth() if device else bandwidth
        for method in methods:
            given = workload.counts(X) if method != "all" and registry()[method].for_counts else X
            data = on_gpu(given) if device else given
            timing = timed(partial(_pick, data, y, method, backend, threads), seconds=0.05, least=1)
            if method not in expected:
                expected[method] = (
                    timing.result if backend == "numpy" else _pick(given, y, method, "numpy", threads)
                )
            yield row(backend, method, timing, ceiling, agrees(timing.result, expected[method], X, y))
    for name, peer in PEERS.items():
        if not peer.installed or not peer_deadline:
            continue
        if time.monotonic() - start > peer_deadline and peer.module != "sklearn":
            yield {"backend": "peer", "method": name}
            continue
        call = peer.call(X, y, threads)
        with threadpool_limits(threads):
            timing = timed(call, seconds=0.05, least=1)
        yield row("peer", name, timing, bandwidth, None)
