"""What `select` and `score` return."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.engine.view import Matrix
from gpusel_kernels.arrays import Array, to_host

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The picked genes, in pick order. Arrays are NumPy arrays on the host.

    Attributes
    ----------
    indices : ndarray of shape (k,)
        Columns of the caller's X.
    genes : ndarray of shape (k,)
        Their names, or the indices again where X has no names.
    scores : ndarray of shape (k,)
        Each gene's score in the list that gave it.
    method, backend : str
    settings : dict
        The settings that were used, with defaults resolved.
    classes : ndarray of shape (n_classes,) or None
        Every class, in order. None without labels.
    """

    indices: Array
    genes: Array
    scores: Array
    method: str
    backend: str
    settings: dict[str, Any]
    classes: Array | None = None
    symbols: Array | None = None
    """Gene symbols, where the data has them beside the names."""
    details: dict[str, Array] = field(default_factory=dict)
    """With labels: each pick's `class`, `direction`, `mean_in_class` and `mean_in_rest`."""
    importances: Array | None = None
    """For `pca_loading`: the importance of every gene of X, picked or not."""
    objective: tuple[Array, Array] | None = None
    """Where `omega` chose k: the k that were evaluated, in rising order, and the objective at each."""

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.genes[:8])) + (", ..." if len(self) > 8 else "")
        return f"Selection({len(self):,} genes by {self.method} on {self.backend}: {shown})"

    def to_frame(self) -> "pd.DataFrame":
        """One row for each gene: rank, gene, class, direction, score, mean in class and mean in the rest."""
        import pandas as pd

        columns = {"rank": np.arange(1, len(self) + 1), "gene": self.genes, "symbol": self.symbols}
        columns |= {name: self.details.get(name) for name in ("class", "direction")}
        columns |= {"score": self.scores, **self.details}
        return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


class Scores(Mapping[str, Array]):
    """Every gene's scores, by method. `scores[method]` is a read-only NumPy array.

    With labels it is classes x genes, against the positive marker. Without, it has one value for each gene.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,) or None
    genes : ndarray of shape (n_genes,)
        Names, or positions where X has no names.
    backend : str
    settings : dict
    """

    classes: Array | None = None
    __eq__, __hash__ = object.__eq__, object.__hash__  # a Mapping would ask for the truth of arrays

    def __init__(
        self, values: dict[str, Array], matrix: Matrix, allowed: Array, backend: str, settings: dict[str, Any]
    ) -> None:
        self._values, self._allowed = values, allowed
        self._names, self._symbols = matrix.genes, matrix.symbols
        self.backend, self.settings = backend, settings

    @property
    def genes(self) -> Array:
        return np.arange(len(self._allowed)) if self._names is None else np.asarray(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, method: object) -> bool:
        return method in self._values

    def __getitem__(self, method: str) -> Array:
        if method not in self._values:
            raise KeyError(f"{method!r} was not computed; these scores have {', '.join(self)}.")
        return read_only(self._values[method])

    def __repr__(self) -> str:
        return f"Scores({len(self._allowed):,} genes on {self.backend}: {', '.join(self)})"

    def negative(self, method: str) -> Array:
        """The scores against the negative marker: low in the class and high elsewhere."""
        raise ValueError(f"{self._method(method)} has one list of scores, and no negative marker.")

    @abstractmethod
    def select(self, method: str | None = None, k: int | None = None, direction: str = "both") -> Selection:
        """Pick genes as `gpusel.select` does, with no further pass over X. `method` defaults to the first."""

    def _method(self, method: str | None) -> str:
        return next(iter(self)) if method is None else one_of("method among these scores", method, list(self))

    def _selection(
        self, method: str, indices: Array, scores: Array, settings: dict[str, Any], **more: Any
    ) -> Selection:
        genes = indices.copy() if self._names is None else np.asarray(self._names[indices])
        symbols = None if self._symbols is None else self._symbols[indices]
        settings = {**self.settings, "k": len(indices), **settings}
        return Selection(
            indices, genes, scores, method, self.backend, settings, self.classes, symbols, **more
        )


def read_only(array: Array) -> Array:
    view = to_host(array).view()
    view.flags.writeable = False
    return view


def gene_count(k: int | None, default: int, allowed: Array) -> int:
    """Check `k` against the genes that may be picked."""
    available = int(allowed.sum())
    cause = "" if available == len(allowed) else f" of {len(allowed):,} after mask, min_samples and missing"
    if not available:
        raise ValueError(f"No gene is left{cause}.")
    if k is not None and whole_number("k", k, 1) > available:
        raise ValueError(f"k is {k:,}, but X has only {available:,} genes{cause}.")
    return min(default, available) if k is None else int(k)
