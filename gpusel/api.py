"""`select` and `score`."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpusel.checks import one_of, whole_number
from gpusel.engine.prepare import Preparation, prepare
from gpusel.engine.statistics import collect
from gpusel.engine.view import open_view
from gpusel.inputs.labels import as_labels, as_mask
from gpusel.inputs.matrix import as_data
from gpusel.results import Scores, Selection, gene_count
from gpusel.supervised.formulas import DEFAULT_METHOD, METHODS
from gpusel.supervised.scores import DIRECTIONS, ClassScores, method_names, needs


def select(
    X: Any,
    y: Any = None,
    *,
    method: str | None = None,
    k: int | None = None,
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
        out. A Series is matched to X by its index.
    method : str, default "balanced_region"
        One of "balanced_region", "region", "pearson", "spearman", "euclidean", "cosine", "information_gain",
        "mutual_information", "signal_to_noise", "wilcoxon", "t-test" and "cosg".
    k : int, optional
        How many genes. By default 10 for each class.
    direction : {"both", "up", "down"}
        Whether to prefer genes that are higher, or lower, in their class than in the rest.
    n_regions : int, default 5
        Into how many equal regions the region scores cut a gene's range, from 2 to 64.
    mask : array of bool of shape (n_genes,), optional
        The genes that may be picked.
    min_samples : int, optional
        Pick only genes that are non-zero in at least this many samples.
    normalize : {None, "log", "auto"}
        "log" scores `log1p(x * target_sum / total)`. "auto" does so if X holds raw counts.
    target_sum : float, optional
        By default the median of the samples' non-zero totals.
    missing : {"raise", "mean", "drop"}
        Whether NaN is an error, is filled with the gene's mean, or leaves the gene out.
    layer, use_raw, gene_symbols
        For an AnnData: a layer or `.raw` in place of `.X`, and a column of `var` to take the names from.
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
    """
    method = one_of("method", DEFAULT_METHOD if method is None else method, METHODS)
    one_of("direction", direction, DIRECTIONS)
    data = as_data(X, y, layer, use_raw, gene_symbols)
    gene_count(k, 1, as_mask(mask, data))
    scores = score(
        data, y, methods=method, n_regions=n_regions, mask=mask, min_samples=min_samples,
        normalize=normalize, target_sum=target_sum, missing=missing,
        backend=backend, n_threads=n_threads, memory_limit=memory_limit, devices=devices,
    )  # fmt: skip
    return scores.select(method, k, direction)


def score(
    X: Any,
    y: Any = None,
    *,
    methods: str | Iterable[str] | None = None,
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
    methods : str or sequence of str, default "balanced_region"
        Names as for `select`, or "all" for the first nine of them.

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
    names = method_names(DEFAULT_METHOD if methods is None else methods)
    n_regions = whole_number("n_regions", n_regions, 2, 64)
    least = 0 if min_samples is None else whole_number("min_samples", min_samples, 0)
    how = Preparation(normalize, target_sum, missing)
    data = as_data(X, y, layer, use_raw, gene_symbols)
    labels, allowed, need = as_labels(y, data), as_mask(mask, data), needs(names, least)
    view = open_view(data.matrix, backend, n_threads, memory_limit, devices, need.effort + how.effort)
    prepared = prepare(view, labels.groups, how)
    stats = collect(prepared, need, n_regions)
    return ClassScores(prepared, stats, labels.classes, names, allowed, least, {"n_regions": n_regions})
