"""Public files, checked against other readers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpusel.files import example, read
from tests.shared_data import shared


def real(name):
    return shared(f"formats/{name}")


def check(data, frame):
    assert_array_equal(data.X, frame.to_numpy(float).T)
    assert list(data.genes) == list(frame.index.astype(str))
    assert list(data.samples) == list(frame.columns)


def peer(name, **options):
    return pd.read_csv(real(name), index_col=0, dtype=object, **options)


def test_gct_with_cls():
    data = read(real("Leukemia_hgu95av2.gct.gz"), labels=real("Leukemia.cls"))
    check(data, peer("Leukemia_hgu95av2.gct.gz", sep="\t", skiprows=2).iloc[:, 1:])
    assert list(data.y) == ["ALL"] * 24 + ["AML"] * 24


def test_geo():
    name = "GSE51280_series_matrix.txt.gz"
    data = read(real(name), label_column="pam50_call")
    check(data, peer(name, sep="\t", comment="!"))
    assert data.X.shape == (24, 123) and np.isnan(data.X).any()
    assert list(data.y[:4]) == ["Basal", "Her2", "Basal", "Normal"]
    with pytest.raises(ValueError, match=r"label_column=.*pam50_call.*Basal"):
        read(real(name))


def test_files_from_r_in_different_orders():
    data = read(real("counts.rpkm"), labels=real("mouse_exp_design.csv"), label_column="celltype")
    check(data, peer("counts.rpkm"))
    sheet = peer("mouse_exp_design.csv").loc[data.samples]
    assert list(data.y) == list(sheet["celltype"])
    assert list(data.annotations["replicate"]) == list(sheet["replicate"].astype(int))


def test_mov10():
    data = read(real("Mov10_normalized_counts.txt"), labels=real("Mov10_full_meta.txt"))
    check(data, peer("Mov10_normalized_counts.txt", sep="\t", keep_default_na=False))
    assert list(data.y[[0, 2, 7]]) == ["MOV10_knockdown", "MOV10_overexpression", "control"]


def test_feature_counts(write):
    sheet = write("sample,group\n" + "".join(f"{g}_{i},{g}\n" for g in ("UHR", "HBR") for i in (1, 2, 3)))
    data = read(real("featureCounts.txt"), labels=sheet)
    check(data, peer("featureCounts.txt", sep="\t", skiprows=1).iloc[:, 5:])
    assert list(data.y) == ["HBR"] * 3 + ["UHR"] * 3
    assert read(real("featureCounts.txt")).X.shape == data.X.shape


def test_10x_folder_and_h5_agree():
    folder, h5 = read(real("10x_v3_mtx")), read(real("10x_v3_filtered_feature_bc_matrix.h5"))
    assert folder.X.shape == (1107, 507) and folder.X.nnz == 23866 and folder.y is None
    assert (folder.X != h5.X).nnz == 0
    for name in ("genes", "samples", "symbols"):
        assert_array_equal(getattr(folder, name), getattr(h5, name))


def test_arff():
    data = read(real("SRBCT.arff.gz"))
    assert data.X.shape == (83, 2308) and data.X[0, 0] == 3.2025
    assert set(data.y) == {"BL", "EWS", "NB", "RMS"}


def test_gems():
    data, expected = read(real("9_Tumors.mat")), np.load(shared("data/gems_9_Tumors.npz"))
    assert_array_equal(data.X, expected["X"])
    assert_array_equal(data.y.astype(str), expected["y"].astype(str))


def test_example_matches_another_copy():
    data, other = example(), read(shared("data/srbct.npz"))
    np.testing.assert_allclose(data.X, other.X, rtol=1e-7)
    assert_array_equal(data.y, other.y)
    assert_array_equal(data.train, other.train)
