import numpy as np
import pytest

from gpusel.files import read

DATA = ",s1,s2,s3,s4\nx,1,2,3,4\ny,5,6,7,8\n"


@pytest.fixture
def labelled(write):
    return lambda sheet, name="sheet.csv", **options: read(write(DATA), labels=write(sheet, name), **options)


@pytest.mark.parametrize(
    "sheet",
    [
        "sample,diet\ns4,b\ns1,a\ns3,b\ns2,a\n",
        "s4,b\ns1,a\ns3,b\ns2,a\n",
        "diet\ns4,b\ns1,a\ns3,b\ns2,a\n",
        "My samples\nsample;diet\n\n S4 ; b\ns1;a\ns3;b\ns2;a\n;\n",
        "batch\tdiet\tfile\n1\tb\ts4\n1\ta\ts1\n2\tb\ts3\n2\ta\ts2\n",
        '"diet"\n"s4" "b"\n"s1" "a"\n"s3" "b"\n"s2" "a"\n',
        "a\na\nb\nb\n",
        "label\na\na\nb\nb\n",
        "a,a,b,b\n",
    ],
)
def test_sheets(labelled, sheet):
    data = labelled(sheet)
    assert list(data.y) == list("aabb") and list(data.genes) == ["x", "y"]


def test_labels_with_spaces(labelled):
    assert list(labelled("B cell\nB cell\nT cell\nT cell\n").y) == ["B cell"] * 2 + ["T cell"] * 2


@pytest.mark.parametrize(("marks", "y"), [("0 1 1 0", "abba"), ("b b a a", "bbaa"), ("p p q q", "aabb")])
def test_cls(labelled, marks, y):
    assert list(labelled(f"4 2 1\n#a b\n{marks}\n", "y.cls").y) == list(y)


def test_unmatched_samples_are_unlabelled_and_reported(labelled):
    data = labelled("sample,group\ns1,2\ns2,10\ns3,NA\ns9,2\n")
    assert list(data.y) == [2, 10, None, None]
    assert "'s4'" in data.notes[-2] and "'s9'" in data.notes[-1]


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ("sample,group\np,a\nq,a\nr,b\ns,b\n", {}, "same names"),
        ("sample,group\np,a\nq,a\nr,b\ns,b\n", {"genes_in": "rows"}, "same names"),
        ("sample,group\ns1,a\ns1,b\ns2,b\ns3,b\n", {}, "'s1' is on rows that differ"),
        ("sample,group\ns1,ctl\ns2,Ctl\ns3,b\ns4,b\n", {}, "only in case"),
        ("id,p,q\ns1,a,c\ns2,a,d\ns3,b,c\ns4,b,d\n", {}, r"'p' \('a', 'b'\); 'q' \('c', 'd'\)"),
        ("id,group\ns1,a\ns2,a\ns3,b\ns4,b\n", {"label_column": "gruop"}, "did you mean 'group'"),
        ("4 2 1\n# a b\n1 1 0 0\n", {"name": "y.cls"}, "in two ways"),
        ("sample,s1,s2,s3,s4\ngroup,a,a,b,b\n", {}, "one row a sample"),
        ("s1\ns2\ns3\ns4\n", {}, "one row a sample"),
        ("a\na\nb\n", {"genes_in": "rows"}, "3 labels for 4 samples"),
        ("a\na\nb\nb\nb\n", {"genes_in": "rows"}, "5 labels for 4 samples"),
    ],
)
def test_refusals(labelled, sheet, options, message):
    with pytest.raises(ValueError, match=message):
        labelled(sheet, **options)


def test_labels_in_the_file(write):
    path = write("id,g1,Class,g2,batch\na,1,2,3,1\nb,4,10,6,2\nc,7,2,9,2\n")
    data = read(path)
    assert list(data.y) == [2, 10, 2] and list(data.genes) == ["g1", "g2"]
    assert list(read(path, label_column="Batch").y) == [1, 2, 2]
    ignored = read(path, label_column=False)
    assert ignored.y is None and np.array_equal(ignored.X, data.X)
    assert list(ignored.annotations["batch"]) == [1, 2, 2]


@pytest.mark.parametrize(("row", "y"), [("a,a,b", ["a", "a", "b"]), ("1,1,2", [1, 1, 2])])
def test_a_row_of_classes_is_not_a_gene(write, row, y):
    data = read(write(f",p,q,r\nclass,{row}\nu,1,2,3\nv,4,5,6\n"))
    assert list(data.y) == y and list(data.genes) == ["u", "v"]


def test_names_that_r_has_changed(write):
    data = read(write("X1.a,X2.b\nu,1,2\nv,3,4\n"), labels=write("id,group\n2-b,q\n1-a,p\n", "s.csv"))
    assert list(data.y) == ["p", "q"]


def test_a_first_column_of_classes_does_not_name_the_samples(write):
    data = read(write("dx,u,v\nAML,1,2\nALL,3,4\nALL,5,6\n"), label_column="DX")
    assert list(data.y) == ["AML", "ALL", "ALL"] and data.samples is None
