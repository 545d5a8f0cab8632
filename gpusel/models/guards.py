"""What the training samples looked like, and telling which new samples are unlike them.

docs/classify.md lists the rules. A sample is compared with the training samples over the same genes: all of
them or, if the new data lacks many, those of the classifier.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpusel.engine.job import SAMPLES
from gpusel.engine.view import Matrix
from gpusel.errors import InputError, Option
from gpusel.statistics.collecting import LARGEST
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.scale import LARGEST_LOG, Samples
from gpusel.types import Floats, Mask, Positions

Kind: TypeAlias = Literal["counts", "whole", "real"]
"""Whole numbers from 0 with some zeros; whole numbers above 0; or anything else."""

_FAR = 4
"""A sample is unlike the training samples where it differs from them by this factor."""
_SURE = 20
"""With this many non-zero values, one odd sample is enough to refuse the data."""
_LOW = 0.05
"""The quantile that stands for a low training sample. The very lowest may be a failed one."""


class Profile(NamedTuple):
    """The training samples' values over some set of genes, before any normalising."""

    least: float
    most: float
    ceiling_of_lows: float
    """The greatest of the samples' least values. Under 0, every sample had a negative value."""
    low_peak: float
    """The greatest value of a sample in which that is low."""
    low_total: float
    low_detected: float
    """The number of non-zero values of a sample in which that is low."""
    low_fractional: float
    """The share of non-zero values that are not whole, in a sample in which that is low."""
    high_fractional: float

    @classmethod
    def of(cls, samples: Samples) -> "Profile":
        measured = samples.nonzero > 0
        some = samples.only(np.flatnonzero(measured)) if measured.any() else Samples(*np.zeros((5, 1)))
        fractional = np.quantile(_fractional(some), [_LOW, 1 - _LOW])
        lows = (np.quantile(values, _LOW) for values in (some.high, some.total, samples.nonzero))
        return cls(*map(float, (some.low.min(), some.high.max(), some.low.max(), *lows, *fractional)))


def _fractional(samples: Samples) -> Floats:
    return samples.fractional / np.maximum(samples.nonzero, 1)


def kind_of(samples: Samples) -> Kind:
    if samples.fractional.any() or (samples.low < 0).any():
        return "real"
    return "counts" if (samples.low == 0).any() else "whole"


@dataclass(frozen=True)
class Seen:
    """What training saw. It holds no value of any one sample, except the extremes."""

    kind: Kind
    everywhere: Profile
    """Over all training genes."""
    own: Profile
    """Over the classifier's genes."""
    low: Floats
    """The least value of each of the classifier's genes, after any normalising."""
    high: Floats
    shares: Floats | None
    """If the values are normalised: for each training gene, the largest share of a class's counts that it holds."""

    @classmethod
    def of(cls, whole: Prepared, narrow: Prepared, columns: Positions) -> "Seen":
        """`columns` has the classifier's genes in `narrow`, which holds some or all of the genes of `whole`."""
        rows, shares = whole.groups.rows, None
        own = everywhere = (whole.values.survey.samples or Samples.in_view(whole.raw)).only(rows)
        if 0 < len(columns) < whole.shape[1]:
            own = Samples.in_view(narrow.raw.take(columns)).only(rows)
        if whole.target_sum is not None:
            totals = whole.raw_totals(whole.groups)
            shares = (totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)).max(axis=0).clip(0, 1)
        profiles = Profile.of(everywhere), Profile.of(own)
        return cls(kind_of(everywhere), *profiles, narrow.low[columns], narrow.high[columns], shares)

    @property
    def has_depth(self) -> bool:
        """Whether the values were unlogged amounts, which an honest sample may have many times as much of."""
        return self.own.least >= 0 and (self.kind != "real" or self.everywhere.most > LARGEST_LOG)

    @property
    def spare_share(self) -> float:
        """The share of a total that may be missing: about what moves a typical gene by a tenth of its range."""
        return float(np.clip(np.median(self.high - self.low) / 10, 0.02, 0.2)) if len(self.low) else 1.0

    def bounds(self) -> tuple[Floats, Floats]:
        """Each gene's training range, widened on both sides by its own width or by the typical one."""
        width = np.maximum(self.high - self.low, np.median(self.high - self.low))
        return self.low - width, self.high + width


def nearly_empty(samples: Samples, trained: Profile, present: float, normalized: bool) -> Mask:
    """The samples that detect far less than training did. `present` is the share of the genes that they have."""
    few = samples.nonzero < present * trained.low_detected / _FAR
    if not normalized or trained.high_fractional > 0.5:  # Only a total of counts tells the depth.
        return few
    least = present * min(trained.low_total / 100, _FAR * trained.low_detected)
    return few | ((samples.total < least) & (samples.fractional == 0))


def other_scales(samples: Samples, trained: Profile, normalized: bool) -> dict[str, Mask]:
    """Which samples look to be on another scale than training, by the words that say how."""
    small, fractional = samples.high <= LARGEST_LOG, _fractional(samples)
    # Among unlogged samples a logged one stands far apart. Without such a gap, the small ones are only shallow.
    peaks = samples.high[fractional > 0]
    small &= not ((peaks > LARGEST_LOG) & (peaks < _FAR * peaks[peaks <= LARGEST_LOG].max(initial=0))).any()
    shrunk = (trained.most > LARGEST_LOG) & (_FAR * samples.high < trained.low_peak) & (fractional > 0)
    no_longer_whole = (trained.most > 2) & (fractional > 2 * trained.high_fractional + 0.05)
    if normalized:  # Normalising undoes any change of depth or of unit, and refuses negative values itself.
        return {"logged": small & (samples.high > 1) & (shrunk | no_longer_whole)}
    top = max(trained.most, -trained.least)
    grown = (top <= LARGEST_LOG) & (trained.high_fractional > 0) & (samples.high > _FAR * top)
    now_whole = (
        (fractional == 0) & (samples.high > 2) & (samples.nonzero * trained.low_fractional > _SURE / 2)
    )
    # Log ratios stay small when they are unlogged, and only their signs give that away.
    signs_lost = (trained.ceiling_of_lows < -0.1 * abs(trained.low_peak)) & (samples.low >= 0)
    signs_gained = (trained.least >= 0) & (_FAR * samples.low < -abs(samples.high))
    # Many values of log2(count + 1) are whole, and hardly any once the counts have been scaled.
    pooled = samples.fractional.sum() / max(samples.nonzero.sum(), 1)
    rescaled = (
        pooled < 0.7 if trained.low_fractional > 0.95 else pooled > 0.99 and trained.low_fractional < 0.5
    )
    rescaled &= top <= LARGEST_LOG and trained.high_fractional > 0 and samples.nonzero.sum() >= 5 * _SURE
    return {
        "unlogged": grown | signs_lost | (now_whole & (top <= LARGEST_LOG)),
        "logged": signs_gained | (small & (shrunk | no_longer_whole)),
        "normalised in another way": np.full(len(small), rescaled),
    }


def require_same_scale(odd: dict[str, Mask], samples: Samples, trained: Profile, matrix: Matrix) -> None:
    """Refuse the data if one sample is surely on another scale, or if many seem to be."""
    for words, marked in odd.items():
        sure = marked & (samples.nonzero >= _SURE)
        if sure.any() or marked.sum() > min(len(marked) / 2, 10 + len(marked) / 10):
            first, more = int(np.argmax(sure if sure.any() else marked)), int(marked.sum()) - 1
            known = max(-trained.least, trained.most) <= LARGEST
            before = f", where training had {trained.least:.3g} to {trained.most:.3g}" * bool(known)
            raise InputError(
                f"The values lie outside the training range: {matrix.describe(SAMPLES, first)} "
                f"{f'and {more:,} more look' if more else 'looks'} {words}, with values from "
                f"{samples.low[first]:.3g} to {samples.high[first]:.3g}{before}. "
                "Put them on the scale of training or, if they are, pass ",
                Option("any_scale", True),
                ".",
            )


def require_same_kind(trained: Kind, given: Kind) -> None:
    if {trained, given} == {"counts", "real"}:
        kinds = {"counts": "raw counts", "real": "values that are not counts"}
        raise InputError(
            f"The model was trained on {kinds[trained]}, but the data holds {kinds[given]}. "
            "Give values of the same kind or, if they are, pass ",
            Option("any_scale", True),
            ".",
        )
