"""`include`, `exclude` and `max_share`, for every method."""

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.methods.registry import registry
from tests.containers import counts

X, Y = counts(n=120, p=60)
NAMES = ["CD3E", "MT-CO1", "mt-Nd1", "RPL5", "RPS6", "RPA1", *(f"G{n}" for n in range(54))]
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize("method", registry().values(), ids=registry())
def test_every_method_heeds_them(method):
    if method.name.startswith("seurat_v3"):
        pytest.importorskip("skmisc")
    shares = FRAME.sum() / X.sum()
    barred = {"MT-CO1", "mt-Nd1", "RPL5", "RPS6", "G7", *shares.index[shares > 0.03]}
    options = {"exclude": ["MT-*", "RP[LS]*", "G7", "absent"], "max_share": 0.03, "include": ["G9", "rpl5"]}
    picked = gpusel.select(FRAME, Y if method.labelled else None, method=method.name, k=30, **options)
    assert picked.genes[:2].tolist() == ["G9", "RPL5"] and len(set(picked.genes)) == 30
    assert not barred & set(picked.genes[2:]) and len(barred) > 6


def test_the_rest_complement_the_included_genes():
    first = gpusel.select(FRAME, Y, k=6, direction="up")
    own = first.genes[first.details["class"] == 0]
    picked = gpusel.select(FRAME, Y, k=6, direction="up", include=own)
    assert picked.details["class"].tolist() == [0, 0, 1, 2, 1, 2] and set(picked.genes) == set(first.genes)
    assert gpusel.select(FRAME, Y, k=9, include=first).genes[:6].tolist() == first.genes.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "G3\nG1\n",
        "\ufeffG3\r\n\r\nG1",
        "# my panel\nG3, G1",
        "rank\tgene\n1\tG3\n2\tG1\n",
        'Panel\n"Gene";n\n"G3";1\n"G1";2',
    ],
)
def test_lists_come_from_files(text, tmp_path):
    (path := tmp_path / "genes.txt").write_text(text, "utf-8")
    assert gpusel.select(FRAME, Y, include=path).genes[:2].tolist() == ["G3", "G1"]
    assert not {"G3", "G1"} & set(gpusel.select(FRAME, Y, k=58, exclude=str(path)).genes)


def test_a_selection_keeps_its_columns_where_names_repeat_or_are_numbers():
    for names in ["same"] * 60, [str(n) for n in range(10, 70)]:
        frame = pd.DataFrame(X, columns=names)
        first = gpusel.select(frame, Y, k=4)
        assert gpusel.select(frame, Y, k=4, include=first).indices.tolist() == first.indices.tolist()
    assert gpusel.select(frame, Y, include=[15]).genes[0] == "15"
    assert gpusel.select(frame, Y, exclude=first.to_frame()).settings["excluded_genes"] == 4


def test_shares_are_of_counts_also_for_logarithms():
    logs = np.log1p(X / X.sum(axis=1, keepdims=True) * 1e4)
    shares = np.expm1(logs).sum(axis=0) / np.expm1(logs).sum()
    assert set(gpusel.select(logs, Y, k="all", max_share=0.02).indices) == set(np.flatnonzero(shares <= 0.02))


@pytest.mark.parametrize(
    ("given", "options", "error", "message"),
    [
        (FRAME, {"include": "CD3F"}, ValueError, "Did you mean 'CD3E'"),
        (FRAME, {"include": NAMES[:5], "k": 3}, ValueError, "k is 3, but include has 5"),
        (FRAME, {"include": [True]}, TypeError, "names, positions or a file"),
        (FRAME, {"exclude": "absent.txt"}, FileNotFoundError, "absent.txt"),
        (FRAME, {"exclude": "*"}, ValueError, "No gene is left"),
        (X, {"exclude": "MT-*"}, ValueError, "have no names"),
        (X, {"include": [60]}, ValueError, "column 60"),
        (X - 1, {"max_share": 0.1}, ValueError, "negative values"),
    ],
)
def test_bad_lists_name_their_cause(given, options, error, message):
    with pytest.raises(error, match=message):
        gpusel.select(given, Y, **options)
