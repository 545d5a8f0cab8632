"""Each format, whole and damaged."""

import gzip
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from gpusel.files import example, read

X = np.array([[1.0, 0, 1e-12], [0.1 + 0.2, 5, 0], [0, 8, 9], [2, 0, 4]])
GENES, SAMPLES, Y = ["007", "SEPT2", "NA"], ["p", "q", "r", "s"], list("aabb")
FRAME = pd.DataFrame(X, pd.Index(SAMPLES, name="sample"), GENES)
ROWS = FRAME.T.to_csv(sep="\t", header=False)


def csv(path):
    FRAME.assign(label=Y).to_csv(path)


def xlsx(path):
    pytest.importorskip("python_calamine")
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="Read me")
        FRAME.assign(label=Y).to_excel(book, startrow=2, startcol=1)


def parquet(path):
    FRAME.assign(label=pd.Categorical(Y)).to_parquet(path)


def gct(path):
    path.write_text("#1.3\n3\t4\t0\t1\nid\tp\tq\tr\ts\nkind\ta\ta\tb\tb\n" + ROWS)


def geo(path):
    path.write_text(
        '!Series_title\t"t"\n!Sample_characteristics_ch1\t"kind: a"\t"age: 3"\t"kind: b"\t"kind: b"\n'
        '!Sample_characteristics_ch1\t"age: 1"\t"kind: a"\t""\t""\n!series_matrix_table_begin\n'
        f"ID_REF\tp\tq\tr\ts\n{ROWS}!series_matrix_table_end\n"
    )


def arff(path):
    header = "".join(f"@attribute {gene} numeric\n" for gene in GENES)
    rows = FRAME.assign(label=Y).to_csv(header=False, index=False)
    path.write_text(f"@relation r\n{header}@attribute kind {{a,b}}\n@data\n{rows}")


def h5ad(path):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(
        sparse.csr_matrix(X), pd.DataFrame({"kind": Y}, SAMPLES), pd.DataFrame(index=GENES)
    )
    data.layers["double"] = 2 * X
    data.raw = data[:, :2].copy()
    data.write_h5ad(path)


def npz(path):
    np.savez(path, X=X, y=Y, genes=GENES)


def mat(path):
    io.savemat(path, {"data": np.c_[[0, 0, 1, 1], X]})


def tenx_h5(path):
    matrix = sparse.csr_matrix(X)
    with h5py.File(path, "w") as file:
        group = file.create_group("GRCh38")
        for name in ("data", "indices", "indptr"):
            group[name] = getattr(matrix, name)
        group["shape"] = X.T.shape
        for name, values in {"genes": GENES, "gene_names": GENES, "barcodes": SAMPLES}.items():
            group[name] = np.array(values, "S")


def tenx_folder(path):
    io.mmwrite(path, sparse.coo_matrix(X.T))
    path.with_name("genes.tsv").write_text("".join(f"{gene}\tS{gene}\n" for gene in GENES))
    path.with_name("barcodes.tsv").write_text("\n".join(SAMPLES))


LABELLED = {"x.csv": csv, "x.csv.gz": csv, "x.xlsx": xlsx, "x.parquet": parquet, "x.gct": gct, "x.txt": geo}
LABELLED |= {"x.arff": arff, "x.h5ad": h5ad, "x.npz": npz}
WRITERS = LABELLED | {"x.mat": mat, "x.h5": tenx_h5, "matrix.mtx": tenx_folder}
WRITERS |= {
    "x.npy": lambda path: np.save(path, X),
    "s.npz": lambda p: sparse.save_npz(p, sparse.coo_array(X)),
}


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = read(tmp_path / name, genes_in="columns" if name in ("x.npy", "s.npz") else None)
    np.testing.assert_allclose(dense(data.X), X, rtol=1e-15 * (name == "x.xlsx"))
    if name in LABELLED:
        assert list(data.genes) == GENES and list(data.y) == Y
        assert read(tmp_path / name, label_column=False).y is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_damage_gives_a_matrix_or_an_error_that_names_the_file(tmp_path, name):
    WRITERS[name](tmp_path / name)
    whole, rng, refused = (tmp_path / name).read_bytes(), np.random.default_rng(0), 0
    for trial in range(30):
        damaged = bytearray(whole[: rng.integers(len(whole))] if trial % 2 else whole)
        if trial % 2 == 0:
            damaged[rng.integers(len(whole))] = rng.integers(256)
        (tmp_path / name).unlink()
        (tmp_path / name).write_bytes(damaged)
        try:
            assert read(tmp_path / name, genes_in="columns").X.ndim == 2
        except (ValueError, OSError) as error:
            assert name in str(error) and "\n" not in str(error)
            refused += 1
    assert refused >= 5


def test_h5ad_layers_and_raw(tmp_path):
    h5ad(path := tmp_path / "x.h5ad")
    assert_array_equal(read(path, layer="double").X, 2 * X)
    assert list(read(path, use_raw=True).genes) == GENES[:2]
    with pytest.raises(ValueError, match="its layers are 'double'"):
        read(path, layer="counts")


def test_10x_keeps_only_genes(tmp_path):
    tenx_folder(tmp_path / "matrix.mtx")
    features = "a\tA\tGene Expression\nb\tB\tAntibody Capture\nc\tC\tGene Expression\n"
    (tmp_path / "features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    data = read(tmp_path)
    assert_array_equal(data.X.toarray(), X[:, [0, 2]])
    assert list(data.symbols) == ["A", "C"] and "Antibody" in data.notes[0]


def test_npy_is_mapped_and_turned_by_its_labels(tmp_path):
    np.save(tmp_path / "x.npy", X.T)
    np.save(tmp_path / "y.npy", [True, True, False, False])
    data = read(tmp_path / "x.npy", labels=tmp_path / "y.npy")
    assert isinstance(data.X, np.memmap) and data.y.dtype == bool
    assert_array_equal(data.X, X)
    with pytest.raises(ValueError, match="genes_in="):
        read(tmp_path / "x.npy")


def test_pickles_and_forged_indices_are_refused(tmp_path):
    np.savez(tmp_path / "x.npz", X=X, y=np.array(Y, object))
    with pytest.raises(ValueError, match="pickle"):
        read(tmp_path / "x.npz")
    np.savez(tmp_path / "s.npz", format="csr", shape=(1, 2), data=[1.0], indices=[9], indptr=[0, 1])
    with pytest.raises(ValueError, match="indices"):
        read(tmp_path / "s.npz", genes_in="columns")


def test_parquet_with_a_stray_word(tmp_path):
    FRAME.assign(extra=["1", "2", "oops", "4"]).to_parquet(tmp_path / "x.parquet")
    with pytest.raises(ValueError, match="'oops' in row 'r', column 'extra'"):
        read(tmp_path / "x.parquet")


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.h5"):
        read(tmp_path / "absent.h5")


def test_example():
    data = example("srbct")
    assert data.X.shape == (83, 2308) and data.X[0, 0] == 0.7733437
    classes, counts = np.unique(data.y[data.train], return_counts=True)
    assert dict(zip(classes, counts, strict=True)) == {"BL": 8, "EWS": 23, "NB": 12, "RMS": 20}


def test_the_example_loads_only_numpy():
    code = (
        "import sys, gpusel.files as f; f.example(); print({'pandas', 'pyarrow', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
