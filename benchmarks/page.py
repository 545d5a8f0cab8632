"""The page of figures and its chart."""

import re
import tomllib
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.measuring import Row, faster

CAUSES = tomllib.loads(Path(__file__).with_name("causes.toml").read_text())["cause"]
INTRODUCTION = """\
# Speed

![Speed-ups over the peers, beside their targets](speed.svg)

```sh
pip install ".[test,peers]"
python -m benchmarks.figures    # measures the CPU rows, and writes this page
bash .ci/gpu                    # measures the GPU rows
```

Each ratio comes from one process, in which the two sides take turns with the same threads allowed. A time is the best
warm call, end to end: checks, scoring and picking included. A call of over 8 s runs once. Not every peer uses a second
core. The data is made up and seeded, with shuffled labels; two `pca_loading` rows read published sets from
`GPUSEL_DATA`. `pytest benchmarks/test_select.py` times every method and backend.

| workload | shape | classes | data |
| --- | --- | --- | --- |
| microarray | 200 x 16,063 | 14 | dense float32 |
| cohort | 10,000 x 20,000 | 32 | dense float32 |
| cells | 100,000 x 20,000 | 30 | CSR float32, log-normalised counts, 6% stored |
"""


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _time(seconds):
    return (
        "" if seconds is None else f"{_number(seconds * 1e3)} ms" if seconds < 1 else f"{_number(seconds)} s"
    )


def _table(rows):
    """Columns that no row fills are left out."""
    cells = [
        {
            "job": row.job,
            "gpusel": _time(row.seconds),
            "against": row.against,
            "its time": _time(row.other_seconds),
            "measured": _number(row.value) + row.unit + (" faster" * (row.unit == "x" and row.sense == ">=")),
            "target": ""
            if row.target is None
            else f"{'≥' if row.sense == '>=' else '≤'} {_number(row.target)}{row.unit}",
            "": "" if row.met else "**miss**",
        }
        for row in rows
    ]
    names = [name for name in cells[0] if any(line[name] for line in cells)]
    lines = [names, ["---"] * len(names), *([line[name] for name in names] for line in cells)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _gpu_rows(gpu):
    for row in gpu["rows"]:
        target = row["target_s"] and row["target_s"] * 1e3
        yield Row(
            row["job"],
            f"{_number(row['GB'] / row['seconds'])} GB/s",
            row["seconds"] * 1e3,
            "<=",
            target,
            unit=" ms",
        )


def _misses(sections):
    found = {}
    for name, section in sections.items():
        for row in section["rows"]:
            if not row.met:
                texts = (cause["text"] for cause in CAUSES if re.search(cause["rows"], f"{name} {row.job}"))
                jobs = found.setdefault(next(texts, "Not yet explained."), [])
                jobs.append(row.job + " (one thread)" * (name == "one_thread"))
    return (
        "\n".join(f"- **{'; '.join(jobs)}.** {' '.join(text.split())}" for text, jobs in found.items())
        or "None."
    )


def _chart(rows, path):
    figure = Figure(figsize=(9, 0.26 * len(rows) + 0.9), layout="constrained")
    axes, places = figure.add_subplot(), range(len(rows))
    axes.barh(
        places, [row.value for row in rows], color=["#2a78b5" if row.met else "#d9822b" for row in rows]
    )
    for place, row in enumerate(rows):
        label = f"  {_number(row.value)}x {row.against}".replace("`", "")
        axes.text(max(row.value, row.target), place, label, fontsize=8, va="center")
    axes.plot([row.target for row in rows], places, "k|", markersize=13, label="target")
    axes.set_yticks(places, [re.sub(r"`| \(.*\)", "", row.job) for row in rows], fontsize=8)
    axes.set(xscale="log", xlim=(0.7, 8 * max(row.value for row in rows)), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("times faster than the peer (orange: a miss)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpusel"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write(sections, gpu, folder):
    against_plain = [
        faster(row["job"], "plain CuPy", 2, row["seconds"], row["plain_s"]) for row in gpu["rows"]
    ]
    on_host = [
        faster(row["job"], "the `cpu` backend", None, row["seconds"], row["cpu_s"]) for row in gpu["rows"]
    ]
    on_gpu = {"gpu": {"rows": [*_gpu_rows(gpu), *against_plain]}}
    runs = sorted({f"{s['machine']}, on {s['date']}, with {s['software']}" for s in sections.values()})
    bandwidth = max(section["GB_per_s"] for section in sections.values())
    parts = [
        INTRODUCTION,
        f"## Misses\n\n{_misses(sections | on_gpu)}\n",
        f"## GPU\n\nMeasured on {gpu['date']} with {gpu['gpu']}; the host has {gpu['host']}. Its memory copies at "
        f"{gpu['device_GB_per_s']:,.0f} GB/s, and pinned uploads reach {gpu['pinned_GB_per_s']:.1f} GB/s; the target "
        "for host input is 70% of that. Each result was checked against the `cpu` backend. `score` leaves its tables "
        "on the device. The plain CuPy versions compute less: only statistics, by one-hot products and `argsort`, "
        "or an SVD and the objective at ten values of k.\n",
        _table(list(_gpu_rows(gpu))).replace("| against |", "| X over the time |") + "\n",
        _table(against_plain + on_host) + "\n",
        f"## CPU\n\nMeasured on {'; '.join(runs)}. Memory reads at {bandwidth:.0f} GB/s. A ratio with a target of at "
        "most is gpusel's time over the other's.\n",
        *(f"### {section['title']}\n\n{_table(section['rows'])}\n" for section in sections.values()),
    ]
    (folder / "speed.md").write_text("\n".join(parts), encoding="utf-8")
    races = [*sections["all_threads"]["rows"]]
    races += [row._replace(job=f"pca_loading: {row.job}") for row in sections["pca"]["rows"]]
    races += [row._replace(job=f"GPU: {row.job}") for row in against_plain]
    _chart([row for row in races if row.sense == ">=" and "further" not in row.job], folder / "speed.svg")
