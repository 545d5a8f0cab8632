"""The pictures show the numbers that they should."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import gpusel
from gpusel.engine.view import View
from tests.containers import counts

Figure = pytest.importorskip("matplotlib.figure").Figure
Text = pytest.importorskip("matplotlib.text").Text
plot = pytest.importorskip("gpusel.plot")


def shown(ax):
    return np.asarray(ax.images[0].get_array())


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("means", [False, True])
def test_the_heat_map_has_the_values_that_were_scored(backend, means):
    X, y = counts()
    picked = gpusel.select(X, y, k=6, normalize="log", target_sum=50)
    X[3, picked.indices[0]] = np.nan
    ax = plot.heatmap(picked, sparse.csr_array(X), y, means=means, ax=Figure(), backend=backend)
    values = pd.DataFrame(np.log1p(50 * X.astype(float) / np.nansum(X, axis=1, keepdims=True)))
    values = values.fillna(values.mean())
    values = values.groupby(y).mean() if means else values.iloc[np.argsort(y, kind="stable")]
    genes = list(map(int, texts(ax.get_yticklabels())))
    assert sorted(genes) == sorted(picked.indices) and texts(ax.get_xticklabels()) == ["0", "1", "2"]
    assert_allclose(shown(ax), stats.zscore(values[genes].to_numpy()).T, atol=1e-9)


def test_the_histogram_counts_each_class_in_each_region(backend):
    X, y = counts()
    frame = pd.DataFrame(X).add_prefix("$g^").assign(kind=y)
    picked, own = gpusel.select(frame, "kind", k=1, n_regions=4, normalize=None), Figure().add_subplot()
    assert plot.regions(picked, frame, "kind", gene="$g^5", ax=own, backend=backend) is own
    expected = np.array([np.histogram(X[y == c, 5], 4, (X[:, 5].min(), X[:, 5].max()))[0] for c in range(3)])
    assert_allclose(shown(own), expected / np.bincount(y)[:, None])
    assert texts(own.texts) == list(map(str, expected[expected > 0]))
    own.figure.draw_without_rendering()  # the title is not valid mathtext


@pytest.mark.parametrize("means", [False, True])
@pytest.mark.parametrize("n_batches", [3, 25])
def test_the_heat_map_sorts_each_class_by_batch_under_a_track(means, n_batches):
    X, y = counts()
    batch = np.array([f"_${nth:02}^$" for nth in np.random.default_rng(1).permutation(80) % n_batches])
    data = gpusel.prepare(X, y, batch=batch, normalize=None)
    picked = gpusel.select(data, k=6)
    ax = plot.heatmap(picked, data, means=means, ax=Figure())
    values = pd.DataFrame(X.astype(float)).set_index([y, batch]).sort_index(kind="stable")
    blocks = values.groupby(level=[0, 1])
    genes = list(map(int, texts(ax.get_yticklabels())))
    assert_allclose(
        shown(ax), stats.zscore((blocks.mean() if means else values)[genes].to_numpy()).T, atol=1e-9
    )
    track = ax.collections[0]
    assert_allclose(np.diff(track.get_coordinates()[0, :, 0]), 1 if means else blocks.size())
    if n_batches == 3:
        legend = ax.get_legend()
        key = dict(zip(texts(legend.get_texts()), legend.legend_handles, strict=True))
        assert_allclose(track.get_array()[0], [key[name].get_facecolor() for _, name in blocks.size().index])
    else:
        assert ax.get_legend() is None and "25 batches" in texts(ax.texts)
    ax.figure.draw_without_rendering()
    assert_array_equal(shown(plot.heatmap(picked, X, y, batch=batch, means=means, ax=Figure())), shown(ax))


def test_beyond_400_blocks_the_track_shows_the_share_of_each_batch():
    X, y = counts(n=900)
    ax = plot.heatmap(gpusel.select(X, y, k=3), X, y, batch=np.arange(900) // 3, ax=Figure())
    widths = np.diff(ax.collections[0].get_coordinates()[0, :, 0])
    assert shown(ax).shape == (3, 3)
    assert_allclose(widths, pd.Series(y).groupby([y, np.arange(900) // 3]).size() / 300)


@pytest.mark.parametrize("scaled", [False, True])
def test_the_dots_have_each_class_mean_and_share_detected(backend, scaled):
    X, y = counts()
    X[:, 0], X[:, 1] = 0, 0.3
    data = gpusel.prepare(sparse.csr_array(X), y, normalize=None, backend=backend)
    picked = gpusel.select(data, k=8, include=[0, 1], reference=[0, 2])
    ax = plot.dotplot(picked, data, scaled=scaled, ax=Figure())
    genes, dots = list(map(int, texts(ax.get_xticklabels()))), ax.collections[0]
    assert sorted(genes) == sorted(picked.indices) and texts(ax.get_yticklabels()) == ["0", "1", "2"]
    values = pd.DataFrame(X[:, genes].astype(float))
    means = values.groupby(y).mean()
    assert_allclose(dots.get_array(), np.ravel((means / means.max()).fillna(0) if scaled else means))
    whole = ax.get_legend().legend_handles[-1].get_markersize() ** 2
    assert_allclose(dots.get_sizes() / whole, np.ravel((values > 0).groupby(y).mean()))
    heat = plot.heatmap(picked, data, means=True, ax=Figure())
    assert not shown(heat)[[name in ("0", "1") for name in texts(heat.get_yticklabels())]].any()


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("draw", ["heatmap", "dotplot", "regions"])
def test_a_picture_reads_only_its_genes(draw, prepared, monkeypatch):
    X, y = counts()
    data = [gpusel.prepare(X, y)] if prepared else [np.log1p(X), y]
    picked, widths, reduce = gpusel.select(*data, k=6), [], View.reduce
    monkeypatch.setattr(View, "reduce", lambda view, job: widths.append(view.shape[1]) or reduce(view, job))
    getattr(plot, draw)(picked, *data, ax=Figure())
    assert max(widths) == (1 if draw == "regions" else 6)


def points(ax):
    """Those of a volcano plot: the other genes, those with a p-value of 0, and then the same for the picks."""
    return [np.asarray(dots.get_offsets()) for dots in ax.collections]


def test_the_volcano_has_every_gene_and_names_the_picks_without_overlap():
    picked = gpusel.select(gpusel.example("srbct"), k=120, reference="EWS")
    figure = Figure((7, 3.5), layout="constrained")
    ax = plot.volcano(picked, "NB", n_names=15, ax=figure.subplots(1, 2)[1])
    table, own = picked.all_genes("NB"), picked.indices[picked.details["class"] == "NB"]
    expected = np.column_stack([table["log2_fold_change"], -np.log10(table["p_value"])])
    others, _, picks, _ = points(ax)
    assert_allclose(picks[::-1], expected[own])
    assert_allclose(others, np.delete(expected, own, axis=0))
    assert_array_equal(expected[:, 1] >= ax.lines[0].get_ydata()[0], table["fdr"] < 0.05)
    assert ax.get_title() == "NB vs EWS" and ax.collections[0].get_rasterized()
    figure.draw_without_rendering()
    names = ax.texts[1:]
    assert texts(names) == list(table["gene"][own[:15]])
    assert_allclose([name.xy for name in names], expected[own[:15]])
    boxes = [Text.get_window_extent(name) for name in names if name.get_visible()]
    assert len(boxes) >= 10 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_p_value_of_0_is_drawn_above_all_others():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    picked = gpusel.select(rng.normal(size=(2000, 20)) + y[:, None] * (np.arange(20) == 3) * 9, y, k=2)
    ax = plot.volcano(picked, ax=Figure())
    others, _, picks, (top,) = points(ax)
    assert picked.all_genes()["p_value"][3] == 0 and ax.get_title() == "1 vs 0" and len(picks) == 1
    assert others[:, 1].max() < top[1] < ax.get_ylim()[1] and top[0] > 8


def test_a_volcano_needs_no_picks_and_says_if_there_are_no_p_values():
    X, y = counts()
    assert len(points(plot.volcano(gpusel.select(X, y, min_log2_fold_change=50), ax=Figure()))[0]) == 40
    alone = gpusel.select(X[:3], ["a", "b", "c"], k=3)
    assert alone.significant_by_class == {"a": None, "b": None, "c": None}
    assert texts(plot.volcano(alone, ax=Figure()).texts) == ["No p-values: too few replicates"]


def test_the_pictures_of_an_evaluation():
    result = gpusel.evaluate(*counts(), methods=["pearson", "region"], k=[2, 5], cv=2)
    lines = plot.accuracy(result, ax=Figure()).lines
    assert_allclose(
        np.ravel([line.get_ydata() for line in lines]), 100 * result.to_frame()["balanced_accuracy"]
    )
    assert_allclose(shown(plot.overlap(result, 5, ax=Figure())), result.overlap(5) / 5)
    confusion = result.confusion().to_numpy()
    assert texts(plot.confusion(result, ax=Figure()).texts) == list(map(str, confusion[confusion > 0]))


def test_the_error_has_a_second_line_from_the_genes_own_counts():
    result = gpusel.evaluate(*counts(), genes={"_$x^$": [0, 1, 2, 3, 4]}, k=[2, 5], cv=2)
    table, ax = result.to_frame(), plot.error(result, balanced=False, ax=Figure())
    usual, own = (100 - line.get_ydata() for line in ax.lines)
    assert_allclose([usual, own], 100 * table[["accuracy", "own_counts_accuracy"]].T)
    assert texts(ax.get_legend().get_texts()) == ["_$x^$", "from own counts"]
    for draw in plot.error, plot.confusion, plot.hardest_pairs:
        draw(result, ax=Figure()).figure.draw_without_rendering()


def test_the_hardest_pairs_of_an_evaluation_have_both_directions():
    result = gpusel.evaluate(*counts(m=4), k=2, cv=2)
    ax, confusion = plot.hardest_pairs(result, n=3, ax=Figure()), result.confusion().to_numpy()
    a, b = np.array([name.split("|") for name in texts(ax.get_yticklabels())], dtype=int).T
    shares = 100 * confusion / confusion.sum(axis=1, keepdims=True)
    assert_allclose([bars.datavalues for bars in ax.containers], [shares[a, b], shares[b, a]])
    perfect = gpusel.evaluate(np.arange(12.0)[:, None] % 2, [0, 1] * 6, k=1, cv=2)
    assert texts(plot.hardest_pairs(perfect, ax=Figure()).texts) == ["No sample was misclassified"]


def test_the_pictures_of_a_panel():
    picked = gpusel.select(*counts(m=4), method="panel", k=7)
    left = plot.expected_confusion(picked, ax=Figure()).lines[0].get_ydata()
    assert left[0] == 100
    assert_allclose(-np.diff(left), 100 * picked.scores)
    dots = plot.dotplot(picked, *counts(m=4), ax=Figure()).collections[0]
    assert np.diff(dots.get_array().reshape(4, 7).argmax(axis=0)).min() >= 0
    ax = plot.hardest_pairs(picked, n=4, ax=Figure())
    assert_allclose(ax.containers[0].datavalues, np.sort(picked.separation[np.triu_indices(4, 1)])[:4])


def test_the_objective_peaks_at_the_chosen_k():
    picked = gpusel.select(gpusel.example().X[:, :200])
    tried, chosen = plot.objective(picked, ax=Figure()).lines
    assert tried.get_xdata()[np.argmax(tried.get_ydata())] == chosen.get_xdata()[0] == len(picked)
    assert_array_equal(plot.importances(picked, ax=Figure()).lines[0].get_ydata()[:5], picked.scores[:5])


def test_a_picture_of_the_wrong_thing_is_refused():
    X, y = counts()
    frame = pd.DataFrame(X).add_prefix("g")
    picked = gpusel.select(frame, y)
    for draw, message in (
        (lambda: plot.heatmap(picked, frame.iloc[:, ::-1], y), "other genes"),
        (lambda: plot.heatmap(picked, frame), "pass the labels"),
        (lambda: plot.regions(picked, frame, y, gene="G7"), "Did you mean 'g7'"),
        (lambda: plot.objective(picked), "no objective"),
        (lambda: plot.expected_confusion(picked), "Only panel"),
        (lambda: plot.volcano(picked, "3"), "class"),
        (lambda: plot.volcano(gpusel.select(frame, k=2)), "takes no labels"),
        (lambda: plot.dotplot(gpusel.select(frame, y, min_log2_fold_change=50), frame, y), "no genes"),
    ):
        with pytest.raises(ValueError, match=message):
            draw()
