"""The pictures show the numbers that they should."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import gpusel
from tests.containers import counts

Figure = pytest.importorskip("matplotlib.figure").Figure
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


def test_the_pictures_of_an_evaluation():
    result = gpusel.evaluate(*counts(), methods=["pearson", "region"], k=[2, 5], cv=2)
    lines = plot.accuracy(result, ax=Figure()).lines
    assert_allclose(
        np.ravel([line.get_ydata() for line in lines]), 100 * result.to_frame()["balanced_accuracy"]
    )
    assert_allclose(shown(plot.overlap(result, 5, ax=Figure())), result.overlap(5) / 5)
    confusion = result.confusion().to_numpy()
    assert texts(plot.confusion(result, ax=Figure()).texts) == list(map(str, confusion[confusion > 0]))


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
    ):
        with pytest.raises(ValueError, match=message):
            draw()
