import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.cli import main
from gpusel.models import model_file
from tests.containers import counts
from tests.reference import log_normalized

VERSION_1 = Path(__file__).with_name("model_v1.json")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Gives its table, or None if it failed, and what it said."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        try:
            main(command.split())
        except SystemExit as stop:
            out, err = capsys.readouterr()
            return None if stop.code else pd.read_csv(io.StringIO(out or "none"), sep="\t"), err

    return run


def table(seed):
    X, y = counts(seed=seed)
    frame = pd.DataFrame(X.astype(int)).add_prefix("Gene").rename(index="s{}".format).rename_axis("sample")
    return frame, np.array(["B", "NK", "T"])[y]


@pytest.fixture
def new(run):
    """New samples, for model.json."""
    frame, y = table(0)
    frame.assign(label=y, patient=np.arange(80) // 5).to_csv("train.csv")
    assert "Normalised" in run("train train.csv --label-column label -k 6 -o model.json")[1]
    return table(1)[0]


def predict(run, frame, options=""):
    frame.to_csv("new.csv")
    return run(f"predict new.csv --model model.json {options}")


def model_genes():
    return gpusel.Model.load("model.json").genes.tolist()


def test_predictions_repeat_the_training_preparation(run, new, backend):
    frame, y = table(0)
    target = np.median(frame.sum(axis=1))
    old, given = (log_normalized(part.to_numpy(), target) for part in (frame, new))
    genes = gpusel.select(old, y, k=6).indices
    expected = gpusel.RegionNB(calibrate=False).fit(old[:, genes], y).predict_proba(given[:, genes])
    run("train train.csv --label-column label -k 6 --no-calibration -o model.json")
    found, _ = predict(run, new.iloc[:, ::-1].assign(Gene99=500), f"--backend {backend}")
    np.testing.assert_allclose(found[["p(B)", "p(NK)", "p(T)"]], expected)
    assert found["predicted"].tolist() == np.array(["B", "NK", "T"])[expected.argmax(axis=1)].tolist()
    assert found["sample"].tolist() == new.index.tolist()


def test_other_layouts_give_the_same_result(run, new):
    expected, _ = predict(run, new)
    pd.testing.assert_frame_equal(predict(run, new.T.rename_axis("gene"))[0], expected)
    pd.testing.assert_frame_equal(predict(run, new.rename(columns=str.upper))[0], expected)
    pd.testing.assert_frame_equal(predict(run, new[:1].T.rename_axis("gene"))[0], expected[:1])
    pd.testing.assert_frame_equal(predict(run, new[:1])[0], expected[:1])


def test_absent_genes_are_named(run, new):
    picked = model_genes()[0]
    other = new.columns.difference(model_genes())[0]
    for gene, cause in (picked, "of the model's 6 genes"), (other, "sample's total"):
        found, said = predict(run, new.drop(columns=gene))
        assert found is None and f"{cause}: {gene}." in said
        found, said = predict(run, new.drop(columns=gene), "--allow-absent")
        assert len(found) == len(new) and gene in said
    assert "another way" in predict(run, new.add_prefix("x"), "--allow-absent --genes-in columns")[1]


def test_a_repeated_name_is_refused(run, new):
    gene = model_genes()[0]
    found, said = predict(run, pd.concat([new, new[[gene]]], axis=1).T.rename_axis("gene"))
    assert found is None and f"cannot be matched: {gene}." in said


def test_values_of_another_kind_are_refused(run, new):
    found, said = predict(run, np.log1p(new))
    assert found is None and "outside the training range" in said and "--any-scale" in said
    expected, _ = predict(run, new)
    pd.testing.assert_frame_equal(predict(run, new / 2, "--any-scale")[0], expected)


def test_version_1_files_still_load(run):
    found, said = run(f"predict --example srbct --model {VERSION_1}")
    data = gpusel.example("srbct")
    genes = gpusel.select(data.X[data.train], data.y[data.train], method="balanced_region", k=8).indices
    expected = gpusel.RegionNB(calibrate=False).fit(data.X[data.train][:, genes], data.y[data.train])
    np.testing.assert_allclose(found.iloc[:, 4:], expected.predict_proba(data.X[:, genes]))
    right = (expected.predict(data.X[:, genes]) == data.y)[~data.train].sum()
    assert f"{right} of 20 test samples" in said


def resealed(**changes):
    document = json.loads(VERSION_1.read_text())
    document["model"] |= changes
    return json.dumps(document | {"sha256": model_file._checksum(document["model"])})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:900], "damaged: it is not valid JSON"),
        (lambda text: text.replace('"alpha": 0.2', '"alpha": 0.3'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "Upgrade gpusel"),
        (lambda text: text.replace('"sha256"', '"x"'), "no 'sha256'"),
        (lambda text: "gene,a\n", "not a gpusel model"),
        (lambda text: "[]", "not a gpusel model"),
        (lambda text: resealed(class_sizes=[1, 1, 1, 1]), "'counts' is not valid"),
        (lambda text: resealed(columns=list(range(2301, 2309))), "'columns' is not valid"),
        (lambda text: resealed(edges=[[1]]), "'edges' is not valid"),
        (lambda text: resealed(alpha="x"), "damaged: alpha"),
    ],
)
def test_bad_model_files(run, change, message):
    Path("bad.json").write_text(change(VERSION_1.read_text()))
    found, said = run("predict --example srbct --model bad.json")
    assert found is None and message in said


def test_a_failed_run_keeps_the_old_model(run, new):
    before = Path("model.json").read_bytes()
    assert run("train train.csv --label-column label -k 99 -o model.json")[0] is None
    assert "already an input" in predict(run, new, "-o model.json")[1]
    assert Path("model.json").read_bytes() == before


def test_evaluate_equals_the_function(run, new):
    frame, y = table(0)
    patients = np.arange(80) // 5
    start = "evaluate train.csv --label-column label -m region,cosg -k 3,6"
    for options, given in [
        ("--folds 4 --group-column patient --seed 3", {"cv": 4, "groups": patients, "random_state": 3}),
        ("--repeats 2 --alpha 1", {"repeats": 2, "alpha": 1}),
    ]:
        expected = gpusel.evaluate(frame, y, methods=["region", "cosg"], k=[3, 6], normalize="log", **given)
        pd.testing.assert_frame_equal(run(f"{start} {options}")[0], expected.to_frame())


def test_evaluate_on_given_splits(run):
    found, _ = run("evaluate --example srbct -m region --split --table confusion")
    assert np.trace(found.set_index("true class")) == 20
    frame, y = table(0)
    frame.assign(label=y, batch=np.arange(80) // 50).to_csv("two.csv")
    start = "evaluate two.csv --label-column label"
    found, _ = run(f"{start} --train-where batch=0 --classifier logistic --table predictions")
    assert found["sample"].tolist() == frame.index[50:].tolist()
    assert "no train/test split" in run(f"{start} --split")[1]


def test_the_commands_need_no_scikit_learn(tmp_path):
    script = """
import sys
from gpusel.cli import app
for command in "train -o m.json", "predict --model m.json", "evaluate":
    app([*command.split(), "--example", "srbct"], standalone_mode=False)
assert "sklearn" not in sys.modules
"""
    root = Path(gpusel.__file__).parents[1]
    prelude = f"import sys; sys.path[:0] = {[str(root), str(root / 'kernels')]!r}"
    subprocess.run([sys.executable, "-c", prelude + script], cwd=tmp_path, check=True, capture_output=True)


def test_a_model_for_a_targeted_assay(run, new):
    truth = table(0)[1]
    found, said = predict(run, new[model_genes()], "--allow-absent")
    assert found is None and "totals are not known" in said and "--own-counts" in said
    _, said = run(
        "train train.csv --label-column label -k 12 --classifier logistic --own-counts -o model.json"
    )
    assert "In cross-validation" in said
    assay = table(0)[0][model_genes()]
    assert (predict(run, assay)[0]["predicted"] == truth).mean() > 0.9


def test_an_empty_sample_gets_no_call(run, new):
    new.iloc[3] = 0
    found, said = predict(run, new, "-o calls.json")
    assert "No call for 1 of the samples, such as sample 's3'" in said
    found, _ = predict(run, new)
    assert (
        found["predicted"].isna().tolist()
        == found["no_call"].notna().tolist()
        == (new.index == "s3").tolist()
    )


def test_evaluate_scores_lists(run, new):
    Path("panel.txt").write_text("Gene1\nGene2\nGene3\n")
    start = "evaluate train.csv --label-column label --ignore-column patient --genes panel.txt"
    found, _ = run(f"{start} --genes Gene4,Gene5,Gene6 -m pearson")
    assert found["method"].tolist() == ["pearson", "panel.txt", "genes"] and "own_counts_accuracy" in found
    assert run(f"{start} --table per-class")[0]["class"].tolist() == ["B", "NK", "T"]
    assert "class_a" in run(f"{start} --table hardest-pairs --no-own-counts")[0]
    assert "--genes has 'Gene100'" in run(f"{start} --genes Gene100")[1]
