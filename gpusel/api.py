"""`select` and `score`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gpusel.checks import checked_min_samples, checked_regions, one_of
from gpusel.engine.backends import Resources
from gpusel.engine.view import open_view
from gpusel.files.dataset import Dataset
from gpusel.inputs.labels import as_labels, as_mask
from gpusel.inputs.matrix import Data, as_data, is_a
from gpusel.methods.markers.formulas import DEFAULT_METHOD, METHODS
from gpusel.methods.markers.scores import DIRECTIONS, ClassScores, method_names, needs
from gpusel.methods.pca.algebra import effort
from gpusel.methods.pca.scores import METHOD, LoadingScores, Size, check_components, check_direction
from gpusel.results import Scores, Selection, gene_count
from gpusel.statistics.by_class import collect
from gpusel.statistics.preparing import Preparation, prepare
from gpusel_kernels.groups import Groups

_SEARCH_DECOMPOSITIONS = 5
"""Roughly how much longer choosing k takes than the importances alone."""


def select(
    X: Any,
    y: Any = None,
    *,
    method: str | None = None,
    k: int | None = None,
    omega: float | None = None,
    n_components: int | str | None = None,
    direction: str = "both",
    n_regions: int = 5,
    mask: Any = None,
    min_samples: int | None = None,
    normalize: str | None = None,
    target_sum: float | None = None,
    missing: str = "raise",
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    key_added: str | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
    memory_limit: float | str | None = None,
    devices: Sequence[int] | str | None = None,
) -> Selection:
    """Pick the most informative genes.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes)
        A NumPy, SciPy, CuPy or Dask array, a GPU tensor, a pandas or polars frame, an AnnData, or what
        `gpusel.read` returns. It is never changed.
    y : sequence of shape (n_samples,) or str, optional
        Class labels, or the name of a column of `obs` or of the frame. Samples with a missing label are left
        out. A Series is matched to X by its index. A labelled `Dataset` brings its own.
    method : str, optional
        Without labels, "pca_loading". With them, by default the first of
        "balanced_region", "region", "pearson", "spearman", "euclidean", "cosine", "information_gain",
        "mutual_information", "signal_to_noise", "wilcoxon", "t-test" and "cosg".
    k : int, optional
        How many genes. By default 10 for each class. Without labels `omega` chooses it, except that single
        cells (data of which more than three quarters is zeros) get 2,000.
    omega : float, default 0.5
        Without labels, and in place of `k`: the weight, from 0 to 1, of the variation that is kept against
        the number of genes. Higher keeps more.
    n_components : int or "all", optional
        Without labels: how many leading components count. By default all, or 50 for single cells.
    direction : {"both", "up", "down"}
        Whether to prefer genes that are higher, or lower, in their class than in the rest.
    n_regions : int, default 5
        Into how many equal regions the region scores cut a gene's range, from 2 to 64.
    mask : array of bool of shape (n_genes,), optional
        The genes that may be picked.
    min_samples : int, optional
        Pick only genes that are non-zero in at least this many samples. By default 0, or 1% of the samples
        for single cells without labels.
    normalize : {None, "log", "auto"}
        "log" scores `log1p(x * target_sum / total)`. "auto" does so if X holds raw counts.
    target_sum : float, optional
        By default the median of the samples' non-zero totals.
    missing : {"raise", "mean", "drop"}
        Whether NaN is an error, is filled with the gene's mean, or leaves the gene out.
    layer, use_raw, gene_symbols
        For an AnnData: a layer or `.raw` in place of `.X`, and a column of `var` to take the names from.
    key_added : str, optional
        For an AnnData: mark the picked genes in `var[key_added]` and, without labels, write every gene's
        importance to `var[key_added + "_importance"]`. By default nothing is written.
    backend : {"auto", "cuda", "cpu", "numpy"}
    n_threads : int, optional
        By default, every core.
    memory_limit : int or str, optional
        A bound on the working memory, such as "2GB". By default it follows what is free.
    devices : sequence of int or "all", optional
        The GPUs over which to spread data that is on the host or on disk.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import gpusel
    >>> X = [[9, 0, 5], [8, 1, 5], [1, 6, 5], [0, 4, 5]]
    >>> gpusel.select(X, ["a", "a", "b", "b"], k=2).indices
    array([0, 1])
    >>> gpusel.select(gpusel.example("srbct"), omega=0.3).settings["omega"]
    0.3
    """
    if method is not None:
        one_of("method", method, [*METHODS, METHOD])
    y = _own_labels(X, y, method, omega, n_components)
    (method,) = _methods(method, y, omega=omega, n_components=n_components)
    one_of("direction", direction, DIRECTIONS)
    data = as_data(X, y, layer, use_raw, gene_symbols)
    gene_count(k, 1, as_mask(mask, data))
    if key_added is not None:
        _check_key(X, key_added, use_raw)
    if y is None:
        check_direction(direction)
        size, how = Size(k, omega), Preparation(normalize, target_sum, missing)
        resources = backend, n_threads, memory_limit, devices
        scores = _loadings(data, mask, min_samples, n_components, how, resources, size)
        picked = scores.select(k=k, omega=omega)
    else:
        picked = score(
            data, y, methods=method, n_regions=n_regions, mask=mask, min_samples=min_samples,
            normalize=normalize, target_sum=target_sum, missing=missing,
            backend=backend, n_threads=n_threads, memory_limit=memory_limit, devices=devices,
        ).select(method, k, direction)  # fmt: skip
    if key_added is not None:
        X.var[key_added] = np.isin(np.arange(X.n_vars), picked.indices)
        if picked.importances is not None:
            X.var[f"{key_added}_importance"] = picked.importances
    return picked


def score(
    X: Any,
    y: Any = None,
    *,
    methods: str | Iterable[str] | None = None,
    n_components: int | str | None = None,
    n_regions: int = 5,
    mask: Any = None,
    min_samples: int | None = None,
    normalize: str | None = None,
    target_sum: float | None = None,
    missing: str = "raise",
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
    memory_limit: float | str | None = None,
    devices: Sequence[int] | str | None = None,
) -> Scores:
    """Score every gene, by one method or by several that share their passes over X.

    Parameters
    ----------
    methods : str or sequence of str, optional
        Names as for `select`, with the same default, or "all" for the first nine that take labels.

    The other parameters are those of `select`.

    Returns
    -------
    Scores

    Examples
    --------
    >>> import gpusel
    >>> scores = gpusel.score([[9, 0], [8, 1], [1, 6], [0, 4]], ["a", "a", "b", "b"], methods="all")
    >>> scores["pearson"].round(2)
    array([[ 0.99, -0.94],
           [-0.99,  0.94]])
    >>> scores.select("pearson", k=1).indices
    array([0])
    """
    methods = list(methods) if isinstance(methods, Iterator) else methods
    y = _own_labels(X, y, methods, n_components)
    names = _methods(methods, y, n_components=n_components)
    n_regions = checked_regions(n_regions)
    least = checked_min_samples(min_samples)
    how = Preparation(normalize, target_sum, missing)
    data = as_data(X, y, layer, use_raw, gene_symbols)
    if y is None:
        resources = backend, n_threads, memory_limit, devices
        return _loadings(data, mask, min_samples, n_components, how, resources)
    labels, allowed, need = as_labels(y, data), as_mask(mask, data), needs(names, least)
    view = open_view(
        data.matrix, Resources(backend, n_threads, memory_limit, devices), need.effort + how.effort
    )
    prepared = prepare(view, labels.groups, how)
    stats = collect(prepared, need, n_regions)
    return ClassScores(prepared, stats, labels.classes, names, allowed, least, {"n_regions": n_regions})


def _own_labels(X: Any, y: Any, methods: Any, *unsupervised: Any) -> Any:
    """A labelled `Dataset` supplies y, unless the call asks for `pca_loading` by name or by an option."""
    if y is not None or not isinstance(X, Dataset) or any(option is not None for option in unsupervised):
        return y
    return None if methods is not None and METHOD in method_names(methods, also=[METHOD]) else X.y


def _methods(methods: str | Iterable[str] | None, y: Any, **unsupervised: Any) -> list[str]:
    """The names, checked to agree with the labels and with the options that only `pca_loading` has."""
    if methods is None:
        methods = METHOD if y is None else DEFAULT_METHOD
    names = method_names(methods, also=[METHOD])
    if y is None:
        if others := [name for name in names if name != METHOD]:
            raise ValueError(
                f"Method {others[0]!r} needs labels. Pass y, or use {METHOD!r}, which takes none."
            )
        return names
    if METHOD in names:
        raise ValueError(f"{METHOD} takes no labels. Leave out y, or name a method that uses them.")
    for name, value in unsupervised.items():
        if value is not None:
            raise ValueError(
                f"{name} is an option of {METHOD}, which takes no labels. Leave out y or {name}."
            )
    return names


def _loadings(
    data: Data,
    mask: Any,
    min_samples: int | None,
    n_components: int | str | None,
    how: Preparation,
    resources: tuple[str, int | None, float | str | None, Sequence[int] | str | None],
    size: Size | None = None,
) -> LoadingScores:
    check_components(n_components)
    least = None if min_samples is None else checked_min_samples(min_samples)
    allowed, source = as_mask(mask, data), data.matrix.source
    if source.shape[0] < 3:
        raise ValueError(f"{METHOD} needs at least 3 samples (rows), and X has {source.shape[0]}.")
    work = effort(source, _SEARCH_DECOMPOSITIONS if size is not None and size.k is None else 1)
    view = open_view(data.matrix, Resources(*resources), work + how.effort)
    return LoadingScores(
        prepare(view, Groups.single(source.shape[0]), how), allowed, least, n_components, size
    )


def _check_key(X: Any, key: str, use_raw: bool) -> None:
    if not is_a(X, "anndata", "AnnData"):
        raise TypeError(f"key_added writes to var, so it needs an AnnData, not a {type(X).__name__}.")
    if not isinstance(key, str):
        raise TypeError(f"key_added must be the name of a column, not {key!r}.")
    if use_raw and not X.raw.var_names.equals(X.var_names):
        raise ValueError(
            "key_added writes to var, whose genes are not those of .raw. Use adata.raw.to_adata()."
        )
