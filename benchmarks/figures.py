"""Measure every CPU target, and write docs/speed.md, its chart, and the full tables in benchmarks/results.

    python -m benchmarks.figures [SECTION ...] [--no-run]

Each section runs in a process of its own and is kept in benchmarks/results/, beside what `.ci/gpu` wrote.
"""

import argparse
import json
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from platform import python_version

from benchmarks import page
from benchmarks.measuring import Row
from gpusel.bench.timing import host_bandwidth, processor
from gpusel_kernels.threads import available_threads

RESULTS = Path(__file__).parent / "results"
SECTIONS = {
    "selecting": "peers",
    "ranking": "peers",
    "pairs_and_variable_genes": "peers",
    "avx2": "peers",
    "pca": "unsupervised",
    "layouts": "layouts",
    "memory": "layouts",
    "commands": "processes",
    "auto": "processes",
    "reading": "files",
    "scale": "files",
    "release": "release",
}
LIBRARIES = [
    "numpy",
    "numba",
    "scikit-learn",
    "scanpy",
    "illico",
    "scranpy",
    "cosg",
    "pandas",
    "polars",
    "pyarrow",
    "dask",
]


def measure(name):
    warnings.simplefilter("ignore")
    if name == "avx2":  # numba reads these when it is first imported, which is later in this new process.
        os.environ.update(NUMBA_CPU_NAME="znver2", NUMBA_CPU_FEATURES="")
    section, rows = getattr(import_module(f"benchmarks.{SECTIONS[name]}"), name), []
    for row in section():
        print("    " if row.met else "MISS", f"{row.value:8.2f}{row.unit:3}", row.job, flush=True)
        rows.append(row._asdict())
    threads = available_threads()
    return {
        "title": section.__doc__,
        "date": date.today().isoformat(),
        "machine": f"{processor()}, {threads} cores",
        "GB_per_s": host_bandwidth(threads) / 1e9,
        "software": ", ".join(
            [f"Python {python_version()}", *(f"{name} {version(name)}" for name in LIBRARIES)]
        ),
        "rows": rows,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--no-run", action="store_true", help="only write the page from the kept results")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    for name in [] if options.no_run else options.sections or SECTIONS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            (RESULTS / f"{name}.json").write_text(
                json.dumps(pool.submit(measure, name).result(), indent=1) + "\n"
            )
    sections = {name: json.loads((RESULTS / f"{name}.json").read_text()) for name in SECTIONS}
    for section in sections.values():
        section["rows"] = [Row(**row) for row in section["rows"]]
    gpus = {path.stem: json.loads(path.read_text()) for path in sorted(RESULTS.glob("gpu_*.json"))}
    page.write(sections, gpus, RESULTS)


if __name__ == "__main__":
    main()
