"""Reading a table, beside pyarrow, polars and pandas. The target is at most 1.3x the fastest of them.

    GPUSEL_BENCH_MB=500 pytest benchmarks/test_reading.py --benchmark-columns=min,median

gpusel is timed up to its finished matrix; the others only up to their own tables.
"""

import os

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

from gpusel.files import read

BYTES = float(os.environ.get("GPUSEL_BENCH_MB", "500")) * 1e6
SAMPLES = int(os.environ.get("GPUSEL_BENCH_SAMPLES", "500"))
BYTES_PER_VALUE = 10
GENES = int(BYTES / BYTES_PER_VALUE / SAMPLES)


def write_table(path):
    """At 500 MB, 500 samples x 100,000 genes, with the genes in columns (wide.csv) or in rows (tall.csv)."""
    names = [f"sample{i}" for i in range(SAMPLES)], [f"gene{i}" for i in range(GENES)]
    rows, columns = names if path.stem == "wide" else names[::-1]
    rng = np.random.default_rng(0)
    values = np.array([f"{value:.7f}" for value in rng.lognormal(size=1 << 16)], object)
    with path.open("w") as file:
        file.write(",".join(["id", *columns]) + "\n")
        for row in rows:
            file.write(",".join([row, *rng.choice(values, len(columns))]) + "\n")


@pytest.fixture(scope="module", params=["wide", "tall"])
def table(request, tmp_path_factory):
    write_table(path := tmp_path_factory.mktemp("reading") / f"{request.param}.csv")
    yield path, SAMPLES * GENES
    path.unlink()


def with_pyarrow(path):
    # With its default blocks of 1 MB, a wide file has one row a block, or does not fit at all.
    block = max(path.stat().st_size // (2 * pyarrow.cpu_count()), 1 << 20) if path.stem == "wide" else 1 << 22
    return pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(block_size=block))


READERS = {
    "gpusel": lambda path: read(path).X,
    "pyarrow": with_pyarrow,
    "polars": lambda path: pytest.importorskip("polars").read_csv(path),
    "pandas": pd.read_csv,
}


@pytest.mark.parametrize("reader", READERS)
def test_read(benchmark, table, reader):
    path, values = table
    benchmark.group = f"read a {path.stem} table"
    rows, columns = benchmark.pedantic(READERS[reader], (path,), rounds=3, warmup_rounds=1).shape
    assert rows * (columns - (reader != "gpusel")) == values
