"""`representation_entropy`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusel.checks import one_of
from gpusel.engine.backends import Resources
from gpusel.engine.view import open_view
from gpusel.inputs.labels import as_mask
from gpusel.inputs.matrix import as_data
from gpusel.methods.pca.algebra import effort, eigenvalues, require_gram, resources
from gpusel.methods.pca.columns import Columns, Moments
from gpusel.results import gene_count
from gpusel.statistics.preparing import Preparation, prepare
from gpusel_kernels.arrays import to_host
from gpusel_kernels.groups import Groups


def representation_entropy(
    X: Any,
    spectrum: str = "covariance",
    *,
    mask: Any = None,
    normalize: str | None = None,
    target_sum: float | None = None,
    missing: str = "raise",
    layer: str | None = None,
    use_raw: bool = False,
    backend: str = "auto",
    n_threads: int | None = None,
    memory_limit: float | str | None = None,
    devices: Sequence[int] | str | None = None,
) -> float:
    """How evenly a set of genes spreads over its principal directions: 0 if all are redundant, at most 1.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes)
        In any form that `select` takes.
    spectrum : {"covariance", "singular"}
        The covariance eigenvalues with logarithms to base n_genes, as Park and Kim define it; or the singular
        values of the uncentred matrix with base min(n_samples, n_genes), which is what their tables hold.
    mask : array of bool of shape (n_genes,), optional
        The genes to measure. `normalize` still takes its totals from all of them.

    The other parameters are those of `select`.

    Returns
    -------
    float
        NaN for one gene or one sample, and where the whole spectrum is zero.

    Examples
    --------
    >>> import gpusel
    >>> round(gpusel.representation_entropy([[1, 1], [1, -1], [-1, 1], [-1, -1]]), 6)
    1.0
    """
    centred = one_of("spectrum", spectrum, ("covariance", "singular")) == "covariance"
    how = Preparation(normalize, target_sum, missing)
    data = as_data(X, None, layer, use_raw)
    allowed, source = as_mask(mask, data), data.matrix.source
    view = open_view(
        data.matrix, Resources(backend, n_threads, memory_limit, devices), effort(source) + how.effort
    )
    prepared = prepare(view, Groups.single(source.shape[0]), how)
    allowed = allowed & ~prepared.dropped
    n_genes = gene_count(None, len(allowed), allowed)
    base = n_genes if centred else min(source.shape[0], n_genes)
    with resources(view.backend):
        if centred:
            moments = Moments.of(prepared)
            columns, sizes = moments.columns.times(moments.lengths), moments.lengths
        else:
            sizes = np.maximum(-prepared.low, prepared.high)
            columns = Columns.uncentred(prepared.view, np.ones_like(sizes))
        genes = np.flatnonzero(allowed & (sizes > 0))
        if base == 1 or not len(genes):
            return float("nan")
        columns = columns.take(genes).times(1 / sizes[genes].max())
        require_gram(view.backend, columns.shape, "The spectrum of", "Measure fewer genes, with mask.")
        values = to_host(eigenvalues(columns.gram()))
    values = values[values > 0] ** (1 if centred else 0.5)
    shares = values / values.sum()
    return min(float(shares @ np.log(1 / shares) / np.log(base)), 1.0)
