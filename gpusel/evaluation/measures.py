"""Accuracy and the ROC AUC, for every method and number of genes at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusel.types import Floats, Positions


class Measure(NamedTuple):
    mean: Floats
    """Of shape (methods, gene counts)."""
    each: Floats
    """Of shape (splits, methods, gene counts)."""


class Measures(NamedTuple):
    accuracy: Measure
    balanced: Measure


def recalls(splits: Sequence[tuple[Positions, Positions]], n_classes: int) -> Measures:
    """From each split's true classes, and its predictions of shape (methods, gene counts, samples)."""
    accuracy, balanced = [], []
    total, tested = np.zeros((*splits[0][1].shape[:2], n_classes)), np.zeros(n_classes)
    for truth, predicted in splits:
        present, starts, sizes = np.unique(np.sort(truth), return_index=True, return_counts=True)
        hits = np.add.reduceat((predicted == truth)[..., np.argsort(truth)], starts, axis=2, dtype=np.int64)
        accuracy.append(hits.sum(axis=2) / len(truth))
        balanced.append((hits / sizes).mean(axis=2))
        total[..., present] += hits / sizes
        tested[present] += 1
    overall = (total[..., tested > 0] / tested[tested > 0]).mean(axis=2)
    return Measures(
        Measure(np.mean(accuracy, axis=0), np.array(accuracy)), Measure(overall, np.array(balanced))
    )


def auc(splits: Sequence[tuple[Positions, Floats]]) -> Measure:
    """From each split's true classes, 0 or 1, and its margins of shape (methods, gene counts, samples)."""
    usable = [(truth, margins) for truth, margins in splits if truth.min() < truth.max()]
    if not usable:
        usable = [(np.concatenate([s[0] for s in splits]), np.concatenate([s[1] for s in splits], axis=2))]
    each = np.array([np.apply_along_axis(_area, 2, margins, truth == 1) for truth, margins in usable])
    return Measure(each.mean(axis=0), each)


def _area(margins: Floats, second: Positions) -> float:
    """The share of pairs, one sample from each class, that the margins put in order. A tie counts half."""
    if second.all() or not second.any():
        return np.nan
    low, high = np.sort(margins[~second]), margins[second]
    return (np.searchsorted(low, high) + np.searchsorted(low, high, "right")).mean() / (2 * len(low))
