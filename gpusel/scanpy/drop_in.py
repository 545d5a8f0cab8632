"""`rank_genes_groups`."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusel.checks import one_of, whole_number
from gpusel.engine.backends import Resources
from gpusel.engine.view import open_view
from gpusel.inputs.design import Design
from gpusel.inputs.labels import as_labels, as_mask
from gpusel.inputs.matrix import Data, as_data, is_a
from gpusel.scanpy.compare import RANKINGS, Comparison
from gpusel.scanpy.records import records
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import MissingValueError, Preparation, fit_values
from gpusel.statistics.pvalues import CORRECTIONS
from gpusel_kernels.arrays import Array


def rank_genes_groups(
    adata: Any,
    groupby: str,
    *,
    mask_var: Any = None,
    use_raw: bool | None = None,
    groups: str | Iterable[Any] = "all",
    reference: Any = "rest",
    n_genes: int | None = None,
    rankby_abs: bool = False,
    pts: bool = False,
    key_added: str | None = None,
    copy: bool = False,
    method: str | None = None,
    corr_method: str = "benjamini-hochberg",
    tie_correct: bool = False,
    layer: str | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
    memory_limit: float | str | None = None,
    devices: Sequence[int] | str | None = None,
) -> Any:
    """Rank the genes of each group of cells, in place of `scanpy.tl.rank_genes_groups`.

    Unlike in scanpy, cells with no label are left out, and are no part of the rest.

    Parameters
    ----------
    adata : AnnData
        With logarithmised values.
    groupby : str
        The column of `obs` that holds the groups.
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
        "t-test", "t-test_overestim_var" or "wilcoxon"; or any other method of `gpusel.select` that takes
        labels, whose p-values are NaN.
    corr_method : {"benjamini-hochberg", "bonferroni"}
    tie_correct : bool, default False
        Correct the variance of "wilcoxon" for ties.
    layer : str, optional
        A layer in place of `.X`.
    backend, n_threads, memory_limit, devices
        As for `gpusel.select`.

    Returns
    -------
    AnnData or None
        `uns[key_added]` has `params`; the record arrays `names`, `scores`, `pvals`, `pvals_adj` and
        `logfoldchanges`, with a field for each group; and with `pts`, the frames `pts` and `pts_rest`.
    """
    if not is_a(adata, "anndata", "AnnData"):
        raise TypeError(
            f"adata must be an AnnData, not a {type(adata).__name__}. Use gpusel.score for a matrix."
        )
    if method == "logreg":
        raise ValueError('gpusel has no method "logreg"; use scanpy.tl.rank_genes_groups for it.')
    method = one_of("method", "t-test" if method is None else method, RANKINGS)
    one_of("corr_method", corr_method, CORRECTIONS)
    most = None if n_genes is None else whole_number("n_genes", n_genes, 1)
    use_raw = adata.raw is not None if use_raw is None else bool(use_raw)
    if use_raw and layer is not None:
        raise ValueError("layer needs use_raw=False, as .raw is used by default wherever there is one.")
    data = as_data(adata, layer=layer, use_raw=use_raw)
    column = _group_column(adata, groupby)
    labels = as_labels(column, data)
    codes = {str(label): code for code, label in enumerate(labels.classes)}
    if len(codes) < len(labels.classes):
        raise ValueError(
            f"obs[{groupby!r}] has distinct labels that read the same as text; make them all text."
        )
    chosen = _chosen(groups, codes)
    if "" in chosen and reference != "":
        raise ValueError(
            f"obs[{groupby!r}] has empty text as a label, which cannot name a group. "
            "Give those cells a label, or None to leave them out."
        )
    kept = _kept_genes(adata, data, mask_var, use_raw)
    names = adata.raw.var_names if use_raw else adata.var_names
    names = _made_unique(names) if pts else names
    names = names if len(kept) == len(names) else names[kept]
    comparison = Comparison(method, tie_correct, rankby_abs, pts, adata.uns.get("log1p", {}).get("base"))
    effort = comparison.scoring.need.effort
    base = None if reference == "rest" else one_of("reference", str(reference), codes)
    if not (rows := {group: code for group, code in chosen.items() if group != base}):
        raise ValueError(f"groups has only the reference, {base!r}; name a group to compare with it.")
    view = open_view(data.matrix, Resources(backend, n_threads, memory_limit, devices), effort).take(kept)
    design, how = Design(labels.groups, labels.classes, reference=codes.get(base)), Preparation(None)
    try:
        values = fit_values(view, design.groups, how)
    except MissingValueError as error:
        raise ValueError(
            f"X has NaN at {error.place}. Fill it, or leave the gene out with mask_var."
        ) from None
    columns = comparison.columns(Prepared(data.matrix, design=design, how=how, raw=view, values=values))
    shown = chosen if base is None else {**chosen, base: codes[base]}
    kinds = ("pts", "pts_rest")[: pts * (2 if base is None else 1)]
    shares = {key: {group: columns[key][row] for group, row in shown.items()} for key in kinds}

    params = {"groupby": groupby, "reference": str(reference), "method": method, "use_raw": use_raw}
    result: dict[str, Any] = {"params": params | {"layer": layer, "corr_method": corr_method}}
    result |= {key: pd.DataFrame(by_group, index=names) for key, by_group in shares.items()}
    count = min(most or len(names), len(names))
    result |= records(columns, rows, names.to_numpy(object), count, corr_method, view.backend)
    adata = adata.copy() if copy else adata
    adata.uns["rank_genes_groups" if key_added is None else key_added] = result
    if column.dtype != adata.obs[groupby].dtype:
        adata.obs[groupby] = column
    return adata if copy else None


def _group_column(adata: Any, groupby: str) -> Any:
    """Text becomes a categorical in natural order, as in scanpy, whose plots rely on that."""
    frame = adata.obs[[one_of("groupby column", groupby, list(adata.obs.columns))]]
    if not isinstance(frame[groupby].dtype, pd.CategoricalDtype):
        frame = frame.copy()
        adata.strings_to_categoricals(frame)
    return frame[groupby]


def _made_unique(names: Any) -> Any:
    """scanpy joins `pts` to its table by name, which would multiply the rows of a repeated one."""
    from anndata.utils import make_index_unique

    if names.is_unique:
        return names
    warnings.warn(
        f"Gene names such as {names[names.duplicated()][0]!r} repeat, and pts needs distinct ones, so the "
        "result numbers them. Call adata.var_names_make_unique() to give adata the same names.",
        stacklevel=3,
    )
    return make_index_unique(names)


def _chosen(groups: str | Iterable[Any], codes: dict[str, int]) -> dict[str, int]:
    if isinstance(groups, str) and groups == "all":
        return codes
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise TypeError(f'groups must be "all" or a list, such as [{groups!r}].')
    chosen = {group: codes[one_of("group", group, codes)] for group in map(str, groups)}
    if not chosen:
        raise ValueError("groups is empty.")
    return chosen


def _kept_genes(adata: Any, data: Data, mask_var: Any, use_raw: bool) -> Array:
    """A mask over `var` is matched by name to a `.raw` with other genes."""
    if isinstance(mask_var, str):
        in_raw = use_raw and mask_var not in adata.var and mask_var in adata.raw.var
        var = adata.raw.var if in_raw else adata.var
        mask_var = var[one_of("mask_var column", mask_var, list(var.columns))]
        if in_raw:
            use_raw = False
    if (
        mask_var is not None
        and use_raw
        and len(mask_var) == adata.n_vars
        and not adata.raw.var_names.equals(adata.var_names)
    ):
        own = as_mask(mask_var, as_data(adata))
        mask_var = adata.raw.var_names.isin(adata.var_names[own])
    kept = np.flatnonzero(as_mask(mask_var, data))
    if not len(kept):
        raise ValueError("mask_var leaves no gene.")
    return kept
