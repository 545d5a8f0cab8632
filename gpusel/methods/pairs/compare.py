"""`pairwise`."""

from typing import Unpack

import numpy as np

from gpusel.errors import InputError, Name, Option, Y
from gpusel.inputs.design import Design
from gpusel.methods.pairs.auc import summarise_auc
from gpusel.methods.pairs.effects import Batch, summarise_effects
from gpusel.methods.pairs.result import Pairs
from gpusel.methods.pairs.summaries import SUMMARIES
from gpusel.methods.request import Request
from gpusel.statistics.by_class import on_host
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.study import DataOptions, Study, prepare
from gpusel.types import GeneList, GeneMask, MatrixLike, PerSample, Positions
from gpusel_kernels.arrays import to_host
from gpusel_kernels.protocol import MAX_CLASSES

MOST_CLASSES = 2000
"""The time grows with the square of the classes."""


def pairwise(
    X: MatrixLike,
    y: PerSample = None,
    *,
    batch: PerSample = None,
    auc: bool = True,
    mask: GeneMask = None,
    exclude: GeneList = None,
    min_samples: int | None = None,
    max_share: float | None = None,
    **options: Unpack[DataOptions],
) -> Pairs:
    """Compare every class with every other, gene by gene.

    A marker against "the rest" need not tell a class from its nearest sibling. A gene with a high `auc_min` or
    `cohens_d_min` tells it from every other class.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes), or Prepared
    y : sequence of shape (n_samples,) or str, optional
        Class labels, as for `select`. There may be up to 2,000 classes.
    batch : sequence of shape (n_samples,) or str, optional
        Each sample's batch. A pair's effect is then its mean over the batches that hold both classes, with the
        weights `n_a n_b / (n_a + n_b)`. Pairs that share no batch are left out of the summaries.
    auc : bool, default True
        False skips the AUC, which is the only effect that needs each gene sorted.
    mask, exclude, min_samples, max_share : optional
        As for `select`. The genes that they rule out get no row.
    **options
        `normalize` (by default "auto"), `missing`, `layer`, `backend` and the other options of `prepare`.

    Returns
    -------
    Pairs
        `to_frame(a)` summarises class a against all the others, and `between(a, b)` gives one pair.

    See Also
    --------
    select : Pick genes, with p-values. Its method "panel" picks them to tell all pairs apart.

    Notes
    -----
    The AUC is the chance that a sample of a exceeds one of b, with ties as halves. Cohen's d is the difference of
    the means over the root of the mean of the two sample variances. `delta_mean` and `delta_detected` are the
    differences in the mean and in the share of samples that are not 0.

    A class of one sample takes the other's variance, and two such classes have no d. Where neither class varies,
    d is 0 for equal means and else 1,000 or -1,000.

    References
    ----------
    .. [1] Lun, `score_markers` of scranpy and the scran_markers library, https://libscran.github.io/scran_markers.

    Examples
    --------
    >>> import gpusel
    >>> X = [[9.5, 0.5], [8.5, 1.5], [8.0, 6.5], [9.0, 4.5], [0.5, 5.5], [1.5, 3.5]]
    >>> pairs = gpusel.pairwise(X, ["a", "a", "b", "b", "c", "c"])
    >>> pairs.to_frame("a")[["gene", "auc_min", "auc_max"]]
       gene  auc_min  auc_max
    0     0     0.75      1.0
    1     1     0.00      0.0
    >>> pairs.between("b", "c")["delta_mean"].tolist()
    [7.5, 1.0]
    """
    study = Study.of(X, y, options, batch=batch)
    _check_design(study.design, auc)
    request = Request.of(study.data, mask=mask, exclude=exclude, min_samples=min_samples, max_share=max_share)
    # `between` reads X again for an AUC, and `prepare` keeps the checksum that shows whether it may.
    prepared = (
        prepare(X, y, batch=batch, **options) if auc and not isinstance(X, Prepared) else study.prepared()
    )
    pool = request.pool(prepared)
    pool.count(None, 1)  # This refuses a pool with no gene.
    with prepared.backend.activate():
        return _compared(prepared, np.flatnonzero(pool.allowed), auc)


def _check_design(design: Design, auc: bool) -> None:
    if design.classes is None:
        raise InputError("pairwise compares classes, so it needs labels: pass ", Y, ".")
    if design.covariates is not None:
        raise InputError(
            "pairwise cannot adjust for ", Name("covariates"), ". Prepare the data without them."
        )
    if (n_classes := len(design.classes)) > MOST_CLASSES:
        raise InputError(
            f"There are {n_classes:,} classes, and all pairs can be compared for at most {MOST_CLASSES:,}. "
            "To compare each with a control, use select with ",
            Option("reference"),
            ".",
        )
    if auc and design.cell_sizes().size > MAX_CLASSES:
        raise InputError(
            f"Classes times batches come to {design.cell_sizes().size:,}, and the AUC allows {MAX_CLASSES:,}. "
            "Skip the AUC to get the other effects."
        )
    design.require_shared_batches()


def _compared(prepared: Prepared, genes: Positions, auc: bool) -> Pairs:
    """The result for some columns of X."""
    design, backend, matrix = prepared.design, prepared.backend, prepared.matrix
    assert design.classes is not None
    sizes, n_classes = design.cell_sizes().T, len(design.classes)
    # The tables have an entry for each class and gene, and the batches' weights one for each pair.
    entries = len(SUMMARIES) * (3 + auc) * n_classes * len(genes) + 6 * sizes.size * n_classes
    backend.require(8 * entries, f"Comparing {n_classes:,} classes in {len(genes):,} genes")
    own = slice(None) if len(genes) == prepared.shape[1] else backend.xp.asarray(genes)
    batches = [Batch(codes, stats.genes(own)) for codes, stats in prepared.by_batch()]
    summaries = {"auc": summarise_auc(prepared.view.take(genes), design)} if auc else {}
    summaries |= summarise_effects(batches, n_classes, backend)
    overall = on_host(prepared.statistics().genes(own))
    tables = {"mean_in_class": overall.means()[0], "detected_in_class": overall.nonzero / overall.sizes}
    for effect, found in summaries.items():
        tables |= zip([f"{effect}_{name}" for name in SUMMARIES], to_host(found), strict=True)
    return Pairs(
        classes=design.classes,
        indices=genes,
        genes=genes if matrix.genes is None else np.asarray(matrix.genes[genes]),
        symbols=None if matrix.symbols is None else matrix.symbols[genes],
        tables=tables,
        backend=backend.name,
        settings=prepared.settings,
        _batches=[batch._replace(stats=on_host(batch.stats)) for batch in batches],
        _prepared=prepared if auc else None,
    )
