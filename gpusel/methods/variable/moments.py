"""Each gene's moments in each batch, from one pass."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.job import GENES, SAMPLES, Tile
from gpusel.engine.steps import Unlog
from gpusel.engine.view import View
from gpusel.errors import InputError, X
from gpusel.statistics.jobs import MomentsJob
from gpusel.statistics.scale import LARGEST_LOG
from gpusel.types import Floats, Mask, Names, Positions
from gpusel_kernels.arrays import Array, namespace, to_host
from gpusel_kernels.blocks import Sparse, spread
from gpusel_kernels.groups import Groups


@dataclass(frozen=True)
class BatchMoments:
    """Host arrays of shape (batches, genes), unless they say otherwise. No batch is empty."""

    sizes: Positions
    """The number of samples in each batch, of shape (batches, 1)."""
    totals: Floats
    deviations: Floats
    """The sum of the squared differences from the batch's mean."""
    expressed: Mask
    """Whether any value is not 0."""
    low: Floats
    """Each gene's least value in any batch, of shape (genes,). It is NaN for a gene that has NaN."""
    high: Floats
    whole: bool
    """Whether all values are whole numbers, judged by their sums, the sums of their squares and their extremes."""

    @classmethod
    def of(cls, view: View, batches: Groups) -> "BatchMoments":
        found = view.reduce(MomentsJob(batches))
        low, high, missing, origin, (sums, squares), nonzero = (
            to_host(found[name]) for name in ("low", "high", "missing", "origin", "sums", "nonzero")
        )
        sizes = batches.sizes[:, None]
        with np.errstate(all="ignore"):  # The caller refuses values that are not finite.
            deviations = squares - sums * (sums / sizes)
            # What is left of a constant gene is rounding error.
            deviations *= deviations > squares * (sizes * 2**-51)
            totals = sums + sizes * origin
        whole = all((np.floor(values) == values).all() for values in (low, high, sums, squares))
        return cls(sizes, totals, deviations, nonzero > 0, np.where(missing, np.nan, low), high, whole)

    @property
    def means(self) -> Floats:
        return self.totals / self.sizes

    @property
    def variances(self) -> Floats:
        """The sample variances."""
        return self.deviations / (self.sizes - 1)

    def overall(self) -> dict[str, Floats]:
        """Each gene's `means` and sample `variances` over all batches together, of shape (genes,)."""
        n_samples = self.sizes.sum()
        means = self.totals.sum(axis=0) / n_samples
        deviations = self.deviations + self.sizes * (self.means - means) ** 2
        return {"means": means, "variances": deviations.sum(axis=0) / (n_samples - 1)}


def unlogged_moments(view: View, batches: Groups, base: float | None) -> BatchMoments:
    """The moments of the values after `log(1 + x)` is undone. The base is e unless it is given."""
    moments = BatchMoments.of(view.then(Unlog(base or np.e)), batches)
    if (moments.high > np.exp(LARGEST_LOG)).any():
        raise InputError(
            "seurat needs logarithms, but ", X, " has values that are far too large for them. "
            "Normalise it and take log1p first, or use seurat_v3, which takes counts.",
        )  # fmt: skip
    return moments


def require_two_samples(batches: Groups, names: Names | None) -> None:
    """`names` has the name of each batch, or is None if the samples have no batches."""
    if batches.sizes.min() < 2:
        holder = X if names is None else f"batch {names.tolist()[np.argmin(batches.sizes)]!r}"
        raise InputError("A variance needs at least 2 samples, and ", holder, f" has {batches.sizes.min()}.")


def by_batch(tile: Tile, table: Floats, batches: Groups) -> Array:
    """The entries of a table (batches, genes) that belong to each of a tile's values, lined up with them."""
    block, (rows, genes) = tile
    xp = namespace(tile.values)
    if len(table) == 1:
        return tile.spread(table[0], GENES)
    # A sample that is left out has the code -1, and harmlessly reads the last batch.
    part, codes = xp.asarray(table[:, genes]), xp.asarray(batches.codes[rows])
    if not isinstance(block, Sparse):
        return part[codes]
    return part[spread(block, codes, SAMPLES), block.coordinates()[GENES] if block.by_gene else block.indices]
