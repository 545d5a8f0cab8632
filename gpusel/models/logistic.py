"""Logistic regression, which scikit-learn fits and plain numbers then stand for."""

from typing import Any

import numpy as np

from gpusel.engine.steps import Fill
from gpusel.models.narrowing import unfilled
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats
from gpusel_kernels.arrays import to_host


def dense_values(narrow: Prepared) -> Floats:
    """Every sample of a few genes, normalised and filled, as the array that scikit-learn's classifiers get."""
    view = unfilled(narrow).then(Fill(narrow.means()))
    return to_host(view.dense(np.arange(narrow.shape[1])))


def standardizing(classifier: Any) -> Any:
    """A pipeline that gives the classifier each gene with a mean of 0 and a variance of 1."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), classifier)


def logistic_regression() -> Any:
    from sklearn.linear_model import LogisticRegression

    return standardizing(LogisticRegression(max_iter=1000))
