"""With many classes the reference is sorted once, which must give the counts of one pair at a time."""

import numpy as np
import pytest

import gpusel
from tests.containers import LAYOUTS, counts, each


@each(LAYOUTS)
@pytest.mark.parametrize("options", [{"normalize": None}, {"normalize": "log", "batch": np.arange(200) % 2}])
def test_a_sorted_reference_gives_the_same_scores(backend, container, options, monkeypatch):
    X, y = counts(200, 30, 6)
    X = X - (options["normalize"] is None) * (np.arange(30) % 3)
    X[:, 4], X[:, 5] = 0, y == 1
    methods = ["balanced_region", "region", "information_gain", "mutual_information"]
    expected = gpusel.score(container(X), y, methods=methods, reference=2, backend=backend, **options)
    monkeypatch.setattr("gpusel.statistics.collecting._FEW_CLASSES", 2)
    for name in "_HOST_PIECE", "_DEVICE_PIECE":
        monkeypatch.setattr(f"gpusel.statistics.reference.{name}", 300)
    found = gpusel.score(container(X), y, methods=methods, reference=2, backend=backend, **options)
    for method in methods:
        np.testing.assert_array_equal(found[method], expected[method])
