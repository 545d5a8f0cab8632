"""What the scikit-learn estimators share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from gpusel.engine.backends import Resources
from gpusel.engine.view import View, open_view
from gpusel.inputs.labels import from_list, per_sample
from gpusel.inputs.matrix import Data, as_data, is_a
from gpusel_kernels.arrays import to_host


class Estimator(BaseEstimator):
    """Takes every X that `select` takes, under scikit-learn's rules for names and shapes."""

    _least_samples = 2
    missing: str
    backend: str
    n_threads: int | None
    memory_limit: float | str | None
    devices: Sequence[int] | str | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def _data(self, X: Any, fitting: bool = False) -> tuple[Any, Data]:
        """X, as an array if it was only like one, and the engine's handle on it."""
        import pandas as pd

        if not fitting:
            check_is_fitted(self)
        X = np.asarray(X) if isinstance(X, np.matrix) else X  # what `todense` gives
        plain = isinstance(X, list | tuple | np.ndarray) or issparse(X)
        bare = hasattr(X, "__array__") and not hasattr(X, "shape")
        if (plain or bare) and not np.ma.is_masked(X):
            least = self._least_samples if fitting else 1
            X = check_array(X, True, ensure_all_finite=False, ensure_min_samples=least, estimator=self)
        data = as_data(X)
        # scikit-learn sees only an empty stand-in, so it neither copies X nor moves it off a GPU.
        header, names = np.empty((0, data.matrix.source.shape[1])), data.matrix.genes
        named = names is not None and pd.Index(names).is_unique
        stand_in = pd.DataFrame(header, columns=pd.Index(names, dtype=object)) if named else header
        validate_data(self, stand_in, reset=fitting, skip_check_array=True)
        # Names that repeat are no feature names to scikit-learn, but their order matters all the same.
        if fitting:
            self._names = None if names is None else np.asarray(names)
        elif names is not None and self._names is not None and not named and (self._names != names).any():
            raise ValueError("The genes of X differ from those that fit saw, or are in another order.")
        return X, data

    def _labels(self, y: Any, data: Data) -> Any:
        """Labels go by position, as everywhere in scikit-learn, whatever index they have."""
        import pandas as pd

        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, str):
            y = per_sample(y, data)
        if is_a(y, "pandas", "Series"):
            return y.array if isinstance(y.dtype, pd.api.extensions.ExtensionDtype) else y.to_numpy()
        if is_a(y, "torch", "Tensor"):
            y = y.cpu()
        y = from_list(y) if isinstance(y, list | tuple) else to_host(y)
        return column_or_1d(y, warn=True) if len(getattr(y, "shape", ())) == 2 else y

    def _view(self, data: Data, effort: float = 1) -> View:
        return open_view(
            data.matrix, Resources(self.backend, self.n_threads, self.memory_limit, self.devices), effort
        )
