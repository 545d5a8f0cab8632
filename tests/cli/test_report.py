"""`--report`."""

import re
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import gpusel
from tests.cli.test_select import HOSTILE, SRBCT, in_a_process, write_counts
from tests.containers import counts

pytest.importorskip("matplotlib")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            svg = b64decode(dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            assert not re.search(rb'href="(?!#|data:)', svg)
            self.pictures.append({node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")})

    def handle_data(self, text):
        self.texts.append(text)

    @property
    def body(self):
        """All that a reader sees, in order. The title and the style come before it."""
        return " ".join(" ".join([text for text in self.texts if text.strip()][2:]).split())


def reported(run, X, y, *arguments, command="select", **columns):
    samples = pd.Index([f"s{nth}" for nth in range(len(X))], name="sample")
    pd.DataFrame(X, samples).add_prefix("g").T.to_csv("values.csv")
    pd.DataFrame({"group": y, **columns}, samples).to_csv("sheet.csv")
    labels = "--labels", "sheet.csv", "--label-column", "group"
    assert run(command, "values.csv", *labels, *arguments, "--report", "a.html").status == 0
    return Page("a.html")


def noise(n_samples):
    return np.random.default_rng(0).normal(size=(n_samples, 60))


@pytest.mark.parametrize("filters", [[], ["--max-fdr", 0.05]])
def test_it_says_first_that_nothing_is_significant(run, filters):
    page = reported(run, noise(12), ["a", "b"] * 6, *filters)
    assert page.body.startswith("No gene is significant.")
    assert ("No gene passed the filters" in page.body) == bool(filters)
    for words in "used as given", "Adjusted for Nothing", "a moderated t-test", "logarithms to base 2":
        assert words in page.body


def test_without_replicates_it_says_first_that_there_are_no_p_values(run):
    page = reported(run, noise(3), ["a", "b", "c"])
    assert page.body.startswith("There are no p-values") and "No gene is significant" not in page.body
    assert not any("log₂ fold change" in picture for picture in page.pictures) and "nan" not in page.texts


def test_it_describes_the_design_and_writes_small_p_values(run):
    y, X = np.array(["a", "b", "c", "d"] * 6), noise(24)
    X[:, 7] += 12 * (y == "c")
    columns = {"donor": np.repeat(["<i>", "$x^$", "z"], 8), "age": np.arange(24) ** 2 % 17}
    design = "--batch-column", "donor", "--covariate", "age", "--reference", "a", "--reference", "b"
    page = reported(run, X, y, *design, "--log-base", 10, **columns)
    picked = gpusel.select(
        X, y, batch=columns["donor"], covariates=columns["age"], reference=["a", "b"], log_base=10
    )
    first = picked.to_frame().iloc[0]
    assert page.body.startswith(f"{len(picked)} genes picked")
    for words in "3 batches from the column 'donor' and 'age'", "the reference, a+b", "to base 10":
        assert words in page.body
    assert (
        f"{first['log2_fold_change']:+.2f} 100% 100% {first['p_value']:.1e} {first['fdr']:.1e}" in page.body
    )
    heat, *volcanoes = page.pictures
    assert {"<i>", "$x^$", "a+b", "g7"} <= heat and "i" not in page.tags
    assert len(volcanoes) == 2 and {"c vs a+b", "g7"} <= volcanoes[0]


def test_cells_get_the_dot_plot_and_many_classes_a_small_page(run):
    rng, y = np.random.default_rng(0), np.arange(600) % 20
    X = rng.poisson(0.1 + 30 * (y[:, None] == np.arange(500)))
    page = reported(run, X, [f"type {code}" for code in y], "-k", 20, "-m", "t-test")
    assert "detected in" in page.pictures[0] and len(page.pictures) == 1 + 12
    assert (
        "ln(1 + x)" in page.body and "Welch" in page.body and "Each cell counts as a replicate" in page.body
    )
    assert Path("a.html").stat().st_size < 1e6


def test_names_stay_text_on_the_page_and_in_its_pictures(run):
    write_counts(names=HOSTILE)
    assert run("select", Path("counts.csv").resolve(), "-m", "region", "--report", "a.html").status == 0
    page = Page("a.html")
    assert not page.tags & {"b", "i", "script", "link"} and len(page.pictures) == 1 + 4 + 3
    assert {"<b>x</b>", "<i>$c$", "counts.csv", "target_sum"} <= set(page.texts)
    assert {"<b>x</b>", "$x^$", "<i>$c$"} <= page.pictures[0]


def test_without_labels_it_shows_the_objective(run):
    count = len(run(*SRBCT, "--omega", 0.3, "--report", "a.html").table)
    assert {"objective, omega 0.3", f"{count} genes picked"} <= Page("a.html").pictures[0]


def test_an_evaluation_has_accuracy_confusion_and_overlap(run):
    assert run("evaluate", *SRBCT[1:], "-m", "pearson,region", "-k", "4,8", "--report", "a.html").status == 0
    page = Page("a.html")
    error, pairs, confusion, overlap = page.pictures
    assert {"pearson", "region"} <= error & overlap and "EWS" in confusion
    assert "balanced error (%)" in error and "first taken for second" in pairs
    assert "class samples recall precision F1 mistaken for" in page.body and "ROC AUC" not in page.body


def test_two_classes_of_counts_get_the_auc_and_the_accuracy_from_own_counts(run):
    X, y = counts(m=2)
    page = reported(run, X, np.array(["a", "b"])[y], "-k", 3, command="evaluate")
    expected = gpusel.evaluate(X, y, k=3).to_frame().iloc[0]
    assert f"The ROC AUC is {expected['roc_auc']:.3f}." in page.body
    assert f"assay has, the accuracy is {expected['own_counts_accuracy']:.1%}." in page.body


def test_a_panel_shows_its_pairs_and_says_that_they_are_no_held_out_error(run):
    assert run(*SRBCT, "-m", "panel", "-k", 6, "--report", "a.html").status == 0
    page = Page("a.html")
    assert "neither is a held-out error" in page.body and "separates" in page.texts
    assert "expected confusion left (%)" in page.pictures[0] and "EWS  |  RMS" in page.pictures[1]


@pytest.mark.parametrize("command", ["select", "evaluate"])
def test_a_lack_of_matplotlib_is_reported_before_any_work(command, tmp_path):
    hide = "import sys; sys.modules['matplotlib'] = None"
    done = in_a_process(hide, command, *SRBCT[1:], "--report", tmp_path / "a.html", stdout=subprocess.PIPE)
    assert done.returncode == 1 and re.fullmatch(
        r"Error: Pictures need matplotlib.*\[plot\].*\n", done.stderr
    )
