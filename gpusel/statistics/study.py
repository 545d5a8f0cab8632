"""From the arguments of a public function to `Prepared`, in two steps: check them all, then read X."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypedDict, TypeVar, Unpack

import numpy as np

from gpusel.checks import is_anndata, is_frame, unexpected_keywords
from gpusel.engine.backends import BackendName, Devices, Resources
from gpusel.engine.view import View, open_view
from gpusel.errors import InputError, Name, X, Y
from gpusel.files.dataset import Dataset
from gpusel.inputs.design import Design, named_columns
from gpusel.inputs.labels import as_labels
from gpusel.inputs.matrix import Data, as_data
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import Preparation, fit_values
from gpusel.statistics.scale import looks_like_counts
from gpusel.types import MatrixLike, Missing, Normalize, PerSample
from gpusel_kernels.groups import Groups

Group = TypeVar("Group")

_MANY_CALLS = 10
"""The effort that `prepare` expects, as several calls are likely to follow."""
_NORMALIZING_EFFORT = 2
"""The time that normalising adds, in runs of `balanced_region`."""


class SourceOptions(TypedDict, total=False):
    """The keywords that say which matrix of X to read, and what to compute with."""

    layer: str | None
    use_raw: bool
    gene_symbols: str | None
    backend: BackendName
    n_threads: int | None
    memory_limit: float | str | None
    devices: Devices


class DataOptions(SourceOptions, total=False):
    """The keywords of `prepare` that every function also takes. Its docstring describes them."""

    normalize: Normalize
    target_sum: float | None
    missing: Missing
    log_base: float | None


@dataclass(frozen=True)
class _Matrix:
    """Which matrix of an AnnData is meant, and which names."""

    layer: str | None = None
    use_raw: bool = False
    gene_symbols: str | None = None


def grouped(kind: type[Group], options: Mapping[str, object]) -> Group:
    """The options that are fields of a dataclass, as one."""
    return kind(**{name: options[name] for name in kind.__annotations__ if name in options})


def brings_labels(X: Any) -> bool:
    """Whether X can stand for y as well."""
    return (X.y if isinstance(X, Dataset) else X.classes if isinstance(X, Prepared) else None) is not None


def view_of(data: Data, resources: Resources, effort: float = 1) -> View:
    """The values as they were given. Data that is not prepared gets a backend that suits a job of this effort."""
    return data.raw if isinstance(data, Prepared) else open_view(data.matrix, resources, effort)


@dataclass(frozen=True)
class Study:
    """A call's data and design. All arguments have been checked, and X has not been read yet."""

    data: Data
    design: Design
    how: Preparation
    resources: Resources
    reopen: Callable[[], Data]
    """Wraps the caller's X afresh."""

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        options: DataOptions,
        *,
        labelled: bool = True,
        batched: bool = False,
        batch: Any = None,
        covariates: Any = None,
        reference: Any = None,
        also: Sequence[Any] = (),
    ) -> "Study":
        """`also` has further per-sample arguments, which may name columns of a frame.

        Unless `labelled`, the labels that X brings are ignored, and so are its batches unless `batched`.
        """
        unexpected_keywords(options, DataOptions.__annotations__)
        how, resources = grouped(Preparation, options), grouped(Resources, options)
        which = grouped(_Matrix, options)
        if is_anndata(X) and "log1p" in X.uns and how.log_base is None:
            how = replace(how, log_base=float(X.uns["log1p"].get("base") or np.e))
        elif isinstance(X, Dataset) and how.log_base is None:
            how = replace(how, log_base=X.log_base)
        named = [name for name in (batch, *also) if isinstance(name, str)]
        if is_frame(X):
            named += [name for name in named_columns(covariates) if name in X.columns]
        reopen = partial(as_data, X, y, which.layer, which.use_raw, which.gene_symbols, named)
        data = reopen()
        if isinstance(X, Prepared):
            _require_same(X, how, resources, which)
            X.require_unchanged()
        elif y is None and labelled and isinstance(X, Dataset):
            y = X.y
        if y is not None:
            labels = as_labels(y, data)
            design = Design(labels.groups, labels.classes)
        elif isinstance(X, Prepared) and labelled:
            design = X.design
        else:
            design = Design(Groups.single(data.matrix.source.shape[0]))
        if isinstance(X, Prepared) and design is not X.design:
            # The terms that `prepare` got also hold for other labels, or for none.
            batch = X.terms[0] if batch is None and (labelled or batched) else batch
            covariates = X.terms[1] if covariates is None and labelled else covariates
        for name, value in ("covariates", covariates), ("reference", reference):
            if value is not None and design.classes is None:
                raise InputError(Name(name), " compares classes, so it needs labels: pass ", Y, ".")
        return cls(data, design.with_terms(data, batch, covariates, reference), how, resources, reopen)

    def opened(self, effort: float = 1) -> View:
        return view_of(self.data, self.resources, effort)

    def prepared(self, effort: float = 1) -> Prepared:
        """Choose a backend for a job that takes `effort` times as long as `balanced_region`, and read X."""
        data, how = self.data, self.how
        if isinstance(data, Prepared):
            return data.redesigned(self.design)
        source = data.matrix.source
        counts = how.normalize == "log" or (
            how.normalize and source.home is None and looks_like_counts(source.peek())
        )
        raw = self.opened(effort + _NORMALIZING_EFFORT * bool(counts))
        values = fit_values(raw, self.design.groups, how, batches=self.design.batches)
        return Prepared(
            data.matrix, data.annotations, data.index, design=self.design, how=how, raw=raw, values=values
        )


def _require_same(prepared: Prepared, *groups: Any) -> None:
    """Options that `prepare` has settled may be repeated, but not changed."""
    backend = prepared.backend
    settled = vars(prepared.how) | {"backend": backend.name, "n_threads": backend.threads}
    for group in groups:
        for field in fields(group):
            if (value := getattr(group, field.name)) not in (field.default, settled.get(field.name)):
                advice = f" cannot become {value!r}. Pass it to prepare."
                raise InputError(X, " is already prepared, so ", Name(field.name), advice)


@dataclass(frozen=True)
class _Unchanged:
    reopen: Callable[[], Data]
    quick: bool
    expected: Hashable = None

    def fingerprint(self) -> Hashable:
        matrix = self.reopen().matrix
        names = None if matrix.genes is None else tuple(map(str, matrix.genes.tolist()))
        return matrix.source.fingerprint(quick=self.quick), names

    def __call__(self) -> None:
        if self.fingerprint() != self.expected:
            raise InputError(X, " has changed since it was prepared. Call gpusel.prepare on it again.")


def prepare(
    X: MatrixLike,
    y: PerSample = None,
    *,
    batch: PerSample = None,
    covariates: PerSample = None,
    **options: Unpack[DataOptions],
) -> Prepared:
    """Check, normalise and, for a GPU, upload a matrix once, for any number of calls.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes)
        A NumPy, SciPy, CuPy or Dask array, a GPU tensor, a pandas or polars frame, an AnnData, or what
        `gpusel.read` returns. It is never changed.
    y : sequence of shape (n_samples,) or str, optional
        Class labels, or the name of a column of `obs` or of the frame. Samples with a missing label are left
        out. A Series is matched to X by its index. A labelled `Dataset` brings its own.
    batch : sequence of shape (n_samples,) or str, optional
        Each sample's batch, donor or pair. Classes are then compared within batches.
    covariates : list of str, frame, or array of shape (n_samples, n_covariates), optional
        Numbers or categories to adjust for, such as age and sex, in the methods that fit a linear model.
    normalize : {"auto", "log", None}, default "auto"
        "log" scores `log1p(x * target_sum / total)`. "auto" does so if X holds unlogged abundances, such as
        counts or TPM, and leaves all else alone. None scores the values as they are.
    target_sum : float, optional
        By default the median of the samples' non-zero totals.
    missing : {"raise", "mean", "drop"}, default "raise"
        Whether NaN is an error, is filled with the gene's mean, or leaves the gene out.
    log_base : float, optional
        If X already holds logarithms, their base, or 0 if it does not. It sets only the fold changes.
        By default it is taken from `uns["log1p"]`, or else is e for single cells and 2 for other data.
    layer, use_raw, gene_symbols
        For an AnnData: a layer or `.raw` in place of `.X`, and a column of `var` to take the names from.
    backend : {"auto", "cuda", "cpu", "numpy"}, default "auto"
    n_threads : int, optional
        By default, every core.
    memory_limit : int or str, optional
        A bound on the working memory, such as "2GB". By default it follows what is free.
    devices : sequence of int or "all", optional
        The GPUs over which to spread data that is on the host or on disk.

    Returns
    -------
    Prepared

    See Also
    --------
    select, score, evaluate, pairwise, train : Each takes the result in place of X and y.

    Notes
    -----
    X is not copied, except to a GPU. Each use compares a checksum of X with the one taken here, and raises
    `ValueError` if X has changed. The labels, batches and covariates are copied.

    Examples
    --------
    >>> import gpusel
    >>> data = gpusel.prepare(gpusel.example("srbct"), backend="numpy")
    >>> data
    Prepared(83 samples x 2,308 genes, 4 classes, values as given, on numpy)
    >>> len(gpusel.select(data, k=50))
    50
    """
    study = Study.of(X, y, options, batch=batch, covariates=covariates)
    prepared = study.prepared(effort=_MANY_CALLS)
    terms = deepcopy((batch, covariates))
    if isinstance(X, Prepared):
        kept = (old if new is None else new for new, old in zip(terms, X.terms, strict=True))
        return replace(prepared, terms=(next(kept), next(kept)))
    if is_anndata(X):
        prepared = replace(prepared, anndata=(X, options.get("layer"), options.get("use_raw", False)))
    copied = prepared.backend.xp is not np and study.data.matrix.source.home is None
    check = _Unchanged(study.reopen, quick=copied)
    return replace(prepared, terms=terms, require_unchanged=replace(check, expected=check.fingerprint()))
