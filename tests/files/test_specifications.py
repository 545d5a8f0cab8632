"""What each format says about its labels, and the formats that are not read."""

import gzip
import threading

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import gpusel
from gpusel.files import read
from gpusel.files.tables import parsing
from tests.files.sound import CASES, COUNTS, GENES, SAMPLES, SHEET, Y, assert_sound, said

CATEGORIES = pd.Categorical(["NA", "NA", "EU", "EU", "AS", None], ["NA", "EU", "AS"])


@pytest.mark.parametrize("name", ["x.h5ad", "x.parquet"])
def test_a_category_is_a_class_in_its_order(tmp_path, name):
    obs = pd.DataFrame({"group": CATEGORIES, "age": pd.array([30, None, 32, 33, 34, 35], "Int64")}, SAMPLES)
    if name == "x.parquet":
        COUNTS.T.join(obs).to_parquet(tmp_path / name)
    else:
        pytest.importorskip("anndata").AnnData(COUNTS.T.to_numpy(float), obs).write_h5ad(tmp_path / name)
    data = read(tmp_path / name)
    assert list(data.y[:5]) == list(CATEGORIES[:5]) and "1 of 6 samples have no label: 'b3'" in said(data)
    np.testing.assert_array_equal(data.annotations["age"], [30, np.nan, 32, 33, 34, 35])
    assert list(gpusel.score(data, backend="numpy").classes) == ["NA", "EU", "AS"]


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(1, 7, name="sample"), pd.RangeIndex(1, 7), pd.Index([1, 2, 3, 4, 5, 6.0])]
)
def test_parquet_indexed_by_sample_numbers(tmp_path, index):
    COUNTS.T.set_axis(index).to_parquet(tmp_path / "x.parquet")
    assert_sound(read(tmp_path / "x.parquet", labels=CASES / "numbered_sheet.csv", label_column="group"))


@pytest.mark.parametrize("name", ["x.npz", "x.h5"])
def test_arrays_with_a_value_a_sample_are_annotations(tmp_path, name):
    arrays = {
        "X": COUNTS.T.to_numpy(),
        "y": np.array(Y, "S"),
        "batch": [1, 2, 3] * 2,
        "other": np.ones((6, 2)),
    }
    if name == "x.npz":
        np.savez(tmp_path / name, **arrays)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file.update(arrays)
    data = read(tmp_path / name)
    assert list(data.y) == Y and list(data.annotations["batch"]) == [1, 2, 3] * 2
    assert "Did not read 'other'" in said(data)


def test_gct_nulls(write):
    top = (
        "#1.3\n2\t3\t1\t2\nid\tpr_gene_symbol\tp\tq\tr\ngroup\t-666\ta\t-666\tb\ndose\t-666\t0.5\t-666.0\t2\n"
    )
    data = read(write(top + "g\tG\t1\t-666\t3\nh\t-666\t4\t5\t6\n", "x.gct"), label_column="group")
    assert list(data.y) == ["a", None, "b"] and list(data.symbols) == ["G", "h"]
    np.testing.assert_array_equal(data.X, [[1, 4], [np.nan, 5], [3, 6]])
    np.testing.assert_array_equal(data.annotations["dose"], [0.5, np.nan, 2])


def arff(last, cells, first="", first_cells=("",) * 6):
    genes = "".join(f"@ATTRIBUTE '{gene}' REAL\n" for gene in GENES)
    values = COUNTS.T.to_csv(header=False, index=False).splitlines()
    rows = "".join(f"{a}{b}, {c} % a row\n" for a, b, c in zip(first_cells, values, cells, strict=True))
    return f"% made up\n@relation r\n{first}\n{genes}@attribute {last}\n\n@DATA\n{rows}"


@pytest.mark.parametrize(
    ("last", "cells", "y"),
    [
        (
            "kind {'type, A', \"it's B\"}",
            ["'type, A'"] * 3 + ['"it\'s B"'] * 3,
            ["type, A"] * 3 + ["it's B"] * 3,
        ),
        ("kind {sévère,NA}", ["sévère"] * 3 + ["NA"] * 3, ["sévère"] * 3 + ["NA"] * 3),
        ("class numeric", "000111", [0, 0, 0, 1, 1, 1]),
        ("relapsed integer", "000111", [0, 0, 0, 1, 1, 1]),
    ],
)
def test_arff_classes(write, last, cells, y):
    assert_sound(read(write(arff(last, cells), "x.arff")), y=y)


def test_arff_with_other_attributes(write):
    path = write(arff("relapsed numeric", "000111", "@attribute site {p,q}", ["p,", "q,"] * 3), "x.arff")
    with pytest.raises(ValueError, match=r"label_column=.*'site'.*'relapsed'"):
        read(path)
    path = write(arff("LAST numeric", range(6), "@attribute kind {A,B}", [f"{y}," for y in Y]), "x.arff")
    assert list(read(path).y) == Y and list(read(path).genes) == [*GENES, "LAST"]
    path = write(arff("kind {p,q}", "pppppp", "@attribute id string", [f"{s}," for s in SAMPLES]), "x.arff")
    assert_sound(read(path, labels=SHEET))


def test_sparse_arff(write):
    data = read(
        write(
            "@attribute u real\n@attribute v real\n@attribute c {a,b}\n@data\n{1 5}\n{0 ?, 2 b}\n", "x.arff"
        )
    )
    np.testing.assert_array_equal(data.X, [[0, 5], [np.nan, 0]])
    assert list(data.y) == ["a", "b"]


@pytest.mark.parametrize(
    ("classes", "marks", "y"),
    [
        ("1 0", "000111", "111000"),
        ("1 0", "111000", "111000"),
        ("0 1", "111000", "111000"),
        ("0 1", "000111", "000111"),
    ],
)
def test_cls_with_numbers_for_names(write, classes, marks, y):
    labels = write(f"6 2 1\n# {classes}\n{' '.join(marks)}\n", "y.cls")
    assert_sound(read(CASES / "counts.tsv", labels=labels), y=list(map(int, y)))


def test_geo_keeps_both_values_of_a_repeated_key():
    data = read(CASES / "series_matrix.txt", label_column="treatment (2)", ignore_column="GSM1")
    assert list(data.y) == ["24h", "6h", "24h"]
    assert list(data.annotations["treatment (1)"]) == ["drug", "none", "none"]


@pytest.mark.parametrize("turned", [False, True])
def test_10x_lists_as_r_writes_them(folder, turned):
    barcodes = '"","x"\n' + "".join(f'"{i + 1}","{name}"\n' for i, name in enumerate(SAMPLES))
    path = folder({"barcodes.csv": barcodes, "features.tsv": "x\n" + "\n".join(GENES)})
    io.mmwrite(path / "matrix.mtx", sparse.coo_matrix(COUNTS.T if turned else COUNTS))
    data = read(path, labels=SHEET)
    assert np.array_equal(data.X.toarray(), COUNTS.T) and list(data.genes) == GENES and list(data.y) == Y


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x.rds", "write.csv"),
        ("x.gctx", "gctx2gct"),
        ("x.zarr.zip", "unzip"),
        ("x.soft.gz", "SOFT"),
        ("x.h5ad.gz", "gunzip"),
    ],
)
def test_formats_that_are_not_read_are_named(write, name, message):
    with pytest.raises(ValueError, match=message):
        read(write(gzip.compress(b"\xff"), name))


@pytest.mark.parametrize("name", ["counts.tsv", "per_sample"])
def test_one_thread_means_the_callers(monkeypatch, name):
    threads, cells = set(), parsing.Body.spaced_cells
    monkeypatch.setattr(parsing, "BLOCK_BYTES", 8)
    monkeypatch.setattr(
        parsing.Body, "spaced_cells", lambda *args: threads.add(threading.get_ident()) or cells(*args)
    )
    read(CASES / name, n_threads=1)
    assert threads == {threading.get_ident()}
