"""One split: everything is fitted on its training samples, and then its test samples are classified."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.engine.steps import Fill
from gpusel.engine.view import View
from gpusel.evaluation.result import Outcome
from gpusel.evaluation.splits import Split
from gpusel.inputs.design import Design
from gpusel.methods.call import Call
from gpusel.models.bayes import fit_bayes
from gpusel.models.likelihood import log_joints
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import normalized
from gpusel_kernels.arrays import Array, to_host


@dataclass(frozen=True)
class Plan:
    """What is the same in every split."""

    call: Call
    """Its request is for the largest k. The genes for a smaller k are a prefix."""
    k: list[int]
    alpha: float
    classifier: Any
    """None for naive Bayes from the split's own statistics."""


def run_split(whole: Prepared, split: Split, plan: Plan) -> tuple[Outcome, dict[str, Any]]:
    """Two passes over X, one more for ranks, and one over the picked genes. Also says what was prepared."""
    prepared, present = whole.only(split.train)  # A class that is absent here cannot be predicted.
    scores, view = plan.call.scores(prepared), whole.raw
    picks = np.array([scores.picked(method).indices for method in scores])
    if (samples := whole.values.survey.samples) is not None:
        assert prepared.target_sum is not None
        view = normalized(view, samples.total, prepared.target_sum)
    if plan.classifier is None:
        n_regions = plan.call.request.n_regions
        models = [fit_bayes(prepared, genes[:k], n_regions, plan.alpha) for genes in picks for k in plan.k]
        predicted = [present[joint.argmax(axis=1)] for joint in log_joints(view, models, split.test)]
    else:
        view = view.then(Fill(prepared.means()))
        predicted = [
            found for genes in picks for found in _by_estimator(view, genes, whole.design, split, plan)
        ]
    rows = np.flatnonzero(split.test)
    table = np.array(predicted, dtype=np.int32).reshape(len(picks), len(plan.k), len(rows))
    return Outcome(rows, whole.groups.codes[rows], table, picks), prepared.settings


def _by_estimator(view: View, genes: Array, labels: Design, split: Split, plan: Plan) -> list[Array]:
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
