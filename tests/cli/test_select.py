"""`gpusel select`, from real files and awkward ones to each kind of output."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel.cli.wording import for_the_shell
from gpusel.errors import InputError, Option
from tests.containers import counts
from tests.shared_data import shared

SRBCT = "select", "--example", "srbct"
HOSTILE = ["=1+1", "<b>x</b>", "[red]x", "\x1b[2Jx", "$x^$", "007", "twice", "twice"]


def write_counts(path="counts.csv", names=None):
    X, y = counts(30, len(names) if names else 40)
    table = pd.DataFrame(X.astype(int), [f"s{i}" for i in range(30)], names or [f"g{i}" for i in range(40)])
    table.insert(0, "class", np.array(["a", "b", "<i>$c$"])[y])
    table.to_csv(path, index_label="sample")
    return X, y


def in_a_process(prelude, *arguments, stdout):
    code = f"import sys; sys.path[:] = {sys.path!r}; {prelude}; from gpusel.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True
    )


def test_a_reader_that_stops_early_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = in_a_process("pass", *SRBCT, stdout=writer)
    os.close(writer)
    assert done.returncode == 0 and done.stderr.splitlines()[-1].startswith("Picked 40 genes")


@pytest.mark.parametrize(
    ("file", "sheet", "column", "read"),
    [
        ("formats/Leukemia_hgu95av2.gct.gz", "Leukemia.cls", None, "48 samples x 12,564 genes"),
        ("formats/GSE51280_series_matrix.txt.gz", None, "pam50_call", "Filled 29 missing values"),
        ("formats/counts.rpkm", "mouse_exp_design.csv", "celltype", "typeA (6), typeB (6)"),
        ("formats/featureCounts.txt", None, None, "Read 6 samples"),
        ("formats/10x_v3_mtx", None, None, "by pca_loading"),
        ("formats/10x_v3_filtered_feature_bc_matrix.h5", None, None, "Normalised the counts"),
        ("formats/SRBCT.arff.gz", None, None, "83 samples x 2,308 genes"),
        ("formats/9_Tumors.mat", None, None, "9 classes"),
        ("data/pbmc_facs.h5ad", None, "celltype", "10 classes"),
    ],
)
def test_real_files(run, file, sheet, column, read):
    if file.endswith(".h5ad"):
        pytest.importorskip("anndata")
    options = ["--labels", shared(f"formats/{sheet}")] if sheet else []
    done = run("select", shared(file), "-k", 7, *options, *(["--label-column", column] if column else []))
    assert len(done.table) == 7 and read in done.err


def test_mov10_is_picked_whatever_the_order_of_the_genes(run):
    file, sheet = (shared(f"formats/Mov10_{name}.txt") for name in ("normalized_counts", "full_meta"))
    header, *lines = file.read_text().splitlines()
    Path("reversed.txt").write_text("\n".join([header, *lines[::-1]]))
    first, second = (run("select", path, "--labels", sheet).table for path in (file, "reversed.txt"))
    assert first["gene"].tolist() == second["gene"].tolist()
    assert first.set_index("gene").loc["MOV10", "class"] == "MOV10_overexpression"


def test_every_format_has_the_genes_of_the_function(run):
    data = gpusel.example()
    expected = gpusel.select(data.X[data.train], data.y[data.train], method="pearson")
    genes = data.genes[expected.indices].tolist()
    table = run(*SRBCT, "-m", "pearson").table
    assert table["gene"].tolist() == genes
    assert_allclose(table["score"], expected.scores)
    for name in "a.tsv", "a.CSV", "a.json", "a.gmt":
        assert run(*SRBCT, "-m", "pearson", "-o", name)[:2] == (0, "")
    assert pd.read_csv("a.tsv", sep="\t").equals(pd.read_csv("a.CSV"))
    assert pd.read_csv("a.CSV")["gene"].tolist() == genes
    assert [row["gene"] for row in json.loads(Path("a.json").read_text())["rows"]] == genes
    sets = {
        name: members
        for name, _, *members in (line.split("\t") for line in Path("a.gmt").read_text().splitlines())
    }
    assert sets["BL_up"] == table.query("`class` == 'BL' and direction == 'up'")["gene"].tolist()
    assert sum(map(len, sets.values())) == 40


def test_without_labels_there_is_one_gene_set(run):
    assert run(*SRBCT, "--omega", 0.3, "-o", "a.gmt").status == 0
    name, _, *genes = Path("a.gmt").read_text().rstrip("\n").split("\t")
    assert (
        name == "pca_loading"
        and genes == gpusel.example().genes[gpusel.select(gpusel.example().X, omega=0.3).indices].tolist()
    )


@pytest.mark.parametrize("name", ["few.csv", "few.tsv", "few.npz"])
def test_the_reduced_matrix_reads_back_with_its_labels_and_scores(run, name):
    write_counts()
    table = run("select", "counts.csv", "-m", "t-test", "-k", 6, "--matrix-out", name).table
    whole, few = gpusel.read("counts.csv"), gpusel.read(name)
    assert few.y.tolist() == whole.y.tolist() and few.samples.tolist() == whole.samples.tolist()
    again = run("select", name, "-m", "t-test", "-k", 6)
    assert "Normalised" not in again.err
    pd.testing.assert_frame_equal(again.table.iloc[:, :7], table.iloc[:, :7])


def test_names_stay_text_in_a_spreadsheet_and_repeats_stay_apart(run):
    write_counts(names=HOSTILE)
    genes = run("select", "counts.csv").table["gene"]
    assert sorted(genes) == sorted(
        ["'=1+1", "<b>x</b>", "[red]x", "\\x1b[2Jx", "$x^$", "007", "twice", "twice"]
    )
    run("select", "counts.csv", "-o", "a.gmt", "--matrix-out", "a.csv")
    for path in Path("a.gmt"), Path("a.csv"):
        assert path.read_text().count("=1+1") == path.read_text().count("'=1+1") == 1


def test_names_stay_text_and_whole_in_a_narrow_terminal(run, monkeypatch):
    write_counts(names=[*HOSTILE, "ENSG00000143546"])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name, value in {"COLUMNS": "66", "TTY_COMPATIBLE": "0", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    out = run("select", "counts.csv").out
    assert {"=1+1", "[red]x", "<b>x</b>", "\\x1b[2Jx", "ENSG00000143546", "direction"} <= set(out.split())
    assert "\x1b" not in out and "\t" not in out and max(map(len, out.splitlines())) <= 66


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-m pearsons", "Did you mean 'pearson'?"),
        ("-k 0", "-k must be at least 1"),
        ("-k 9999", "but the matrix has only 2,308 genes"),
        ("--threads 0", "--threads must be from 1"),
        ("--normalize log", "--normalize log takes counts"),
        ("--normalize none --target-sum 9", "--target-sum has an effect only with --normalize log."),
        ("--omega 0.3 -m region", "--omega is an option of pca_loading"),
        ("-o a.xlsx", "end its name with"),
        ("-o absent/a.tsv", "no such folder"),
        ("-o a.tsv --matrix-out a.tsv", "already an input or output"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, options, message):
    status, out, err = run(*SRBCT, *options.split())
    assert (status, out) == (1, "") and not list(Path().iterdir())
    assert err.splitlines()[-1].startswith("Error: ") and message in err.splitlines()[-1]


def test_a_missing_value_names_the_option_and_the_input_is_never_overwritten(run):
    Path("a.csv").write_text(text := "sample,class,omega,B\ns1,a,1,2\ns2,a,NA,3\ns3,b,4,5\ns4,b,5,6\n")
    err = run("select", "a.csv", "--missing", "raise").err
    assert "gene 'omega'" in err and "Pass --missing mean to fill missing values, or --missing drop" in err
    assert run("select", "a.csv", "-o", "a.csv").status == 1 and Path("a.csv").read_text() == text


def test_rewording_leaves_paths_and_quoted_names_alone():
    message = "runs/k=5/n_regions.csv: it has no 'X has k=3 n_regions', and missing values"
    assert for_the_shell(InputError(message)) == message
    assert for_the_shell(InputError("pass ", Option("label_column"), ": 'a'")) == "pass --label-column: 'a'"


def test_a_read_only_folder_stops_the_command_before_any_output(run, tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    monkeypatch.setattr("os.access", lambda path, mode: path.name != "locked")  # Root may write anywhere.
    done = run("select", "--example", "srbct", "--matrix-out", "panel.csv", "-o", "locked/genes.csv")
    assert done.status == 1 and "read-only" in done.err and not (tmp_path / "panel.csv").exists()


@pytest.mark.parametrize("given", ["run", "run/matrix.mtx"])
def test_the_names_in_a_10x_folder_are_inputs(run, tmp_path, given):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/genes.tsv").write_text("ENSG1\tA\n")
    assert "already an input" in run("select", given, "-o", "run/genes.tsv").err


def test_a_pipe_gets_utf8_whatever_the_code_page(run, tmp_path, monkeypatch):
    (tmp_path / "data.csv").write_text("class,TNF\u03b2\na,1.5\na,2\nb,7\nb,8\n", "utf-8")
    monkeypatch.setattr("sys.stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run("select", "data.csv", "-k", 1).status == 0
    assert "TNF\u03b2" in pipe.buffer.getvalue().decode()
