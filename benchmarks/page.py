"""The page of figures and its chart."""

import re
import tomllib
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from benchmarks.measuring import Row

CAUSES = tomllib.loads(Path(__file__).with_name("causes.toml").read_text())["cause"]
METHOD = """\
## Method

```sh
pip install ".[test,peers]"
python -m benchmarks.figures    # measures the CPU rows, and writes this page
bash .ci/gpu                    # measures the GPU rows
```

Each ratio comes from one process, in which the two sides take turns with the same threads allowed. A time is the best
warm call, end to end: checks, scoring and picking included. `select` works out p-values only when its table is asked
for, which is a row of its own. A call of over 8 s runs once, and not every peer uses a second core. The data is made
up and seeded, with shuffled labels. Two versions of gpusel take turns from two processes, with the same options, except
in the rows for the default method and the commands.

| workload | shape | classes | data |
| --- | --- | --- | --- |
| microarray | 200 x 16,063 | 14 | dense float32 |
| cohort | 10,000 x 20,000 | 32 | dense float32 |
| cells | 100,000 x 20,000 | 30 | CSR float32, log-normalised counts, 6% stored |
| screen | 50,000 x 8,000 | 500 | the same, 25% stored; one cell in twenty is a control |
"""
CHARTED = ("selecting", "ranking", "pairs_and_variable_genes", "pca")
"""The sections whose speed-ups with a target are the headline figures."""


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
        against, theirs = (
            ("rapids-singlecell", row["peer_s"]) if "peer_s" in row else ("plain CuPy", row.get("plain_s"))
        )
        yield Row(row["job"], against * bool(theirs), row["seconds"] * 1e3, "<=", target, None, theirs, " ms")


def _by_cause(sections):
    """The rows that miss their target, under the text of their cause."""
    found = {}
    for name, section in sections.items():
        for row in section["rows"]:
            if not row.met:
                texts = (cause["text"] for cause in CAUSES if re.search(cause["rows"], f"{name} {row.job}"))
                found.setdefault(" ".join(next(texts, "Not yet explained.").split()), []).append(row)
    return found


def _misses(sections):
    """One line for each cause, with the rows that it explains."""
    lines = []
    for text, rows in _by_cause(sections).items():
        jobs = (f"{r.job} ({_number(r.value)}{r.unit}, for {_number(r.target)}{r.unit})" for r in rows)
        lines.append(f"- **{'; '.join(jobs)}.** {text}")
    return "\n".join(lines) or "None."


def _beside_release(section):
    """How many jobs are no slower than in the last release, and why the others are."""
    rows = section["rows"]
    lines = [
        f"Of {len(rows)} jobs that both versions can do, {sum(row.met for row in rows)} take no longer, to within "
        f"{rows[0].target - 1:.0%}. The median takes {median(row.value for row in rows):.2f} times as long. "
        "A single job's ratio can move by a quarter from run to run.\n"
    ]
    for text, slower in _by_cause({"release": section}).items():
        extra = max(row.seconds - row.other_seconds for row in slower)
        figures = f"up to {max(row.value for row in slower):.2f} times as long, and {_time(extra)} more"
        lines.append(f"- **{len(slower)} of them: {figures}.** {text}")
    return "\n".join(lines)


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


def write(sections, gpus, results):
    """`results` is the folder of the kept figures, which also gets the full tables."""
    runs = sorted({f"{s['machine']}, on {s['date']}, with {s['software']}" for s in sections.values()})
    bandwidth = max(section["GB_per_s"] for section in sections.values())
    machine = f"Measured on {'; '.join(runs)}. Memory reads at {bandwidth:.0f} GB/s."
    on_gpus = [
        (f"gpusel {gpu['version']}, on {gpu['date']}, with {gpu['gpu']}", _table(list(_gpu_rows(gpu))))
        for gpu in gpus.values()
    ]
    tables = [
        f"# Every figure\n\n{machine} A ratio with a target of at most is gpusel's time over the other's.",
        *(f"## {section['title']}\n\n{_table(section['rows'])}" for section in sections.values()),
        *(f"## {title}\n\n{table}" for title, table in on_gpus),
    ]
    (results / "README.md").write_text("\n\n".join(tables) + "\n", encoding="utf-8")
    rows_of_release = sections["release"]["rows"]
    parts = [
        "# Speed\n\n![Speed-ups over the peers, beside their targets](speed.svg)",
        f"{machine} [The full tables](../benchmarks/results/README.md) have the times, and many more rows.",
        Path(__file__).with_name("other_machines.md").read_text("utf-8").strip(),
        f"## Misses\n\n{_misses({name: own for name, own in sections.items() if name != 'release'})}",
        f"## Beside version {rows_of_release[0].against}\n\n{_beside_release(sections['release'])}",
        METHOD,
    ]
    docs = results.parents[1] / "docs"
    (docs / "speed.md").write_text("\n\n".join(parts), encoding="utf-8")
    rows = [row for name in CHARTED for row in sections[name]["rows"]]
    _chart([row for row in rows if row.sense == ">=" and row.target and row.target < 50], docs / "speed.svg")
