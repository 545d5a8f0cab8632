"""`GeneSelector` and `LoadingSelector`."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, fields
from functools import reduce
from typing import Any, Literal, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from gpusel.checks import is_anndata, one_of
from gpusel.engine.backends import Resources
from gpusel.engine.sources.base import LocalSource
from gpusel.errors import InputError
from gpusel.estimators.base import Estimator, by_position
from gpusel.estimators.columns import as_given, as_prepared
from gpusel.inputs.design import Design
from gpusel.inputs.matrix import Data
from gpusel.methods.call import Call
from gpusel.methods.registry import registry, resolved
from gpusel.methods.scores import Scores
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import checked_ranges
from gpusel.statistics.study import view_of
from gpusel.types import (
    Components,
    Direction,
    Floats,
    GeneCount,
    GeneList,
    GeneMask,
    Mask,
    PerSample,
)
from gpusel_kernels.groups import Groups


@dataclass(eq=False, repr=False, kw_only=True)
class _Selector(SelectorMixin, Estimator):
    batch: PerSample = None
    include: GeneList = None
    exclude: GeneList = None
    max_share: float | None = None
    mask: GeneMask = None
    min_samples: int | None = None
    output: Literal["raw", "prepared"] = "raw"
    log_base: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"][: 1 + (self.output == "raw")]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "selection_")

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.selection_.indices] = True
        return mask

    def _pick(self, X: Any, data: Data, y: Any, method: str | None, **terms: Any) -> Scores:
        """Run `select` with the estimator's parameters. `terms` are the per-sample ones."""
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        options |= {name: by_position(value) for name, value in terms.items()}
        one_of("output", options.pop("output"), ("raw", "prepared"))
        if options.pop("method") is not None:
            one_of("method", method, registry())
        call = Call.of(X if is_anndata(X) else data, y, method, **options)
        prepared = call.prepared()
        scores = call.scores(prepared)
        self.selection_ = scores.picked()
        self._fills, self._missing = prepared.means()[np.sort(self.selection_.indices)], prepared.how.missing
        return scores

    def transform(self, X: Any) -> Any:
        """The picked genes in column order, with the values that `output` asks for.

        Sparse data stays sparse, and data on a GPU stays there.
        """
        X, data = self._data(X)
        raw = one_of("output", self.output, ("raw", "prepared")) == "raw"
        if raw and not isinstance(data.matrix.source, LocalSource):  # A lazy array stays lazy.
            return as_given(X, data, self.get_support(indices=True))
        view = view_of(data, Resources("auto", self.n_threads, self.memory_limit))
        checked_ranges(view, Groups.single(view.shape[0]), allow_nan=self._missing != "raise")
        given = as_given(X, data, self.get_support(indices=True))
        return given if raw else as_prepared(given, view, self.selection_.settings["target_sum"], self._fills)


@dataclass(eq=False, repr=False)
class GeneSelector(_Selector):
    """`select` with labels, as a scikit-learn transformer.

    Parameters
    ----------
    method : str, optional
        Any method of `select` that uses labels, with the same default.
    k : int or "all", optional
        How many genes to keep. By default 10 for each class. Filters may leave fewer.
    direction : {"both", "up", "down"}, default "both"
        Whether to prefer genes that are higher, or lower, in their class.
    batch, covariates : column names, optional
        Columns of `obs`, or of a data frame, to adjust for. Pass per-sample values to `fit`, so that
        cross-validation splits them with X.
    reference : label or list of labels, optional
        The class that the others are compared with, in place of the rest.
    max_fdr, min_log2_fold_change, min_detected : float, optional
        What a gene must show in a class to be picked for it.
    include, exclude, max_share, mask, min_samples
        Genes that must be picked, and genes that may not be, as for `select`.
    n_regions : int, default 5
        Into how many equal regions the region scores cut a gene's range.
    normalize : {"auto", "log", None}, default "auto"
        "auto" picks on log-normalised values if X holds counts or the like.
    output : {"raw", "prepared"}, default "raw"
        What `transform` gives. "raw" is the values of X. "prepared" is the values that were scored: normalised
        by each sample's total over all genes, and filled. Choose it when a classifier follows and X holds
        counts, as the next step sees too few genes to correct for sequencing depth.
    target_sum, missing, log_base, backend, n_threads, memory_limit, devices
        As for `prepare`.

    Attributes
    ----------
    selection_ : Selection
        The genes in pick order, with their classes and scores.
    scores_ : ndarray of shape (n_features_in_,)
        Each gene's best score in any class's list. The lists take turns, so the picks are not its top k.
    pvalues_ : ndarray of shape (n_features_in_,)
        Each gene's least p-value in any class, times the number of comparisons, and at most 1.
    n_features_in_, feature_names_in_

    See Also
    --------
    select : The same picks, as a function.
    evaluate : Cross-validate methods and numbers of genes in shared passes.
    LoadingSelector : Pick genes without labels.

    Notes
    -----
    Labels go by position, as everywhere in scikit-learn, and not by their index as in `select`. `transform`
    gives the genes in column order. `selection_` has them in pick order.

    References
    ----------
    .. [1] Hong and Cho (2008), J. KIISE: Systems and Theory 35(8), 372-377.
    .. [2] Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3(1).

    Examples
    --------
    >>> import gpusel
    >>> from sklearn.pipeline import make_pipeline
    >>> data = gpusel.example("srbct")
    >>> model = make_pipeline(gpusel.GeneSelector("region"), gpusel.RegionNB())
    >>> model.fit(data.X[data.train], data.y[data.train]).score(data.X[~data.train], data.y[~data.train])
    1.0
    """

    method: str | None = None
    k: GeneCount = None
    _: KW_ONLY
    direction: Direction = "both"
    covariates: PerSample = None
    reference: Any = None
    max_fdr: float | None = None
    min_log2_fold_change: float | None = None
    min_detected: float | None = None
    n_regions: int = 5

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any = None, *, batch: Any = None, covariates: Any = None) -> Self:
        """Pick the genes. Samples with a missing label are left out.

        `batch` and `covariates` have a value, or a row, for each sample. In a `Pipeline`, pass them to its
        `fit` as `geneselector__batch` and `geneselector__covariates`.
        """
        batch = self.batch if batch is None else batch
        covariates = self.covariates if covariates is None else covariates
        _, data = self._data(
            X, fitting=True, also=[*(v for v in (y, batch) if isinstance(v, str)), covariates]
        )
        keeps_design = y is None and isinstance(X, Prepared) and X.classes is not None
        labels = None if keeps_design else self._labels(X, y, data)
        scores = self._pick(X, data, labels, self.method, batch=batch, covariates=covariates)
        lists = [scores[self.selection_.method]]
        with suppress(InputError):  # Some methods have no negative lists.
            lists.append(scores.negative(self.selection_.method))
        lists = {"both": lists, "up": lists[:1], "down": lists[-1:]}[self.direction]
        self.scores_ = reduce(np.maximum, [table.max(axis=0) for table in lists])
        return self

    @property
    def pvalues_(self) -> Floats:
        """They are worked out on first use, from statistics that `fit` kept."""
        check_is_fitted(self)
        assert self.selection_._tested is not None
        evidence = self.selection_._tested.evidence
        table, reference = evidence.tables()["p_value"], evidence.stats.contrast.reference
        if reference is not None:
            table = np.delete(table, reference, axis=0)
        comparisons = 1 if len(table) == 2 and reference is None else len(table)
        return np.minimum(np.fmin.reduce(table, axis=0) * comparisons, 1)


@dataclass(eq=False, repr=False)
class LoadingSelector(_Selector):
    """`select` without labels, as a scikit-learn transformer.

    Parameters
    ----------
    k : int or "all", optional
        How many genes to keep. Without it, the method chooses.
    method : str, optional
        Any method of `select` that takes no labels. By default Park and Kim's "pca_loading".
    omega, n_components
        The options of "pca_loading", as for `select`.
    batch : column name, optional
        For the methods that work within batches. Pass per-sample values to `fit`.
    include, exclude, max_share, mask, min_samples, normalize, output
        As for `GeneSelector`.
    target_sum, missing, log_base, backend, n_threads, memory_limit, devices
        As for `prepare`.

    Attributes
    ----------
    selection_ : Selection
        The genes in order of importance.
    scores_ : ndarray of shape (n_features_in_,)
        Every gene's importance.
    n_features_in_, feature_names_in_

    See Also
    --------
    select : The same picks, as a function.
    GeneSelector : Pick genes by their labels.

    Notes
    -----
    Where `omega` chooses k, each fold of a cross-validation may keep another number of genes.

    References
    ----------
    .. [1] Park and Kim (2014), J. Korean Institute of Industrial Engineers 40(3), 275-282.

    Examples
    --------
    >>> import gpusel
    >>> gpusel.LoadingSelector(k=50).fit_transform(gpusel.example("srbct").X).shape
    (83, 50)
    """

    _least_samples = 3

    k: GeneCount = None
    _: KW_ONLY
    method: str | None = None
    omega: float | None = None
    n_components: Components = None

    def fit(self, X: Any, y: Any = None, *, batch: Any = None) -> Self:
        """Pick the genes. `y` is ignored, and so are the labels that X brings."""
        batch = self.batch if batch is None else batch
        _, data = self._data(X, fitting=True, also=[batch] if isinstance(batch, str) else [])
        method = self.method or resolved(None, Design(Groups.single(data.matrix.source.shape[0])), {})[0].name
        self.scores_ = np.array(self._pick(X, data, None, method, batch=batch)[method])
        return self
