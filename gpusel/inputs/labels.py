"""From what a caller passes as y to classes and their codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.checks import is_a, one_of
from gpusel.errors import InputError, Name, Y
from gpusel.inputs.matrix import Data
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import MAX_CLASSES

_FEW_NUMBERS = 12
_FEW_SAMPLES = 4


@dataclass(frozen=True)
class Labels:
    classes: Array
    """The labels in use: sorted, or in category order."""
    groups: Groups


def per_sample(values: Any, data: Data, name: str = "y") -> Any:
    """One value for each sample, from a sequence, a Series matched by its index, or the name of a column."""
    import pandas as pd

    if isinstance(values, str):
        if not len(columns := list(data.annotations)):
            raise TypeError(
                f"{name} is the text {values!r}, but X has no columns of labels. Pass one label a sample."
            )
        values = data.annotations[one_of("label column" if name == "y" else "column", values, columns)]
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series) and data.index is not None and len(values) == len(data.index):
        values = aligned(values, data.index, name, "samples")
    elif is_a(values, "polars", "Series"):
        values = values.to_pandas() if is_a(values.dtype, "polars", "Enum") else values.to_list()
    elif is_a(values, "torch", "Tensor"):
        values = values.detach().cpu()
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = to_host(values)
        if np.ma.is_masked(values):
            values = np.where(values.mask, np.array(None), values.data.astype(object))
        values = from_list(values) if isinstance(values, list | tuple) else np.asarray(values)
        if values.ndim == 0:
            raise TypeError(
                f"{name} must be a sequence with one label for each sample, or the name of a column, "
                f"not of type {type(values.item()).__name__}."
            )
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(f"{name} must have one label for each sample; its shape is {values.shape}.")
    if len(values) != data.matrix.source.shape[0]:
        n_samples, n_genes = data.matrix.source.shape
        hint = " Samples must be rows: transpose X." if len(values) == n_genes else ""
        raise ValueError(f"{name} has {len(values):,} labels, but X has {n_samples:,} samples (rows).{hint}")
    return values


def from_list(labels: Sequence[Any]) -> Array:
    """Objects, as NumPy would turn the NaN among words into the word "nan". A tuple is one label."""
    if any(isinstance(label, tuple) for label in labels[:1]):
        return np.fromiter(labels, dtype=object, count=len(labels))
    return np.asarray(labels, dtype=object)


def unsortable(error: TypeError) -> TypeError:
    return TypeError(f"The labels of y cannot be put in order ({error}). Make them all text.")


def aligned(series: Any, names: Any, name: str, noun: str) -> Any:
    """A Series in the order of `names`, of which its index must be a shuffle."""
    import pandas as pd

    index = pd.Index(names)
    if series.index.equals(index):
        return series
    if series.index.is_unique and index.is_unique and series.index.isin(index).all():
        return series.reindex(index)
    absent = index[~index.isin(series.index)]
    cause = f"it lacks {absent[0]!r}" if len(absent) else "names repeat"
    raise ValueError(
        f"The index of {name} does not match the {noun} of X: {cause}. "
        f"To match by position, pass {name}.to_numpy()."
    )


def _codes(values: Any) -> tuple[Array, Any]:
    """Codes, and the sorted labels. Small integers need no hashing, which would outlast a GPU's whole job."""
    import pandas as pd

    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i":
        values = np.asarray(values)
        if values.min() >= 0 and values.max() < MAX_CLASSES:
            used = np.bincount(values) > 0
            codes = values if used.all() else (np.cumsum(used) - 1).take(values)
            return codes, np.flatnonzero(used).astype(values.dtype)
    try:
        return pd.factorize(values, sort=True)
    except TypeError as error:
        raise unsortable(error) from None


def factorize(values: Any, name: str = "y") -> tuple[Array, Array]:
    """Each sample's code, or -1 if its value is missing, and the values in use: sorted, or in category order."""
    import pandas as pd

    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    codes, found = _codes(values)
    classes = np.asarray(found)
    if classes.dtype == object and not any(isinstance(label, str | bytes) for label in classes):
        classes = pd.Series(classes).infer_objects().to_numpy()
    if classes.dtype.kind in "iuf" and not isinstance(values.dtype, pd.CategoricalDtype):
        _refuse_measurements(codes, classes, name)
    return codes, classes


def _refuse_measurements(codes: Array, numbers: Array, name: str) -> None:
    """Numbers are classes unless they have fractions or, like ages, are many and each seen only a few times.

    Batches are not held to the second test, as the pairs of a paired design look just like that.
    """
    cause = None
    if len(odd := numbers[(numbers != np.floor(numbers)) | np.isinf(numbers)]):
        cause = f"it holds {odd[0]:g}"
    elif name == "y" and len(numbers) > _FEW_NUMBERS:
        sizes = np.bincount(codes + 1)[1:]
        # Classes that someone has numbered run from 0 or 1 with few gaps, and a planned study has equal ones.
        numbered = numbers[0] in (0, 1) and numbers[-1] < 1.25 * len(numbers)
        planned = sizes.min() == sizes.max() > 1
        ages = len(numbers) >= 25 and numbers[0] >= 15 and numbers[-1] <= 110
        if not numbered and not planned and (ages or np.median(sizes) <= _FEW_SAMPLES):
            cause = f"{sizes.sum():,} samples have {len(numbers):,} different numbers"
    if cause:
        raise InputError(
            Name(name),
            f" looks continuous ({cause}), and gene ranking needs classes. "
            "Bin it, or pass text or a categorical if these values are classes.",
        )


def as_labels(y: Any, data: Data) -> Labels:
    codes, classes = factorize(per_sample(y, data))
    if len(classes) < 2:
        has = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "only missing labels"
        raise InputError(Y, f" has {has}; it needs at least two classes.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            Y, f" has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. Is it a column of ids?"
        )
    return Labels(classes, Groups(codes.astype(np.int32), len(classes)))


def as_mask(mask: Any, data: Data) -> Array:
    """Which genes may be picked."""
    n_genes, genes = data.matrix.source.shape[1], data.matrix.genes
    if mask is None:
        return np.ones(n_genes, dtype=bool)
    if is_a(mask, "pandas", "Series") and is_a(genes, "pandas", "Index") and len(mask) == n_genes:
        mask = aligned(mask, genes, "mask", "genes")
    mask = np.array(to_host(mask))
    if mask.dtype != bool:
        raise TypeError(f"mask must hold True or False for each gene, not {mask.dtype} values.")
    if mask.shape == (1, n_genes):  # The column sums of a SciPy sparse matrix have this shape.
        mask = mask[0]
    if mask.shape != (n_genes,):
        raise ValueError(f"mask has shape {mask.shape}, but X has {n_genes:,} genes (columns).")
    return mask
