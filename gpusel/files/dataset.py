"""What every reader returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Column: TypeAlias = "NDArray[Any] | pd.Categorical"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """An expression matrix with its names and labels.

    Attributes
    ----------
    X : ndarray, memmap or sparse matrix of shape (n_samples, n_genes)
        The values as the file has them. Missing values are NaN. A matrix that was left in an HDF5 file
        or Zarr store is an object with a `shape` and a `dtype`, which gpusel's functions stream.
    genes : ndarray of shape (n_genes,) or None
        Gene ids, as text. They may repeat.
    samples : ndarray of shape (n_samples,) or None
        Sample names, as text.
    symbols : ndarray of shape (n_genes,) or None
        Gene symbols, where the file has them beside the ids.
    y : ndarray of shape (n_samples,) or None
        Class labels. A missing label is None or NaN. Labels that the file stores as categories are a
        pandas Categorical, which keeps their order.
    notes : tuple of str
        What the reader decided, set aside or left unmatched, one sentence each.
    train : ndarray of bool of shape (n_samples,) or None
        The training samples, for files that carry a split.
    annotations : dict of str to ndarray of shape (n_samples,)
        Every per-sample column of the file and the sample sheet, in the order of the rows of `X`.
        A column of numbers is numeric, with NaN where it is blank.
    log_base : float or None
        The base, if the file says that its values are logarithms.

    See Also
    --------
    read, example, pseudobulk : Each returns one.
    """

    X: Any
    genes: NDArray[Any] | None = None
    samples: NDArray[Any] | None = None
    symbols: NDArray[Any] | None = None
    y: "Column | None" = None
    notes: tuple[str, ...] = ()
    train: NDArray[np.bool_] | None = None
    annotations: dict[str, Column] = field(default_factory=dict)
    log_base: float | None = None

    def __repr__(self) -> str:
        samples, genes = self.X.shape
        return f"Dataset({samples:,} samples x {genes:,} genes, {'un' * (self.y is None)}labelled)"
