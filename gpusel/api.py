"""`select` and `score`."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

from gpusel.checks import is_anndata, one_of
from gpusel.methods.call import Call
from gpusel.methods.registry import registry
from gpusel.methods.scores import Scores
from gpusel.methods.selection import Selection
from gpusel.statistics.study import DataOptions
from gpusel.types import Components, Direction, GeneCount, GeneList, GeneMask, MatrixLike, PerSample


def select(
    X: MatrixLike,
    y: PerSample = None,
    *,
    method: str | None = None,
    k: GeneCount = None,
    direction: Direction = "both",
    batch: PerSample = None,
    covariates: PerSample = None,
    reference: Any = None,
    max_fdr: float | None = None,
    min_log2_fold_change: float | None = None,
    min_detected: float | None = None,
    include: GeneList = None,
    exclude: GeneList = None,
    max_share: float | None = None,
    mask: GeneMask = None,
    min_samples: int | None = None,
    n_regions: int = 5,
    omega: float | None = None,
    n_components: Components = None,
    key_added: str | None = None,
    **options: Unpack[DataOptions],
) -> Selection:
    """Pick the most informative genes.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes), or Prepared
        A NumPy, SciPy, CuPy or Dask array, a GPU tensor, a pandas or polars frame, an AnnData, or what
        `gpusel.read` or `gpusel.prepare` returns. It is never changed.
    y : sequence of shape (n_samples,) or str, optional
        Class labels, or the name of a column of `obs` or of the frame. Samples with a missing label are left
        out. A Series is matched to X by its index. A labelled `Dataset` or `Prepared` brings its own.
    method : str, optional
        With labels, by default "moderated_t" under 500 samples and "balanced_region" from there on. The others
        are "panel", Hong and Cho's "region", "pearson", "spearman", "euclidean", "cosine", "information_gain",
        "mutual_information" and "signal_to_noise", and "wilcoxon", "t-test" and "cosg". Without labels, by
        default Park and Kim's "pca_loading", or a flavour of `highly_variable_genes`.
    k : int or "all", optional
        How many genes. By default 10 for each class. Without labels `omega` chooses it, except that single
        cells get 2,000. Those are data of which over three quarters is zeros or, from 1,000 samples on, a third.
    direction : {"both", "up", "down"}, default "both"
        Whether to prefer genes that are higher, or lower, in their class than in the rest.
    batch : sequence of shape (n_samples,) or str, optional
        Each sample's batch, donor or pair. Classes are then compared within batches.
    covariates : list of str, frame, or array of shape (n_samples, n_covariates), optional
        Numbers or categories that "moderated_t" adjusts for, such as age and sex.
    reference : label or list of labels, optional
        The class that each other one is compared with, in place of the rest. Several are pooled.
    max_fdr, min_log2_fold_change, min_detected : float, optional
        What a gene must show in a class to be picked for it, so there may be fewer than k. The fold change
        counts in either direction, and the share detected is that of the side on which the gene is higher.
    include : list of genes, Selection or path, optional
        Names, symbols or positions that come first and count toward k. The rest complement them.
    exclude : list of genes or patterns, or path, optional
        Genes that may not be picked, such as `["MT-*", "RP[LS]*"]`, in any letter case.
    max_share : float, optional
        Pick no gene that holds more than this share of all counts.
    mask : array of bool of shape (n_genes,), optional
        The genes that may be picked.
    min_samples : int, optional
        Pick only genes that are non-zero in at least this many samples. By default 0, or 1% of the samples
        for "pca_loading" on single cells.
    n_regions : int, default 5
        Into how many equal regions the region scores cut a gene's range, from 2 to 64.
    omega : float, default 0.5
        For "pca_loading", in place of `k`: the weight, from 0 to 1, of the variation that is kept against
        the number of genes. Higher keeps more.
    n_components : int or "all", optional
        For "pca_loading": how many leading components count. By default all, or 50 for single cells.
    key_added : str, optional
        For an AnnData: mark the picked genes in `var[key_added]` and, without labels, write every gene's
        importance to `var[key_added + "_importance"]`. By default nothing is written.
    **options
        `normalize` (by default "auto"), `target_sum`, `missing`, `log_base`, `layer`, `use_raw`, `gene_symbols`,
        `backend`, `n_threads`, `memory_limit` and `devices`, as for `prepare`.

    Returns
    -------
    Selection
        Its `to_frame` has each gene's class, score, means, fold change, p-value and FDR.

    See Also
    --------
    score : Every gene's score, by one method or several.
    evaluate : How well the picked genes classify held-out samples.
    prepare : Check, normalise and upload once, for several calls.

    Notes
    -----
    The genes for a smaller k are a prefix of those for a larger. P-values come from the method's own test, or
    else from "moderated_t" on the same design, and the FDR is over all genes that vary, class by class.

    References
    ----------
    .. [1] Hong and Cho (2008), "Rank-based Multiclass Gene Selection for Cancer Classification with Naive Bayes
       Classifiers based on Gene Expression Profiles", J. KIISE: Systems and Theory 35(8), 372-377.
    .. [2] Park and Kim (2014), "Unsupervised Feature Selection Method Based on Principal Component Loading
       Vectors", J. Korean Institute of Industrial Engineers 40(3), 275-282.
    .. [3] Smyth (2004), "Linear Models and Empirical Bayes Methods for Assessing Differential Expression in
       Microarray Experiments", Statistical Applications in Genetics and Molecular Biology 3(1).

    Examples
    --------
    >>> import gpusel
    >>> X = [[9.1, 0.2, 5], [8.3, 1.1, 5], [1.2, 6.4, 5], [0.5, 4.3, 5]]
    >>> gpusel.select(X, ["a", "a", "b", "b"], k=2).indices
    array([0, 1])
    >>> gpusel.select(gpusel.example("srbct"), omega=0.3).settings["omega"]
    0.3
    """
    if method is not None:
        one_of("method", method, registry())
    call = Call.of(
        X, y, method, k=k, direction=direction, batch=batch, covariates=covariates, reference=reference,
        max_fdr=max_fdr, min_log2_fold_change=min_log2_fold_change, min_detected=min_detected,
        include=include, exclude=exclude, max_share=max_share, mask=mask, min_samples=min_samples,
        n_regions=n_regions, omega=omega, n_components=n_components, **options,
    )  # fmt: skip
    if key_added is not None:
        _check_key(X, key_added, options.get("use_raw", False))
    picked = call.scores(call.prepared()).picked()
    if key_added is not None:
        _mark(X, key_added, picked)
    return picked


def score(
    X: MatrixLike,
    y: PerSample = None,
    *,
    methods: str | Iterable[str] | None = None,
    batch: PerSample = None,
    covariates: PerSample = None,
    reference: Any = None,
    include: GeneList = None,
    exclude: GeneList = None,
    max_share: float | None = None,
    mask: GeneMask = None,
    min_samples: int | None = None,
    n_regions: int = 5,
    n_components: Components = None,
    **options: Unpack[DataOptions],
) -> Scores:
    """Score every gene, by one method or by several that share their passes over X.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes), or Prepared
    y : sequence of shape (n_samples,) or str, optional
    methods : str or sequence of str, optional
        Names as for `select`, with the same default, or "all" for Hong and Cho's eight and "balanced_region".

    The other parameters are those of `select`.

    Returns
    -------
    Scores
        A mapping from each method to its scores, of shape (n_classes, n_genes), or (n_genes,) without labels.

    See Also
    --------
    select : Score and pick in one call.

    Notes
    -----
    The options that restrict genes take effect in `Scores.select`. With labels, every gene is still scored.

    Examples
    --------
    >>> import gpusel
    >>> X = [[9, 0], [8, 1], [1, 6], [0, 4]]
    >>> scores = gpusel.score(X, ["a", "a", "b", "b"], methods="all", normalize=None)
    >>> scores["pearson"].round(2)
    array([[ 0.99, -0.94],
           [-0.99,  0.94]])
    >>> scores.select("pearson", k=1).indices
    array([0])
    """
    call = Call.of(
        X, y, methods, picking=False, batch=batch, covariates=covariates, reference=reference,
        include=include, exclude=exclude, max_share=max_share, mask=mask, min_samples=min_samples,
        n_regions=n_regions, n_components=n_components, **options,
    )  # fmt: skip
    return call.scores(call.prepared())


def _mark(adata: Any, key: str, picked: Selection) -> None:
    adata.var[key] = np.isin(np.arange(adata.n_vars), picked.indices)
    if picked.importances is not None:
        adata.var[f"{key}_importance"] = picked.importances


def _check_key(X: Any, key: str, use_raw: bool) -> None:
    if not is_anndata(X):
        raise TypeError(f"key_added writes to var, so it needs an AnnData, not a {type(X).__name__}.")
    if not isinstance(key, str):
        raise TypeError(f"key_added must be the name of a column, not {key!r}.")
    if use_raw and not X.raw.var_names.equals(X.var_names):
        raise ValueError(
            "key_added writes to var, whose genes are not those of .raw. Use adata.raw.to_adata()."
        )
