"""`GeneSelector` and `LoadingSelector`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from gpusel.api import select
from gpusel.engine.backends import Resources
from gpusel.engine.sources.base import LocalSource
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.engine.sources.memory import DenseSource
from gpusel.engine.view import open_view
from gpusel.estimators.base import Estimator
from gpusel.files.dataset import Dataset
from gpusel.inputs.matrix import Data, is_a
from gpusel.methods.results import Selection
from gpusel.statistics.preparing import checked_ranges
from gpusel.types import Normalize
from gpusel_kernels.arrays import Array, beside, namespace, on_device
from gpusel_kernels.groups import Groups


class _Selector(SelectorMixin, Estimator):
    selection_: Selection

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "selection_")

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.selection_.indices] = True
        return mask

    def transform(self, X: Any) -> Any:
        """The picked genes in column order, with their values as given: neither normalised nor filled.

        Sparse data stays sparse, and data on a GPU stays there.
        """
        X, data = self._data(X)
        if isinstance(data.matrix.source, LocalSource):  # a lazy array stays lazy
            view = open_view(data.matrix, Resources("auto", self.n_threads, self.memory_limit))
            checked_ranges(view, Groups.single(view.shape[0]), allow_nan=self.missing != "raise")
        return _columns(X, data, self.get_support(indices=True))


def _columns(X: Any, data: Data, columns: Array) -> Any:
    source = data.matrix.source
    if is_a(X, "pandas", "DataFrame"):
        X = X.iloc[:, columns]
        if source.sparse:
            return X.sparse.to_coo().tocsr()
        return X.to_numpy(source.dtype, **({"na_value": np.nan} if source.dtype.kind == "f" else {}))
    if is_a(X, "polars", "DataFrame"):
        return X[:, columns.tolist()].to_numpy()
    if isinstance(X, Dataset) or is_a(X, "anndata", "AnnData"):
        X = X.X
    if isinstance(source, OnDisk) and not isinstance(X, np.ndarray):
        view = open_view(data.matrix, Resources("numpy"))
        return view.sparse(columns) if source.sparse else view.dense(columns)
    if isinstance(source, DenseSource) and not isinstance(X, np.ndarray):
        X = source.block  # a tensor, as an array
    values = getattr(X, "data", None) if source.sparse and hasattr(X, "tocsr") else X
    with beside(values):
        if hasattr(X, "tocsr") and X.format not in ("csr", "csc"):
            X = (X.copy() if on_device(values) else X).tocsr()  # CuPy would sort the caller's matrix
        return X[:, namespace(values).asarray(columns)]


class GeneSelector(_Selector):
    """`select` with labels, as a scikit-learn transformer.

    Parameters
    ----------
    method, k, direction, n_regions, mask, min_samples, normalize, target_sum, missing
    backend, n_threads, memory_limit, devices
        As for `select`.

    Attributes
    ----------
    selection_ : Selection
        The genes in pick order, with their classes and scores.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import gpusel
    >>> from sklearn.pipeline import make_pipeline
    >>> data = gpusel.example("srbct")
    >>> model = make_pipeline(gpusel.GeneSelector("region"), gpusel.RegionNB())
    >>> model.fit(data.X[data.train], data.y[data.train]).score(data.X[~data.train], data.y[~data.train])
    1.0
    """

    def __init__(
        self,
        method: str | None = None,
        k: int | None = None,
        *,
        direction: str = "both",
        n_regions: int = 5,
        mask: Any = None,
        min_samples: int | None = None,
        normalize: Normalize = "auto",
        target_sum: float | None = None,
        missing: str = "raise",
        backend: str = "auto",
        n_threads: int | None = None,
        memory_limit: float | str | None = None,
        devices: Sequence[int] | str | None = None,
    ) -> None:
        self.method, self.k, self.direction, self.n_regions = method, k, direction, n_regions
        self.mask, self.min_samples = mask, min_samples
        self.normalize, self.target_sum, self.missing = normalize, target_sum, missing
        self.backend, self.n_threads = backend, n_threads
        self.memory_limit, self.devices = memory_limit, devices

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Pick the genes. Samples with a missing label are left out."""
        _, data = self._data(X, fitting=True)
        self.selection_ = select(data, self._labels(y, data), **self.get_params(deep=False))
        return self


class LoadingSelector(_Selector):
    """`select` without labels (Park and Kim's `pca_loading`), as a scikit-learn transformer.

    Parameters
    ----------
    k, omega, n_components, mask, min_samples, normalize, target_sum, missing
    backend, n_threads, memory_limit, devices
        As for `select`. Without `k`, the method chooses the number of genes.

    Attributes
    ----------
    selection_ : Selection
        The genes in order of importance.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import gpusel
    >>> gpusel.LoadingSelector(k=50).fit_transform(gpusel.example("srbct").X).shape
    (83, 50)
    """

    _least_samples = 3

    def __init__(
        self,
        k: int | None = None,
        *,
        omega: float | None = None,
        n_components: int | str | None = None,
        mask: Any = None,
        min_samples: int | None = None,
        normalize: Normalize = "auto",
        target_sum: float | None = None,
        missing: str = "raise",
        backend: str = "auto",
        n_threads: int | None = None,
        memory_limit: float | str | None = None,
        devices: Sequence[int] | str | None = None,
    ) -> None:
        self.k, self.omega, self.n_components = k, omega, n_components
        self.mask, self.min_samples = mask, min_samples
        self.normalize, self.target_sum, self.missing = normalize, target_sum, missing
        self.backend, self.n_threads = backend, n_threads
        self.memory_limit, self.devices = memory_limit, devices

    def fit(self, X: Any, y: Any = None) -> Self:
        """Pick the genes. `y` is ignored."""
        self.selection_ = select(self._data(X, fitting=True)[1], **self.get_params(deep=False))
        return self
