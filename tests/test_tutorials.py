"""Each tutorial's `sh` and `python` blocks run in order, in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

from gpusel.cli import main

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    ("page", "needs", "made"),
    [
        ("tutorial-bulk.md", "matplotlib", ["markers.csv", "markers.html", "panel.csv", "accuracy.html"]),
        ("tutorial-cells.md", "scanpy", ["dotplot.png", "heatmap.png", "cells.html", "markers.gmt"]),
        ("plots.md", "matplotlib", ["genes.png"]),
    ],
)
def test_it_runs_and_prints_what_it_says(page, needs, made, tmp_path, monkeypatch, capsys):
    pytest.importorskip(needs)
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    names, printed = {}, set()
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S):
        if language == "text":  # what the block before it printed, but for the backend, which may differ
            assert set(re.findall(r"[\w+/-]+", block)) - {"numpy"} <= printed, block
            continue
        if language == "python":
            exec(block, names)
        else:
            for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
                with pytest.raises(SystemExit) as stopped:
                    main(arguments)
                assert (program, stopped.value.code) == ("gpusel", 0), capsys.readouterr().err
        printed = set(re.findall(r"[\w+/-]+", "".join(capsys.readouterr())))
    pyplot.close("all")
    assert all(Path(name).stat().st_size for name in made)
