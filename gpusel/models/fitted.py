"""A classifier together with how it prepares and checks new samples. `Model` and `RegionNB` both hold one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpusel.engine.view import View
from gpusel.models.bayes import Bayes
from gpusel.models.by_sample import MarkGaps, MarkOutside, marked
from gpusel.models.calibration import Calibration
from gpusel.models.guards import (
    Profile,
    Seen,
    nearly_empty,
    other_scales,
    require_same_scale,
)
from gpusel.models.likelihood import log_joints
from gpusel.models.logistic import Logistic
from gpusel.statistics.preparing import checked_ranges, normalized, require_counts
from gpusel.statistics.scale import Samples
from gpusel.types import Floats, Mask, Missing, Positions
from gpusel_kernels.groups import Groups

Classifier = Bayes | Logistic

EMPTY = "it is nearly empty"
_MOST_GENES = 0.9
"""With this share of the training genes, new samples are compared with training over all genes."""


def scores_of(classifier: Classifier, view: View, wanted: Mask | None = None) -> Floats:
    """The score of each class for the `wanted` samples, of shape (samples, classes). The highest is the call."""
    if isinstance(classifier, Bayes):
        return next(log_joints(view, [classifier], wanted))
    return classifier.scores(view)[slice(None) if wanted is None else wanted]


class Verdict(NamedTuple):
    """What a classifier says of new samples."""

    scores: Floats
    """Of shape (samples, classes), before calibration."""
    known: Floats
    """The share of the classifier's genes for which each sample has a value."""
    filled: int
    doubts: dict[str, Mask]
    """The samples that should get no confident call, by the reason."""
    samples: Samples

    @property
    def doubted(self) -> Mask:
        return np.logical_or.reduce(list(self.doubts.values()))


@dataclass(frozen=True)
class Fitted:
    """The classifier's columns are those of the training matrix, which had `n_genes`."""

    classifier: Classifier
    calibration: Calibration
    seen: Seen
    n_genes: int
    target_sum: float | None
    missing: Missing

    def log_probabilities(self, verdict: Verdict) -> Floats:
        """Filled values are no evidence, so a sample's scores shrink with the share of them."""
        shrink = np.maximum(verdict.known, 0.5)[:, None] if self.calibration.floor else 1.0
        return self.calibration.log_probabilities(verdict.scores * shrink)

    def apply(self, view: View, origins: Positions, any_scale: bool) -> Verdict:
        """Prepare new samples as the training ones were, and classify them.

        `origins` has, for each gene in view, its column in training. A sample's total is taken over them all.
        """
        everyone = Groups.single(view.shape[0])
        columns = np.flatnonzero(np.isin(origins, self.classifier.columns))
        present = np.searchsorted(self.classifier.columns, origins[columns])
        classifier = replace(self.classifier.only(present), columns=np.arange(len(columns)))
        samples = own = Samples.in_view(view)
        if self.target_sum is not None:
            require_counts(view, everyone, samples)
        narrow, filled, known = view, 0, np.ones(view.shape[0])
        if len(columns):
            narrow, ranges = checked_ranges(view.take(columns), everyone, allow_nan=self.missing != "raise")
            narrow, filled = narrow.in_memory(), int(ranges["missing"].sum())
            own = samples if len(columns) == len(origins) else Samples.in_view(narrow)
        if filled:
            known -= marked(narrow, MarkGaps()) / len(columns)

        new = _New(view, origins, samples, narrow, present, own)
        doubts = {"most of the model's genes are missing": known < 0.5, **self._emptiness(new)}
        if not any_scale and len(columns):
            sound = ~np.logical_or.reduce(list(doubts.values()))
            doubts["it lies outside the training range"] = self._outside(new, sound)
        if self.target_sum is not None:
            narrow = normalized(narrow, samples.total, self.target_sum)
        return Verdict(scores_of(classifier, narrow), known, filled, doubts, samples)

    def _compared(self, new: "_New") -> tuple[Samples, Profile, float]:
        """The new samples and the training ones over like genes, and the share of those that the new ones have."""
        if (share := len(new.origins) / self.n_genes) >= _MOST_GENES:
            return new.samples, self.seen.everywhere, share
        return new.own, self.seen.own, len(new.present) / len(self.classifier.columns)

    def _emptiness(self, new: "_New") -> dict[str, Mask]:
        seen, n_own = self.seen, len(self.classifier.columns)
        empty = nearly_empty(*self._compared(new), normalized=self.target_sum is not None)
        if seen.own.low_detected > n_own / 2 > 0:  # These genes are not ones that often read 0.
            empty |= nearly_empty(new.own, seen.own, len(new.present) / n_own, normalized=False)
        if seen.shares is None or not _has_gaps(new.view):
            return {EMPTY: empty}
        lost = (
            marked(new.view, MarkGaps(), seen.shares[new.origins]) + np.delete(seen.shares, new.origins).sum()
        )
        return {EMPTY: empty, "its total is not known": lost > seen.spare_share}

    def _outside(self, new: "_New", sound: Mask) -> Mask:
        """Refuse `sound` samples that are on another scale. This gives those that are too few or unsure for that."""
        (samples, trained, _), seen = self._compared(new), self.seen
        odd, far = other_scales(samples, trained, self.target_sum is not None), np.zeros_like(sound)
        if self.target_sum is None:
            count = marked(new.narrow, MarkOutside(*(bound[new.present] for bound in seen.bounds())))
            far = (count > new.own.nonzero / 2) & (count >= min(len(new.present), 3))
        if not seen.has_depth:
            odd["shifted or rescaled"] = far
        odd = {words: rows & sound & (samples.nonzero > 0) for words, rows in odd.items()}
        require_same_scale(odd, samples, trained, new.view.matrix)
        return np.logical_or.reduce([far, *odd.values()])


class _New(NamedTuple):
    """New samples before any normalising: over the training genes that they have, and over the classifier's."""

    view: View
    origins: Positions
    """The training column of each gene of `view`."""
    samples: Samples
    narrow: View
    present: Positions
    """The position among the classifier's genes of each gene of `narrow`."""
    own: Samples


def _has_gaps(view: View) -> bool:
    if view.matrix.source.dtype.kind != "f":
        return False
    return bool(checked_ranges(view, Groups.single(view.shape[0]), allow_nan=True)[1]["missing"].any())
