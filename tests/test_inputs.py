"""Containers, dtypes and labels: the right result or a clear error, and the input unchanged."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpusel
from tests.containers import DEVICE, HOST, LAYOUTS, awkward, counts, each
from tests.reference import assert_same, assert_scores


def all_scores(X, y, backend, **options):
    return gpusel.score(X, y, methods="all", normalize=None, backend=backend, **options)


@each(HOST)
def test_host_containers(backend, container):
    X, y = awkward()
    held = container(X)
    before = pickle.dumps(held)
    assert_scores(all_scores(held, y, backend), X, y)
    assert pickle.dumps(held) == before


@each(DEVICE)
def test_device_data_is_scored_on_the_device(gpu, container):
    import cupy

    X, y = awkward()
    scores = all_scores(container(X), cupy.asarray(y), "auto")
    assert scores.backend == "cuda"
    assert_scores(scores, X, y)
    assert_same(scores, all_scores(container(X), y, "numpy"))


@pytest.mark.parametrize("dtype", ["float16", "uint8", "int64", "uint32", "bool", ">f4", ">i2", "longdouble"])
def test_any_real_dtype(backend, dtype):
    X, y = counts()
    X = X.astype(dtype)
    X.flags.writeable = False
    assert_scores(all_scores(X, y, backend), X, y)


@each(LAYOUTS)
def test_integer_counts(backend, container):
    X, y = counts()
    assert_scores(all_scores(container(X.astype(np.int64)), y, backend), X, y)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_untidy_sparse_gives_the_dense_result(backend, form, index):
    rng = np.random.default_rng(0)
    X = form((30, 30))
    X.data, X.indices = rng.integers(-2, 3, 450).astype(float), rng.integers(0, 30, 450).astype(index)
    X.indptr = np.arange(0, 451, 15, dtype=index)
    X.has_canonical_format = True  # SciPy's cached flag may be wrong
    y, before = np.arange(30) % 3, pickle.dumps(X)
    assert_scores(all_scores(X, y, backend), X.toarray(), y)
    assert pickle.dumps(X) == before


def test_untidy_device_sparse(gpu):
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    parts = np.array([1.0, 2, 3, 0, -1, 4]), np.int32([1, 0, 1, 0, 1, 0]), np.int32([0, 3, 4, 5, 6])
    X = csr_matrix(tuple(map(cupy.asarray, parts)), shape=(4, 2))
    assert_scores(all_scores(X, [0, 0, 1, 1], "cuda"), sparse.csr_array(parts).toarray(), [0, 0, 1, 1])
    assert X.indices.get().tolist() == parts[1].tolist()


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [("indices", 5, 999), ("indices", 0, -1), ("indices", -1, 80), ("indptr", 3, 10**6), ("indptr", 3, 0),
     ("indptr", 0, -2), ("indptr", -1, 10**6)],
)  # fmt: skip
def test_forged_sparse_is_refused(backend, form, part, at, value):
    X, y = counts()
    X = form(X)
    getattr(X, part)[at] = value
    with pytest.raises(ValueError, match="sparse matrix is corrupt"):
        gpusel.select(X, y, backend=backend)


def test_forged_coo_is_refused():
    X = sparse.coo_array(np.eye(4))
    X.col[1] = 7
    with pytest.raises(ValueError, match="sparse matrix is corrupt"):
        gpusel.select(X, list("aabb"))


def test_frames_with_mixed_nullable_and_sparse_columns():
    X, y = counts()
    expected = all_scores(X, y, "numpy")
    mixed = pd.DataFrame(X).astype({0: "int64", 1: "Int32", 2: "Float64"})
    assert_same(all_scores(mixed, y, "numpy"), expected)
    assert_same(all_scores(pd.DataFrame(X).astype(pd.SparseDtype(float, 0)), y, "numpy"), expected)
    assert_same(all_scores(pd.DataFrame(X).assign(label=y), "label", "numpy"), expected)
    mixed.loc[3, 1] = pd.NA
    with pytest.raises(ValueError, match="NaN at gene 1, sample 3"):
        gpusel.select(mixed, y)
    with pytest.raises(TypeError, match="Column 'name'"):
        gpusel.select(pd.DataFrame(X).assign(name="x"), y)


def test_a_dataset_brings_its_labels_unless_pca_loading_is_asked_for():
    X, y = counts()
    data = gpusel.Dataset(X, y=y)
    assert gpusel.select(data).indices.tolist() == gpusel.select(X, y).indices.tolist()
    assert list(gpusel.score(data, methods=iter(["cosg"]))) == ["cosg"]
    assert {gpusel.select(data, **o).method for o in ({"omega": 0.4}, {"method": "pca_loading"})} == {
        "pca_loading"
    }


def test_masked_values_are_missing():
    X, y = counts()
    with pytest.raises(ValueError, match="NaN"):
        gpusel.select(np.ma.masked_greater(X, 5), y)


def test_repeated_gene_names_are_kept_apart():
    X, y = awkward()
    picked = gpusel.select(pd.DataFrame(X, columns=["A", "B"] * 18 + ["C"]), y, k=9)
    assert picked.indices.tolist() == gpusel.select(X, y, k=9).indices.tolist()
    assert picked.to_frame()["gene"].tolist() == ["AB"[j % 2] if j < 36 else "C" for j in picked.indices]


def test_anndata_uses_x_unless_told_otherwise():
    anndata = pytest.importorskip("anndata")
    (X, y), other, raw = counts(), counts(seed=1)[0], counts(p=50, seed=2)[0]
    adata = anndata.AnnData(sparse.csr_matrix(X), layers={"other": other})
    adata.obs["kind"], adata.var["symbol"] = pd.Categorical(y), [f"G{j}" for j in range(40)]
    adata.raw = anndata.AnnData(raw)
    for options, values in ({}, X), ({"layer": "other"}, other), ({"use_raw": True}, raw):
        assert gpusel.select(adata, "kind", **options).genes.tolist() == list(
            map(str, gpusel.select(values, y).indices)
        )
    picked = gpusel.select(adata[:50], "kind", gene_symbols="symbol")
    assert picked.genes.tolist() == [f"G{j}" for j in gpusel.select(X[:50], y[:50]).indices]
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        gpusel.select(adata, "knid")


@pytest.mark.parametrize("absent", [None, np.nan])
def test_unlabelled_samples_are_left_out(backend, absent):
    X, y = awkward()
    X[:5, :3] = [np.nan, np.inf, 1e9]
    labels = [absent] * 5 + ["abcd"[c] for c in y[5:]]
    assert_scores(all_scores(X, labels, backend), X[5:], y[5:])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([10, 10, 2, 2], [2, 10]),
        ([True, True, False, False], [False, True]),
        ([10, 10, 2, None], [2, 10]),
        (np.array([b"b", b"b", b"a", b"a"]), [b"a", b"b"]),
        (pd.array([10, 10, 2, None], dtype="Int64"), [2, 10]),
        (pd.Categorical(list("aazz"), categories=list("zua")), ["z", "a"]),
        (pd.Series(pd.Categorical([0.5, 0.5, 0.1, 0.1])), [0.1, 0.5]),
    ],
)
def test_labels_come_back_as_they_went_in(labels, classes):
    X = [[1, 0], [1, 0], [0, 1], [0, 1]]
    picked = gpusel.select(X, labels, method="pearson", k=2)
    assert picked.indices.tolist() == [1, 0]
    for found in picked.classes.tolist(), picked.to_frame()["class"].tolist():
        assert [(c, type(c)) for c in found] == [(c, type(c)) for c in classes]


def test_polars_labels():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"g": [1, 2, 8, 9, 5], "y": pl.Series([*"aazz", None], dtype=pl.Enum(list("zua")))})
    assert gpusel.score(frame, "y").classes.tolist() == ["z", "a"]
    assert gpusel.score(frame.select("g"), frame["y"].cast(str)).classes.tolist() == ["a", "z"]


def test_a_series_is_matched_by_index():
    X, y = awkward()
    frame = pd.DataFrame(X, index=[f"s{i}" for i in range(len(X))])
    labels = pd.Series(y, index=frame.index).sample(frac=1, random_state=0)
    assert_same(all_scores(frame, labels, "numpy"), all_scores(X, y, "numpy"))
    with pytest.raises(ValueError, match=r"index of y.*lacks 's0'"):
        gpusel.select(frame, pd.Series(y))


X4 = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize(
    ("X", "y", "options", "error", "message"),
    [
        (X4, "aaaa", {}, ValueError, "only one class"),
        (X4, "aab", {}, ValueError, "3 labels, but X has 4 samples.*transpose"),
        (X4, [0.1, 0.7, 0.2, 1.4], {}, ValueError, "continuous"),
        (X4, [None] * 4, {}, ValueError, "only missing labels"),
        (X4[:0], "", {}, ValueError, "no samples"),
        (X4[:, :0], "aabb", {}, ValueError, "no genes"),
        (X4[0], "aab", {}, ValueError, "must be 2-D"),
        (X4.astype(complex), "aabb", {}, TypeError, "real numbers"),
        (X4.astype(str), "aabb", {}, TypeError, "real numbers"),
        ("data.csv", "aabb", {}, TypeError, "gpusel.read"),
        ({}, "aabb", {}, TypeError, "not a dict"),
        (X4, "aabb", {"k": 0}, ValueError, "k must be at least 1"),
        (X4, "aabb", {"k": 4}, ValueError, "only 3 genes"),
        (X4, "aabb", {"k": 1.5}, TypeError, "k must be a whole number"),
        (X4, "aabb", {"k": 3, "min_samples": 4}, ValueError, "only 2 genes of 3"),
        (X4, "aabb", {"method": "pearsen"}, ValueError, "Did you mean 'pearson'"),
        (X4, "aabb", {"direction": "Up"}, ValueError, "Did you mean 'up'"),
        (X4, "aabb", {"backend": "gpu"}, ValueError, "Unknown backend"),
        (X4, "aabb", {"n_regions": 65}, ValueError, "from 2 to 64"),
        (X4, "aabb", {"mask": [0, 1, 2]}, TypeError, "True or False"),
        (X4, "aabb", {"mask": [False] * 3}, ValueError, "No gene is left"),
        (X4, "aabb", {"target_sum": 10, "normalize": None}, ValueError, "only with normalize"),
        (X4, "aabb", {"memory_limit": "lots"}, ValueError, "memory_limit"),
        (X4 - 2, "aabb", {"normalize": "log"}, ValueError, "-2 at gene 0, sample 0.*negative"),
        (X4 * 1e200, "aabb", {}, ValueError, "at most 1e\\+140"),
    ],
)
def test_bad_input_names_its_cause(X, y, options, error, message):
    with pytest.raises(error, match=message):
        gpusel.select(X, list(y), **options)


def test_a_tuple_is_one_label():
    X, y = counts()
    pairs = [("drug", 1), ("drug", 2), ("none", 0)]
    picked = gpusel.select(X, [pairs[c] for c in y])
    assert picked.classes.tolist() == pairs
    np.testing.assert_array_equal(picked.indices, gpusel.select(X, y).indices)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_mask_from_the_column_sums_of_a_sparse_matrix():
    X, y = counts()
    mask = sparse.csr_matrix(X).sum(axis=0) > 60
    found, expected = (gpusel.select(X, y, k=5, mask=m).indices for m in (mask, X.sum(axis=0) > 60))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        ([[1], [1], [2, 3], [2, 3]], {}, TypeError, "Make them all text"),
        ([int, int, str, str], {}, TypeError, "Make them all text"),
        ({0: "a", 1: "a", 2: "b", 3: "b"}, {}, TypeError, "not of type dict"),
        ("twice", {}, ValueError, "2 columns named 'twice'"),
        (list("aabb"), {"backend": "gpu"}, ValueError, "Did you mean 'cuda'"),
        (list("aabb"), {"memory_limit": 0.5}, ValueError, "number of bytes"),
    ],
)
def test_errors_give_the_right_advice(y, options, error, message):
    with pytest.raises(error, match=message):
        gpusel.select(pd.DataFrame(np.eye(4), columns=["a", "b", "twice", "twice"]), y, **options)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_copy_of_the_scores_picks_the_same_genes(labelled):
    X, y = counts()
    scores = gpusel.score(X, y if labelled else None)
    again = pickle.loads(pickle.dumps(scores))
    np.testing.assert_array_equal(again.select().indices, scores.select().indices)
    assert [again, scores].index(scores) == 1


def test_true_stored_twice_is_true(backend):
    X = sparse.csr_array((np.ones(4, dtype=bool), [0, 0, 0, 0], [0, 2, 3, 4, 4]), shape=(4, 1))
    assert_scores(all_scores(X, list("aabb"), backend), X.toarray(), list("aabb"))
