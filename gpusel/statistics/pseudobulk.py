"""`pseudobulk`."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from gpusel.checks import whole_number
from gpusel.errors import InputError, Name, Option
from gpusel.errors import X as MATRIX
from gpusel.files.dataset import Dataset
from gpusel.inputs.labels import factorize, per_sample
from gpusel.statistics.by_class import on_host
from gpusel.statistics.preparing import Preparation, fit_values
from gpusel.statistics.study import DataOptions, Study
from gpusel.types import MatrixLike, Positions
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import MAX_CLASSES


def pseudobulk(X: MatrixLike, by: Any, *, min_cells: int = 1, **options: Unpack[DataOptions]) -> Dataset:
    """Sum the counts of the cells that share a donor and a condition, so that donors become the samples.

    Parameters
    ----------
    X : matrix of shape (n_cells, n_genes), or Prepared
        Counts, in any form that `select` takes. Logarithms are refused.
    by : str, list of str, or frame of shape (n_cells, n_columns)
        The columns whose values, taken together, make one sample. A cell that lacks one is left out.
    min_cells : int, default 1
        Leave out the samples that have fewer cells.
    **options
        As for `prepare`, such as `layer="counts"`. Nothing is normalised.

    Returns
    -------
    Dataset
        `X` has shape (n_samples, n_genes). `annotations` has `n_cells`, the columns of `by`, and every other
        column that is the same for all cells of each sample.

    See Also
    --------
    select : Compares the samples. Pass `batch="donor"` if each donor has several conditions.

    Notes
    -----
    Cells of one donor are not independent, so a test across cells finds differences between donors and calls
    them significant. A test across these sums does not.

    References
    ----------
    .. [1] Squair et al. (2021), "Confronting false discoveries in single-cell differential expression",
       Nature Communications 12, 5692.

    Examples
    --------
    >>> import gpusel, pandas as pd
    >>> cells = pd.DataFrame({"CD3E": [4, 0, 1], "LYZ": [0, 3, 9], "donor": ["a", "a", "b"]})
    >>> gpusel.pseudobulk(cells, "donor").X
    array([[4., 3.],
           [1., 9.]])
    """
    import pandas as pd

    by = by.to_frame(by.name or "by") if isinstance(by, pd.Series) else by
    named = [by] if isinstance(by, str) else by
    if not hasattr(by, "items") and not (
        isinstance(named, Sequence) and all(isinstance(n, str) for n in named)
    ):
        raise TypeError(f"by must be the names of columns, or a frame of them, not {type(by).__name__}.")
    keys = dict(by.items()) if hasattr(by, "items") else {name: name for name in named}
    if not keys:
        raise InputError(Name("by"), " is empty.")
    study = Study.of(X, None, options, labelled=False, also=list(keys.values()))
    data = study.data
    keys = {name: per_sample(column, data, "by") for name, column in keys.items()}
    groups, dropped = _samples([factorize(column, "by")[0] for column in keys.values()], min_cells)
    fitted = fit_values(
        study.opened(), groups, Preparation(None, missing=study.how.missing, log_base=study.how.log_base)
    )
    if fitted.survey.scale == "logarithms" or fitted.moments.low.min() < 0:
        raise InputError(
            "pseudobulk sums counts, but ", MATRIX, " holds logarithms or scaled values. Give the counts, as with ",
            Option("layer", "counts"), ".",
        )  # fmt: skip
    stats, firsts = on_host(fitted.moments.stats), groups.order[groups.starts[:-1]]
    sums = (stats.sums + stats.sizes * stats.shift) * (stats.nonzero > 0)
    annotations: dict[str, Any] = {}
    for name, column in ({name: data.annotations[name] for name in data.annotations} | keys).items():
        if _is_constant(pd.factorize(pd.Series(column))[0], groups, firsts):
            own = pd.Series(column).iloc[firsts]
            annotations[name] = own.array if isinstance(own.dtype, pd.CategoricalDtype) else own.to_numpy()
    names = ["_".join(map(str, parts)) for parts in zip(*(annotations[name] for name in keys), strict=True)]
    notes = [
        f"Summed {groups.size:,} cells into {groups.n_classes:,} samples by {' and '.join(map(str, keys))}."
    ]
    if left_out := len(groups.codes) - groups.size:
        few = f", or are in one of {dropped:,} samples with under {min_cells:,} cells" if dropped else ""
        notes.append(f"Left out {left_out:,} cells that lack one of those values{few}.")
    genes = None if data.matrix.genes is None else np.asarray(data.matrix.genes)
    annotations["n_cells"] = groups.sizes
    return Dataset(
        sums, genes, np.array(names), data.matrix.symbols, notes=tuple(notes), annotations=annotations
    )


def _samples(codes: list[Positions], min_cells: int) -> tuple[Groups, int]:
    """A group for each combination of codes that has enough cells, and how many combinations had too few."""
    known = np.min(codes, axis=0) >= 0
    combined = np.zeros(int(known.sum()), dtype=np.int64)
    for column in codes:
        combined = np.unique(combined * (int(column.max()) + 1) + column[known], return_inverse=True)[1]
    enough = np.bincount(combined) >= whole_number("min_cells", min_cells, 1)
    if not 0 < enough.sum() <= MAX_CLASSES:
        raise InputError(
            Name("by"), f" gives {enough.sum():,} samples; it must give from 1 to {MAX_CLASSES:,}."
        )
    result = np.full(len(known), -1, dtype=np.int32)
    result[known] = np.where(enough, np.cumsum(enough) - 1, -1)[combined]
    return Groups(result, int(enough.sum())), int((~enough).sum())


def _is_constant(codes: Positions, groups: Groups, firsts: Positions) -> bool:
    """Whether every cell has the code of the first cell of its group."""
    return np.array_equal(codes[groups.rows], codes[firsts][groups.codes[groups.rows]])
