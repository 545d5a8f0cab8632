"""`representation_entropy`."""

from typing import Literal, Unpack

import numpy as np

from gpusel.checks import one_of
from gpusel.engine.blas import linear_algebra
from gpusel.methods.pca.algebra import effort, eigenvalues, require_gram
from gpusel.methods.pca.scaled import ScaledGenes, Standardised
from gpusel.methods.request import Request
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.study import DataOptions, Study
from gpusel.types import GeneMask, MatrixLike
from gpusel_kernels.arrays import to_host


def representation_entropy(
    X: MatrixLike,
    spectrum: Literal["covariance", "singular"] = "covariance",
    *,
    mask: GeneMask = None,
    **options: Unpack[DataOptions],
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
    **options
        As for `prepare`, except that `normalize` defaults to None: X is often a few picked genes, whose
        totals say nothing about depth.

    Returns
    -------
    float
        NaN for one gene or one sample, and where the whole spectrum is zero.

    See Also
    --------
    select : Without labels, it picks the genes that Park and Kim judge by this measure.

    Notes
    -----
    It decomposes a square matrix whose side is the lesser of the numbers of samples and of genes.

    References
    ----------
    .. [1] Park and Kim (2014), J. Korean Institute of Industrial Engineers 40(3), 275-282.

    Examples
    --------
    >>> import gpusel
    >>> round(gpusel.representation_entropy([[1, 1], [1, -1], [-1, 1], [-1, -1]]), 6)
    1.0
    """
    centred = one_of("spectrum", spectrum, ("covariance", "singular")) == "covariance"
    if not isinstance(X, Prepared):
        options.setdefault("normalize", None)
    study = Study.of(X, None, options, labelled=False)
    request = Request.of(study.data, mask=mask)
    prepared = study.prepared(effort(study.data.matrix.source))
    pool, view = request.pool(prepared), prepared.view
    allowed, n_genes = pool.allowed, pool.count("all", 0)
    base = n_genes if centred else min(view.shape[0], n_genes)
    with linear_algebra(view.backend):
        if centred:
            moments = Standardised.of(prepared)
            columns, sizes = moments.columns.times(moments.lengths), moments.lengths
        else:
            sizes = np.maximum(-prepared.low, prepared.high)
            columns = ScaledGenes.uncentred(prepared.view, np.ones_like(sizes))
        genes = np.flatnonzero(allowed & (sizes > 0))
        if base == 1 or not len(genes):
            return float("nan")
        columns = columns.take(genes).times(1 / sizes[genes].max())
        require_gram(view.backend, columns.shape, "The spectrum of", ["Measure fewer genes, with mask."])
        values = to_host(eigenvalues(columns.gram()))
    values = values[values > 0] ** (1 if centred else 0.5)
    shares = values / values.sum()
    return min(float(shares @ np.log(1 / shares) / np.log(base)), 1.0)
