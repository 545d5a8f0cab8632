"""Weka's ARFF."""

import io
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from scipy.io import arff

from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.request import Request
from gpusel.files.source import contents


def read(path: Path, request: Request) -> Dataset:
    """Numeric attributes are genes. The last attribute is the class, if it is nominal."""
    try:
        rows, meta = arff.loadarff(io.StringIO(contents(path)[:].decode("utf-8-sig"), newline=None))
    except NotImplementedError as error:
        raise ValueError("ARFF string attributes cannot be read; remove them or save it as CSV") from error
    header, kinds = np.array(meta.names(), object), np.array(meta.types())
    labelled = names.headed(header, names.CLASS) | (header == request.label_column)
    numeric = (kinds == "numeric") & ~labelled
    columns = {
        name: np.char.strip(rows[name].astype(str), "'\"").astype(object)
        for name in header[kinds == "nominal"]
    }
    columns |= {name: rows[name] for name in header[(kinds == "numeric") & labelled]}
    X = np.ascontiguousarray(structured_to_unstructured(rows[header[numeric].tolist()]))
    return Dataset(X, genes=header[numeric], y=columns.get(header[-1]), annotations=columns)
