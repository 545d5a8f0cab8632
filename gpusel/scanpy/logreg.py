"""The method "logreg": the coefficients of scikit-learn's logistic regression, which runs on the host."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.engine.backends import Resources
from gpusel.engine.sources.base import LocalSource
from gpusel.engine.view import open_view
from gpusel.errors import InputError
from gpusel.scanpy.records import Tables
from gpusel.statistics.prepared import Prepared
from gpusel.types import Positions


def coefficients(
    prepared: Prepared, codes: Positions, genes: Positions | None, rankby_abs: bool, options: dict[str, Any]
) -> Tables:
    """A row for each of the classes `codes`, from one model that is fitted on just their cells.

    `genes` are positions among the prepared genes. `options` go to `LogisticRegression`.
    """
    from sklearn.linear_model import LogisticRegression

    if len(codes) < 2:
        raise InputError('"logreg" tells groups apart, so it needs at least two.')
    model = LogisticRegression(**options)
    matrix, backend = prepared.matrix, prepared.backend
    if matrix.source.sparse and not isinstance(matrix.source, LocalSource):
        raise InputError('"logreg" needs all of X in memory. Compute the sparse Dask array first.')
    view = open_view(matrix, Resources("numpy", backend.threads, backend.memory_limit))
    view = replace(view, steps=prepared.view.steps, genes=prepared.view.genes)
    genes = np.arange(view.shape[1]) if genes is None else genes
    X = view.sparse(genes).tocsr() if matrix.source.sparse else view.dense(genes)
    fitted = np.isin(prepared.groups.codes, codes)
    model.fit(X if fitted.all() else X[fitted], prepared.groups.codes[fitted])
    # With two classes the model has one row, which speaks for the second.
    by_class = model.coef_ if len(codes) > 2 else np.concatenate([-model.coef_, model.coef_])
    scores = by_class[np.searchsorted(model.classes_, codes)].astype(np.float32, order="C")
    return {"scores": scores, "key": np.abs(scores) if rankby_abs else scores.copy()}
