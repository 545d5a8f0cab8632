"""The expected confusion between the classes, which a panel is picked to lower.

A pair's *separation* is the squared distance between its two class means over the genes picked so far, in
standard deviations. A gene's *gain* is what it adds to that. The constants were chosen by held-out error.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpusel.engine.backends import Backend
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, namespace, to_host
from gpusel_kernels.threads import parallel, spans

_DOUBT = 5
"""A gain of this many times the luck counts half, since the best of many weak gains is mostly luck."""
_CROWDING = 1.5
"""How soon a class's confusion levels off with more rivals, since a sample can be mistaken for only one."""
_RIVALS = 2400
"""Past this many ordered pairs, each class is scored against a draw of its rivals."""
_FEWEST_RIVALS = 8
_HOST_PIECE, _DEVICE_PIECE = 2**16, 2**24
"""How many gains are computed at a time."""


def gains(gaps: Array, noise: Array, luck: Array) -> Array:
    """What genes add to the separation of pairs. The arguments broadcast to `gaps`, which is overwritten.

    `gaps` are differences of class means, `noise` is the pair's variance in the same units, and `luck` is
    the gain that a gene with no real difference would show.
    """
    gaps *= gaps
    gaps /= noise
    gaps -= luck
    namespace(gaps).maximum(gaps, 0, out=gaps)
    gaps *= gaps / (gaps + _DOUBT * luck)
    return gaps


def mistakes(separation: Array) -> Array:
    """How often a pair is confused, up to a factor.

    The first term falls about as a normal tail does. The second falls slowly, because real classes have
    outliers, dropouts and wrong labels, so that no pair is ever quite finished.
    """
    quick = 30 / (separation + 30)
    quick *= quick
    quick *= quick
    quick += 0.4 / (separation + 4)
    return quick


@dataclass(frozen=True)
class Rivals:
    """Some classes, each with the same number of rivals. The tables have the shape (classes, rivals)."""

    classes: Positions
    sizes: Floats
    """The number of samples in each of `classes`."""
    codes: Positions
    weights: NDArray[np.float32]
    luck: NDArray[np.float32]

    def of(self, table: Floats) -> NDArray[np.float32]:
        """These pairs' entries in a table over all classes by all classes."""
        return table[self.classes[:, None], self.codes].astype(np.float32)

    def gains(self, means: Array, noise: Array) -> Array:
        """Of shape (classes, rivals, genes), from two float32 tables of shape (all classes, genes)."""
        xp = namespace(means)
        own, other = xp.asarray(self.classes[:, None]), xp.asarray(self.codes)
        gaps, both = means[other], noise[other]
        gaps -= means[own]
        both += noise[own]
        return gains(gaps, both, xp.asarray(self.luck[..., None]))

    def confusion(self, separation: Array) -> Floats:
        """One number for each panel, from float32 separations of shape (classes, rivals, panels).

        The steps in float32 round alike on every backend, and the sums are in float64.
        """
        weighted = mistakes(separation)
        weighted *= namespace(weighted).asarray(self.weights[..., None])
        return _total(self.sizes, to_host(weighted.sum(axis=1, dtype=np.float64)))

    def benefits(self, separation: Floats, means: Floats, noise: Floats, backend: Backend) -> Floats:
        """The share of the confusion that each gene would remove. `means` and `noise` are (all classes, genes)."""
        xp, so_far = backend.xp, self.of(separation)[..., None]
        (before,), start = self.confusion(so_far), xp.asarray(so_far)

        def run(genes: slice) -> Floats:
            after = self.gains(*(xp.asarray(table[:, genes].astype(np.float32)) for table in (means, noise)))
            after += start
            return self.confusion(after)

        width = max((_DEVICE_PIECE if backend.on_gpu else _HOST_PIECE) // self.codes.size, 64)
        after = parallel(run, spans(means.shape[1], width), 1 if backend.on_gpu else backend.threads)
        return np.round(1 - np.concatenate(after) / before, 12)


class Confusion:
    """Which pairs are to be told apart, and how much each counts. Tables have the shape (classes, classes)."""

    def __init__(self, sizes: Floats, compared: Mask, reference: int | None) -> None:
        self.sizes, self.compared = sizes, compared
        self.weights = np.sqrt(sizes / sizes[:, None]) * compared
        """Row a holds how strongly each rival draws the samples of class a. A large rival draws more."""
        if reference is not None:  # Each pair already has the row of its other class.
            self.weights[reference] = 0
        self.luck = 1 / sizes + 1 / sizes[:, None]

    def gain(self, means: Floats, noise: Floats) -> Floats:
        """One gene's gain for every pair, from its mean and noise in each class."""
        return gains(means[:, None] - means, noise[:, None] + noise, self.luck)

    def by_pair(self, separation: Floats) -> Floats:
        return self.weights * mistakes(separation)

    def total(self, by_pair: Floats) -> float:
        return float(_total(self.sizes, by_pair.sum(axis=1, keepdims=True))[0])

    def rivals(self, separation: Floats, seed: int) -> Rivals:
        """Every class's rivals or, if there are many, a draw that favours those it is most confused with.

        This is priority sampling: the weights of the drawn rivals are raised to stand for the others.
        """
        classes = np.flatnonzero(self.weights.any(axis=1))
        weights, shares = self.weights[classes], self.by_pair(separation)[classes]
        most = int(np.count_nonzero(weights, axis=1).max())
        count = min(most, max(_RIVALS // len(classes), _FEWEST_RIVALS))
        priorities = (shares / (1 - np.random.default_rng(seed).random(shares.shape))).astype(np.float32)
        order, row = np.argsort(-priorities, axis=1, kind="stable"), np.arange(len(classes))[:, None]
        codes, threshold = order[:, :count], priorities[row, order[:, count : count + 1]]
        raised = np.maximum(threshold / np.where(shares > 0, shares, 1)[row, codes], 1)
        tables = weights[row, codes] * raised, self.luck[classes[:, None], codes]
        return Rivals(classes, self.sizes[classes], codes, *(table.astype(np.float32) for table in tables))


def _total(sizes: Floats, by_class: Floats) -> Floats:
    """From each class's weighted mistakes, of shape (classes, panels), to each panel's confusion."""
    return (sizes[:, None] * np.log1p(_CROWDING * by_class)).sum(axis=0)
