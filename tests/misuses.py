"""Calls that mypy must refuse, beside some that it must take. Nothing here runs.

Under `strict`, an ignore comment that hides no error is itself an error, so a type that turns into `Any` fails.
"""

from pathlib import Path

import numpy as np

import gpusel
from gpusel.statistics.by_class import region_edges
from gpusel_kernels.arrays import to_host

X, y = np.ones((4, 3)), ["a", "a", "b", "b"]


def uses() -> None:
    picked = gpusel.select(X, y, k="all", include=Path("genes.txt"), exclude=["MT-*"], mask=[True] * 3)
    gpusel.select([[1, 2], [3, 4]], np.arange(2), include=picked)
    gpusel.evaluate(gpusel.prepare(gpusel.example("srbct"), batch="donor"), genes={"mine": [0, 1]})
    gpusel.GeneSelector("pearson", 10, direction="up", backend="numpy")


def misuses() -> None:
    gpusel.select("counts.csv", y)  # type: ignore[arg-type]
    gpusel.select(X, 3)  # type: ignore[arg-type]
    gpusel.select(X, y, k="every")  # type: ignore[arg-type]
    gpusel.select(X, y, direction="upward")  # type: ignore[arg-type]
    gpusel.select(X, y, mask="highly_variable")  # type: ignore[arg-type]
    gpusel.score(X, y, backend="gpu")  # type: ignore[arg-type]
    gpusel.prepare(X, y, normalise="log")  # type: ignore[call-arg]
    gpusel.evaluate(X, y, include=0.5)  # type: ignore[arg-type]
    gpusel.train(X, y, classifier="svm")  # type: ignore[arg-type]
    gpusel.pairwise(Path("cells.h5ad"), y)  # type: ignore[arg-type]
    gpusel.GeneSelector(missing="zero")  # type: ignore[arg-type]


def wrong_arrays() -> None:
    picked = gpusel.select(X, y)
    region_edges(picked.indices, picked.scores, 5)  # type: ignore[arg-type]
    to_host([1.0, 2.0])  # type: ignore[arg-type]
    picked.scores.to_frame()  # type: ignore[attr-defined]
