"""Text tables as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpusel.files import read
from gpusel.files.tables import parsing, text

CLEAN = "gene,a,b,c\n007,1.5,2,3\nSEPT2,4,,6.25\nNA,7,8,NA\nSEPT2,0.1,-1e-300,12\n"
X = np.array([[1.5, 2, 3], [4, np.nan, 6.25], [7, 8, np.nan], [0.1, -1e-300, 12]]).T
ROWS = [line.split(",") for line in CLEAN.splitlines()]
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Counts, 2020\n\n# by hand\n" + CLEAN,
    "padded title": "Counts,,,\n,,,\n" + CLEAN + ",,,\n",
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "commented header": "#" + CLEAN,
    "totals": CLEAN + "Total,1,2,3\n__no_feature,5,5,5\n",
    "annotations": "\n".join(
        ",".join([row[0], *extra, *row[1:]])
        for row, extra in zip(
            ROWS, [("about", "Entrez ID", "Length")] + [('"x, y"', "7", "9")] * 4, strict=True
        )
    ),
    "empty column": CLEAN.replace("\n", ",\n").replace("c,\n", "c,comments\n"),
    "nameless empty row": CLEAN + ",NA,NA,\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.fixture(params=["one block", "many blocks"])
def route(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(parsing, "BLOCK_BYTES", 8)
    return request.param


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_clean_result(write, route, name):
    data = read(write(SAVED[name]))
    assert_array_equal(data.X, X)
    assert data.X.flags.forc
    assert list(data.genes) == ["007", "SEPT2", "NA", "SEPT2"]
    assert list(data.samples) == ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(6))
def test_round_trip_is_exact(tmp_path, route, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(3, 30, 2)) * 10.0 ** rng.integers(-20, 20)
    values[rng.random(values.shape) < 0.05] = np.nan
    frame = pd.DataFrame(values).rename(index="r{}".format, columns="c{}".format)
    frame.to_csv(tmp_path / "x.txt", sep=",\t;"[seed % 3], na_rep=["", "NA"][seed % 2])
    data = read(tmp_path / "x.txt", genes_in="columns")
    assert_array_equal(data.X, values)
    assert list(data.samples) == list(frame.index)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("z,1,oops,3", "'oops' in row 'z', column 'b'"),
        ("z,1,2x2,3", "'2x2' in row 'z', column 'b'"),
        ("z,1,2", r"line 22 \('z', ...\) has 3 cells"),
        ("z,1,2,3,4", "line 22 .* has 5 cells"),
        ("gene,a,b,c", "'a' in row 'gene'"),
    ],
)
@pytest.mark.parametrize("head", [10, 10_000])
def test_a_bad_line_is_named(write, route, monkeypatch, last, message, head):
    monkeypatch.setattr(text, "HEAD_BYTES", head)
    with pytest.raises(ValueError, match=f"data.csv: {message}"):
        read(write("gene,a,b,c\n" + "g,1,2,3\n" * 20 + last + "\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("gene,a,b\n", "no rows"),
        ("gene\ta\tb\nx\t1,234\t5\ny\t7\t12,000\n", "thousands"),
        ("gene;a;b\nx;1.234;5\ny;7;12.000\n", "thousands"),
        ("gene;a;b\nx;1,5;2,5\ny;7,5;1.200\n", "'1.200' in row 'y'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("007", "é").encode("latin-1"), "UTF-8"),
        (",a,b\nx,1,2\ny,3,4\n", "genes_in="),
        ("p,1,2\nq,3,4\n", "names or values"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_ambiguous_or_bad_text_is_refused(write, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content))


@pytest.mark.parametrize(
    ("content", "options", "genes"),
    [
        (",a,b\nx,1,2\ny,3,4\n", {"known_genes": ["y", "x"]}, ["x", "y"]),
        (",a,b\nx,1,2\ny,3,4\n", {"known_genes": ["b"]}, ["a", "b"]),
        ("sample,a,b\nTP53,1,2\ny,3,4\n", {}, ["TP53", "y"]),
        (",a,b\nGSM1,1,2\nGSM2,3,4\n", {}, ["a", "b"]),
        ("patient,a,b\n1,1,2\n2,3,4\n", {}, ["a", "b"]),
        ("a,b,class\n1,2,0\n3,4,1\n5,6,1\n", {}, ["a", "b"]),
        ("entrez,1,2\n7157,1,2\n60,3,4\n", {}, ["7157", "60"]),
        (",gene,a,b\n0,x,1,2\n1,y,3,4\n2,z,3,4\n", {}, ["x", "y", "z"]),
    ],
)
def test_orientation_comes_from_names(write, content, options, genes):
    assert list(read(write(content), **options).genes) == genes


def test_a_matrix_without_names(write):
    data = read(write("1.5 2 3\n4 5 6\n"), labels=write("a\nb\n", "y.txt"))
    assert_array_equal(data.X, [[1.5, 2, 3], [4, 5, 6]])
    assert data.genes is None and list(data.y) == ["a", "b"]


def test_symbols(write):
    path = write("gene_id,Gene Name,alias,a\ne1,TP53,p53,1\ne2,,q,2\n")
    assert list(read(path).symbols) == ["TP53", "e2"]
    assert list(read(path, gene_symbols="alias").symbols) == ["p53", "q"]
    with pytest.raises(ValueError, match="no gene column 'hugo'"):
        read(path, gene_symbols="hugo")


def test_ids_are_preferred_to_symbols_in_any_order(write):
    data = read(write("a,symbol,gene_id\n1.5,TP53,e1\n2,MYC,e2\n"))
    assert list(data.genes) == ["e1", "e2"] and list(data.symbols) == ["TP53", "MYC"]


def test_words_at_the_top_of_a_column_do_not_drop_it(write, monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 1)
    with pytest.raises(ValueError, match="'ND' in row 'g', column 'b'"):
        read(write("gene,a,b\n" + "g,1,ND\n" * 3 + "h,1,2\n" * 9))


def test_genes_named_like_headings_are_kept(write):
    genes = ["BID", "IDS", *(f"g{i}" for i in range(15)), "y", "run", *(f"h{i}" for i in range(15))]
    rows = [",".join(map(str, range(i, i + len(genes)))) for i in (5, 9, 2)]
    assert list(read(write("\n".join([",".join(genes), *rows])), genes_in="columns").genes) == genes
