"""`evaluate`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.checks import checked_min_samples, checked_regions, one_of, whole_number
from gpusel.engine.backends import Resources
from gpusel.engine.view import View, open_view
from gpusel.evaluation.fold import Plan, run_split
from gpusel.evaluation.result import Evaluation
from gpusel.evaluation.splits import Split, make_splits
from gpusel.files.dataset import Dataset
from gpusel.inputs.labels import as_labels, as_mask
from gpusel.inputs.matrix import as_data
from gpusel.methods.markers.formulas import DEFAULT_METHOD
from gpusel.methods.markers.scores import DIRECTIONS, GENES_PER_CLASS, method_names
from gpusel.models.bayes import smoothing
from gpusel.progress import progress
from gpusel.results import gene_count
from gpusel.statistics.preparing import Preparation, checked_ranges, sample_totals
from gpusel_kernels.arrays import Array
from gpusel_kernels.groups import Groups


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
    direction: str = "both",
    n_regions: int = 5,
    mask: Any = None,
    min_samples: int | None = None,
    normalize: str | None = None,
    target_sum: float | None = None,
    missing: str = "raise",
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
    memory_limit: float | str | None = None,
    devices: Sequence[int] | str | None = None,
) -> Evaluation:
    """Measure how well each method's genes classify samples that took no part in picking them.

    Ranges, fills, the normalisation target, the genes and the classifier are all fitted inside each split.

    Parameters
    ----------
    X, y
        As for `select`. A `Dataset` brings its own y.
    methods : str or sequence of str, default "balanced_region"
        Methods that use labels, named as for `select`, or "all" for the first nine of them.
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
    if isinstance(methods, Collection) and "pca_loading" in methods:
        raise ValueError(
            "evaluate compares the methods that use labels. For pca_loading, cross-validate a scikit-learn "
            "Pipeline of gpusel.LoadingSelector and gpusel.RegionNB."
        )
    names = method_names(DEFAULT_METHOD if methods is None else methods)
    one_of("direction", direction, DIRECTIONS)
    n_regions = checked_regions(n_regions)
    least = checked_min_samples(min_samples)
    repeats = whole_number("repeats", repeats, 1)
    seed = whole_number("random_state", random_state, 0, 2**32 - 1)
    how = Preparation(normalize, target_sum, missing)
    if classifier is not None and alpha is not None:
        raise ValueError("alpha belongs to the default classifier; leave out either alpha or classifier.")
    y = X.y if y is None and isinstance(X, Dataset) else y
    if y is None:
        raise ValueError("evaluate needs classes: pass y.")
    data = as_data(X, y, layer, use_raw, gene_symbols, also=(groups, train))
    labels, allowed = as_labels(y, data), as_mask(mask, data)
    counts = _gene_counts(k, GENES_PER_CLASS * len(labels.classes), allowed)
    alpha, estimator = smoothing(alpha, n_regions), _seeded(classifier, seed)
    plan = Plan(names, counts, direction, n_regions, allowed, least, how, alpha, estimator)
    splits = make_splits(data, labels.groups, cv, repeats, groups, train, seed)

    effort = len(splits) * (plan.need.effort + how.effort)
    view = open_view(data.matrix, Resources(backend, n_threads, memory_limit, devices), effort)
    totals = _checked_totals(view, labels.groups, splits, how)
    if totals is None:  # "auto" is decided once
        plan = replace(plan, how=Preparation(missing=missing))
    outcomes, prepared = [], []
    with progress("Evaluating", len(splits)) as advance:
        for split in splits:
            outcome, done = run_split(view, labels, totals, split, plan)
            outcomes.append(outcome)
            prepared.append(done)
            advance()
    settings = {
        "splits": len(splits),
        "repeats": repeats,
        "random_state": seed,
        "classifier": "RegionNB" if estimator is None else " ".join(repr(estimator).split()),
        "alpha": alpha if estimator is None else None,
        "direction": direction,
        "n_regions": n_regions,
        "min_samples": least,
        "normalize": None if totals is None else "log",
        "target_sum": None if totals is None else float(np.median([p["target_sum"] for p in prepared])),
        "missing": missing,
        **{name: max(p[name] for p in prepared) for name in ("filled_values", "dropped_genes")},
    }
    named = data.matrix.genes, data.matrix.symbols, data.matrix.samples
    return Evaluation(names, counts, labels.classes, view.backend.name, settings, outcomes, *named)


def _gene_counts(k: Any, default: int, allowed: Array) -> list[int]:
    given = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    if not given:
        raise ValueError("k is empty.")
    return sorted({gene_count(count, default, allowed) for count in given})


def _seeded(classifier: Any, seed: int) -> Any:
    if classifier is None:
        return None
    from sklearn.base import clone, is_classifier

    if isinstance(classifier, type) or not hasattr(classifier, "get_params") or not is_classifier(classifier):
        raise TypeError(f"classifier must be a scikit-learn classifier, such as SVC(), not {classifier!r}.")
    own = classifier.get_params()
    unseeded = [name for name in own if name.rpartition("__")[2] == "random_state" and own[name] is None]
    return clone(classifier).set_params(**dict.fromkeys(unseeded, seed))


def _checked_totals(view: View, labels: Groups, splits: list[Split], how: Preparation) -> Array | None:
    """The samples' totals, if they are needed. Test samples that no split trains on are checked here."""
    trained, tested = np.zeros((2, len(labels.codes)), dtype=bool)
    for split in splits:
        trained |= split.train
        tested |= split.test
    if (unseen := tested & ~trained).any():
        checked_ranges(view, labels.only(unseen), allow_nan=how.missing != "raise")
    return sample_totals(view, labels.only(trained | tested), how.normalize)
