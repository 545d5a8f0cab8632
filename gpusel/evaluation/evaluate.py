"""`evaluate`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.engine.view import Matrix
from gpusel.errors import InputError, Name, Option
from gpusel.evaluation.classifiers import ClassifierName, as_estimator
from gpusel.evaluation.fold import Plan, run_fold
from gpusel.evaluation.result import Evaluation
from gpusel.inputs.genes import located
from gpusel.methods.call import Call, PickingOptions, Restrictions
from gpusel.methods.request import GENES_PER_CLASS, Pool
from gpusel.models.bayes import smoothing
from gpusel.models.folds import folds, with_default_for
from gpusel.models.labelled import require_labels
from gpusel.models.narrowing import holds_counts
from gpusel.models.splits import make_splits, pairs_of
from gpusel.progress import progress
from gpusel.statistics.by_class import Need
from gpusel.types import GeneCount, GeneList, MatrixLike, PerSample, Positions


def evaluate(
    X: MatrixLike,
    y: PerSample = None,
    *,
    methods: str | Iterable[str] | None = None,
    genes: GeneList = None,
    k: GeneCount | Iterable[int] = None,
    cv: Any = None,
    repeats: int = 1,
    groups: PerSample = None,
    train: PerSample = None,
    classifier: ClassifierName | Any = None,
    alpha: float | None = None,
    own_counts: bool | Literal["auto"] = "auto",
    random_state: int = 0,
    **options: Unpack[PickingOptions],
) -> Evaluation:
    """Measure how well genes classify samples that took no part in picking them.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes), or Prepared
    y : sequence of shape (n_samples,) or str, optional
        As for `select`. A labelled `Dataset` or `Prepared` brings its own.
    methods : str or sequence of str, optional
        Methods that use labels, named as for `score`. Without `genes`, the default is that of `select`,
        decided once for all splits.
    genes : list of genes, Selection or path, or a dict of them, optional
        A fixed list to score: names, symbols or positions. A dict gives several lists their names. They
        stand beside `methods`, if any are named.
    k : int or sequence of int, optional
        The numbers of genes to try. A list gives its first k. By default the length of each list, or else
        10 for each class.
    cv : int, splitter or iterable of (train, test), default 5
        A number of shuffled, stratified folds; a scikit-learn splitter; or pairs of rows or masks.
    repeats : int, default 1
        How many times to deal that number of folds.
    groups : sequence of shape (n_samples,) or str, optional
        What the samples came from, such as a patient. A group is never on both sides of a split.
        By default they are the batches, if those are pairs.
    train : array of bool of shape (n_samples,) or str, optional
        In place of `cv`, one given split: True for training samples and False for test samples.
    classifier : {"bayes", "logistic", "svm", "knn", "forest"} or scikit-learn classifier, default "bayes"
        "bayes" is `RegionNB`. The other names are scikit-learn's, on standardised genes. A classifier is
        cloned for each fit, and gets the picked genes, normalised and filled, as a dense NumPy array.
    alpha : float, default 1 / n_regions
        The smoothing of "bayes".
    own_counts : bool or "auto", default "auto"
        Whether to classify a second time, with each sample's total taken over only the picked genes, as on a
        targeted assay. "auto" does so where counts are normalised here. True also does so where X already
        holds `log(1 + x)` of counts.
    random_state : int, default 0
        Seeds the folds, and a splitter or classifier that has no seed of its own.
    **options
        The other keywords of `select`. `batch`, `covariates`, `reference`, `include`, `exclude`, `max_share`
        and the filters decide which genes the methods pick in each split, which may then be fewer than k.

    Returns
    -------
    Evaluation

    See Also
    --------
    train : Fit a classifier on all samples, for new ones.

    Notes
    -----
    Ranges, fills, the normalisation target, the genes and the classifier are all fitted inside each split.
    A list in `genes` is not, so its accuracy is too high if it was picked from these same samples. To judge
    the way it was picked, name the method.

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
    asked = require_labels("evaluate", X, y, methods)
    repeats = whole_number("repeats", repeats, 1)
    seed = whole_number("random_state", random_state, 0, 2**32 - 1)
    one_of("own_counts", own_counts, ("auto", True, False))
    estimator = as_estimator(classifier, seed)
    call = Call.of(X, y, asked, also=(groups, train), **options)
    data, design, request = call.study.data, call.study.design, call.request
    alpha = smoothing(alpha, request.n_regions, bayes=estimator is None)
    lists, default = _lists(genes, data.matrix, asked or []), GENES_PER_CLASS * design.groups.n_classes
    plain_folds = groups is None and train is None and isinstance(cv, int | None)
    if plain_folds and (pairs := pairs_of(design)) is not None:
        groups, cv = pairs, min(cv or 5, int(pairs.max()) + 1)
    splits = make_splits(data, design.groups, cv, repeats, groups, train, seed)
    only_lists = bool(lists) and asked is None
    if only_lists:
        _refuse_restrictions(options)
    elif asked is None:
        call = with_default_for(call, splits)
    given = _given_counts(k, lists, only_lists)
    if not only_lists:  # A k that cannot be had is refused before X is read.
        _gene_counts(given, default, Pool(request.allowed, request.forced))

    whole = call.prepared(len(splits))  # This checks every sample, and judges the scale once for all splits.
    counts = given if only_lists else _gene_counts(given, default, request.pool(whole))
    call = replace(call, methods=[] if only_lists else call.methods, request=replace(request, k=counts[-1]))
    own = whole.target_sum is not None if own_counts == "auto" else bool(own_counts) and holds_counts(whole)
    base = whole.log_base() if own and whole.target_sum is None else None
    counted = estimator is None and not own and design.batches is None and design.reference is None
    counted &= any(Need.REGIONS in method.need for method in call.methods)
    plan = Plan(list(lists.values()), counts, request.n_regions, alpha, estimator, counted, own, base)
    outcomes, prepared, simplified = [], [], 0
    with progress("Evaluating", len(splits)) as advance:
        for fold in folds(call, whole, splits):
            outcomes.append(run_fold(fold, design.groups.codes, plan))
            prepared.append(fold.prepared.settings)
            simplified += not fold.as_designed
            advance()
    shown = classifier if isinstance(classifier, str) else " ".join(repr(estimator).split())
    settings = {
        "splits": len(splits),
        "repeats": repeats,
        "random_state": seed,
        "classifier": "RegionNB" if estimator is None else shown,
        "alpha": alpha if estimator is None else None,
        "direction": request.direction,
        "n_regions": request.n_regions,
        "min_samples": request.min_samples or 0,
        **request.filters.given,
        **whole.settings,
        "target_sum": whole.target_sum and float(np.median([p["target_sum"] for p in prepared])),
        "missing": whole.how.missing,
        **{name: max(p[name] for p in prepared) for name in ("filled_values", "dropped_genes")},
        **({"simplified_splits": simplified} if simplified else {}),
    }
    names = data.matrix.genes, data.matrix.symbols, data.matrix.samples
    tried = [*(method.name for method in call.methods), *lists]
    assert design.classes is not None
    return Evaluation(tried, counts, design.classes, whole.backend.name, settings, outcomes, *names)


def _lists(genes: Any, matrix: Matrix, methods: list[str]) -> dict[str, Positions]:
    """The columns of each of the caller's lists, by the name that the tables show for it."""
    if genes is None:
        return {}
    named = genes if isinstance(genes, Mapping) and genes else {"genes": genes}
    lists = {str(name): located(given, matrix, "genes") for name, given in named.items()}
    for name, columns in lists.items():
        if not len(columns):
            raise InputError(Name("genes"), " has an empty list.")
        if name in methods:
            raise InputError(Name("genes"), f" has a list named {name!r}, as is a method. Rename the list.")
    return lists


def _refuse_restrictions(options: Mapping[str, Any]) -> None:
    for name in Restrictions.__annotations__:
        if (value := options.get(name)) is None or (isinstance(value, list) and not value):
            continue
        raise InputError(
            Name(name), " restricts what a method picks, but ", Name("genes"), " is a fixed list. ",
            "Leave it out, or also pass ", Option("methods"), ".",
        )  # fmt: skip


def _given_counts(k: Any, lists: dict[str, Positions], only_lists: bool) -> list[Any]:
    """The values of k. Where there are only lists they are final: checked, distinct and in rising order."""
    lengths = sorted({len(columns) for columns in lists.values()})
    given = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    if not given:
        raise InputError(Name("k"), " is empty.")
    if lists and (k is None or (only_lists and given == ["all"])):
        return lengths
    if only_lists and (given := sorted({whole_number("k", count, 1) for count in given}))[-1] > lengths[-1]:
        raise InputError(Name("k"), f" is {given[-1]:,}, but ", Name("genes"), f" has only {lengths[-1]:,}.")
    return given


def _gene_counts(given: list[Any], default: int, pool: Pool) -> list[int]:
    return sorted({pool.count(count, default) for count in given})
