"""AnnData, in an .h5ad file or a Zarr store."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpusel.errors import InputError, Name
from gpusel.files import names
from gpusel.files.dataset import Column, Dataset
from gpusel.files.formats import backing
from gpusel.files.request import Request, column_named
from gpusel.files.source import optional
from gpusel.files.tables.table import pick_symbols


def read(path: Path, root: Any, request: Request) -> Dataset:
    """Read one matrix with `obs` and `var` from the open file, and leave the other layers on disk."""
    anndata = optional("anndata", "anndata")
    key = _matrix_key(root, request)
    source = backing.backed(path, key)  # This comes first, as it loads the filters that `obs` needs too.
    if hasattr(root["obs"], "dtype"):
        # Before anndata 0.7, obs and var were record arrays whose categories lay elsewhere in the file.
        whole = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path, "r")
        obs, var = whole.obs, (whole.raw if request.use_raw else whole).var
        whole.file.close()
    else:
        obs, var = (
            anndata.io.read_elem(root[part]) for part in ("obs", "raw/var" if request.use_raw else "var")
        )
    X = backing.matrix(source, request)
    per_gene = {str(name): var[name].to_numpy(object) for name in var}
    ids = (
        per_gene[column_named(request.gene_column, per_gene, "gene column")]
        if request.gene_column
        else var.index
    )
    genes, samples = (np.array([str(name) for name in axis], object) for axis in (ids, obs.index.to_numpy()))
    annotations = {str(name): _column(obs[name]) for name in obs}
    symbols, base = pick_symbols(per_gene, genes, request), None
    if "uns/log1p" in root and "encoding-type" in root["uns/log1p"].attrs:
        base = float(anndata.io.read_elem(root["uns/log1p"]).get("base") or np.e)
    return Dataset(X, genes, samples, symbols, annotations=annotations, log_base=base)


def _matrix_key(root: Any, request: Request) -> str:
    """Where in the file the requested matrix is."""
    if request.layer and request.use_raw:
        raise InputError(
            Name("layer"), " and ", Name("use_raw"), " name different matrices; give one of them"
        )
    key = "raw/X" if request.use_raw else f"layers/{request.layer}" if request.layer else "X"
    for spelling in (key, key.replace("/", ".")):  # Old files have raw.X.
        if spelling in root:
            return spelling
    raise InputError(f"it has no {key}; its layers are {names.listing(root.get('layers', ()), 20) or 'none'}")


def _column(series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.remove_categories([""]) if "" in series.cat.categories else series.array
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.to_numpy()
    return series.astype(object).where(series.notna(), None).to_numpy()
