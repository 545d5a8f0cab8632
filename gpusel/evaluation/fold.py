"""One split: classifiers are fitted on its training samples, and then classify its test samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.evaluation.result import Calls, Outcome
from gpusel.models.bayes import fit_bayes
from gpusel.models.folds import Fold
from gpusel.models.likelihood import decisions
from gpusel.models.logistic import dense_values
from gpusel.models.narrowing import narrowed, on_own_counts, unfilled
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Mask, Positions

_Verdict = tuple[Positions, Floats | None]
"""Each test sample's class and, with two classes, a number that rises with the odds of the second."""


@dataclass(frozen=True)
class Plan:
    """What is the same in every split."""

    lists: list[Positions]
    """The genes that the caller gave, which are tried after those of the methods."""
    k: list[int]
    """In rising order. The genes for a smaller k are a prefix of those for a larger."""
    n_regions: int
    alpha: float
    classifier: Any
    """A scikit-learn classifier, or None for naive Bayes."""
    counted: bool
    """Whether picking counts all that the classifier needs, so that a copy of the picked genes would gain nothing."""
    own_counts: bool
    log_base: float | None
    """The base of the logarithms that X holds, which are undone for `own_counts`."""


def run_fold(fold: Fold, truth: Positions, plan: Plan) -> Outcome:
    """One more pass over X, which reads only the picked genes. `truth` has the class of every sample."""
    picks, test = [genes[: plan.k[-1]] for genes in (*fold.picks, *plan.lists)], fold.split.test
    columns, rows = np.unique(np.concatenate(picks)), np.flatnonzero(test)
    if plan.counted:
        narrow, columns = fold.prepared, np.arange(fold.prepared.shape[1])
    else:
        narrow = narrowed(fold.prepared, columns)
    sets: list[Positions] = [np.searchsorted(columns, np.sort(genes[:k])) for genes in picks for k in plan.k]

    def calls(verdicts: Iterator[_Verdict]) -> Calls:
        codes, margins = zip(*verdicts, strict=True)
        shape = len(picks), len(plan.k), len(rows)
        ranked = all(margin is not None for margin in margins)
        predicted = fold.present[np.array(codes)].astype(np.int32)
        return Calls(predicted.reshape(shape), np.reshape(margins, shape) if ranked else None)

    def by_own_counts() -> Iterator[_Verdict]:
        for genes in sets:
            own = on_own_counts(narrow, genes, plan.log_base) if len(genes) else narrow
            yield from _verdicts(own, [np.arange(len(genes))], test, plan)

    own = calls(by_own_counts()) if plan.own_counts else None
    return Outcome(rows, truth[rows], picks, calls(_verdicts(narrow, sets, test, plan)), own)


def _verdicts(narrow: Prepared, sets: list[Positions], test: Mask, plan: Plan) -> Iterator[_Verdict]:
    """For each set of genes, what a classifier that is trained on them says of the test samples."""
    two = narrow.groups.n_classes == 2
    if plan.classifier is None:
        models = [fit_bayes(narrow, genes, plan.n_regions, plan.alpha) for genes in sets]
        yield from decisions(unfilled(narrow), models, test)
        return
    import pandas as pd
    from sklearn.base import clone

    assert narrow.classes is not None
    values, rows, classes = dense_values(narrow), narrow.groups.rows, pd.Index(narrow.classes)
    for genes in sets:
        if not len(genes):
            yield np.full(test.sum(), narrow.groups.sizes.argmax()), np.zeros(test.sum()) if two else None
            continue
        fitted = clone(plan.classifier).fit(
            values[np.ix_(rows, genes)], narrow.classes[narrow.groups.codes[rows]]
        )
        new = values[np.ix_(test, genes)]
        margins = _margins(fitted, new, narrow.classes[1]) if two else None
        yield classes.get_indexer(np.ravel(fitted.predict(new))), margins


def _margins(fitted: Any, new: Floats, second: Any) -> Floats | None:
    """As scikit-learn's "roc_auc" takes them. Its classes are sorted, whereas a category keeps its order."""
    sign = 1 if fitted.classes_[1] == second else -1
    if hasattr(fitted, "decision_function"):
        return sign * np.ravel(fitted.decision_function(new))
    return sign * fitted.predict_proba(new)[:, 1] if hasattr(fitted, "predict_proba") else None
