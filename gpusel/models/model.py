"""A classifier with all that it needs to be applied to new samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.checks import checked_min_samples, checked_regions, one_of
from gpusel.engine.backends import Resources
from gpusel.engine.view import View, open_view
from gpusel.inputs.labels import as_labels, as_mask
from gpusel.inputs.matrix import as_data
from gpusel.methods.markers.formulas import METHODS
from gpusel.methods.markers.scores import DIRECTIONS, ClassScores, needs
from gpusel.models.bayes import Bayes, fit_bayes, smoothing
from gpusel.models.likelihood import log_joints
from gpusel.results import Selection
from gpusel.statistics.by_class import Need, collect
from gpusel.statistics.jobs import CountsJob
from gpusel.statistics.preparing import Preparation, checked_ranges, normalized, prepare, sample_totals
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
    X: Any,
    y: Any,
    *,
    method: str,
    k: int | None = None,
    direction: str = "both",
    alpha: float | None = None,
    n_regions: int = 5,
    min_samples: int | None = None,
    normalize: str | None = None,
    target_sum: float | None = None,
    missing: str = "raise",
    **resources: Any,
) -> tuple[Model, Selection]:
    """Pick genes and fit naive Bayes on them, from the same statistics."""
    one_of("method", method, METHODS)
    one_of("direction", direction, DIRECTIONS)
    alpha = smoothing(alpha, checked_regions(n_regions))
    least = checked_min_samples(min_samples)
    how, need = Preparation(normalize, target_sum, missing), needs([method], least) | Need.REGIONS
    data = as_data(X, y)
    labels = as_labels(y, data)
    view = open_view(data.matrix, Resources(**resources), need.effort + how.effort)
    prepared = prepare(view, labels.groups, how)
    stats = collect(prepared, need, n_regions)
    scores = ClassScores(prepared, stats, labels.classes, [method], as_mask(None, data), least, {})
    picked = scores.select(method, k, direction)
    bayes = fit_bayes(prepared, stats, picked.indices, alpha)
    if not len(bayes.columns):
        raise ValueError("Every gene is constant in the training samples, so there is nothing to learn.")
    names = None if data.matrix.genes is None else np.asarray(data.matrix.genes).astype(str)
    about = {"method": method, "k": len(picked), "direction": direction, "min_samples": least}
    values = prepared.target_sum, missing, scale_of(view)
    return Model(bayes, labels.classes, view.shape[1], names, *values, about), picked


def checked_log_joint(view: View, bayes: Bayes, target_sum: float | None, missing: str) -> tuple[Array, int]:
    """Prepare new samples as the training ones were, and classify them. Also counts the values filled.

    A sample's total is taken over every gene in view.
    """
    everyone, filled = Groups.single(view.shape[0]), 0
    if target_sum is not None:
        totals = sample_totals(view, everyone, "log")
        view = normalized(view, totals, target_sum)
    if len(bayes.columns):
        _, ranges = checked_ranges(view.take(bayes.columns), everyone, allow_nan=missing != "raise")
        filled = int(ranges.missing.sum())
    return next(log_joints(view, [bayes])), filled
