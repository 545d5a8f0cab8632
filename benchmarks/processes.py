"""Whole processes, from start to exit, and what `backend="auto"` chooses in them."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpusel
from benchmarks.measuring import Row, no_slower, race
from gpusel.bench.peers import annotated
from gpusel.bench.workloads import EVERYDAY, Workload

_SIZES = {"83 x 2,308": Workload(83, 2308, 4), **EVERYDAY}


def _run(*arguments, **environment):
    command = [sys.executable, "-m", "gpusel", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def commands():
    """Commands, from process start to exit"""
    with tempfile.TemporaryDirectory() as folder:
        for job, arguments, target in [
            ("the README's example, nothing compiled", ["select", "--example", "srbct"], 2),
            ("`gpusel bench`, nothing compiled", ["bench"], 30),
            ("`gpusel evaluate --example srbct`", ["evaluate", "--example", "srbct"], None),
        ]:
            cache = tempfile.mkdtemp(dir=folder)
            seconds = race({0: partial(_run, *arguments, NUMBA_CACHE_DIR=cache)}, rounds=0)[0]
            yield Row(job, "", seconds, "<=", target, unit=" s")
        for name, workload in _SIZES.items():
            X, y = workload.make()
            if workload.density < 1:
                annotated(X, y).write_h5ad(path := Path(folder, "x.h5ad"))
            else:
                np.savez(path := Path(folder, "x.npz"), X=X, y=y)
            for method in "balanced_region", "spearman":
                select = partial(_run, "select", path, "--method", method, "--backend")
                times = race({backend: partial(select, backend) for backend in ("auto", "cpu", "numpy")})
                job, best = f"{name}: `gpusel select`, `{method}`, auto", min(("cpu", "numpy"), key=times.get)
                yield no_slower(job, f"the faster backend, `{best}`", 1.25, times["auto"], times[best])


def auto():
    """`backend="auto"` in a process that calls again and again"""
    for name, workload in _SIZES.items():
        select = partial(gpusel.select, *workload.make())
        times = race({backend: partial(select, backend=backend) for backend in ("auto", "cpu", "numpy")})
        best = min(("cpu", "numpy"), key=times.get)
        yield no_slower(
            f"{name}: `select`", f"the faster backend, `{best}`", 1.25, times["auto"], times[best]
        )
