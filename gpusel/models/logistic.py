"""Logistic regression, which scikit-learn fits and plain numbers then stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.engine.steps import Fill
from gpusel.engine.view import View
from gpusel.models.by_sample import weighted_sums
from gpusel.models.narrowing import unfilled
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Positions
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


@dataclass(frozen=True)
class Logistic:
    """A fitted classifier. The standardising is folded into its weights, so zeros add nothing."""

    columns: Positions
    """Where the genes are in the matrix, in rising order. None of them was constant in training."""
    weights: Floats
    """Of shape (genes, classes)."""
    intercepts: Floats
    fills: Floats
    """Each gene's training mean, which takes the place of NaN."""

    def only(self, genes: Positions) -> "Logistic":
        """The classifier on some of its genes, by position among them. The others stay at their means."""
        others = np.delete(np.arange(len(self.columns)), genes)
        intercepts = self.intercepts + self.fills[others] @ self.weights[others]
        return Logistic(self.columns[genes], self.weights[genes], intercepts, self.fills[genes])

    def scores(self, view: View) -> Floats:
        """The log odds, up to a constant for each sample, of shape (samples, classes)."""
        if not len(self.columns):
            return np.tile(self.intercepts, (view.shape[0], 1))
        return weighted_sums(view.take(self.columns).then(Fill(self.fills)), self.weights) + self.intercepts


def fit_logistic(narrow: Prepared, genes: Positions) -> Logistic:
    """Fit on these genes, in rising order, of a data set that is narrow enough to be made dense."""
    columns, groups = genes[narrow.varying[genes]], narrow.groups
    if not len(columns):
        return Logistic(columns, np.empty((0, groups.n_classes)), np.log(groups.sizes), np.empty(0))
    values = dense_values(narrow)[np.ix_(groups.rows, columns)]
    scaler, regression = logistic_regression().fit(values, groups.codes[groups.rows])
    weights = regression.coef_.T / scaler.scale_[:, None]
    intercepts = regression.intercept_ - scaler.mean_ @ weights
    if groups.n_classes == 2:  # scikit-learn keeps only the odds of the second class.
        weights, intercepts = np.hstack([0 * weights, weights]), np.append(0.0, intercepts)
    return Logistic(columns, weights, intercepts, narrow.means()[columns])
