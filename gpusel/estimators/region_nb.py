"""`RegionNB`."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from gpusel.checks import checked_regions
from gpusel.estimators.base import Estimator
from gpusel.inputs.design import Design
from gpusel.inputs.labels import as_labels, per_sample, unsortable
from gpusel.models.bayes import Bayes, fit_bayes, smoothing
from gpusel.models.calibration import Calibration, calibrated
from gpusel.models.fitted import Fitted, Verdict
from gpusel.models.guards import Seen
from gpusel.models.likelihood import log_joints
from gpusel.models.narrowing import assembled, unfilled
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import Preparation, checked_ranges
from gpusel.statistics.study import Study, view_of
from gpusel.types import Floats, Names, Normalize
from gpusel_kernels.arrays import to_host
from gpusel_kernels.groups import Groups

_LEAST_GENES = 8
"""With fewer genes, a sample's values say too little about its scale."""
_LEFT_OUT = 2000
"""The most samples that are each left out in turn."""
_UNPICKED = 1000
"""This many genes are taken not to have been picked by their labels."""
_NO_CALL = Calibration(floor=1 - 1e-6)
"""It makes all classes as good as equally likely, and keeps their order."""


@dataclass(eq=False, repr=False)
class RegionNB(ClassifierMixin, Estimator):
    """Hong and Cho's naive Bayes, over equal regions of each gene's training range.

    X may be anything that `select` takes. Predictions are NumPy arrays on the host.

    Parameters
    ----------
    n_regions : int, default 5
        Into how many equal regions each gene's range is cut, from 2 to 64.
    alpha : float, default 1 / n_regions
        What is added to each count. 0 gives the paper's raw frequencies, which are never calibrated.
    calibrate : bool, default True
        Whether to fit the probabilities to the leave-one-out errors, and to give a nearly empty sample equal
        ones. False gives the raw posterior, which is that of `CategoricalNB` on the regions. No call changes.
    any_scale : bool, default False
        Whether to classify samples that lie far outside the training values, such as logged for unlogged.
        By default they raise `ValueError`, if there are at least eight genes to tell by.
    normalize : {None, "log", "auto"}, default None
        As for `select`, but off by default, as the total would be over only the genes that this step gets.
    target_sum, missing, backend, n_threads, memory_limit, devices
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
    temperature_ : float
        What the log probabilities are divided by.
    n_features_in_, feature_names_in_

    See Also
    --------
    train : Picks the genes too, and so can calibrate for having picked them.

    Notes
    -----
    Genes that were picked on the same samples look better than they are, and this step cannot see by how
    much. It allows for that by up to doubling the odds of an error, which is not always enough.

    References
    ----------
    .. [1] Hong and Cho (2008), J. KIISE: Systems and Theory 35(8), 372-377.

    Examples
    --------
    >>> import gpusel
    >>> model = gpusel.RegionNB(calibrate=False).fit([[9, 0], [8, 1], [1, 6], [0, 4]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[10, 0], [0, 0]]).round(2)
    array([[0.99, 0.01],
           [0.5 , 0.5 ]])
    """

    n_regions: int = 5
    _: KW_ONLY
    alpha: float | None = None
    calibrate: bool = True
    any_scale: bool = False
    normalize: Normalize = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count each class's samples in each region. Samples with a missing label are left out."""
        alpha = smoothing(self.alpha, checked_regions(self.n_regions))
        how = Preparation(self.normalize, self.target_sum, self.missing)
        _, data = self._data(X, fitting=True, also=[y] if isinstance(y, str) else [])
        labels = as_labels(self._labels(X, y, data), data)
        try:  # scikit-learn's metrics need the classes sorted.
            classes, places = np.unique(labels.classes, return_inverse=True)
        except TypeError as error:
            raise unsortable(error) from None
        codes = np.append(places, -1).astype(np.int32)[labels.groups.codes]
        design = Design(Groups(codes, len(classes)), classes)
        prepared = Study(data, design, how, self._resources(), lambda: data).prepared()
        prepared = assembled(prepared.raw, design, prepared.how, prepared.values)
        bayes = fit_bayes(prepared, np.arange(self.n_features_in_), self.n_regions, alpha)
        calibrates = self.calibrate and alpha and len(bayes.columns)
        calibration = _left_out(prepared, bayes) if calibrates else Calibration()
        seen, values = Seen.of(prepared, prepared, bayes.columns), (prepared.target_sum, prepared.how.missing)
        self._fitted = Fitted(bayes, calibration, seen, self.n_features_in_, *values)
        self.classes_, self.class_count_, self.target_sum_ = classes, bayes.sizes, prepared.target_sum
        self.columns_, self.edges_, self.region_count_ = bayes.columns, bayes.edges, bayes.counts
        self.temperature_ = calibration.temperature
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _verdict(self, X: Any) -> Verdict:
        view = view_of(self._data(X)[1], self._resources())
        if len(self.columns_) < view.shape[1]:  # Only the genes in use are checked below.
            checked_ranges(view, Groups.single(view.shape[0]), allow_nan=self._fitted.missing != "raise")
        any_scale = self.any_scale or len(self.columns_) < _LEAST_GENES
        return self._fitted.apply(view, np.arange(view.shape[1]), any_scale)

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """`log P(class) + log P(regions | class)`, of shape (n_samples, n_classes), never calibrated.

        With alpha=0, a sample that no class allows gets the classes with the fewest empty regions.
        """
        return self._verdict(X).scores

    def predict_log_proba(self, X: Any) -> Floats:
        """The log of `predict_proba`."""
        verdict = self._verdict(X)
        logs = self._fitted.log_probabilities(verdict)
        if self.calibrate and len(self.columns_):
            logs[verdict.doubted] = _NO_CALL.log_probabilities(logs[verdict.doubted])
        return logs

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, of shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Names:
        """The likeliest class of each sample. A tie goes to the first."""
        codes = self.predict_joint_log_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`. Samples with a missing label are left out."""
        import pandas as pd
        from sklearn.metrics import accuracy_score

        data = self._data(X)[1]
        labels = pd.Series(list(per_sample(self._labels(X, y, data), data)), dtype=object)
        known = labels.notna().to_numpy()
        weights = None if sample_weight is None else np.asarray(to_host(sample_weight))[known]
        truth = labels[known].infer_objects().to_numpy()
        return float(accuracy_score(truth, self.predict(X)[known], sample_weight=weights))


def _left_out(prepared: Prepared, bayes: Bayes) -> Calibration:
    """Calibrate on the scores that training samples get once each one's own counts are taken out of its class."""
    groups, sizes = prepared.groups, bayes.sizes
    wanted = np.zeros(len(groups.codes), dtype=bool)
    wanted[np.random.default_rng(0).permutation(groups.rows)[:_LEFT_OUT]] = True
    fewer = replace(bayes, counts=np.maximum(bayes.counts - 1, 0), sizes=np.maximum(sizes - 1, 1))
    scores, without = log_joints(unfilled(prepared), [bayes, fewer], wanted)
    # The two classifiers' priors are shares of different totals, which this makes up for.
    without += np.where(sizes > 1, np.log(fewer.sizes.sum() / sizes.sum()), -np.inf)
    truth = groups.codes[wanted]
    scores = np.where(truth[:, None] == np.arange(len(sizes)), without, scores)
    # Picking flatters genes more, the more of them there are for each sample.
    caution = 1 + min(len(bayes.columns) / groups.size, 1) * (len(bayes.columns) < _UNPICKED)
    return calibrated(scores, truth, len(truth), caution)
