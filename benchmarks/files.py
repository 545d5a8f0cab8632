"""Reading tables, streaming and Dask, as rows of the figures."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Row, no_slower


def _results(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        command = [sys.executable, *(argument.format(path) for argument in arguments)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        return json.loads(path.read_text())


def reading():
    """Reading a 500 MB table"""
    found = _results("-m", "pytest", "-q", "benchmarks/test_reading.py", "--benchmark-json={}")["benchmarks"]
    for shape in "wide", "tall":
        times = {
            run["params"]["reader"]: run["stats"]["min"] for run in found if run["params"]["table"] == shape
        }
        ours, best = times.pop("gpusel"), min(times, key=times.get)
        yield no_slower(
            f"{shape}, up to the finished matrix", f"the fastest reader, {best}", 1.3, ours, times[best]
        )


def scale():
    """From disk (a warm page cache), and on Dask"""
    found = _results("benchmarks/scale.py", "--json={}")
    full, huge, dask = found["stream"]["full"], found["huge"], found["dask"]
    assert all([*found["same"].values(), full["same_genes"], huge["same_genes"], dask["same_genes"]])
    yield Row("sources that give the genes that memory gives", "", len(found["same"]), unit="")
    job = f"backed `.h5ad`, {full['cells']:,} cells"
    yield no_slower(job, "reading it twice with h5py", 1.3, full["seconds"], full["read_twice_seconds"])
    yield no_slower(job, "reading its bytes twice", None, full["seconds"], full["read_bytes_twice_seconds"])
    yield Row(f"{job}: peak memory of the process", "", full["peak_bytes"] / 1e6, "<=", 2000, unit=" MB")
    yield Row(
        f"{job}: time per cell", "a tenth as many", found["stream"]["time_per_cell_over_the_tenth"], "<=", 1.2
    )
    yield Row(f"{huge['stored']:,} stored values", "", huge["seconds"], "<=", unit=" s")
    job = f"two Dask workers, {dask['cells']:,} cells in {dask['chunks']} chunks"
    yield no_slower(job, "one process", 1.5, dask["dask_seconds"], dask["in_process_seconds"])
