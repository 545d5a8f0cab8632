"""`evaluate`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.checks import whole_number
from gpusel.errors import InputError, Y
from gpusel.evaluation.fold import Plan, run_split
from gpusel.evaluation.result import Evaluation
from gpusel.evaluation.splits import make_splits
from gpusel.methods.call import Call
from gpusel.methods.registry import named
from gpusel.methods.request import GENES_PER_CLASS, Pool
from gpusel.models.bayes import smoothing
from gpusel.progress import progress
from gpusel.statistics.study import brings_labels


def evaluate(
    X: Any,
    y: Any = None,
    *,
    methods: str | Iterable[str] | None = None,
    k: int | Iterable[int] | None = None,
    cv: Any = None,
    repeats: int = 1,
    groups: Any = None,
    train: Any = None,
    classifier: Any = None,
    alpha: float | None = None,
    random_state: int = 0,
    **options: Any,
) -> Evaluation:
    """Measure how well each method's genes classify samples that took no part in picking them.

    Ranges, fills, the normalisation target, the genes and the classifier are all fitted inside each split.

    Parameters
    ----------
    X, y
        As for `select`. A `Dataset` brings its own y.
    methods : str or sequence of str, optional
        Methods that use labels, named as for `select`, or "all" for the first nine of them.
        The default is that of `select`, decided once for all splits.
    k : int or sequence of int, optional
        The numbers of genes to try. By default 10 for each class.
    cv : int, splitter or iterable of (train, test), default 5
        A number of shuffled, stratified folds; a scikit-learn splitter; or pairs of rows or masks.
    repeats : int, default 1
        How many times to deal that number of folds.
    groups : sequence of shape (n_samples,) or str, optional
        What the samples came from, such as a patient. A group is never on both sides of a split.
    train : array of bool of shape (n_samples,) or str, optional
        In place of `cv`, one given split: True for training samples and False for test samples.
    classifier : scikit-learn classifier, optional
        It is cloned for each fit and gets the picked genes, normalised and filled, as a dense NumPy array.
        By default the classifier is `RegionNB`, read off the statistics that picked the genes.
    alpha : float, default 1 / n_regions
        The smoothing of the default classifier.
    random_state : int, default 0
        Seeds the folds, and a splitter or classifier that has no seed of its own.

    The other parameters are those of `select`.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import gpusel
    >>> data = gpusel.example("srbct")
    >>> result = gpusel.evaluate(data, methods=["region", "pearson"], train=data.train)
    >>> result.to_frame()[["method", "k", "accuracy"]]
        method   k  accuracy
    0   region  40       1.0
    1  pearson  40       1.0
    """
    asked = None if methods is None else named(methods)
    for method in asked or []:
        if not method.labelled:
            raise InputError(
                f"evaluate compares the methods that use labels. For {method.name}, cross-validate a "
                "scikit-learn Pipeline of gpusel.LoadingSelector and gpusel.RegionNB."
            )
    repeats = whole_number("repeats", repeats, 1)
    seed = whole_number("random_state", random_state, 0, 2**32 - 1)
    if classifier is not None and alpha is not None:
        raise ValueError("alpha belongs to the default classifier; leave out either alpha or classifier.")
    if y is None and not brings_labels(X):
        raise InputError("evaluate needs classes: pass ", Y, ".")
    call = Call.of(X, y, asked and [method.name for method in asked], also=(groups, train), **options)
    data, design, request = call.study.data, call.study.design, call.request
    counts = _gene_counts(k, GENES_PER_CLASS * design.groups.n_classes, Pool(request.allowed, request.forced))
    alpha, estimator = smoothing(alpha, request.n_regions), _seeded(classifier, seed)
    plan = Plan(replace(call, request=replace(request, k=counts[-1])), counts, alpha, estimator)
    splits = make_splits(data, design.groups, cv, repeats, groups, train, seed)

    whole = call.prepared(len(splits))  # This checks every sample, and judges the scale once for all splits.
    outcomes, prepared = [], []
    with progress("Evaluating", len(splits)) as advance:
        for split in splits:
            outcome, done = run_split(whole, split, plan)
            outcomes.append(outcome)
            prepared.append(done)
            advance()
    settings = {
        "splits": len(splits),
        "repeats": repeats,
        "random_state": seed,
        "classifier": "RegionNB" if estimator is None else " ".join(repr(estimator).split()),
        "alpha": alpha if estimator is None else None,
        "direction": request.direction,
        "n_regions": request.n_regions,
        "min_samples": request.min_samples or 0,
        **whole.settings,
        "target_sum": whole.target_sum and float(np.median([p["target_sum"] for p in prepared])),
        "missing": whole.how.missing,
        **{name: max(p[name] for p in prepared) for name in ("filled_values", "dropped_genes")},
    }
    names = data.matrix.genes, data.matrix.symbols, data.matrix.samples
    tried = [method.name for method in call.methods]
    return Evaluation(tried, counts, design.classes, whole.backend.name, settings, outcomes, *names)


def _gene_counts(k: Any, default: int, pool: Pool) -> list[int]:
    given = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    if not given:
        raise ValueError("k is empty.")
    return sorted({pool.count(count, default) for count in given})


def _seeded(classifier: Any, seed: int) -> Any:
    if classifier is None:
        return None
    from sklearn.base import clone, is_classifier

    if isinstance(classifier, type) or not hasattr(classifier, "get_params") or not is_classifier(classifier):
        raise TypeError(f"classifier must be a scikit-learn classifier, such as SVC(), not {classifier!r}.")
    own = classifier.get_params()
    unseeded = [name for name in own if name.rpartition("__")[2] == "random_state" and own[name] is None]
    return clone(classifier).set_params(**dict.fromkeys(unseeded, seed))
