"""`rank_genes_groups`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from gpusel.checks import one_of, unexpected_keywords, whole_number
from gpusel.engine.backends import BackendName, Devices, Resources
from gpusel.engine.view import open_view
from gpusel.errors import InputError
from gpusel.inputs.design import Design
from gpusel.inputs.labels import Labels, as_labels
from gpusel.inputs.matrix import Data
from gpusel.scanpy import arguments, settings
from gpusel.scanpy.compare import TESTS, Comparison, log_base_of, rankings
from gpusel.scanpy.logreg import coefficients
from gpusel.scanpy.records import as_records, ranked
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import MissingValueError, Preparation, fit_values
from gpusel.statistics.pvalues import CORRECTIONS
from gpusel.statistics.study import DataOptions, Study
from gpusel.types import Positions
from gpusel_kernels.arrays import namespace, to_host

_KEY = "rank_genes_groups"
_ILLICO = "wilcoxon_illico"
"""scanpy's name for the same test, computed by another package."""


def rank_genes_groups(
    adata: Any,
    groupby: str,
    *,
    mask_var: Any = None,
    use_raw: bool | None = None,
    groups: Literal["all"] | Iterable[Any] = "all",
    reference: Any = "rest",
    n_genes: int | None = None,
    rankby_abs: bool = False,
    pts: bool = False,
    key_added: str | None = None,
    copy: bool = False,
    method: str | None = None,
    corr_method: Literal["benjamini-hochberg", "bonferroni"] = "benjamini-hochberg",
    tie_correct: bool | None = None,
    use_continuity: bool = False,
    layer: str | None = None,
    mean_in_log_space: bool | None = None,
    backend: BackendName = "auto",
    n_threads: int | None = None,
    memory_limit: float | str | None = None,
    devices: Devices = None,
    **kwds: Any,
) -> Any:
    """Rank the genes of each group of cells, in place of `scanpy.tl.rank_genes_groups`.

    Parameters
    ----------
    adata : AnnData or Prepared
        With logarithmised values. If it is what `gpusel.prepare` made of an AnnData, the prepared values are
        ranked, and the result is written to that AnnData.
    groupby : str
        The column of `obs` that holds the groups. Cells with no label are left out, and are no part of the rest.
    mask_var : str or array of bool, optional
        The genes to rank and to correct for, or the column of `var` that marks them.
    use_raw : bool, optional
        By default `.raw` is used if there is one.
    groups : "all" or sequence
        The groups to report. The rest still includes the others.
    reference : str, default "rest"
        Or the group to compare each other one with.
    n_genes : int, optional
        How many genes to keep for each group. By default all.
    rankby_abs : bool, default False
        Put first the genes that differ most in either direction. The scores keep their sign.
    pts : bool, default False
        Also store the share of cells in which each gene is not zero. scanpy looks those up by name, so
        repeated gene names then get the suffixes that `var_names_make_unique` would give them.
    key_added : str, default "rank_genes_groups"
        The key of the result in `uns`.
    copy : bool, default False
        Write to a copy of `adata`, and return it.
    method : str, default "t-test"
        "t-test", "t-test_overestim_var", "wilcoxon" (or "wilcoxon_illico") or "logreg"; or "cosg" or one of the
        nine scores of `gpusel.score`, whose p-values are NaN.
    corr_method : {"benjamini-hochberg", "bonferroni"}
    tie_correct : bool, default False
        Correct the variance of "wilcoxon" for ties.
    use_continuity : bool, default False
        Move the rank sum of "wilcoxon" half a rank towards its mean, as `scipy.stats.mannwhitneyu` does.
    layer : str, optional
        A layer in place of `.X`.
    mean_in_log_space : bool, default True
        Whether fold changes compare the means of the logarithms, or those of the unlogged values. As in scanpy,
        False also makes the t-tests test the unlogged values.
    backend, n_threads, memory_limit, devices
        As for `gpusel.prepare`. `n_threads` defaults to `scanpy.settings.n_jobs` if that has been set.
    **kwds
        For "logreg", the arguments of `sklearn.linear_model.LogisticRegression`.

    Returns
    -------
    AnnData or None
        `uns[key_added]` has `params`; the record arrays `names`, `scores`, `pvals`, `pvals_adj` and
        `logfoldchanges`, of shape (n_genes,) with a field for each group; and with `pts`, the frames `pts` and
        `pts_rest`, of shape (genes, groups). "logreg" has no p-values or fold changes.

    See Also
    --------
    select : One list of genes for all classes, with batches and covariates.
    pairwise : Every group against every other.

    Notes
    -----
    The defaults of `method`, `tie_correct` and `mean_in_log_space` follow `scanpy.settings.preset`, if scanpy
    has been imported and has one. If X plainly holds unlogged values, such as counts per million, the fold
    changes are the ratios of its means. The number of passes over X does not depend on the number of groups.

    References
    ----------
    .. [1] Wolf, Angerer and Theis (2018), "SCANPY: large-scale single-cell gene expression data analysis",
       Genome Biology 19, 15.
    """
    held = adata if isinstance(adata, Prepared) else None
    resources = Resources(backend, n_threads, memory_limit, devices)
    adata, data, layer, use_raw = arguments.matrix_of(adata, layer, use_raw)
    method = one_of("method", _given(method, "method", "t-test"), [*rankings(), _ILLICO, "logreg"])
    if method != "logreg":
        unexpected_keywords(kwds, rank_genes_groups.__kwdefaults__ or ())
    comparison = Comparison(
        "wilcoxon" if method == _ILLICO else method,
        _given(tie_correct, "tie_correct", False),
        use_continuity,
        rankby_abs,
        _given(mean_in_log_space, "mean_in_log_space", True),
    )
    one_of("corr_method", corr_method, CORRECTIONS)
    most = None if n_genes is None else whole_number("n_genes", n_genes, 1)
    column = arguments.group_column(adata, groupby)
    labels = as_labels(column, data)
    base, shown = arguments.compared(labels, groupby, groups, reference)
    kept = arguments.kept_genes(adata, data, mask_var, use_raw)
    names = adata.raw.var_names if use_raw else adata.var_names
    names = arguments.made_unique(names) if pts else names
    names = names if len(kept) == len(names) else names[kept]

    if held is None:
        effort = 1 if method == "logreg" else comparison.scoring.need.effort
        prepared, genes = _read(data, _design(labels, base, shown), kept, resources, effort), None
    else:
        prepared = _regrouped(held, column, base, resources)
        genes = None if len(kept) == held.shape[1] else kept
    assert prepared.classes is not None
    codes = {str(label): code for code, label in enumerate(prepared.classes)}
    # scanpy's model of more than two groups treats the reference as one more group.
    reported = [group for group in shown if group != base or (method == "logreg" and len(shown) > 2)]
    params = {"groupby": groupby, "reference": str(reference), "method": method, "use_raw": use_raw}
    result: dict[str, Any] = {"params": params | {"layer": layer, "corr_method": corr_method}}
    chosen = prepared.backend
    with chosen.activate():
        if pts:
            result |= _shares(prepared, {group: codes[group] for group in shown}, genes, names)
        if method == "logreg":
            columns = coefficients(prepared, np.array([codes[g] for g in shown]), genes, rankby_abs, kwds)
            columns = {name: table[[shown.index(g) for g in reported]] for name, table in columns.items()}
        else:
            declared = prepared.how.log_base or adata.uns.get("log1p", {}).get("base")
            rows = np.array([codes[group] for group in reported])
            columns = comparison.columns(prepared, rows, log_base_of(prepared, declared), genes)
        sizes = prepared.groups.sizes
        del prepared  # Its statistics take as much memory as the result.
        tables = ranked(columns, min(most or len(names), len(names)), corr_method, chosen)
    if comparison.method in TESTS:  # A side of one cell has no p-value.
        alone = np.minimum(sizes, sizes.sum() - sizes if base is None else sizes[codes[base]])[rows] < 2
        tables["pvals"][:, alone] = tables["pvals_adj"][:, alone] = np.nan
    elif method != "logreg":
        tables |= {name: np.full(tables["scores"].shape, np.nan) for name in ("pvals", "pvals_adj")}
    result |= as_records(tables, reported, names.to_numpy(object))
    adata = adata.copy() if copy else adata
    adata.uns[_KEY if key_added is None else key_added] = result
    if column.dtype != adata.obs[groupby].dtype:
        adata.obs[groupby] = column
    return adata if copy else None


def _given(value: Any, argument: str, default: Any) -> Any:
    return settings.preset(_KEY, argument, default) if value is None else value


def _design(labels: Labels, base: str | None, shown: list[str]) -> Design:
    """Against a reference, the cells of groups that are not reported play no part, and are left out."""
    if base is None:
        return Design(labels.groups, labels.classes)
    codes = {str(label): code for code, label in enumerate(labels.classes)}
    design = Design(labels.groups, labels.classes, reference=codes[base])
    if len(shown) == len(codes):
        return design
    return design.only(np.isin(labels.groups.codes, [codes[group] for group in shown]))[0]


def _read(data: Data, design: Design, genes: Positions, resources: Resources, effort: float) -> Prepared:
    """These genes, with their values as they are."""
    if resources.n_threads is None:
        resources = replace(resources, n_threads=settings.n_jobs())
    view, how = open_view(data.matrix, resources, effort).take(genes), Preparation(None)
    try:
        values = fit_values(view, design.groups, how)
    except MissingValueError as error:
        raise InputError(
            f"X has NaN at {error.place}. Fill it, or leave the gene out with mask_var."
        ) from None
    return Prepared(data.matrix, design=design, how=how, raw=view, values=values)


def _regrouped(prepared: Prepared, column: Any, base: str | None, resources: Resources) -> Prepared:
    """The caller's prepared data, under these groups."""
    if any(term is not None for term in prepared.terms):
        raise InputError(
            "adata was prepared with a batch or covariates, which scanpy's tests cannot adjust for. "
            "Use gpusel.select, or prepare it without them."
        )
    return Study.of(prepared, column, cast(DataOptions, vars(resources)), reference=base).prepared()


def _shares(
    prepared: Prepared, codes: dict[str, int], genes: Positions | None, names: Any
) -> dict[str, pd.DataFrame]:
    """`pts` and, against the rest, `pts_rest`: the share of cells in which each gene is not zero."""
    stats = prepared.statistics()
    xp = namespace(stats.nonzero)
    sides = (stats if genes is None else stats.genes(xp.asarray(genes))).shares_detected()
    rows = xp.asarray(list(codes.values()))
    keys = ["pts", "pts_rest"] if stats.contrast.reference is None else ["pts"]
    return {
        key: pd.DataFrame(to_host(side[rows]).T, names, list(codes), copy=False)
        for key, side in zip(keys, sides, strict=False)
    }
