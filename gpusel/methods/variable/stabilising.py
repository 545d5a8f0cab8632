"""The flavours `seurat_v3` and `seurat_v3_paper` (Stuart et al. 2019).

A gene's counts are standardised by the variance that is typical of its mean, and capped at the root of the number
of samples. Its score is the variance of the result.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gpusel.engine.job import Tile
from gpusel.engine.steps import Step
from gpusel.engine.view import View
from gpusel.errors import InputError
from gpusel.methods.variable.moments import BatchMoments, by_batch
from gpusel.types import Floats
from gpusel_kernels.arrays import namespace
from gpusel_kernels.groups import Groups

SPAN = 0.3
_WIDER = np.arange(1, 11) / 10
"""The spans that are tried if a smaller one fails."""
_LEAST_NEIGHBOURS = 4
"""A local parabola needs this many genes. With fewer, the loess library can crash."""


def require_loess() -> None:
    """Fail before X is read if the optional library is absent."""
    try:
        import skmisc.loess  # noqa: F401
    except ImportError as error:
        raise ImportError("The seurat_v3 flavours need scikit-misc: pip install scikit-misc") from error


def standardised_variances(view: View, batches: Groups, moments: BatchMoments, span: float = SPAN) -> Floats:
    """The scores, of shape (batches, genes). Only the genes that may reach their cap are read again."""
    means, variances = moments.means, moments.variances
    trends, spans = zip(*(_trend(*batch, span) for batch in zip(means, variances, strict=True)), strict=True)
    if max(spans) > span:
        cause = f"Too many genes have the same mean for a loess span of {span}"
        warnings.warn(f"{cause}, so spans up to {max(spans):.2g} were used.", stacklevel=3)
    expected = np.stack(trends)
    caps, deviations = means + np.sqrt(expected * moments.sizes), moments.deviations.copy()
    # No value lies further from its mean than the root of the summed squares of all the deviations.
    reach = np.minimum(moments.high, means + np.sqrt(deviations))
    if len(genes := np.flatnonzero((reach > caps).any(axis=0))):
        capped = BatchMoments.of(view.then(_Cap(caps, batches)).take(genes), batches)
        deviations[:, genes] = capped.deviations + capped.sizes * (capped.means - means[:, genes]) ** 2
    return deviations / ((moments.sizes - 1) * expected)


def _trend(means: Floats, variances: Floats, span: float) -> tuple[Floats, float]:
    """The loess fit of the variance on the mean, both as logarithms, and its span. It is 1 for a constant gene.

    In a small batch most genes have one or two counts, and a local fit among equal means is singular. The span
    is then widened.
    """
    from skmisc.loess import loess

    varying, expected = (variances > 0) & (means > 0), np.ones_like(means)
    for wider in span, *_WIDER[span < _WIDER]:
        if min(wider, 1) * varying.sum() >= _LEAST_NEIGHBOURS:
            model = loess(np.log10(means[varying]), np.log10(variances[varying]), span=wider, degree=2)
            with suppress(ValueError):
                model.fit()
                expected[varying] = 10**model.outputs.fitted_values
                return expected, wider
    raise InputError(
        f"The trend of the variance cannot be fitted to {varying.sum():,} varying genes with "
        f"{len(np.unique(means[varying])):,} distinct means. Leave out very small batches, or use pearson_residuals."
    )


@dataclass(frozen=True)
class _Cap(Step):
    """A step that lowers each value to the cap of its batch and gene."""

    caps: Floats
    batches: Groups
    by_gene = ("caps",)

    def __call__(self, tile: Tile) -> None:
        namespace(tile.values).minimum(tile.values, by_batch(tile, self.caps, self.batches), out=tile.values)
