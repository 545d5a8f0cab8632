"""Checking the arguments of `rank_genes_groups`, and reading them as scanpy does."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpusel.checks import is_anndata, one_of
from gpusel.errors import InputError, InputTypeError
from gpusel.inputs.labels import Labels, as_mask
from gpusel.inputs.matrix import Data, as_data
from gpusel.statistics.prepared import Prepared
from gpusel.types import Positions


def matrix_of(given: Any, layer: str | None, use_raw: bool | None) -> tuple[Any, Data, str | None, bool]:
    """The AnnData to write to, its matrix to rank, and the `layer` and `use_raw` that name that matrix."""
    if isinstance(given, Prepared) and given.anndata is not None:
        adata, own_layer, own_raw = given.anndata
        if layer not in (None, own_layer) or use_raw not in (None, own_raw):
            raise InputError(
                "adata is already prepared, so layer and use_raw cannot change. Pass them to prepare."
            )
        return adata, given, own_layer, own_raw
    if not is_anndata(given):
        raise InputTypeError(
            f"adata must be an AnnData, or be prepared from one, not a {type(given).__name__}. "
            "Use gpusel.score for a matrix."
        )
    use_raw = given.raw is not None if use_raw is None else bool(use_raw)
    if use_raw and layer is not None:
        raise InputError("layer needs use_raw=False, as .raw is used by default wherever there is one.")
    return given, as_data(given, layer=layer, use_raw=use_raw), layer, use_raw


def group_column(adata: Any, groupby: str) -> Any:
    """Text becomes a categorical in natural order, as in scanpy, whose plots rely on that."""
    frame = adata.obs[[one_of("groupby column", groupby, list(adata.obs.columns))]]
    if not isinstance(frame[groupby].dtype, pd.CategoricalDtype):
        frame = frame.copy()
        adata.strings_to_categoricals(frame)
    return frame[groupby]


def compared(labels: Labels, groupby: str, groups: Any, reference: Any) -> tuple[str | None, list[str]]:
    """The name of the reference (None for the rest), and those of the chosen groups and the reference."""
    known = dict.fromkeys(map(str, labels.classes))
    if len(known) < len(labels.classes):
        raise InputError(
            f"obs[{groupby!r}] has distinct labels that read the same as text; make them all text."
        )
    if isinstance(groups, str) and groups == "all":
        chosen = known
    elif isinstance(groups, str) or not isinstance(groups, Iterable):
        raise InputTypeError(f'groups must be "all" or a list, such as [{groups!r}].')
    elif not (chosen := dict.fromkeys(one_of("group", str(group), known) for group in groups)):
        raise InputError("groups is empty.")
    if "" in chosen and reference != "":
        raise InputError(
            f"obs[{groupby!r}] has empty text as a label, which cannot name a group. "
            "Give those cells a label, or None to leave them out."
        )
    if reference == "rest":
        return None, list(chosen)
    base = one_of("reference", str(reference), known)
    if list(chosen) == [base]:
        raise InputError(f"groups has only the reference, {base!r}; name a group to compare with it.")
    return base, list(chosen | {base: None})


def kept_genes(adata: Any, data: Data, mask_var: Any, use_raw: bool) -> Positions:
    """The columns to rank. A mask over `var` is matched by name to a `.raw` with other genes."""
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
        raise InputError("mask_var leaves no gene.")
    return kept


def made_unique(names: Any) -> Any:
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
