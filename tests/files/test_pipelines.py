"""Folders with one file a sample, and long tables."""

import numpy as np
import pandas as pd
import pytest

from gpusel.files import read
from tests.files.sound import CASES, COUNTS, GENES, SAMPLES, SHEET, Y, assert_sound, said


def rows(template, sample, genes=GENES):
    return "".join(
        template.format(g=g, n=n, half=n // 2, few=n // 50) + "\n" for g, n in COUNTS[sample][genes].items()
    )


def star(template):
    counters = "".join(
        f"N_{name}\t9\t9\t9\n" for name in ("unmapped", "multimapping", "noFeature", "ambiguous")
    )
    return lambda s: counters + rows(template, s)


def headed(header, template, end=""):
    return lambda s: header.format(s=s) + rows(template, s) + end


HTSEQ = headed("", "{g}\t{n}", "__no_feature\t50\n__ambiguous\t7\n")
SALMON = headed("Name\tLength\tEffectiveLength\tTPM\tNumReads\n", "{g}\t900\t750.5\t{half}.25\t{n}.000")
RSEM = headed(
    "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n",
    "{g}\tt1,t2\t900.00\t750.50\t{n}.00\t1.5\t2.5",
)
KALLISTO = headed("target_id\tlength\teff_length\test_counts\ttpm\n", "{g}\t900\t750.5\t{n}\t1.5")
GDC = headed(
    "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\t"
    "tpm_unstranded\nN_unmapped\t\t\t9\t9\t9\t\n",
    "{g}\tS{g}\tprotein_coding\t{n}\t{half}\t{half}\t1.5",
)
UNSTRANDED, REVERSE = star("{g}\t{n}\t{half}\t{half}"), star("{g}\t{n}\t{few}\t{n}")
TOOLS = {
    "{}.txt": HTSEQ,
    "GSM1_{}.htseq.counts.gz": HTSEQ,
    "{}/counts.tsv": headed("gene\tcount\n", "{g}\t{n}"),
    "{}_named.txt": headed("", "{g}\tname\t{n}", "__no_feature\t\t50\n"),
    "{}.csv": headed("gene,{s}\n", "{g},{n}"),
    "{}.featureCounts.txt": headed(
        "# Program\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t{s}.bam\n", "{g}\t1\t5\t9\t+\t4\t{n}"
    ),
    "{}ReadsPerGene.out.tab": UNSTRANDED,
    "{}/ReadsPerGene.out.tab": star("{g}\t{half}\t{few}\t{n}"),
    "{}_ReadsPerGene.out.tab.gz": star("{g}\t{half}\t{n}\t{few}"),
    "{}.rna_seq.augmented_star_gene_counts.tsv": GDC,
    "{}_quant/quant.sf": SALMON,
    "{}/salmon/quant.sf.gz": SALMON,
    "{}/abundance.tsv": KALLISTO,
    "{}.genes.results": RSEM,
    "2020_{}_01.RCC": headed(
        "<Header>\nFileVersion,1.7\n</Header>\n\n<Code_Summary>\nCodeClass,Name,Accession,Count\nPositive,POS_A(128),E,9\n",
        "Endogenous,{g},NM_1,{n}",
        "</Code_Summary>\n\n<Messages>\n</Messages>\n",
    ),
}


def each(pattern, text):
    return {pattern.format(sample): text(sample) for sample in SAMPLES}


@pytest.mark.parametrize("pattern", TOOLS)
def test_a_folder_from_each_tool(folder, pattern):
    others = {"README.txt": "About", ".DS_Store": "x", "a1.txt.summary": "Status\t1", "a1/logs/run.log": "x"}
    path = folder(each(pattern, TOOLS[pattern]) | others | {"groups.csv": SHEET.read_text()})
    assert_sound(read(path, labels=path / "groups.csv"))


@pytest.mark.parametrize(
    ("genes", "transcripts", "text"),
    [("{}/quant.genes.sf", "{}/quant.sf", SALMON), ("{}.genes.results", "{}.isoforms.results", RSEM)],
)
def test_genes_are_read_before_transcripts(folder, genes, transcripts, text):
    path = folder(each(genes, text) | each(transcripts, lambda s: text(s).replace("Zq", "Tx")))
    assert_sound(read(path, labels=SHEET))
    assert read(path / transcripts.format("*"), labels=SHEET).genes[0] == "Tx1"


def test_two_tools_in_one_folder(folder):
    path = folder(each("{}.genes.results", RSEM) | each("{}ReadsPerGene.out.tab", UNSTRANDED))
    with pytest.raises(ValueError, match=r"RSEM and STAR.*pattern"):
        read(path, labels=SHEET)
    assert_sound(read(path / "*.genes.results", labels=SHEET))


def test_a_folder_for_each_class(folder):
    data = read(folder({f"{name[0]}/rep{name[1]}.txt": HTSEQ(name) for name in SAMPLES}))
    assert list(data.samples[[0, 5]]) == ["a_rep1", "b_rep3"]


def test_another_measure(folder):
    data = read(folder(each("{}/quant.sf", SALMON)), labels=SHEET, value_column="tpm")
    np.testing.assert_array_equal(data.X, COUNTS.T // 2 + 0.25)
    assert "'TPM'" in said(data)


def test_libraries_of_different_strands(folder):
    path = folder(each("{}_ReadsPerGene.out.tab", REVERSE) | {"b2_ReadsPerGene.out.tab": UNSTRANDED("b2")})
    with pytest.raises(ValueError, match=r"'a1' looks reverse.*'b2' unstranded.*value_column="):
        read(path, labels=SHEET)
    for column in ("unstranded", "2"):
        assert_sound(read(path, labels=SHEET, value_column=column))


def test_genes_are_lined_up_by_name(folder):
    assert_sound(
        read(folder(each("{}.txt", HTSEQ) | {"b1.txt": rows("{g}\t{n}", "b1", GENES[::-1])}), labels=SHEET)
    )


def test_samples_whose_genes_differ(folder):
    path = folder(
        each("{}.txt", HTSEQ) | {"a3.txt": rows("{g}\t{n}", "a3", [g for g in GENES if g != "Zq11"])}
    )
    with pytest.raises(ValueError, match=r"'Zq11' in 'a3'.*absent="):
        read(path, labels=SHEET)
    assert_sound(read(path, labels=SHEET, absent="zero"))
    assert np.argwhere(np.isnan(read(path, absent="missing").X)).tolist() == [[2, 10]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "b1.txt: it is empty"),
        ("Zq1\t5\nZq2\tx\n", "b1.txt: 'x' in row 'Zq2'"),
        ("gene\ttpm\nZq1\t5\n", "one kind"),
    ],
)
def test_a_bad_file_in_a_folder_is_named(folder, text, message):
    with pytest.raises(ValueError, match=message):
        read(folder(each("{}.txt", HTSEQ) | {"b1.txt": text}), labels=SHEET)


@pytest.mark.parametrize("text", [HTSEQ, SALMON, RSEM, KALLISTO, GDC, UNSTRANDED])
def test_one_file_is_one_sample(write, text):
    path = write(text("a1"), "a1.tsv")
    with pytest.raises(ValueError, match="one sample"):
        read(path)
    data = read(path, known_genes=["MARK"])
    assert data.X.tolist() == [COUNTS["a1"].tolist()] and list(data.samples) == ["a1"]


LONG = COUNTS.melt(var_name="sample", value_name="count", ignore_index=False).reset_index()


@pytest.mark.parametrize(
    "headings",
    [
        "gene sample count",
        "Var1 Var2 value",
        "Assay SampleID NPX",
        "Target Well Ct",
        "gene variable value",
        "feature library signal",
        "symbol name expr",
    ],
)
def test_long_tables(write, headings):
    table = LONG.set_axis(headings.split(), axis=1)
    assert_sound(read(write(table.to_csv()), labels=SHEET))


def test_a_long_table_keeps_what_follows_the_sample_or_the_gene(tmp_path):
    facts = pd.DataFrame(
        {"sample": SAMPLES, "group": Y, "weight": np.arange(6) + 0.5, "donor": list("pqrpqr")}
    )
    table = LONG.merge(facts).assign(gene_name=lambda t: "S" + t["gene"], size=lambda t: t["gene"].str.len())
    table.to_parquet(tmp_path / "long.parquet")
    data = read(tmp_path / "long.parquet")
    assert_sound(data)
    assert data.symbols[0] == "SZq1" and list(data.annotations["weight"]) == list(facts["weight"])
    assert list(data.annotations["donor"]) == list("pqrpqr")


def test_a_long_table_whose_columns_say_nothing(write):
    path = write(LONG.set_axis(["p", "q", "value"], axis=1).to_csv(index=False))
    with pytest.raises(ValueError, match=r"long table.*gene_column=.*sample_column="):
        read(path)
    assert read(path, gene_column="p", sample_column="q").X.shape == (6, 12)


def test_rows_that_a_long_table_lacks_or_repeats(write):
    path = write(LONG[LONG["count"] > 0].to_csv(index=False))
    with pytest.raises(ValueError, match="absent="):
        read(path, labels=SHEET)
    data = read(path, labels=SHEET, absent="zero")
    np.testing.assert_array_equal(data.X, COUNTS.T[data.genes])
    assert np.isnan(read(write(LONG[1:].to_csv(index=False))).X).sum() == 1
    with pytest.raises(ValueError, match="'Zq1' is listed more than once for sample 'a1'"):
        read(write(pd.concat([LONG, LONG[:1]]).to_csv(index=False)))


def test_a_long_table_with_a_total(write):
    assert_sound(read(write(LONG.to_csv(index=False) + "Total,,99\n"), labels=SHEET))
    with pytest.raises(ValueError, match="lack a gene or a sample"):
        read(write(LONG.to_csv(index=False) + "Zq1,,99\n"))


def test_firehose_has_a_second_header(write):
    header, body = COUNTS.rename_axis("Hybridization REF").to_csv().split("\n", 1)
    assert_sound(read(write(f"{header}\ngene_id{',normalized_count' * 6}\n{body}"), labels=SHEET))


def test_maxquant_with_a_sheet_of_bare_names():
    assert read(CASES / "proteins.txt", labels=SHEET).y.tolist() == Y


def test_repeated_measures_in_a_wide_table_are_not_long(write):
    table = COUNTS.T.assign(patient=list("pqrpqr"), visit=["pre"] * 3 + ["post"] * 3, group=Y)
    assert_sound(read(write(table.to_csv(index=False))))
