"""One split: everything is fitted on its training samples, and then its test samples are classified."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.engine.steps import Fill
from gpusel.engine.view import View
from gpusel.evaluation.result import Outcome
from gpusel.evaluation.splits import Split
from gpusel.inputs.labels import Labels
from gpusel.methods.markers.scores import ClassScores, needs
from gpusel.models.bayes import fit_bayes, training_means
from gpusel.models.likelihood import log_joints
from gpusel.statistics.by_class import Need, Statistics, collect
from gpusel.statistics.preparing import Preparation, Prepared, normalized, prepare
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.groups import Groups


@dataclass(frozen=True)
class Plan:
    """What is the same in every split."""

    methods: list[str]
    k: list[int]
    direction: str
    n_regions: int
    mask: Array
    min_samples: int
    how: Preparation
    alpha: float
    classifier: Any
    """None for naive Bayes from the split's own statistics."""

    @property
    def need(self) -> Need:
        regions = Need.REGIONS if self.classifier is None else Need.NOTHING
        return needs(self.methods, self.min_samples) | regions


def run_split(
    view: View, labels: Labels, totals: Array | None, split: Split, plan: Plan
) -> tuple[Outcome, dict[str, Any]]:
    """Two passes over X, one more for ranks, and one over the picked genes. Also says what was prepared."""
    training = labels.groups.only(split.train)
    present = np.flatnonzero(training.sizes)  # a class that is absent here cannot be predicted
    codes = np.where(split.train, np.searchsorted(present, training.codes), -1).astype(np.int32)
    prepared = prepare(view, Groups(codes, len(present)), plan.how, totals)
    stats = collect(prepared, plan.need, plan.n_regions)
    picks = _picks(prepared, stats, labels.classes[present], plan)
    if totals is not None:
        assert prepared.target_sum is not None
        view = normalized(view, totals, prepared.target_sum)
    if plan.classifier is None:
        models = [fit_bayes(prepared, stats, genes[:k], plan.alpha) for genes in picks for k in plan.k]
        predicted = [present[joint.argmax(axis=1)] for joint in log_joints(view, models, split.test)]
    else:
        view = view.then(Fill(training_means(prepared, stats)))
        predicted = [found for genes in picks for found in _by_estimator(view, genes, labels, split, plan)]
    rows = np.flatnonzero(split.test)
    table = np.array(predicted, dtype=np.int32).reshape(len(picks), len(plan.k), len(rows))
    return Outcome(rows, labels.groups.codes[rows], table, picks), prepared.settings()


def _picks(prepared: Prepared, stats: Statistics, classes: Array, plan: Plan) -> Array:
    """Each method's genes for the largest k. Those for a smaller k are a prefix."""
    scores = ClassScores(prepared, stats, classes, plan.methods, plan.mask, plan.min_samples, {})
    return np.array([scores.select(method, plan.k[-1], plan.direction).indices for method in plan.methods])


def _by_estimator(view: View, genes: Array, labels: Labels, split: Split, plan: Plan) -> list[Array]:
    """For each k, what a scikit-learn classifier predicts. It gets the genes in column order."""
    import pandas as pd
    from sklearn.base import clone

    columns = np.sort(genes)
    values = to_host(view.dense(columns))
    y = labels.classes[labels.groups.codes[split.train]]
    predicted = []
    for k in plan.k:
        own = np.isin(columns, genes[:k])
        fitted = clone(plan.classifier).fit(values[np.ix_(split.train, own)], y)
        found = np.ravel(fitted.predict(values[np.ix_(split.test, own)]))
        predicted.append(pd.Index(labels.classes).get_indexer(found))
    return predicted
