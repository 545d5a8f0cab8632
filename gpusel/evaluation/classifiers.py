"""From what a caller passes as `classifier` to a seeded scikit-learn classifier."""

from importlib import import_module
from typing import Any, Literal, TypeAlias

from gpusel.checks import one_of
from gpusel.errors import InputTypeError, Name
from gpusel.models.logistic import logistic_regression, standardizing

ClassifierName: TypeAlias = Literal["bayes", "logistic", "svm", "knn", "forest"]

_IN_SKLEARN = {
    "svm": ("svm", "LinearSVC"),
    "knn": ("neighbors", "KNeighborsClassifier"),
    "forest": ("ensemble", "RandomForestClassifier"),
}


def as_estimator(classifier: Any, seed: int) -> Any:
    """None stands for naive Bayes, which needs no scikit-learn. The named ones get standardised genes."""
    if classifier is None or isinstance(classifier, str):
        name = one_of(
            "classifier", "bayes" if classifier is None else classifier, ["bayes", "logistic", *_IN_SKLEARN]
        )
        if name == "bayes":
            return None
        if name == "logistic":
            classifier = logistic_regression()
        else:
            module, kind = _IN_SKLEARN[name]
            classifier = standardizing(getattr(import_module(f"sklearn.{module}"), kind)())
    from sklearn.base import clone, is_classifier

    if isinstance(classifier, type) or not hasattr(classifier, "get_params") or not is_classifier(classifier):
        raise InputTypeError(
            Name("classifier"),
            f" must be a name or a scikit-learn classifier, such as SVC(), not {classifier!r}.",
        )
    own = classifier.get_params()
    unseeded = [name for name in own if name.rpartition("__")[2] == "random_state" and own[name] is None]
    return clone(classifier).set_params(**dict.fromkeys(unseeded, seed))
