"""What the scikit-learn estimators share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from gpusel.checks import is_a, is_frame
from gpusel.engine.backends import BackendName, Devices, Resources
from gpusel.files.dataset import Dataset
from gpusel.inputs.design import named_columns
from gpusel.inputs.labels import from_list, per_sample
from gpusel.inputs.matrix import Data, as_data
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.study import brings_labels
from gpusel.types import Missing, Normalize
from gpusel_kernels.arrays import to_host


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):
    """Takes every X that `select` takes, under scikit-learn's rules for names and shapes."""

    normalize: Normalize = "auto"
    target_sum: float | None = None
    missing: Missing = "raise"
    backend: BackendName = "auto"
    n_threads: int | None = None
    memory_limit: float | str | None = None
    devices: Devices = None

    _least_samples = 2

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def _data(self, X: Any, fitting: bool = False, also: Sequence[Any] = ()) -> tuple[Any, Data]:
        """X's genes, as an array if X was only like one, and the engine's handle on X.

        `also` has the per-sample arguments of `fit`, which may name columns of a data frame.
        """
        import pandas as pd

        if not fitting:
            check_is_fitted(self)
        X = np.asarray(X) if isinstance(X, np.matrix) else X  # SciPy's `todense` gives such a matrix.
        plain = isinstance(X, list | tuple | np.ndarray) or issparse(X)
        bare = hasattr(X, "__array__") and not hasattr(X, "shape")
        if (plain or bare) and not np.ma.is_masked(X):
            least = self._least_samples if fitting else 1
            X = check_array(X, True, ensure_all_finite=False, ensure_min_samples=least, estimator=self)
        if isinstance(X, Prepared):
            X.require_unchanged()
        columns = X.columns if is_frame(X) else ()
        # The columns that `fit` took as labels, batches or covariates are not genes.
        annotations: list[str] = named_columns(*also) if fitting else self._annotations
        dropped = [name for name in annotations if name in columns]
        data = as_data(X, also=dropped)
        if dropped:
            X = X.drop(columns=dropped) if isinstance(X, pd.DataFrame) else X.drop(dropped)
        # scikit-learn sees only an empty stand-in, so it neither copies X nor moves it off a GPU.
        header, names = np.empty((0, data.matrix.source.shape[1])), data.matrix.genes
        named = names is not None and pd.Index(names).is_unique
        stand_in = pd.DataFrame(header, columns=pd.Index(names, dtype=object)) if named else header
        validate_data(self, stand_in, reset=fitting, skip_check_array=True)
        # Names that repeat are no feature names to scikit-learn, but their order matters all the same.
        if fitting:
            self._names = None if names is None else np.asarray(names)
            self._annotations: list[str] = dropped
        elif names is not None and self._names is not None and not named and (self._names != names).any():
            raise ValueError("The genes of X differ from those that fit saw, or are in another order.")
        return X, data

    def _labels(self, X: Any, y: Any, data: Data) -> Any:
        """Labels go by position, as everywhere in scikit-learn, whatever index they have."""
        import pandas as pd

        if y is None and brings_labels(X):
            y = X.y if isinstance(X, Dataset) else pd.Categorical.from_codes(X.groups.codes, X.classes)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, str):
            y = per_sample(y, data)
        if is_a(y, "pandas", "Series"):
            return by_position(y)
        if is_a(y, "torch", "Tensor"):
            y = y.cpu()
        y = from_list(y) if isinstance(y, list | tuple) else to_host(y)
        return column_or_1d(y, warn=True) if len(getattr(y, "shape", ())) == 2 else y

    def _resources(self) -> Resources:
        return Resources(self.backend, self.n_threads, self.memory_limit, self.devices)


def by_position(values: Any) -> Any:
    """Per-sample values without their pandas index, as scikit-learn goes by position."""
    if is_a(values, "pandas", "DataFrame"):
        return {name: by_position(column) for name, column in values.items()}
    if is_a(values, "pandas", "Series"):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    return values
