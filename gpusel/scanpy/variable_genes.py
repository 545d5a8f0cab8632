"""`highly_variable_genes`."""

import warnings
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from gpusel.checks import is_anndata, number, one_of, whole_number
from gpusel.engine.backends import BackendName, Devices
from gpusel.engine.view import View
from gpusel.errors import InputError, Name, Option, X
from gpusel.inputs.design import MAX_TERMS, compacted
from gpusel.inputs.labels import Labels, factorize, per_sample
from gpusel.methods.variable.dispersion import N_BINS, Cutoffs, Dispersions
from gpusel.methods.variable.flavors import count_moments, log_moments
from gpusel.methods.variable.moments import BatchMoments, require_two_samples, unlogged_moments
from gpusel.methods.variable.ranks import TOP_GENES, BatchRanks
from gpusel.methods.variable.residuals import EFFORT, THETA, residual_variances
from gpusel.methods.variable.stabilising import SPAN, require_loess, standardised_variances
from gpusel.scanpy import settings
from gpusel.statistics.collecting import LARGEST
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import MissingValueError, checked_ranges
from gpusel.statistics.scale import looks_like_counts
from gpusel.statistics.study import DataOptions, Study
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array
from gpusel_kernels.groups import Groups

Flavor: TypeAlias = Literal["seurat", "cell_ranger", "seurat_v3", "seurat_v3_paper", "pearson_residuals"]
VarColumns: TypeAlias = dict[str, Array]

_DEFAULT = Cutoffs()
_VAR_COLUMNS = (
    *("highly_variable", "highly_variable_rank", "means", "variances", "variances_norm"),
    *("dispersions", "dispersions_norm", "highly_variable_nbatches", "highly_variable_intersection"),
)


def highly_variable_genes(
    adata: Any,
    *,
    layer: str | None = None,
    n_top_genes: int | None = None,
    min_disp: float = _DEFAULT.min_disp,
    max_disp: float = _DEFAULT.max_disp,
    min_mean: float = _DEFAULT.min_mean,
    max_mean: float = _DEFAULT.max_mean,
    span: float = SPAN,
    n_bins: int = N_BINS,
    flavor: Flavor | None = None,
    subset: bool = False,
    inplace: bool = True,
    batch_key: Any = None,
    filter_unexpressed_genes: bool | None = None,
    check_values: bool = True,
    theta: float = THETA,
    clip: float | None = None,
    chunksize: int | None = None,
    backend: BackendName = "auto",
    n_threads: int | None = None,
    memory_limit: float | str | None = None,
    devices: Devices = None,
) -> pd.DataFrame | None:
    """Mark the highly variable genes, in place of `highly_variable_genes` in `scanpy.pp` or `scanpy.experimental.pp`.

    Parameters
    ----------
    adata : AnnData, Prepared or matrix of shape (n_samples, n_genes)
        Logarithms for "seurat" and "cell_ranger", and counts for the other flavours. As in scanpy, nothing is
        normalised here. From a `Prepared`, each flavour takes the values that it needs, and the batches.
    layer : str, optional
        A layer in place of `.X`.
    n_top_genes : int, optional
        How many genes to mark. By default the four cut-offs decide for "seurat" and "cell_ranger", and the other
        flavours mark 2,000.
    min_disp, max_disp, min_mean, max_mean : float, default 0.5, inf, 0.0125, 3
        Open bounds on `dispersions_norm` and `means`.
    span : float, default 0.3
        For "seurat_v3" and "seurat_v3_paper": the share of the genes in each local fit of the trend.
    n_bins : int, default 20
        For "seurat": the number of bins of the means.
    flavor : {"seurat", "cell_ranger", "seurat_v3", "seurat_v3_paper", "pearson_residuals"}, optional
        By default "seurat", unless `scanpy.settings.preset` names another.
    subset : bool, default False
        Keep only the marked genes.
    inplace : bool, default True
        Write to `var` and `uns["hvg"]`. If False, or if the data has no `var`, the table is returned.
    batch_key : str or sequence of shape (n_samples,), optional
        Find the genes in each batch, and merge the lists. Samples with a missing batch are left out.
    filter_unexpressed_genes : bool, optional
        For "seurat" and "cell_ranger": keep genes that are all zeros out of the bins. By default only with batches.
    check_values : bool, default True
        Warn if the values are not of the kind that the flavour takes.
    theta : float, default 100
        For "pearson_residuals": the negative binomial's overdispersion. `np.inf` gives a Poisson model.
    clip : float, optional
        For "pearson_residuals": the bound on a residual. By default the root of the number of samples or, as in
        scanpy, of those in the first batch in sorted order.
    chunksize : int, optional
        Has no effect. `memory_limit` bounds the memory.
    backend, n_threads, memory_limit, devices
        As for `gpusel.prepare`. `n_threads` defaults to `scanpy.settings.n_jobs` if that has been set.

    Returns
    -------
    DataFrame or None
        A row for each gene, with `highly_variable` and `means`. "seurat" and "cell_ranger" add `dispersions` and
        `dispersions_norm`. The others add `variances`, `highly_variable_rank`, and `variances_norm` or
        `residual_variances`. Batches add `highly_variable_nbatches` and, except for the two "seurat_v3" flavours,
        `highly_variable_intersection`.

    See Also
    --------
    select : Takes each flavour as a `method`, and normalises where the flavour needs it.

    Notes
    -----
    X is read once for "seurat" and "cell_ranger", at most twice for "seurat_v3", and three times for
    "pearson_residuals", however many batches there are. The "seurat_v3" flavours need scikit-misc.

    References
    ----------
    .. [1] Satija et al. (2015), Zheng et al. (2017), Stuart et al. (2019) and Lause, Berens and Kobak (2021), as
       documented for `scanpy.pp.highly_variable_genes`.

    Examples
    --------
    >>> import gpusel
    >>> counts = [[5, 0, 3], [4, 9, 2], [6, 0, 3], [5, 8, 4]]
    >>> table = gpusel.highly_variable_genes(counts, flavor="pearson_residuals", n_top_genes=1)
    >>> table["highly_variable"].tolist()
    [False, True, False]
    """
    flavor = one_of(
        "flavor", flavor or settings.preset("highly_variable_genes", "flavor", "seurat"), get_args(Flavor)
    )
    if n_threads is None and not isinstance(adata, Prepared):
        n_threads = settings.n_jobs()
    n_top = None if n_top_genes is None else whole_number("n_top_genes", n_top_genes, 1)
    bounds = zip(Cutoffs._fields, (min_mean, max_mean, min_disp, max_disp), strict=True)
    cutoffs = Cutoffs(*(number(name, value, -np.inf, np.inf) for name, value in bounds))
    n_bins = whole_number("n_bins", n_bins, 1)
    span, theta = _positive("span", span), _positive("theta", theta)
    clip = None if clip is None else number("clip", clip, 0, np.inf)
    if flavor in ("seurat_v3", "seurat_v3_paper"):
        require_loess()
    owner, own_layer = _owner(adata, layer)
    if owner is not None and inplace and subset and owner.isbacked:
        raise InputError(
            Name("subset"), " cannot change a backed AnnData. Take the marked genes from it afterwards."
        )
    options = DataOptions(
        layer=layer, backend=backend, n_threads=n_threads, memory_limit=memory_limit, devices=devices
    )
    study = Study.of(adata, None, options, labelled=isinstance(adata, Prepared), also=[batch_key])
    batches = _batches(study, batch_key)
    groups = study.design.groups.pooled() if batches is None else batches.groups
    require_two_samples(groups, None if batches is None else batches.classes)

    if flavor == "seurat" or flavor == "cell_ranger":
        if n_top is not None and cutoffs != _DEFAULT:
            warnings.warn("With n_top_genes, the cut-offs are ignored.", stacklevel=2)
        moments = _log_moments(study, groups, flavor, check_values)
        expressed_only = batches is not None if filter_unexpressed_genes is None else filter_unexpressed_genes
        found = Dispersions.of(moments, flavor, expressed_only, n_bins)
        columns = _dispersion_columns(found, n_top or cutoffs, batches is not None)
    else:
        view, moments = _count_moments(study, groups, flavor, check_values)
        if flavor == "pearson_residuals":
            bound = np.sqrt(groups.sizes[_first(batches)]) if clip is None else clip
            scores = residual_variances(view, groups, moments, np.full(groups.n_classes, bound), theta)
        else:
            scores = standardised_variances(view, groups, moments, span)
        columns = moments.overall() | _rank_columns(scores, flavor, n_top or TOP_GENES, batches is not None)

    if owner is not None and inplace:
        _write(owner, columns, flavor, own_layer, subset)
        return None
    table = pd.DataFrame(columns, index=study.data.matrix.genes if owner is None else owner.var_names)
    if "variances_norm" in table:
        table.insert(2, "gene_name", table.index)
    return table[columns["highly_variable"]] if subset else table


def _owner(given: Any, layer: str | None) -> tuple[Any, str | None]:
    """The AnnData whose `var` lists the genes, or None, and the layer that is read."""
    if isinstance(given, Prepared) and given.anndata is not None:
        adata, layer, use_raw = given.anndata
        return None if use_raw else adata, layer
    return given if is_anndata(given) else None, layer


def _positive(name: str, value: Any) -> float:
    if not number(name, value, -np.inf, np.inf) > 0:
        raise InputError(Name(name), f" must be above 0, not {value}.")
    return float(value)


def _batches(study: Study, batch_key: Any) -> Labels | None:
    """Even a single batch counts here, as it adds columns."""
    if batch_key is None:
        return study.design.batches
    codes, names = factorize(per_sample(batch_key, study.data, "batch_key"), "batch_key")
    groups, present = compacted(
        Groups(np.where(study.design.groups.codes < 0, -1, codes).astype(np.int32), len(names))
    )
    if not 0 < len(present) <= MAX_TERMS:
        raise InputError(
            Name("batch_key"), f" has {len(present):,} values, and must have from 1 to {MAX_TERMS:,}."
        )
    return Labels(names[present], groups)


def _first(batches: Labels | None) -> int:
    """The code of the batch that comes first in sorted order, which need not be that of the categories."""
    return 0 if batches is None else int(pd.factorize(batches.classes, sort=True)[0].argmin())


def _log_moments(study: Study, batches: Groups, flavor: str, check: bool) -> BatchMoments:
    if isinstance(study.data, Prepared):
        return log_moments(flavor, study.data, batches)
    view, base = study.opened(), study.how.log_base
    moments = unlogged_moments(view, batches, base) if flavor == "seurat" else BatchMoments.of(view, batches)
    _require_finite(view, batches, moments)
    first = view.matrix.source.peek()
    if check and first is not None and looks_like_counts(first) and first.max(initial=0) > 2:
        warnings.warn(
            f"The flavor {flavor!r} takes logarithms, but these values look like counts.", stacklevel=3
        )
    return moments


def _count_moments(study: Study, batches: Groups, flavor: str, check: bool) -> tuple[View, BatchMoments]:
    if isinstance(study.data, Prepared):
        return count_moments(flavor, study.data, batches)
    view = study.opened(EFFORT if flavor == "pearson_residuals" else 1)
    moments = BatchMoments.of(view, batches)
    _require_finite(view, batches, moments)
    if (moments.low < 0).any():
        raise InputError(
            f"{flavor} needs counts, but ", X, " has negative values. Name them with ", Option("layer"), "."
        )
    if check and not moments.whole:
        warnings.warn(
            f"The flavor {flavor!r} expects raw count data, but non-integers were found.", stacklevel=3
        )
    return view, moments


def _require_finite(view: View, batches: Groups, moments: BatchMoments) -> None:
    """A further pass names the first bad value, if the moments show that there is one."""
    if not (np.maximum(-moments.low, moments.high) <= LARGEST).all():
        try:
            checked_ranges(view, batches, allow_nan=False)
        except MissingValueError as error:
            raise InputError(X, f" has NaN at {error.place}. Fill it in, or remove that gene.") from None


def _marked(order: Positions, count: int) -> Mask:
    return np.isin(np.arange(len(order)), order[:count])


def _dispersion_columns(found: Dispersions, rule: int | Cutoffs, batched: bool) -> VarColumns:
    columns, chosen = dict[str, Array](found.averages()), found.chosen(rule)
    if not batched:
        if isinstance(rule, int) and chosen.sum() < min(rule, chosen.size):
            warnings.warn(f"Only {chosen.sum():,} genes have a dispersion, and all are marked.", stacklevel=3)
        scores = columns.pop("dispersions_norm")
        return columns | {"mean_bin": found.bins, "dispersions_norm": scores, "highly_variable": chosen[0]}
    if isinstance(rule, int):
        columns["highly_variable"] = _marked(found.order(rule), rule)
    else:
        columns["dispersions_norm"][np.isnan(columns["dispersions_norm"])] = 0
        columns["highly_variable"] = rule.passed(columns["means"], columns["dispersions_norm"])
    return columns | {
        "highly_variable_nbatches": chosen.sum(axis=0),
        "highly_variable_intersection": chosen.all(axis=0),
    }


def _rank_columns(scores: Floats, flavor: str, n_top: int, batched: bool) -> VarColumns:
    ranks = BatchRanks.of(scores, n_top, sort="quicksort")
    votes = {"highly_variable_nbatches": ranks.n_batches} if batched else {}
    rank = {"highly_variable_rank": ranks.median_rank}
    marked = _marked(ranks.order(flavor == "seurat_v3"), n_top)
    if flavor != "pearson_residuals":
        return {**votes, **rank, "variances_norm": scores.mean(axis=0), "highly_variable": marked}
    everywhere = {"highly_variable_intersection": ranks.n_batches == len(scores)} if batched else {}
    return {
        "residual_variances": scores.mean(axis=0),
        **rank,
        **votes,
        **everywhere,
        "highly_variable": marked,
    }


def _write(adata: Any, columns: VarColumns, flavor: str, layer: str | None, subset: bool) -> None:
    about = {"computed_on": layer or "adata.X"} if flavor == "pearson_residuals" else {}
    adata.uns["hvg"] = {"flavor": flavor, **about}
    if flavor != "pearson_residuals":  # The columns come in scanpy's order.
        columns = {name: columns[name] for name in _VAR_COLUMNS if name in columns}
    for name, values in columns.items():
        adata.var[name] = values.astype(np.float32) if name == "dispersions_norm" else values
    if subset:
        adata._inplace_subset_var(columns["highly_variable"])
