"""Turning a classifier's scores into probabilities that match its error rate, without changing its calls."""

from dataclasses import dataclass

import numpy as np

from gpusel.types import Floats, Positions

_COLDEST, _HOTTEST = 0.25, 1e6
_FLOORS = 6
_HALVINGS = 16
_MOST_SCORES = 200_000
"""The temperature is fitted on at most about this many scores, which settle two numbers well enough."""


def log_softmax(scores: Floats) -> Floats:
    """The logarithms of each row's exponentials, scaled to add up to 1."""
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Calibration:
    """`(1 - floor) * softmax(scores / temperature) + floor / n_classes`. The default changes nothing."""

    temperature: float = 1.0
    floor: float = 0.0
    """The share of the probability that is spread evenly, for the errors that no score foretells."""

    def log_probabilities(self, scores: Floats) -> Floats:
        """From scores of shape (samples, classes), in the same shape."""
        logs = log_softmax(scores / self.temperature)
        if not self.floor:
            return logs
        return np.logaddexp(logs + np.log1p(-self.floor), np.log(self.floor / scores.shape[1]))


def calibrated(scores: Floats, truth: Positions, n_samples: int, caution: float = 1) -> Calibration:
    """Fit to the scores, of shape (calls, classes), that `n_samples` distinct samples got while held out.

    The temperature makes the mean probability of a call equal to the share of calls that were right. That
    share counts one more right and one more wrong call, so that a few perfect folds do not promise certainty.
    Among several floors, the one that best tells the right calls from the wrong ones is kept.
    `caution` multiplies the odds of an error, where the scores may flatter the classifier.
    """
    n_classes = scores.shape[1]
    if not len(scores):  # No split could be made, so nothing supports a confident call.
        return Calibration(1.0, 0.75)
    right = scores.argmax(axis=1) == truth
    accuracy = (right.mean() * n_samples + 1) / (n_samples + 2)
    accuracy /= accuracy + caution * (1 - accuracy)
    kept = np.random.default_rng(0).permutation(len(scores))[: max(_MOST_SCORES // n_classes, 500)]
    gaps, right = scores[kept] - scores[kept].max(axis=1, keepdims=True), right[kept]

    def claimed(temperature: float, floor: float) -> Floats:
        return (1 - floor) / np.exp(gaps / temperature).sum(axis=1) + floor / n_classes

    def matched(floor: float) -> Calibration:
        cold, hot = _COLDEST, _HOTTEST
        for _ in range(_HALVINGS):
            middle = (cold * hot) ** 0.5
            cold, hot = (middle, hot) if claimed(middle, floor).mean() > accuracy else (cold, middle)
        return Calibration(hot, floor)

    def loss(fit: Calibration) -> float:
        claims = claimed(fit.temperature, fit.floor)
        return float(-np.log(np.where(right, claims, 1 - claims)).sum())

    # The highest floor leaves a fifth of the errors for the temperature to explain.
    highest = min(0.8 * (1 - accuracy) * n_classes / (n_classes - 1), 0.8)
    floors = np.geomspace(min(0.5 / (n_samples + 2), highest), highest, _FLOORS)
    return min(map(matched, floors.tolist()), key=loss)
