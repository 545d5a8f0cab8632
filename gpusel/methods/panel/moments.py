"""Each gene's mean and variance in each class, after any batches and covariates."""

from dataclasses import dataclass

import numpy as np

from gpusel.statistics.linear import LinearModel
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, namespace, to_host

_ROUNDING = 1e-12
"""A variance under this share of the gene's squared range is rounding error, and reads as 0."""
_WIDEST = 1e9
"""A gene whose range is over this many times the median range is scaled down to that, to fit in float32."""


@dataclass(frozen=True)
class ClassMoments:
    """All genes share one unit, their median range, so the unit of X makes no difference."""

    sizes: Floats
    """The number of samples in each class, on the host."""
    means: Array
    """Of shape (classes, genes). Each gene's weighted mean over the classes has been taken off."""
    variances: Array
    """Of shape (classes, genes). With batches or covariates, every class has the model's residual variance."""

    @classmethod
    def of(cls, model: LinearModel, varying: Mask) -> "ClassMoments":
        """The arrays stay on the backend's side. A gene that does not vary gets zeros."""
        stats, xp = model.stats.boosted(), namespace(model.stats.sums)
        spans = to_host(model.stats.span)
        units = np.maximum(np.median(spans[varying]) if varying.any() else 1.0, spans / _WIDEST)
        scale = xp.asarray(varying / units)
        variances = xp.maximum(stats.squares - stats.sums * stats.sums / stats.sizes, 0)
        variances /= stats.sizes
        if model.effects is not None:
            variances[...] = model.residual_squares() / max(model.freedom, 1)
        variances = xp.where(variances > _ROUNDING * stats.span * stats.span, variances, 0.0)
        unboosted = scale if model.stats.boost is None else scale / model.stats.boost
        sizes = to_host(stats.sizes)[:, 0]
        means = xp.where(scale > 0, model.class_means(), 0.0) * scale
        means -= xp.asarray(class_weights(sizes)) @ means
        return cls(sizes, means, xp.where(scale > 0, variances, 0.0) * unboosted * unboosted)

    def on_host(self, genes: Positions) -> "ClassMoments":
        """The moments of some genes, as NumPy arrays."""
        at = namespace(self.means).asarray(genes)
        return ClassMoments(self.sizes, to_host(self.means[:, at]), to_host(self.variances[:, at]))

    def pooled(self) -> Array:
        """Each gene's variance within the classes."""
        return namespace(self.means).asarray(class_weights(self.sizes)) @ self.variances


def class_weights(sizes: Floats) -> Floats:
    """How much each class counts in a pooled variance: halfway between equally and by its size."""
    return np.sqrt(sizes) / np.sqrt(sizes).sum()


def typical(variances: Floats) -> float:
    """The median of the variances that are not 0. If there is none, it is a hundredth of the median range squared."""
    return float(np.median(variances[variances > 0])) if variances.any() else 0.01
