"""Overdispersed counts in three batches of unequal size, with outliers and with genes that some batches lack."""

import importlib.util

import numpy as np
import pandas as pd
import pytest

_rng = np.random.default_rng(0)
BATCH = pd.Categorical(_rng.choice(["c", "a", "b"], 300, p=[0.5, 0.3, 0.2]), categories=["c", "b", "a"])
_shapes = _rng.lognormal(0.5, 1, 200)
_rates = (
    _rng.lognormal(-0.3, 1.2, 200)
    * _rng.gamma(_shapes, 1 / _shapes, (300, 200))
    * _rng.uniform(0.5, 2, (300, 1))
)
COUNTS = _rng.poisson(_rates).astype(np.float64)
COUNTS[:, 0] = COUNTS[BATCH == "a", 1] = 0
COUNTS[:, 2] += 3
COUNTS[[20, 30, 40], [5, 6, 7]] = 300
_totals = COUNTS.sum(axis=1, keepdims=True)
LOGS = np.log1p(COUNTS * (np.median(_totals) / _totals))

_LOESS = pytest.mark.skipif(not importlib.util.find_spec("skmisc"), reason="needs scikit-misc")
FLAVORS = pytest.mark.parametrize(
    "flavor",
    [
        "seurat",
        "cell_ranger",
        *(pytest.param(f"seurat_v3{end}", marks=_LOESS) for end in ("", "_paper")),
        "pearson_residuals",
    ],
)


def values_for(flavor):
    return LOGS if flavor in (None, "seurat", "cell_ranger") else COUNTS
