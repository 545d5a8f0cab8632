"""MATLAB files of the GEMS collection."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

from gpusel.errors import InputError
from gpusel.files.dataset import Dataset
from gpusel.files.request import Request


def read(path: Path, request: Request) -> Dataset:
    """The variable `data` has one row a sample, with the class in its first column."""
    try:
        data = loadmat(path, variable_names=["data"]).get("data")
    except NotImplementedError as error:
        raise InputError("MATLAB 7.3 files cannot be read; save it with -v7") from error
    if not isinstance(data, np.ndarray) or data.ndim != 2 or data.dtype.kind not in "iuf" or not data.size:
        raise InputError("it has no matrix named 'data'; save one row a sample there, with the class first")
    classes = data[:, 0]
    if not (np.isfinite(classes) & (classes == np.round(classes))).all():
        raise InputError("the first column of 'data' does not hold class numbers; put the classes there")
    y = classes.astype(np.int64)
    return Dataset(data[:, 1:], y=y, annotations={"class": y})
