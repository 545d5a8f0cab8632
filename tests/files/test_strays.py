"""Columns and rows that are unlike the genes or samples around them, and genes that only look so."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpusel.files import read
from gpusel.files.tables import strays
from tests.files.sound import COUNTS, GENES, SAMPLES, SHEET, Y, assert_sound, said
from tests.shared_data import shared

WIDE = COUNTS.T.rename_axis("sample")
WHOLE, FRACTIONS = [3, 5, 4, 61, 72, 66], [0.31, 0.52, 0.44, 0.91, 0.72, 0.86]
ENSEMBL = [f"ENSG{i:011}" for i in range(12)]


@pytest.mark.parametrize("position", [0, 6, 12])
@pytest.mark.parametrize(
    ("name", "values", "table"),
    [
        *(
            (name, WHOLE, WIDE)
            for name in ("OS_MONTHS", "Weight", "BMI", "creatinine", "Blood glucose", "AGE")
        ),
        ("tumorPurity", FRACTIONS, WIDE),
        ("HBA", FRACTIONS, WIDE),
        ("ER", [0, 0, 0, 1, 1, 1], WIDE),
        ("Survie", WHOLE, WIDE.rename(columns=str.upper)),
        ("KPS", WHOLE, np.log2(WIDE + 1.3)),
        ("KI67", WHOLE, WIDE.set_axis(ENSEMBL, axis=1)),
    ],
)
def test_a_stray_among_genes_stops_the_reader(write, name, values, table, position):
    with_stray = table.copy()
    with_stray.insert(position, name, values)
    path = write(with_stray.to_csv())
    with pytest.raises(ValueError, match=f'ignore_column="{name}".*keep_column="{name}"'):
        read(path, labels=SHEET)
    data = read(path, labels=SHEET, ignore_column=name)
    assert list(data.genes) == list(table.columns) and list(data.annotations[name]) == values
    assert list(read(path, labels=SHEET, keep_column=name).genes) == list(with_stray.columns)


def test_a_star_stands_for_any_text(write):
    path = write(WIDE.assign(**{"size (mm)": WHOLE, "size_before": WHOLE}).to_csv())
    assert_sound(read(path, labels=SHEET, ignore_column="size*"))
    assert len(read(path, labels=SHEET, keep_column="*").genes) == 14


def test_a_stray_that_the_sheet_has_too(write):
    path = write(WIDE.assign(weight=WHOLE).to_csv())
    sheet = pd.DataFrame({"group": Y, "weight": WHOLE}, WIDE.index)
    assert_sound(read(path, labels=write(sheet.to_csv(), "sheet.csv")))
    with pytest.raises(ValueError, match="'weight' is unlike"):
        read(path, labels=write(sheet.assign(weight=FRACTIONS).to_csv(), "sheet.csv"))


@pytest.mark.parametrize(
    "genes",
    [
        "TP53 C1orf112 HLA-DRA HLA.A Y_RNA 5S_rRNA APOBEC3A_B MT-CO1 OS9 BMI1 MAX EFS",
        "Actb Cd4 Tnf Pdgfrb mt-Co1 Gm123 0610007P14Rik Hnrnpab H2-Aa Ins2 Sst Xist",
        "white yellow mask slit wg dpp CG1234 Act5C roX1 shaggy tin pnr",
    ],
)
def test_real_symbols_are_not_strays(write, genes):
    assert_sound(read(write(WIDE.set_axis(genes.split(), axis=1).to_csv()), labels=SHEET), genes.split())


@pytest.mark.parametrize("name", ["pbmc_facs.h5ad", "baron.npz", "srbct.npz", "airway_counts.csv.gz"])
def test_real_genes_are_not_strays(name):
    data = read(shared(f"data/{name}"), label_column=False)
    X = sparse.csr_matrix(data.X[:50]).toarray().astype(float)
    genes = (data.genes if data.symbols is None else data.symbols).astype(object)
    for values in (X, np.log2(np.abs(X) + 1)):
        assert list(genes[strays.among_genes(genes, values)]) == []


@pytest.mark.parametrize("name", ["rin", "Rep", "AGE"])
@pytest.mark.parametrize("position", [0, 11])
def test_genes_named_as_covariates_are_kept(write, name, position):
    table = COUNTS.rename(index={GENES[position]: name})
    assert_sound(read(write(table.to_csv()), labels=SHEET), table.index)


def test_a_row_that_may_be_a_measurement(write):
    path = write(COUNTS.T.assign(survival_days=WHOLE, batch=[1, 2] * 3).T.to_csv())
    with pytest.raises(ValueError, match="row 'survival_days' is unlike the genes"):
        read(path, labels=SHEET)
    data = read(path, labels=SHEET, ignore_column="survival_days")
    assert_sound(data)
    assert list(data.annotations["batch"]) == [1, 2] * 3 and list(data.annotations["survival_days"]) == WHOLE


@pytest.mark.parametrize(
    ("name", "values"), [("enrichment", np.arange(12) + 0.5), ("Exon size", 9 * np.arange(12))]
)
def test_a_stray_among_samples(write, name, values):
    path = write(COUNTS.assign(**{name: values}).to_csv())
    data = read(path, labels=SHEET)
    assert_sound(data)
    assert name in said(data)
    with pytest.raises(ValueError, match=f"'{name}' is unlike the samples"):
        read(path)


def test_a_word_in_a_sample_that_the_sheet_names_is_an_error(write):
    with pytest.raises(ValueError, match="'7;2' in row 'Zq11', column 'a2'"):
        read(write(COUNTS.to_csv().replace("Zq11,0,3", "Zq11,0,7;2")), labels=SHEET)


def test_the_column_that_names_the_genes(write):
    table = COUNTS.reset_index(names="symbol_used").assign(kind=["x", "y"] * 6, refseq_acc=ENSEMBL)
    path = write(table[["kind", "symbol_used", "refseq_acc", *SAMPLES]].to_csv(index=False))
    assert_sound(read(path, labels=SHEET))
    assert_sound(read(path, labels=SHEET, gene_column="refseq_acc"), ENSEMBL)
    with pytest.raises(ValueError, match="gene_column="):
        read(write(table[["kind", *SAMPLES]].to_csv(index=False)), labels=SHEET)


def test_cbioportal_genes_without_a_symbol(write):
    table = COUNTS.set_axis(["", *GENES[1:]]).rename_axis("Hugo_Symbol")
    table.insert(0, "Entrez_Gene_Id", range(100, 112))
    assert_sound(read(write(table.to_csv(sep="\t")), labels=SHEET), ["100", *GENES[1:]])


def test_counters_and_controls_are_left_out_wherever_they_are(write):
    extra = pd.DataFrame(9, ["N_noFeature", "POS_A(128)", "NEG_B"], SAMPLES)
    table = pd.concat([COUNTS[:6], extra, COUNTS[6:]]).reset_index(names="Name")
    table.insert(0, "CodeClass", "Endogenous")
    assert_sound(read(write(table.to_csv(index=False)), labels=SHEET))


@pytest.mark.parametrize(
    ("counts", "other", "measure"),
    [("{}_count", "{}_FPKM", "count"), ("LFQ intensity {}", "iBAQ {}", "LFQ intensity")],
)
def test_several_measures_of_each_sample(write, counts, other, measure):
    path = write(COUNTS.rename(columns=counts.format).join(COUNTS.rename(columns=other.format) / 7).to_csv())
    with pytest.raises(ValueError, match=f"several measures.*'{measure}'.*value_column="):
        read(path, labels=SHEET)
    assert_sound(read(path, labels=SHEET, value_column=measure))
    sheet = pd.DataFrame({"sample": map(counts.format, SAMPLES), "group": Y})
    assert_sound(read(path, labels=write(sheet.to_csv(index=False), "sheet.csv")))


@pytest.mark.parametrize(
    "top", ["# kept, a, b, c, d, e, f", "Kept, a, b, c, d, e, f", ",A,A,A,B,B,B", "#1,2,3,4,5,6,7"]
)
def test_a_line_above_the_header_with_as_many_cells(write, top):
    assert_sound(read(write(f"{top}\n{COUNTS.to_csv()}"), labels=SHEET))


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    "quoted", [{3: '"open', 7: 'shut"'}, {3: '"open', 4: 'shut"'}, {5: '"open'}, {2: '"two\nlines"'}]
)
def test_quotes_in_descriptions_lose_no_gene(write, separator, last, quoted):
    rows = [["gene", "about", *SAMPLES]]
    rows += [
        [gene, quoted.get(i, "protein"), *map(str, values)]
        for i, (gene, *values) in enumerate(COUNTS.itertuples())
    ]
    rows = [[row[0], *row[2:], row[1]] if last else row for row in rows]
    assert_sound(read(write("".join(separator.join(row) + "\n" for row in rows) + "\n"), labels=SHEET))
