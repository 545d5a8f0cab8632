"""AnnData, in an .h5ad file or a Zarr store."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.formats import backing
from gpusel.files.request import Request
from gpusel.files.source import optional
from gpusel.files.tables.axes import pick_symbols


def read(path: Path, request: Request) -> Dataset:
    """Read one matrix with `obs` and `var`, and leave the other layers on disk."""
    anndata = optional("anndata", "anndata")
    with backing.opened(path) as file:
        key = matrix_key(file, request)
        key = key if key in file else key.replace("/", ".")
        source = backing.backed(path, key)  # First, as it loads the filters that `obs` needs too.
        if "encoding-type" in file.attrs:
            parts = ("obs", "raw/var" if request.use_raw else "var")
            obs, var = (anndata.io.read_elem(file[part]) for part in parts)
        else:  # Before anndata 0.8 the parts did not all say how they were stored.
            whole = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path, "r")
            obs, var = whole.obs, (whole.raw if request.use_raw else whole).var
            whole.file.close()
    X = backing.matrix(source, request)
    genes, samples = (frame.index.astype(str).to_numpy(object) for frame in (var, obs))
    annotations = {str(name): _column(obs[name]) for name in obs}
    return Dataset(X, genes, samples, pick_symbols(var, genes, request), annotations=annotations)


def matrix_key(file: Any, request: Request) -> str:
    """Where in the file the requested matrix is."""
    if request.layer and request.use_raw:
        raise ValueError("layer and use_raw name different matrices; give one of them")
    key = "raw/X" if request.use_raw else f"layers/{request.layer}" if request.layer else "X"
    if key not in file and key.replace("/", ".") not in file:
        layers = names.listing(file.get("layers", ()), 20) or "none"
        raise ValueError(f"it has no {key}; its layers are {layers}")
    return key


def _column(series: Any) -> NDArray[Any]:
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.to_numpy()
    return series.astype(object).where(series.notna(), None).to_numpy()
