"""A classifier with all that it needs to be applied to new samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.engine.view import View
from gpusel.methods.call import Call
from gpusel.methods.results import Selection
from gpusel.models.bayes import Bayes, fit_bayes, smoothing
from gpusel.models.likelihood import log_joints
from gpusel.statistics.jobs import CountsJob, SampleTotalsJob
from gpusel.statistics.preparing import checked_ranges, normalized, require_counts
from gpusel.statistics.scale import Samples
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.groups import Groups

SCALES = ("counts", "whole", "real")
"""Whole numbers from 0 with some zeros; whole numbers above 0; and anything else."""


@dataclass(frozen=True)
class Model:
    """The columns of `bayes` are those of the training matrix, which had `n_genes`."""

    bayes: Bayes
    classes: Array
    n_genes: int
    genes: Array | None
    """The names of all those genes, as text."""
    target_sum: float | None
    missing: str
    scale: str
    """Which of `SCALES` the training values were."""
    about: dict[str, Any]
    """How the genes were picked. It has no effect on predictions."""


def scale_of(view: View) -> str:
    found = view.reduce(CountsJob())
    return "real" if to_host(found["other"])[0] else "counts" if to_host(found["zero"])[0] else "whole"


def train(
    X: Any, y: Any, *, method: str | None = None, alpha: float | None = None, **options: Any
) -> tuple[Model, Selection]:
    """Pick genes and fit naive Bayes on them, from the same statistics."""
    call = Call.of(X, y, method, **options)
    request, prepared = call.request, call.prepared()
    alpha = smoothing(alpha, request.n_regions)
    picked = call.scores(prepared).picked(call.methods[0].name)
    bayes = fit_bayes(prepared, np.sort(picked.indices), request.n_regions, alpha)
    if not len(bayes.columns):
        raise ValueError("Every gene is constant in the training samples, so there is nothing to learn.")
    names = None if prepared.matrix.genes is None else np.asarray(prepared.matrix.genes).astype(str)
    about = {name: picked.settings[name] for name in ("k", "direction", "min_samples")}
    values = prepared.target_sum, prepared.how.missing, scale_of(prepared.raw)
    return Model(
        bayes, prepared.classes, prepared.shape[1], names, *values, {"method": picked.method, **about}
    ), picked


def checked_log_joint(view: View, bayes: Bayes, target_sum: float | None, missing: str) -> tuple[Array, int]:
    """Prepare new samples as the training ones were, and classify them. Also counts the values filled.

    A sample's total is taken over every gene in view.
    """
    everyone, filled = Groups.single(view.shape[0]), 0
    if target_sum is not None:
        samples = Samples.of(view.reduce(SampleTotalsJob()))
        require_counts(view, everyone, samples)
        view = normalized(view, samples.total, target_sum)
    if len(bayes.columns):
        _, ranges = checked_ranges(view.take(bayes.columns), everyone, allow_nan=missing != "raise")
        filled = int(ranges["missing"].sum())
    return next(log_joints(view, [bayes])), filled
