"""Which column of a sheet names the samples, and what becomes of the others."""

import numpy as np
import pandas as pd
import pytest

from gpusel.files import read
from tests.files.sound import CASES, COUNTS, SAMPLES, Y, assert_sound, said

PARTNERS = SAMPLES[3:] + SAMPLES[:3]
NUMBERS, SHUFFLED = [1, 2, 3, 4, 5, 6], [4, 1, 5, 2, 6, 3]


@pytest.fixture
def joined(write):
    def joined(sheet, samples=SAMPLES, **options):
        text = sheet if isinstance(sheet, str) else pd.DataFrame(sheet).to_csv(index=False)
        return read(
            write(COUNTS.set_axis(samples, axis=1).to_csv()), labels=write(text, "sheet.csv"), **options
        )

    return joined


@pytest.mark.parametrize("heading", ["sample", "Sample Name", "SAMPLE_ID", ""])
def test_the_column_headed_as_samples_wins(joined, heading):
    assert_sound(joined({"matched_normal": PARTNERS, heading: SAMPLES, "group": Y}))


@pytest.mark.parametrize(
    ("sheet", "samples", "right"),
    [
        ({"tumour": SAMPLES, "normal": PARTNERS, "group": Y}, SAMPLES, "tumour"),
        ({"tube": NUMBERS, "mouse": SHUFFLED, "group": list("BABABA")}, NUMBERS, "mouse"),
        ({"id": NUMBERS, "library": SHUFFLED, "group": list("BABABA")}, NUMBERS, "library"),
        ({"sample": NUMBERS, "sample_id": SHUFFLED, "group": list("BABABA")}, NUMBERS, "sample_id"),
        ({"sample": list("pqrstu"), "tube": SHUFFLED, "group": list("BABABA")}, NUMBERS, "tube"),
        ({"library": list("pqrstu"), "well": SHUFFLED, "group": list("BABABA")}, NUMBERS, "well"),
        ({"sample": ["a1", *"qrstu"], "partner": PARTNERS, "group": Y[::-1]}, SAMPLES, "partner"),
    ],
)
def test_two_columns_that_fit_are_both_named(joined, sheet, samples, right):
    first, second, _ = sheet
    with pytest.raises(ValueError, match=f"(?=.*'{first}')(?=.*'{second}').*sample_column="):
        joined(sheet, samples)
    assert_sound(joined(sheet, samples, sample_column=right))


def test_columns_that_agree_are_no_choice(joined):
    assert_sound(joined({"name": SAMPLES, "file": [f"bam/{name}.bam" for name in SAMPLES], "group": Y}))
    assert_sound(joined({"rep": [1, 2, 3] * 2, "tube": NUMBERS, "group": Y}, NUMBERS))


def test_row_numbers_off_by_one_do_not_join(joined):
    with pytest.raises(ValueError, match="row numbers"):
        joined(pd.DataFrame({"group": Y}).to_csv(), NUMBERS)


@pytest.mark.parametrize(
    "spelling", ["{}_S7_L001", "LFQ intensity {}", "GSM1_{}", "/x/{}/accepted_hits.bam", "{}.counts"]
)
def test_a_name_within_a_longer_one(joined, spelling):
    data = joined({"sample": SAMPLES[::-1], "group": Y[::-1]}, [spelling.format(name) for name in SAMPLES])
    assert_sound(data)
    assert "despite their spelling" in said(data)


def test_a_part_that_two_samples_share_does_not_match(joined):
    samples = [f"p{i}_{kind}" for kind in "TN" for i in (1, 2, 3)]
    with pytest.raises(ValueError, match="same names"):
        joined({"patient": ["p1", "p2", "p3"], "group": list("AAB")}, samples)


def test_barcodes_without_their_suffix(joined):
    bare = ["ACGTACGTACGT" + end for end in ("AA", "AC", "AG", "AT", "CA", "CC")]
    suffixed = [f"{barcode}-1" for barcode in bare]
    assert_sound(joined({"barcode": bare, "group": Y}, suffixed))
    assert_sound(joined({"barcode": suffixed, "group": Y}, bare))
    with pytest.raises(ValueError, match="several suffixes"):
        joined({"barcode": bare, "group": Y}, [*suffixed[:5], f"{bare[0]}-2"])
    with pytest.raises(ValueError, match="same names"):
        joined({"barcode": [f"{barcode}-2" for barcode in bare], "group": Y}, suffixed)


def test_rows_of_one_sample_are_merged(joined):
    sheet = {
        "sample": SAMPLES * 4,
        "lane": np.repeat([1, 2, 3, 4], 6),
        "diet": Y * 4,
        "age": [""] * 18 + NUMBERS,
    }
    data = joined(sheet)
    assert_sound(data)
    assert list(data.annotations["age"]) == NUMBERS and "lane" not in data.annotations
    with pytest.raises(ValueError, match="'a1' is on rows that differ in 'lane'"):
        joined(sheet, label_column="lane")


def test_rows_that_disagree_do_not_hand_the_labels_to_another_column(joined):
    with pytest.raises(ValueError, match=r"'diet'.*'site'"):
        joined({"sample": [*SAMPLES, "a1"], "diet": [*Y, "B"], "site": list("xyxyxyx")})


def test_other_columns_are_aligned_and_typed(joined):
    text = "sample;group;donor;age;bmi;code\n" + "".join(
        f"{name};{label};d{i % 3};{'NA' if i == 1 else 30 + i};2{i},5;00{i}\n"
        for i, (name, label) in reversed(list(enumerate(zip(SAMPLES, Y, strict=True))))
    )
    columns = joined(text).annotations
    np.testing.assert_array_equal(columns["age"], [30, np.nan, 32, 33, 34, 35])
    np.testing.assert_array_equal(columns["bmi"], 20.5 + np.arange(6))
    assert list(columns["donor"]) == ["d0", "d1", "d2"] * 2 and columns["code"][1] == "001"


def test_unlabelled_samples_are_counted(joined):
    sheet = {"sample": SAMPLES, "group": ["EU", "NA", "AS", "NA", "EU", ""]}
    data = joined(sheet)
    assert "3 of 6 samples have no label: 'a2', 'b1', 'b3'. Of these, 2 are marked 'NA'" in said(data)
    assert list(joined(sheet, na_class=True).y) == ["EU", "NA", "AS", "NA", "EU", None]


@pytest.mark.parametrize("slip", ["B cell.", "B_cell", "B  cell", "\uff22 cell"])
def test_one_class_spelt_in_two_ways(joined, slip):
    with pytest.raises(ValueError, match="spell each class one way"):
        joined({"sample": SAMPLES, "group": ["ER+", "ER-", "ER-", "B cell", "B cell", slip]})


def test_merged_cells_saved_as_text(joined):
    with pytest.raises(ValueError, match="every row"):
        joined({"sample": SAMPLES, "group": ["A", "", "", "B", "", ""]})


@pytest.mark.parametrize("headings", ["group,group", "group,group.1", "dex,celltype"])
def test_two_columns_that_may_be_the_labels(joined, headings):
    rows = "".join(f"{name},{label},n{name[1]}\n" for name, label in zip(SAMPLES, Y, strict=True))
    with pytest.raises(ValueError, match=r"label_column=.*'A', 'B'.*'n1', 'n2'"):
        joined(f"sample,{headings}\n{rows}")


@pytest.mark.parametrize(
    "top",
    [
        "# by Ann, in May\ntube,diet",
        "#sample,diet",
        "#sample,diet\n#q2:types",
        "# a, b\n# c, d\nsample,diet",
        "Mice, May\nsample,diet",
    ],
)
def test_comments_and_titles_above_a_sheet(joined, top):
    rows = "".join(f"{name},{label}\n" for name, label in zip(SAMPLES, Y, strict=True))
    data = joined(f"{top}\n{rows}", label_column="diet")
    assert_sound(data)
    assert "not in the data" not in said(data)


@pytest.mark.parametrize("notes", [['"2 inch', "", "", 'tube"', "", ""], ['"two\nlines, here"', *"bcdef"]])
def test_quotes_in_a_sheet(joined, notes):
    rows = "".join(f"{name},{label},{note}\n" for name, label, note in zip(SAMPLES, Y, notes, strict=True))
    assert_sound(joined(f"sample,group,note\n{rows}"))


def test_a_gene_named_as_the_sheets_label_column_is_kept(write):
    sheet = write(pd.DataFrame({"sample": SAMPLES, "MARK": Y}).to_csv(index=False), "sheet.csv")
    for table in (COUNTS, COUNTS.T):
        assert_sound(read(write(table.to_csv()), labels=sheet, label_column="MARK"))


def test_a_partner_column_in_the_matrix(write):
    table = COUNTS.T.reset_index(drop=True)
    path = write(table.assign(partner=PARTNERS, sample=SAMPLES).to_csv(index=False))
    assert_sound(read(path, labels=CASES / "sheet.csv"))
    path = write(table.assign(first=PARTNERS, second=SAMPLES).to_csv(index=False))
    with pytest.raises(ValueError, match=r"'first', 'second'.*sample_column="):
        read(path, labels=CASES / "sheet.csv")
    assert_sound(read(path, labels=CASES / "sheet.csv", sample_column="second"))


def test_a_sheet_of_donors_joins_on_a_column_of_the_data(write):
    path = write(COUNTS.T.assign(donor=list("ppqrrs")).to_csv())
    assert_sound(
        read(path, labels=write("donor,group\ns,B\nr,B\nq,A\np,A\n", "sheet.csv"), sample_column="donor")
    )


@pytest.fixture
def book(tmp_path):
    pytest.importorskip("python_calamine")
    pytest.importorskip("openpyxl")

    def book(**tabs):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as file:
            for name, frame in tabs.items():
                frame.to_excel(file, sheet_name=name)
        return tmp_path / "book.xlsx"

    return book


LABELS = pd.DataFrame({"group": Y}, pd.Index(SAMPLES, name="sample"))
NOTES = pd.DataFrame({"about": [f"line {i}" for i in range(40)]})


def test_worksheets_of_labels(book):
    counts = CASES / "counts.tsv"
    assert_sound(read(counts, labels=book(notes=NOTES, labels=LABELS)))
    path = book(old=LABELS.assign(group=Y[::-1], note="x"), new=LABELS)
    with pytest.raises(ValueError, match=r"'old', 'new'.*worksheet="):
        read(counts, labels=path)
    assert_sound(read(counts, labels=path, worksheet="new"))
    assert list(read(counts, labels=CASES / "two_tabs.xlsx", worksheet="draft").y) == list("ABABAB")


def test_worksheets_of_values_and_labels_in_one_workbook(book):
    path = book(notes=NOTES, labels=LABELS, counts=COUNTS)
    assert_sound(read(path, labels=path))
    assert_sound(read(path, labels=path, worksheet="labels"))
    path = book(labels=LABELS, tpm=COUNTS.assign(c1=1) / 7, counts=COUNTS)
    with pytest.raises(ValueError, match=r"'tpm', 'counts'.*worksheet="):
        read(path, labels=path)
    assert_sound(read(path, labels=path, worksheet="counts"))


def test_a_merged_row_of_classes_below_a_merged_title(book, tmp_path):
    import openpyxl

    file = openpyxl.Workbook()
    for row in (["Counts"], ["gene", *SAMPLES], ["group", "A", None, None, "B"], *COUNTS.itertuples()):
        file.active.append(list(row))
    for cells in ("A1:G1", "B3:D3", "E3:G3"):
        file.active.merge_cells(cells)
    file.save(tmp_path / "merged.xlsx")
    assert_sound(read(tmp_path / "merged.xlsx"))
