"""Pictures of selections and evaluations. They need matplotlib, the `plot` extra.

Each function draws on `ax` and returns the Axes. `ax` may also be an empty Figure, which is then sized to
fit. Without it, pyplot makes a new figure.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError('Pictures need matplotlib. In the gpusel checkout: pip install ".[plot]"')

from gpusel.plot.evaluations import accuracy, confusion, error, overlap
from gpusel.plot.genes import dotplot, heatmap, regions
from gpusel.plot.loadings import importances, objective
from gpusel.plot.pairs import expected_confusion, hardest_pairs
from gpusel.plot.significance import volcano

__all__ = [
    "accuracy",
    "confusion",
    "dotplot",
    "error",
    "expected_confusion",
    "hardest_pairs",
    "heatmap",
    "importances",
    "objective",
    "overlap",
    "regions",
    "volcano",
]
