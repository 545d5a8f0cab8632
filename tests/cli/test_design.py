"""Batches, references, replicates and significance in the commands."""

from pathlib import Path

import numpy as np
import pandas as pd

import gpusel
from tests.shared_data import shared
from tests.studies.simulated import study
from tests.studies.test_pseudobulk import cells

SELECT = "select", "counts.csv", "--labels", "sheet.csv", "--label-column", "group"


def write(X, **columns):
    names = [f"s{n}" for n in range(len(X))]
    pd.DataFrame(X.T, [f"g{n}" for n in range(X.shape[1])], names).to_csv("counts.csv", index_label="gene")
    pd.DataFrame({"sample": names, **columns}).to_csv("sheet.csv", index=False)


def genes(picked):
    return [f"g{n}" for n in picked.indices]


def test_a_column_named_batch_is_adjusted_for_unless_turned_off(run):
    batch = np.r_[np.arange(8) < 2, np.arange(8) >= 2].astype(int)
    X, y = study(0, 8, n_genes=900, batch=batch)
    write(
        X,
        group=np.where(y, "treated", "control"),
        Batch=batch,
        patient=np.arange(16) % 5,
        age=np.arange(16) ** 2 % 37,
    )
    done = run(*SELECT)
    assert done.table["gene"].tolist() == genes(gpusel.select(X, y, batch=batch))
    assert (
        "Adjusting for 'Batch'" in done.err
        and "--no-batch" in done.err
        and "Not adjusted for 'patient'," in done.err
    )
    assert run(*SELECT, "--no-batch").table["gene"].tolist() == genes(gpusel.select(X, y))
    expected = gpusel.select(X, y, batch=batch, covariates=np.arange(16) ** 2 % 37, reference=0)
    assert run(*SELECT, "--covariate", "age", "--reference", "control").table["gene"].tolist() == genes(
        expected
    )
    for command in ("evaluate", "--folds", 2), ("train", "-o", "model.json"):
        assert "Adjusting for 'Batch'" in (done := run(*command, *SELECT[1:])).err and done.status == 0


def test_a_wholly_confounded_batch_stops_the_command(run):
    X, y = study(0, 3, n_genes=200)
    write(X, group=np.where(y, "treated", "control"), batch=y + 1)
    status, out, err = run(*SELECT)
    assert (status, out) == (1, "") and "No analysis can separate" in err and "pass --no-batch" in err
    assert run(*SELECT, "--no-batch").status == run(*SELECT[:-1], "batch").status == 0


def test_noise_is_called_noise_before_anything_else_about_the_result(run):
    write(np.random.default_rng(0).normal(8, 1, (8, 500)), group=list("abababab"))
    said = run(*SELECT).err.splitlines()
    assert (
        said[-4].startswith("No gene is significant")
        and "not normalised" in said[-3]
        and "base 2" in said[-2]
    )
    done = run(*SELECT, "--max-fdr", 0.05, "-o", "none.csv", "--matrix-out", "values.csv")
    assert done.status == 0 and pd.read_csv("none.csv").empty


def test_conditions_are_compared_across_donors(run):
    X, obs = cells()
    write(X, group=obs["condition"], donor=obs["donor"])
    assert "--replicate-column" in (err := run(*SELECT).err) and "genes are significant" in err
    err = run(*SELECT, "--replicate-column", "donor").err
    assert (
        "Summed 2,400 cells into 8 samples" in err
        and "No gene is significant" in err
        and "Adjusting" not in err
    )
    write(X, group=np.where(np.arange(2400) % 2, "a", "b"), donor=obs["donor"])
    assert "Adjusting for 'donor'" in run(*SELECT, "--replicate-column", "donor").err


def test_with_two_classes_each_gene_set_is_whole(run):
    X, y = study(0, 5, n_genes=400)
    write(X, group=np.where(y, "treated", "control"))
    table = run(*SELECT).table
    run(*SELECT, "-o", "sets.gmt")
    sets = {
        name: set(rest)
        for name, _, *rest in (line.split("\t") for line in Path("sets.gmt").read_text().splitlines())
    }
    higher = (table["class"] == "treated") == (table["direction"] == "up")
    assert sets["treated_up"] == sets["control_down"] == set(table["gene"][higher])
    assert sets["control_up"] == sets["treated_down"] == set(table["gene"][~higher])


def test_gene_lists_are_names_or_files_which_no_output_overwrites(run):
    write(study(0, 4, n_genes=120)[0], group=list("aaaabbbb"))
    Path("mine.csv").write_text("gene\ng110\n")
    table = run(
        *SELECT, "--include", "mine.csv", "--include", "g111,g112", "--exclude", "g?,g??", "-k", "all"
    ).table
    assert table["gene"][:3].tolist() == ["g110", "g111", "g112"] and len(table) == 20
    assert "already an input" in run(*SELECT, "--include", "mine.csv", "-o", "mine.csv").err


def test_the_airway_study_by_donor_has_limmas_genes(run):
    files = (
        shared("data/airway_counts.csv.gz"),
        "--labels",
        shared("data/airway_samples.csv"),
        "--label-column",
        "dex",
    )
    assert "Not adjusted for 'celltype'" in run("select", *files).err
    assert (
        len(run("select", *files, "--batch-column", "celltype", "--max-fdr", 0.05, "-k", "all").table) == 3036
    )
