"""A source's fingerprint stays the same until the matrix is changed, and no longer."""

import os

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gpusel.engine import checksum
from gpusel.inputs.matrix import as_data
from tests.containers import DEVICE, HOST, awkward, each
from tests.scale.stored import STORES, annotated

X = awkward(300, 60, dtype=np.float64)[0]


def fingerprint(matrix, **options):
    return as_data(matrix).matrix.source.fingerprint(**options)


def changed():
    one = X.copy()
    one[150, 30] = np.nextafter(one[150, 30], 9)
    return [one, -X, 2 * X, X[np.r_[1, 0, 2:300]], X[:, np.r_[0, 3, 2, 1, 4:60]], X.reshape(60, 300)]


@each(HOST | DEVICE)
def test_in_memory(container, gpu):
    assert fingerprint(container(X)) == fingerprint(container(X.copy()))
    assert len({fingerprint(container(matrix)) for matrix in [X, *changed()]}) == 7


@given(st.integers(1, 40_000), st.integers(0, 7), st.data())
def test_every_byte_counts(length, offset, data):
    array = np.zeros(offset + length, np.uint8)[offset:]
    before = checksum.checksum(array)
    array[data.draw(st.integers(0, length - 1))] = data.draw(st.integers(1, 255))
    assert checksum.checksum(array) != before


def test_negating_whole_pieces():
    values = np.random.default_rng(0).random(2 * 1021)
    assert checksum.checksum(values) != checksum.checksum(-values)


def test_quick_reads_a_sample_of_a_large_matrix_only(monkeypatch):
    monkeypatch.setattr(checksum, "_HOST_PIECE", 256)
    one, negated, *_ = changed()
    assert fingerprint(one, quick=True) != fingerprint(X, quick=True)
    monkeypatch.setattr(checksum, "QUICK_BYTES", 1000)
    assert fingerprint(one, quick=True) == fingerprint(X, quick=True) != fingerprint(negated, quick=True)


def test_frames_whose_columns_are_converted():
    frame = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [1.0, 2, 3]})
    before = fingerprint(frame)
    assert fingerprint(frame) == before
    frame.loc[1, "a"] = 2
    assert fingerprint(frame) != before


@each(STORES)
def test_a_file_that_was_written_to(container, tmp_path):
    stored = container(X, tmp_path)
    before = fingerprint(stored)
    assert fingerprint(stored) == before
    if isinstance(stored, np.memmap):
        np.load(tmp_path / "x.npy", mmap_mode="r+")[7, 7] += 1
    else:
        for path in tmp_path.rglob("*"):
            os.utime(path, (1, 1))
    assert fingerprint(stored) != before


@pytest.mark.parametrize("chunks", [None, (16, 60), (300, 8)])
def test_an_hdf5_file_that_is_open_for_writing(chunks, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("X", data=X, chunks=chunks)
        before = fingerprint(stored)
        assert fingerprint(stored) == before
        stored[299, 59] += 1
        assert fingerprint(stored) != before


def test_views_of_a_backed_anndata(tmp_path):
    annotated(sparse.csr_matrix(X)).write_h5ad(tmp_path / "x.h5ad")
    backed = pytest.importorskip("anndata").read_h5ad(tmp_path / "x.h5ad", backed="r")
    assert fingerprint(backed[:9]) == fingerprint(backed[:9]) != fingerprint(backed[1:10])


def test_zarr_in_memory_and_dask():
    zarr, da = pytest.importorskip("zarr"), pytest.importorskip("dask.array")
    for array in zarr.create_array({}, data=X), da.from_array(X.copy()):
        before = fingerprint(array)
        assert fingerprint(array) == before
        array[0, 0] = 7
        assert fingerprint(array) != before
