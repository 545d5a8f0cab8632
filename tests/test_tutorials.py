"""Each tutorial's `sh` and `python` blocks run in order, in an empty folder."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from gpusel.cli import main
from tests.shared_data import shared

DOCS = Path(__file__).parents[1] / "docs"


def lines(text):
    """The words of each line. The backend that "auto" chooses may differ."""
    return [re.sub(r"\b(cpu|cuda)\b", "numpy", line).split() for line in text.splitlines() if line.strip()]


@pytest.mark.parametrize(
    ("page", "needs", "made"),
    [
        ("tutorial-bulk.md", "matplotlib", ["signature.csv", "signature.html", "accuracy.html"]),
        ("python.md", "pandas", []),
        ("tutorial-cells.md", "scanpy", ["dotplot.png", "heatmap.png", "cells.html", "markers.gmt"]),
        ("panels.md", "scanpy", ["panel.csv", "panel.html", "errors.html"]),
        ("plots.md", "matplotlib", ["genes.png"]),
    ],
)
def test_it_runs_and_prints_what_it_says(page, needs, made, tmp_path, monkeypatch, capsys):
    pytest.importorskip(needs)
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    for name in ["airway_counts.csv.gz", "airway_samples.csv"] * (page == "tutorial-bulk.md"):
        shutil.copy(shared(f"data/{name}"), name)
    names, printed = {}, []
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S):
        if language == "text":  # These are whole, consecutive lines of what the block before it printed.
            shown = lines(block)
            assert any(printed[start : start + len(shown)] == shown for start in range(len(printed))), printed
            continue
        if language == "python":
            exec(block, names)
        else:
            for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
                with pytest.raises(SystemExit) as stopped:
                    main(arguments)
                assert (program, stopped.value.code) == ("gpusel", 0), capsys.readouterr().err
        printed = lines("".join(capsys.readouterr()))
    pyplot.close("all")
    assert all(Path(name).stat().st_size for name in made)
