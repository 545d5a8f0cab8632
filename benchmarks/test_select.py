"""`select` and `score` on each backend, beside the peers.

pytest benchmarks/test_select.py -k microarray --benchmark-columns=min,median
"""

import pytest

import gpusel
from gpusel.bench.peers import PEERS
from gpusel.bench.run import agrees, on_gpu
from gpusel.bench.workloads import EVERYDAY, WORKLOADS
from gpusel.engine.backends import BACKENDS, why_unavailable
from gpusel.methods.markers.formulas import FORMULAS as METHODS
from gpusel_kernels.threads import available_threads


@pytest.fixture(scope="module", params=EVERYDAY)
def workload(request):
    return request.param, *WORKLOADS[request.param].make()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("method", [*METHODS, "all"])
def test_gpusel(benchmark, workload, method, backend):
    if reason := why_unavailable(backend):
        pytest.skip(reason)
    benchmark.group, X, y = workload
    data = on_gpu(X) if backend == "cuda" else X

    def pick(data, backend):
        return gpusel.score(data, y, methods=method, backend=backend).select()

    picked = benchmark.pedantic(pick, (data, backend), rounds=3, warmup_rounds=1)
    assert agrees(picked, pick(X, "numpy" if backend == "cpu" else "cpu"), X, y)


@pytest.mark.parametrize("name", PEERS)
def test_peer(benchmark, workload, name):
    pytest.importorskip(PEERS[name].module)
    benchmark.group, X, y = workload
    before = X.sum()
    benchmark.pedantic(PEERS[name].call(X, y, available_threads()), rounds=2, warmup_rounds=1)
    assert X.sum() == before, "the peer changed the matrix that the others are timed on"
