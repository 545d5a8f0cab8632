"""`--report`."""

import re
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.cli.test_select import HOSTILE, SRBCT, in_a_process, write_counts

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


def test_names_stay_text_on_the_page_and_in_its_pictures(run):
    write_counts(names=HOSTILE)
    assert run("select", Path("counts.csv").resolve(), "--report", "a.html").status == 0
    page = Page("a.html")
    assert not page.tags & {"b", "i", "script", "link"} and len(page.pictures) == 5
    assert {"<b>x</b>", "<i>$c$", "counts.csv", "target_sum"} <= set(page.texts)
    assert {"<b>x</b>", "$x^$", "<i>$c$"} <= page.pictures[0]


def test_without_labels_it_shows_the_objective(run):
    count = len(run(*SRBCT, "--omega", 0.3, "--report", "a.html").table)
    assert {"objective, omega 0.3", f"{count} genes picked"} <= Page("a.html").pictures[0]


def test_an_evaluation_has_accuracy_confusion_and_overlap(run):
    assert run("evaluate", *SRBCT[1:], "-m", "pearson,region", "-k", "4,8", "--report", "a.html").status == 0
    accuracy, confusion, overlap = Page("a.html").pictures
    assert {"pearson", "region"} <= accuracy & overlap and "EWS" in confusion


@pytest.mark.parametrize("command", ["select", "evaluate"])
def test_a_lack_of_matplotlib_is_reported_before_any_work(command, tmp_path):
    hide = "import sys; sys.modules['matplotlib'] = None"
    done = in_a_process(hide, command, *SRBCT[1:], "--report", tmp_path / "a.html", stdout=subprocess.PIPE)
    assert done.returncode == 1 and re.fullmatch(
        r"Error: Pictures need matplotlib.*\[plot\].*\n", done.stderr
    )
