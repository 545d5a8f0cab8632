"""`gpusel bench`."""

import json
from math import inf
from pathlib import Path
from typing import Annotated, Any

import gpusel
from gpusel.checks import one_of, whole_number
from gpusel.cli.options import option
from gpusel.cli.output import check_targets, say, show, write_table
from gpusel.engine.backends import Resources

_FORMAT = 1
_QUICK_SECONDS = 15


def bench(
    workload: Annotated[
        str | None,
        option(
            "A standard shape; the options below adjust it.", metavar="microarray|cohort|cells|atlas|screen"
        ),
    ] = None,
    samples: Annotated[int | None, option("Default 500.", metavar="N")] = None,
    genes: Annotated[int | None, option("Default 8000.", metavar="N")] = None,
    classes: Annotated[int | None, option("Default 10.", metavar="N")] = None,
    density: Annotated[float | None, option("Under 1, the matrix is sparse.", metavar="SHARE")] = None,
    backend: Annotated[str | None, option("Default: each one available.", metavar="NAME,...")] = None,
    method: Annotated[
        str | None, option('Default: each one, and "all" for the nine together.', metavar="NAME,...")
    ] = None,
    peers: Annotated[
        str,
        option(
            "Time the installed peers: as many as a quick run allows, all or none.", metavar="quick|all|none"
        ),
    ] = "quick",
    threads: Annotated[int | None, option("By default, every core.", metavar="N")] = None,
    json_file: Annotated[Path | None, option("Write the figures.", "--json", metavar="FILE")] = None,
    compare: Annotated[Path | None, option("An earlier --json file.", metavar="FILE")] = None,
) -> None:
    """Measure throughput on made-up data, beside the peers that are installed, and check the results.

    \b
    gpusel bench
    gpusel bench --workload cells --method balanced_region,all --json today.json
    gpusel bench --workload cells --method balanced_region,all --compare today.json
    """
    import pandas as pd

    from gpusel.bench.run import measure
    from gpusel.bench.timing import processor
    from gpusel.bench.workloads import WORKLOADS, Workload
    from gpusel.engine.backends import BACKENDS, choose_backend, describe, why_unavailable
    from gpusel.methods.registry import registry
    from gpusel.progress import progress

    check_targets([(json_file, [".json"])], [])
    shape = (
        Workload(500, 8000, 10) if workload is None else WORKLOADS[one_of("workload", workload, WORKLOADS)]
    )
    given: dict[str, Any] = {"samples": samples, "genes": genes, "classes": classes, "density": density}
    shape = shape._replace(**{name: value for name, value in given.items() if value is not None})
    whole_number("--genes", shape.genes, 1)
    whole_number("--classes", shape.classes, 2, whole_number("--samples", shape.samples, 3))
    if not 0 < shape.density <= 1:
        raise ValueError(f"--density must be above 0 and at most 1, not {shape.density}.")
    threads = choose_backend(Resources("numpy", threads)).threads
    backends = (
        [name for name in BACKENDS if not why_unavailable(name)] if backend is None else backend.split(",")
    )
    backends = [choose_backend(Resources(one_of("backend", name, BACKENDS))).name for name in backends]
    methods = [*registry(), "all"]
    if method is not None:
        methods = [one_of("method", name, methods) for name in method.split(",")]
    else:
        large = min(shape.samples, shape.genes) > 2000
        apart = [name for name, entry in registry().items() if entry.for_counts or (large and entry.effort)]
        methods = [name for name in methods if name not in apart]
        say(
            f"Leaving out {', '.join(apart)}, which need counts or are slow at this size; --method runs them."
        )
    deadlines = {"quick": _QUICK_SECONDS, "all": inf, "none": 0}
    deadline = deadlines[one_of("--peers", peers, deadlines)]
    earlier = None if compare is None else _earlier(compare, shape._asdict())

    machine = {"processor": processor(), "threads": threads, **{name: describe(name) for name in backends}}
    say(
        ", ".join(f"{name} {value:,}" for name, value in shape._asdict().items())
        + f"; {machine['processor']}"
    )
    rows = []
    with progress("Measuring", None) as advance:
        for row in measure(shape, backends, methods, threads, deadline):
            if "warm_s" in row:
                rows.append(row)
            else:
                say(f"No time left for {row['method']}; --peers all runs it.")
            advance()
    table = pd.DataFrame(rows)
    if earlier is not None:
        table["speedup"] = [
            earlier.get((r["backend"], r["method"]), float("nan")) / r["warm_s"] for r in rows
        ]
    shown = table.assign(
        values_per_s=table["values_per_s"] / 1e6, bandwidth_share=100 * table["bandwidth_share"]
    )
    names = {"values_per_s": "M values/s", "GB_per_s": "GB/s", "bandwidth_share": "% bandwidth"}
    show(shown.round(5).rename(columns=names | {"first_s": "first s", "warm_s": "warm s"}))
    if json_file is not None:
        about = {
            "format": _FORMAT,
            "gpusel": gpusel.__version__,
            "workload": shape._asdict(),
            "machine": machine,
        }
        write_table(table, json_file, about)
    if wrong := [f"{row['method']} on {row['backend']}" for row in rows if row["correct"] is False]:
        raise ValueError(f"Wrong results from {', '.join(wrong)}.")


def _earlier(path: Path, workload: dict[str, Any]) -> dict[tuple[str, str], float]:
    """The warm times in an earlier file."""
    try:
        content = json.loads(path.read_bytes())
        version, shape = content["format"], {"controls": 0.0} | content["workload"]  # 0.1.0 wrote none
        times = {(row["backend"], row["method"]): float(row["warm_s"]) for row in content["rows"]}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a file from gpusel bench --json ({error!r}).") from None
    if version != _FORMAT:
        raise ValueError(f"{path} has format {version}; this gpusel reads format {_FORMAT}.")
    if shape != workload:
        raise ValueError(f"{path} measured another workload, {shape}; pass the same shape to compare.")
    return times
