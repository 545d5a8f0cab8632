"""`gpusel pairs`."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import gpusel
from tests.containers import counts

SRBCT = "pairs", "--example", "srbct", "--all-samples"


def test_the_best_genes_of_each_class(run):
    table, pairs = run(*SRBCT, "-k", 3).table, gpusel.pairwise(gpusel.example("srbct"))
    assert table["class"].tolist() == np.repeat(pairs.classes, 3).tolist()
    assert list(table) == ["class", "rank", *pairs.to_frame(pairs.classes[0])]
    for label, rows in table.groupby("class"):
        expected = pairs.to_frame(label).nlargest(3, ["auc_min", "cohens_d_min"])
        np.testing.assert_allclose(rows["cohens_d_min"], expected["cohens_d_min"])


def test_one_pair_within_batches(run, tmp_path):
    X, y = counts(60, 30)
    samples, donors = [f"s{i}" for i in range(60)], np.arange(60) % 2
    pd.DataFrame(X.T, [f"g{i}" for i in range(30)], samples).to_csv("x.csv")
    pd.DataFrame({"sample": samples, "type": y, "donor": donors}).to_csv("sheet.csv", index=False)
    given = "pairs", "x.csv", "--labels", "sheet.csv", "--label-column", "type", "--batch-column", "donor"
    table = run(*given, "--between", 2, 0, "-k", "all", "--exclude", "g1*").table.set_index("gene")
    expected = gpusel.pairwise(X, y, batch=donors).between(2, 0).drop(index=[1, *range(10, 20)])
    assert table["auc"].is_monotonic_decreasing and len(table) == len(expected)
    np.testing.assert_allclose(table["auc"][[f"g{i}" for i in expected.index]], expected["auc"])
    assert run(*given, "--class", 1, "--no-auc", "-o", "out.json").status == 0
    written = json.loads((tmp_path / "out.json").read_text())
    assert written["sorted_by"] == "cohens_d_min" and written["settings"]["batches"] == 2
    assert len(written["rows"]) == 10 and "auc_min" not in written["rows"][0]


def test_a_terminal_gets_one_summary(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = run(*SRBCT, "--sort-by", "auc_median").out
    assert "cohens d median" in shown and "auc min" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--class", "EWZ"], "Unknown class name 'EWZ'"),
        (["--between", "EWS", "EWS"], "two different"),
        (["--between", "EWS", "BL", "--class", "BL"], "not both"),
        (["--no-auc", "--sort-by", "auc_min"], "Unknown --sort-by"),
        (["-k", "0"], "-k must be at least 1"),
    ],
)
def test_refusals(run, arguments, message):
    finished = run(*SRBCT, *arguments)
    assert finished.status == 1 and message in finished.err
