"""Tables as R, pandas, Seurat and spreadsheets write them, with more in them than expression values."""

import numpy as np
import pandas as pd
import pytest

from gpusel.files import read

CLASSES = [0, 0, 0, 1, 1, 1]
COUNTS = pd.DataFrame(
    np.random.default_rng(0).integers(0, 3000, (9, 6)), [f"gene{i}" for i in range(9)], list("abcdef")
)
SHEET = pd.DataFrame({"sample": list("abcdef"), "group": CLASSES})


@pytest.fixture
def saved(write):
    def saved(table, sheet=None, **options):
        labels = None if sheet is None else write(sheet.to_csv(), "sheet.csv")
        return read(write(table.to_csv()), labels=labels, **options)

    return saved


def with_row(name, values):
    return pd.concat([COUNTS, pd.DataFrame([list(values)], [name], COUNTS.columns)])


@pytest.mark.parametrize(
    "table",
    [
        *(with_row(name, COUNTS.sum()) for name in ("Summe", "", "Total counts")),
        *(with_row(name, range(6)) for name in ("no_feature", "X__no_feature")),
        COUNTS.assign(Gesamt=COUNTS.sum(axis=1)),
        COUNTS.assign(**{"Gene start (bp)": 7, "stat": 0.5}),
        COUNTS.T.assign(library_size=COUNTS.sum()),
        COUNTS.T.assign(__no_feature=range(6)),
        COUNTS.T.assign(**{"nCount_RNA": range(6), "percent.mt": 0.5, "pct_counts_mt": 0.5}),
    ],
)
def test_totals_and_annotations_are_not_values(saved, table):
    data = saved(table, SHEET)
    assert np.array_equal(data.X, COUNTS.T) and list(data.y) == CLASSES


def test_unlisted_fractions_beside_counts_are_not_a_sample(saved):
    data = saved(COUNTS.assign(g=1, enrichment=0.5), SHEET)
    assert list(data.samples) == list("abcdefg")


@pytest.mark.parametrize(("name", "asked"), [("class", None), ("Relapse", "relapse")])
def test_a_last_row_of_classes(saved, name, asked):
    data = saved(with_row(name, CLASSES), label_column=asked)
    assert np.array_equal(data.X, COUNTS.T) and list(data.y) == CLASSES


def test_a_column_of_the_sheet_is_not_a_gene_unless_its_values_differ(saved):
    sheet = SHEET.assign(relapse=CLASSES, gene1=CLASSES)
    data = saved(COUNTS.T.assign(relapse=CLASSES), sheet, label_column="group")
    assert list(data.genes) == list(COUNTS.index)


def test_row_numbers_in_both_files_do_not_match_samples(saved):
    table = COUNTS.T.reset_index(names="sample")
    assert list(saved(table, SHEET[::-1].reset_index(drop=True)).y) == CLASSES


def test_numbered_samples_do_not_match_the_sheets_row_numbers(saved):
    sheet = SHEET.assign(sample=range(1, 7))[::-1].set_axis(range(1, 7))
    assert list(saved(COUNTS.set_axis(range(1, 7), axis=1), sheet).y) == CLASSES


def test_whole_labels_that_pandas_wrote_as_floats(saved):
    assert list(saved(COUNTS, SHEET.assign(group=[None, *CLASSES[1:]])).y) == [None, *CLASSES[1:]]


@pytest.mark.parametrize(("separator", "mark"), [("\t", "."), (";", ",")])
def test_thousands_marks_that_could_be_decimal_marks(write, separator, mark):
    text = COUNTS.map(lambda count: f"{count:,}".replace(",", mark)).to_csv(sep=separator)
    with pytest.raises(ValueError, match="thousands separator"):
        read(write(text))


def test_one_sample_from_htseq(write):
    data = read(write("Abc\t5\nDef\t7\n__no_feature\t90\n"), known_genes=["Def", "Abc"])
    assert data.X.tolist() == [[5, 7]]


def test_npz_says_what_it_cannot_use(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X=COUNTS.T, labels=CLASSES)
    assert "'labels'" in read(path).notes[0]
    np.savez(path, X=COUNTS, y=CLASSES)
    with pytest.raises(ValueError, match='genes_in="rows"'):
        read(path)
    np.savez(path, X=COUNTS.T, y=np.array(CLASSES, object))
    with pytest.raises(ValueError, match="astype"):
        read(path)
