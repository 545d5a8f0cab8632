"""The types of arrays on the host, and of the options that take one of a few words."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = NDArray[Any]
"""Class labels, or the names of genes or samples."""

Direction: TypeAlias = Literal["both", "up", "down"]
Normalize: TypeAlias = Literal["auto", "log"] | None
Missing: TypeAlias = Literal["raise", "mean", "drop"]
GeneCount: TypeAlias = int | Literal["all"] | None
