"""The types of arrays on the host, of what callers pass as data, and of the options."""

from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = NDArray[Any]
"""Class labels, or the names of genes or samples."""


class Shaped(Protocol):
    """An array, a sparse matrix, a frame, a tensor or an AnnData, on the host, on a GPU or on disk."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


class HoldsMatrix(Protocol):
    """A `Dataset`."""

    @property
    def X(self) -> Shaped: ...


class HoldsGenes(Protocol):
    """A `Selection`."""

    @property
    def genes(self) -> Names: ...


MatrixLike: TypeAlias = Shaped | HoldsMatrix | Sequence[Sequence[float]]
"""What every function takes as X. A path is not one."""
PerSample: TypeAlias = str | Collection[Any] | Shaped | None
"""The name of a column, or one value for each sample."""
GeneList: TypeAlias = str | int | PathLike[str] | Iterable[Any] | HoldsGenes | None
"""Names, patterns or positions of genes, or a file of them."""
GeneMask: TypeAlias = Sequence[bool] | Shaped | None

Components: TypeAlias = int | Literal["all"] | None
Term: TypeAlias = Literal["batch", "covariates"]
Direction: TypeAlias = Literal["both", "up", "down"]
Normalize: TypeAlias = Literal["auto", "log"] | None
Missing: TypeAlias = Literal["raise", "mean", "drop"]
GeneCount: TypeAlias = int | Literal["all"] | None
