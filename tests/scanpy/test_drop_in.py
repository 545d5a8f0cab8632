"""`rank_genes_groups` against scanpy and COSG."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpusel
from gpusel.engine.view import View
from gpusel.scanpy import settings
from gpusel.scanpy.compare import TESTS, rankings
from tests.containers import counts
from tests.scanpy.test_compare import TESTS as SCIPY
from tests.shared_data import shared

sc = pytest.importorskip("scanpy")
KEY = "rank_genes_groups"
NUMBERS = ["scores", "pvals", "pvals_adj", "logfoldchanges"]


def cells(container=sparse.csr_matrix):
    X, y = counts(120, 60, 4)
    X[:, 7] = 0
    adata = sc.AnnData(container(np.log1p(X.astype(np.float64))))
    adata.obs["kind"] = np.array(["c10", "c2", "c1", "B cell"])[y]
    adata.var_names = [f"g{i}" for i in range(60)]
    adata.var["some"] = np.arange(60) % 3 > 0
    adata.layers["halved"] = adata.X / 2
    return adata


def table(adata):
    return sc.get.rank_genes_groups_df(adata, None)


def assert_same(adata, groupby="kind", backend="auto", **arguments):
    ours = gpusel.rank_genes_groups(adata, groupby, copy=True, backend=backend, **arguments)
    with np.errstate(all="ignore"):
        theirs = sc.tl.rank_genes_groups(adata, groupby, copy=True, **arguments)
    found, expected = ours.uns[KEY], theirs.uns[KEY]
    assert found.keys() == expected.keys() and found["params"] == expected["params"]
    assert ours.obs[groupby].equals(theirs.obs[groupby])
    for name in "names", *NUMBERS:
        assert (type(found[name]), found[name].dtype) == (type(expected[name]), expected[name].dtype)
    for name in found.keys() & {"pts", "pts_rest"}:
        pd.testing.assert_frame_equal(found[name], expected[name])
    for group in expected["names"].dtype.names:
        key = np.abs if arguments.get("rankby_abs") else np.asarray
        assert_allclose(key(found["scores"][group]), key(expected["scores"][group]), rtol=1e-5, atol=1e-6)
        # Ties may come in any order, so the rest is compared by name.
        _, i, j = np.intersect1d(
            *(r["names"][group].astype(str) for r in (found, expected)), return_indices=True
        )
        assert len(i) == len(expected["names"])
        for name in NUMBERS:
            floor = 1e-300 if name.startswith("pvals") else 1e-6
            assert_allclose(
                found[name][group][i], expected[name][group][j], rtol=2e-6, atol=floor, err_msg=name
            )


@pytest.mark.parametrize("method", TESTS)
@pytest.mark.parametrize(
    "arguments",
    [
        {"pts": True},
        {"tie_correct": True, "corr_method": "bonferroni", "n_genes": 9},
        {"reference": "c2", "pts": True, "tie_correct": True},
        {"reference": "c2", "groups": ["c10", "B cell"], "pts": True},
        {"groups": ["c2", "B cell"], "pts": True, "rankby_abs": True},
        {"mask_var": "some", "layer": "halved", "n_genes": 500, "pts": True},
    ],
    ids=str,
)
def test_it_matches_scanpy(method, arguments):
    assert_same(cells(), method=method, **arguments)


def test_defaults_raw_and_the_base_of_the_logarithm(backend):
    adata = cells(np.asarray)
    adata.raw = adata.copy()
    adata = adata[:, :20].copy()
    adata.uns["log1p"] = {"base": 2}
    assert_same(adata, backend=backend)
    assert_same(adata, backend=backend, use_raw=False, method="wilcoxon")
    assert len(gpusel.score(adata, "kind").genes) == 20
    gpusel.rank_genes_groups(adata, "kind", mask_var="some", key_added="few")
    assert set(adata.uns["few"]["names"]["c1"]) == set(adata.var_names[adata.var["some"]])


@pytest.fixture(scope="module")
def pbmc():
    adata = sc.read_h5ad(shared("data/pbmc_facs.h5ad"))
    adata.X = adata.X.astype(np.float64)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata[:, ::8].copy()


@pytest.mark.parametrize("method", ["t-test", "wilcoxon"])
def test_it_matches_scanpy_on_blood_cells(pbmc, method, monkeypatch):
    monkeypatch.setattr("gpusel_kernels.tiling._HOST_TILE", 2000)
    assert_same(pbmc, "celltype", method=method, tie_correct=True)


@pytest.mark.parametrize("real", [False, True])
def test_it_matches_cosg(request, real):
    cosg = pytest.importorskip("cosg")
    adata, groupby = (request.getfixturevalue("pbmc").copy(), "celltype") if real else (cells(), "kind")
    gpusel.rank_genes_groups(adata, groupby, method="cosg")
    cosg.cosg(adata, groupby=groupby, key_added="cosg", n_genes_user=15, remove_lowly_expressed=False)
    for group in adata.uns[KEY]["names"].dtype.names:
        ours, theirs = (
            pd.Series(r["scores"][group], r["names"][group]) for r in (adata.uns[KEY], adata.uns["cosg"])
        )
        assert_allclose(ours.iloc[:15], theirs, rtol=1e-5)
        assert_allclose(ours[theirs.index], theirs, rtol=1e-5)  # ties may come in any order


@pytest.mark.filterwarnings("ignore:You.re trying to run this on")
@pytest.mark.parametrize("method", rankings())
def test_scanpy_can_tabulate_plot_and_save_every_method(method, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    adata = cells()
    gpusel.rank_genes_groups(adata, "kind", method=method, pts=True)
    found = table(adata)
    assert len(found) == 4 * 60 and np.isfinite(found[["scores", "logfoldchanges"]].to_numpy()).all()
    assert found[["pvals", "pvals_adj"]].isna().to_numpy().mean() == (method not in TESTS)
    assert (found.groupby("group", observed=True).head(2)["logfoldchanges"] > 0).all()
    assert "mainplot_ax" in sc.pl.rank_genes_groups_dotplot(adata, n_genes=2, show=False)
    pyplot.close("all")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(table(sc.read_h5ad(tmp_path / "cells.h5ad")), found)


@pytest.mark.parametrize("method", ["balanced_region", "euclidean", "information_gain", "spearman"])
def test_our_scores_are_those_of_score(method):
    adata = cells()
    gpusel.rank_genes_groups(adata, "kind", method=method)
    scores, found = gpusel.score(adata, "kind", methods=method), adata.uns[KEY]
    for group, expected in zip(scores.classes, scores[method], strict=True):
        order = adata.var_names.get_indexer(found["names"][group])
        assert_allclose(found["scores"][group], expected[order], rtol=1e-6, atol=1e-12)
    assert found["names"][0][0] == scores.select(k=1, direction="up").genes[0]


@pytest.mark.parametrize("method", TESTS)
def test_a_group_of_one_cell_has_no_p_values(method):
    adata = cells()
    adata.obs.loc[adata.obs_names[0], "kind"] = "alone"
    found = table(gpusel.rank_genes_groups(adata, "kind", method=method, copy=True))
    for name in "pvals", "pvals_adj":
        assert_array_equal(found[name].isna(), found["group"] == "alone")
    assert np.isfinite(found["scores"]).all()


def test_a_subset_of_groups_has_the_values_of_the_full_run():
    full, part = (
        gpusel.rank_genes_groups(cells(), "kind", groups=g, copy=True) for g in ("all", ["c2", "c1"])
    )
    for name in "names", *NUMBERS:
        assert part.uns[KEY][name].tolist() == full.uns[KEY][name][["c2", "c1"]].tolist()


def test_unlabelled_cells_are_left_out_and_x_is_untouched():
    adata = cells()
    adata.obs.loc[adata.obs_names[:30], "kind"] = None
    adata.X.data[::9] = 0
    before, labelled = adata.X.data.copy(), adata[30:].copy()
    for each in adata, labelled:
        assert gpusel.rank_genes_groups(each, "kind", pts=True) is None
    pd.testing.assert_frame_equal(table(adata), table(labelled))
    assert_array_equal(adata.X.data, before)


def test_a_perfect_marker_and_identical_genes_under_whole_number_labels():
    y = np.repeat([10, 2], 4)
    adata = sc.AnnData(np.tile((y == 2)[:, None] * 0.5, 50), obs={"kind": y})
    gpusel.rank_genes_groups(adata, "kind", groups=[2], n_genes=3)
    assert adata.uns[KEY]["names"]["2"].tolist() == ["0", "1", "2"]
    assert adata.uns[KEY]["pvals"]["2"].tolist() == [0, 0, 0]


def test_raw_counts_get_a_warning_and_nan_an_error():
    adata = cells(np.asarray)
    adata.X = np.expm1(adata.X).round()
    with pytest.warns(UserWarning, match="raw counts"):
        gpusel.rank_genes_groups(adata, "kind")
    adata.X[3, 5] = np.nan
    with pytest.raises(ValueError, match=r"NaN at gene 'g5'.*mask_var"):
        gpusel.rank_genes_groups(adata, "kind", mask_var="some")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "wilcox"}, "Did you mean 'wilcoxon'"),
        ({"method": "logreg", "groups": ["c1"]}, "at least two"),
        ({"tie_corect": True}, "Did you mean 'tie_correct'"),
        ({"groups": "c1"}, "a list"),
        ({"groups": ["c3"]}, "Unknown group 'c3'"),
        ({"groups": ["c1"], "reference": "c1"}, "only the reference"),
        ({"reference": "T"}, "Unknown reference"),
        ({"use_raw": True}, "no .raw"),
        ({"mask_var": np.zeros(60, bool)}, "no gene"),
        ({"n_genes": 0}, "at least 1"),
    ],
)
def test_bad_arguments_change_nothing(arguments, message):
    adata = cells()
    with pytest.raises((ValueError, TypeError), match=message):
        gpusel.rank_genes_groups(adata, "kind", **arguments)
    assert not adata.uns and adata.obs.equals(cells().obs)


@pytest.mark.parametrize("arguments", [{}, {"mask_var": "some"}, {"reference": "c2"}])
def test_repeated_gene_names_add_no_rows_with_pts(arguments):
    adata, names = cells(), [f"g{i // 3}" for i in range(60)]
    adata.var_names = names
    with pytest.warns(UserWarning, match="'g0' repeat"):
        gpusel.rank_genes_groups(adata, "kind", pts=True, **arguments)
    assert adata.var_names.tolist() == names
    found = table(adata)
    adata.var_names_make_unique()
    gpusel.rank_genes_groups(adata, "kind", pts=True, **arguments)
    pd.testing.assert_frame_equal(found, table(adata))
    assert not found.duplicated(["group", "names"]).any()


def test_empty_text_cannot_name_a_group():
    adata = cells()
    adata.obs["kind"] = adata.obs["kind"].replace("c1", "")
    with pytest.raises(ValueError, match="empty text"):
        gpusel.rank_genes_groups(adata, "kind")
    gpusel.rank_genes_groups(adata, "kind", groups=["c2"])
    assert adata.uns[KEY]["names"].dtype.names == ("c2",)


def by_name(adata, name, group):
    found = adata.uns[KEY]
    return pd.Series(found[name][group], found["names"][group]).sort_index()


def assert_same_entries(ours, theirs, names=NUMBERS):
    for group in theirs.uns[KEY]["names"].dtype.names:
        for name in names:
            found, expected = by_name(ours, name, group), by_name(theirs, name, group)
            pd.testing.assert_series_equal(found, expected, rtol=1e-5, atol=1e-6)


def ranking(adata, **arguments):
    return gpusel.rank_genes_groups(adata, "kind", copy=True, **arguments)


def ratio_of_means(values, adata, group, other):
    means = [values[np.asarray(cells)].mean(axis=0) + 1e-9 for cells in (adata.obs["kind"] == group, other)]
    return pd.Series(np.log2(means[0] / means[1]), adata.var_names).sort_index()


@pytest.mark.parametrize("method", ["t-test", "wilcoxon", "cosg"])
@pytest.mark.parametrize("reference", ["rest", "c2"])
def test_counts_per_million_have_their_true_fold_changes(method, reference):
    adata = cells(np.asarray)
    adata.X = np.expm1(adata.X) / np.expm1(adata.X).sum(axis=1, keepdims=True) * 1e6
    other = adata.obs["kind"] != "c1" if reference == "rest" else adata.obs["kind"] == reference
    found = by_name(ranking(adata, method=method, reference=reference), "logfoldchanges", "c1")
    assert_allclose(found, ratio_of_means(adata.X, adata, "c1", other), atol=1e-5)


def test_faint_genes_of_unlogged_data_have_their_true_fold_changes():
    adata = cells(np.asarray)
    adata.X = adata.X * 1.1 + 1000.5 * ~adata.var["some"].to_numpy()
    found = by_name(ranking(adata, mask_var="some"), "logfoldchanges", "c1")
    assert_allclose(
        found, ratio_of_means(adata.X, adata, "c1", adata.obs["kind"] != "c1")[found.index], atol=1e-5
    )


def test_scaled_values_get_a_warning_with_their_nan_fold_changes():
    adata = cells(np.asarray)
    adata.X -= adata.X.mean(axis=0)
    with pytest.warns(UserWarning, match="negative values"):
        assert by_name(ranking(adata), "logfoldchanges", "c1").isna().any()


@pytest.mark.parametrize("base", [None, 2])
def test_means_of_the_unlogged_values(backend, base):
    adata, unlogged = cells(), cells(np.asarray)
    adata.uns["log1p"] = {"base": base}
    unlogged.X = np.expm1(unlogged.X * np.log(base or np.e))
    options = {"reference": "c2", "backend": backend}
    expected = ratio_of_means(unlogged.X, adata, "c1", adata.obs["kind"] == "c2")
    for method, tested in ("wilcoxon", adata), ("t-test", unlogged):
        found = ranking(adata, method=method, mean_in_log_space=False, **options)
        assert_allclose(by_name(found, "logfoldchanges", "c1"), expected, atol=1e-5)
        with np.errstate(all="ignore"):
            theirs = sc.tl.rank_genes_groups(tested, "kind", method=method, reference="c2", copy=True)
        assert_same_entries(found, theirs, ["scores", "pvals"])


def test_wilcoxon_illico_is_wilcoxon():
    found = ranking(cells(), method="wilcoxon_illico")
    assert found.uns[KEY]["params"]["method"] == "wilcoxon_illico"
    assert_same_entries(found, ranking(cells(), method="wilcoxon"))


def test_the_defaults_follow_scanpys_preset(monkeypatch):
    defaults = {"method": "wilcoxon", "mean_in_log_space": False, "tie_correct": True}
    expected, plain = ranking(cells(), **defaults), ranking(cells())
    preset = SimpleNamespace(rank_genes_groups=SimpleNamespace(**defaults))
    monkeypatch.setattr(settings, "_settings", lambda: SimpleNamespace(preset=preset))
    assert_same_entries(ranking(cells()), expected)
    assert_same_entries(ranking(cells(), method="t-test", mean_in_log_space=True), plain)


@pytest.mark.skipif(not hasattr(sc, "Preset"), reason="needs scanpy 1.13")
@pytest.mark.parametrize("method", TESTS)
def test_it_matches_scanpy_under_its_preset(method):
    for needed_by_the_preset in "hv_anndata", "igraph", "illico", "skmisc":
        pytest.importorskip(needed_by_the_preset)
    with sc.settings.override(preset=sc.Preset.ScanpyV2Preview):
        assert_same(cells(), method=method)


def test_threads_follow_n_jobs_if_it_was_set(monkeypatch):
    used, reduce = [], View.reduce
    monkeypatch.setattr(
        View, "reduce", lambda view, job: used.append(view.backend.threads) or reduce(view, job)
    )
    monkeypatch.setattr(settings, "available_threads", lambda: 8)
    for known, given, expected in [
        (SimpleNamespace(n_jobs=3), None, 3),
        (SimpleNamespace(n_jobs=3), 2, 2),
        (SimpleNamespace(n_jobs=-1), None, 8),
        (SimpleNamespace(n_jobs=1, model_fields_set={"n_jobs"}), None, 1),
    ]:
        monkeypatch.setattr(settings, "_settings", lambda known=known: known)
        ranking(cells(), n_threads=given)
        assert used[-1] == expected


def test_scanpys_own_default_is_not_taken_for_a_setting():
    assert settings.n_jobs() is None


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize(
    "arguments", [{}, {"groups": ["c2", "c1", "B cell"], "mask_var": "some", "fit_intercept": False}]
)
def test_logreg_matches_scanpy(backend, container, arguments):
    adata, options = cells(container), {"method": "logreg", "max_iter": 1000, "tol": 1e-10, **arguments}
    ours, theirs = (
        ranking(adata, backend=backend, **options),
        sc.tl.rank_genes_groups(adata, "kind", copy=True, **options),
    )
    assert ours.uns[KEY].keys() == theirs.uns[KEY].keys()
    assert table(ours).shape == table(theirs).shape
    assert_same_entries(ours, theirs, ["scores"])


@pytest.mark.parametrize("pair", [("c1", "c2"), ("c2", "c1")])
def test_logreg_of_two_groups_puts_each_groups_own_genes_first(pair):
    adata = cells(np.asarray)
    adata.X[:, 0] += 5 * (adata.obs["kind"] == pair[0])
    found = ranking(adata, method="logreg", groups=pair).uns[KEY]["names"]
    assert (found[pair[0]][0], found[pair[1]][-1]) == ("g0", "g0")
    found = ranking(adata, method="logreg", groups=pair[:1], reference=pair[1]).uns[KEY]["names"]
    assert found[0].tolist() == ("g0",)


@pytest.mark.parametrize(
    "arguments",
    [
        {"method": "wilcoxon", "reference": "c2", "pts": True},
        {"mask_var": "some", "pts": True},
        {"method": "logreg"},
    ],
)
def test_a_prepared_anndata_is_ranked_as_prepared(backend, arguments):
    adata, logged = cells(), cells()
    adata.layers["counts"] = adata.X.expm1().rint()
    logged.X = adata.layers["counts"].copy()
    sc.pp.normalize_total(logged, target_sum=100)
    sc.pp.log1p(logged)
    data = gpusel.prepare(adata, "kind", layer="counts", target_sum=100, backend=backend)
    assert gpusel.rank_genes_groups(data, "kind", **arguments) is None
    assert adata.uns[KEY]["params"]["layer"] == "counts"
    expected = ranking(logged, **arguments)
    if arguments.get("method") == "wilcoxon":  # scanpy's normalisation rounds, and so ties, differently.
        assert_same_entries(adata, expected, ["logfoldchanges"])
    else:
        assert_same_entries(adata, expected, expected.uns[KEY].keys() & NUMBERS)
    if "pts" in arguments:
        pd.testing.assert_frame_equal(adata.uns[KEY]["pts"], expected.uns[KEY]["pts"])


def test_what_prepare_settled_cannot_change():
    adata = cells()
    adata.obs["donor"] = np.arange(120) % 2
    with pytest.raises(ValueError, match="already prepared"):
        gpusel.rank_genes_groups(gpusel.prepare(adata, "kind"), "kind", layer="halved")
    with pytest.raises(ValueError, match="with a batch"):
        gpusel.rank_genes_groups(gpusel.prepare(adata, "kind", batch="donor"), "kind")
    with pytest.raises(TypeError, match="prepared from one"):
        gpusel.rank_genes_groups(gpusel.prepare(adata.X, adata.obs["kind"].to_numpy()), "kind")


@pytest.mark.parametrize(("method", "passes"), [("t-test", 1), ("wilcoxon", 2)])
def test_ten_thousand_groups_take_no_more_passes_than_two(method, passes, monkeypatch):
    rng, jobs, reduce = np.random.default_rng(0), [], View.reduce
    kind = rng.permutation(np.r_[np.arange(30_000) // 3, np.zeros(300, int)]).astype(str)
    X = np.log1p(rng.poisson(2, (len(kind), 6)) * 0.7)
    adata = sc.AnnData(sparse.csr_matrix(X), obs={"kind": pd.Categorical(kind)})
    monkeypatch.setattr(View, "reduce", lambda view, job: jobs.append(job) or reduce(view, job))
    gpusel.rank_genes_groups(adata, "kind", method=method, reference="0", tie_correct=True, pts=True)
    assert len(jobs) == passes and len(adata.uns[KEY]["names"].dtype) == 9_999
    for group in "1", "9999":
        expected = SCIPY[method](X[kind == group], X[kind == "0"])
        assert_allclose(by_name(adata, "pvals", group), expected, rtol=1e-6)
