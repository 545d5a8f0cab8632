"""Awkward inputs through `gpusel select`: each gives the right gene, or an error that says what to do."""

import io
import shlex

import pandas as pd
import pytest

from gpusel.cli import main
from tests.files.sound import CASES


@pytest.fixture
def select(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(CASES)

    def select(arguments):
        if ".xlsx" in arguments:
            pytest.importorskip("python_calamine")
        options = ["--normalize", "log", "--backend", "numpy", "-k", "2", "-o", str(tmp_path / "genes.csv")]
        with pytest.raises(SystemExit) as stop:
            main(["select", *shlex.split(arguments), *options])
        genes = None if stop.value.code else pd.read_csv(io.StringIO((tmp_path / "genes.csv").read_text()))
        return genes, " ".join(capsys.readouterr().err.split())

    return select


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (
            "counts.tsv --labels sheet.csv",
            "on 'sample': 6 of 6 samples matched. Labels are from 'group'; 0 samples",
        ),
        ("numbered.csv --labels numbered_sheet.csv --label-column group", "on 'sample_id'"),
        ("counts.tsv --labels paired_sheet.csv", "not in the data (1): 'a-3x'"),
        ("counts.tsv --labels two_tabs.xlsx", "worksheet 'final'"),
        ("counts.tsv --labels merged.xlsx", "A (3), B (3)"),
        ("survival.csv --ignore-column months_survived", "6 samples x 12 genes"),
        ("quotes.tsv --labels sheet.csv", "12 genes"),
        ("category_first.csv --labels sheet.csv", "12 genes"),
        ("long.csv --label-column group --value-column count", "6 samples x 12 genes"),
        ("per_sample --labels sheet.csv", "6 samples x 12 genes"),
        ("counts.tsv --labels clinical.txt --label-column ARM", "on 'SAMPLE_ID'"),
        ("commented.csv --labels sheet.csv", "6 samples x 12 genes"),
        ("proteins.txt --labels proteins_sheet.csv", "not samples: 'Peptide counts (all)'"),
        ("counts.tsv --labels lanes.csv --label-column condition", "A (3), B (3)"),
        ("counts.tsv --labels lanes.csv", "A (3), B (3)"),
        ("tenx --labels cells_no_suffix.csv", "6 of 6 samples matched"),
        ("tenx_header --labels cells.csv", "6 samples x 12 genes"),
    ],
)
def test_the_marker_is_first_and_up_in_a(select, arguments, says):
    genes, stderr = select(arguments)
    assert says in stderr
    first = [str(cell) for cell in genes.iloc[0]]
    assert {"MARK", "ENSG90000000011"} & set(first)
    assert (genes["class"][0].upper(), genes["direction"][0]) == ("A", "up")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("survival.csv", ["--ignore-column months_survived", "--keep-column"]),
        ("series_matrix.txt", ["--label-column", "'drug', 'none'", "'6h', '24h'"]),
        ("series_matrix.txt --label-column treatment", ["'treatment (1)'", "'treatment (2)'"]),
        ("long.csv --label-column group", ["long table", "'count', 'tpm'", "--value-column"]),
        ("a1_ReadsPerGene.out.tab", ["one sample", "folder"]),
        ("dataset.soft", ["SOFT", "series matrix"]),
        ("cells.loom", ["loom", "write_h5ad"]),
        ("counts.tsv --labels sheet.csv --ignore-column b4", ["no column or row 'b4'", "--ignore-column"]),
        ("counts.tsv --labels two_tabs.xlsx --worksheet last", ["--worksheet", "'final', 'draft'"]),
    ],
)
def test_the_reader_stops_and_says_what_to_do(select, arguments, says):
    genes, stderr = select(arguments)
    assert genes is None
    assert [part for part in says if part not in stderr] == []
