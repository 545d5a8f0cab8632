"""`RegionNB`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from gpusel.checks import checked_regions
from gpusel.engine.backends import Resources
from gpusel.estimators.base import Estimator
from gpusel.inputs.design import Design
from gpusel.inputs.labels import as_labels, per_sample, unsortable
from gpusel.models.bayes import fit_bayes, log_posterior, smoothing
from gpusel.models.model import checked_log_joint
from gpusel.statistics.preparing import Preparation, checked_ranges
from gpusel.statistics.study import Study
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.groups import Groups


class RegionNB(ClassifierMixin, Estimator):
    """Hong and Cho's naive Bayes, over equal regions of each gene's training range.

    X may be anything that `select` takes. Predictions are NumPy arrays on the host.

    Parameters
    ----------
    n_regions : int, default 5
    alpha : float, default 1 / n_regions
        What is added to each count. 0 gives the paper's raw frequencies.
    normalize, target_sum, missing, backend, n_threads, memory_limit, devices
        As for `select`. Unless `missing` is "raise", NaN in new samples takes the gene's training mean.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted.
    class_count_ : ndarray of shape (n_classes,)
    columns_ : ndarray of shape (n_used,)
        The genes in use: those that were not constant, or dropped, in training.
    edges_ : ndarray of shape (n_used, n_regions - 1)
    region_count_ : ndarray of shape (n_used, n_classes, n_regions)
    target_sum_ : float or None
        None if the values are not normalised.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import gpusel
    >>> model = gpusel.RegionNB().fit([[9, 0], [8, 1], [1, 6], [0, 4]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[10, 0], [0, 0]]).round(2)
    array([[0.99, 0.01],
           [0.5 , 0.5 ]])
    """

    def __init__(
        self,
        n_regions: int = 5,
        *,
        alpha: float | None = None,
        normalize: str | None = None,
        target_sum: float | None = None,
        missing: str = "raise",
        backend: str = "auto",
        n_threads: int | None = None,
        memory_limit: float | str | None = None,
        devices: Sequence[int] | str | None = None,
    ) -> None:
        self.n_regions, self.alpha = n_regions, alpha
        self.normalize, self.target_sum, self.missing = normalize, target_sum, missing
        self.backend, self.n_threads = backend, n_threads
        self.memory_limit, self.devices = memory_limit, devices

    def fit(self, X: Any, y: Any) -> Self:
        """Count each class's samples in each region. Samples with a missing label are left out."""
        alpha = smoothing(self.alpha, checked_regions(self.n_regions))
        how = Preparation(self.normalize, self.target_sum, self.missing)
        _, data = self._data(X, fitting=True)
        labels = as_labels(self._labels(y, data), data)
        try:  # scikit-learn's metrics need them sorted
            classes, places = np.unique(labels.classes, return_inverse=True)
        except TypeError as error:
            raise unsortable(error) from None
        groups = Groups(np.append(places, -1).astype(np.int32)[labels.groups.codes], len(classes))
        resources = Resources(self.backend, self.n_threads, self.memory_limit, self.devices)
        prepared = Study(data, Design(groups, classes), how, resources, lambda: data).prepared()
        self._bayes = bayes = fit_bayes(prepared, np.arange(self.n_features_in_), self.n_regions, alpha)
        self.classes_, self.class_count_, self.target_sum_ = classes, bayes.sizes, prepared.target_sum
        self.columns_, self.edges_, self.region_count_ = bayes.columns, bayes.edges, bayes.counts
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def predict_joint_log_proba(self, X: Any) -> Array:
        """`log P(class) + log P(regions | class)`, of shape (n_samples, n_classes).

        With alpha=0, a sample that no class allows gets the classes with the fewest empty regions.
        """
        view = self._view(self._data(X)[1])
        if len(self.columns_) < view.shape[1]:  # only the genes in use are checked below
            checked_ranges(view, Groups.single(view.shape[0]), allow_nan=self.missing != "raise")
        return checked_log_joint(view, self._bayes, self.target_sum_, self.missing)[0]

    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`."""
        return log_posterior(self.predict_joint_log_proba(X))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, of shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each sample. A tie goes to the first."""
        codes = self.predict_joint_log_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. Samples with a missing label are left out."""
        import pandas as pd
        from sklearn.metrics import accuracy_score

        data = self._data(X)[1]
        labels = pd.Series(list(per_sample(self._labels(y, data), data)), dtype=object)
        known = labels.notna().to_numpy()
        weights = None if sample_weight is None else np.asarray(to_host(sample_weight))[known]
        truth = labels[known].infer_objects().to_numpy()
        return float(accuracy_score(truth, self.predict(X)[known], sample_weight=weights))
