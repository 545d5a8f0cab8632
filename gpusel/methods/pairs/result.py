"""What `pairwise` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.checks import one_of
from gpusel.errors import InputError
from gpusel.methods.pairs.auc import auc_between
from gpusel.methods.pairs.effects import Batch, Effects
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Names, Positions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """The effect sizes between all pairs of classes. Arrays are NumPy arrays on the host.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    indices : ndarray of shape (n_genes,)
        The columns of X that were compared.
    genes : ndarray of shape (n_genes,)
        Their names, or the indices again where X has no names.
    symbols : ndarray of shape (n_genes,) or None
    tables : dict of str to ndarray of shape (n_classes, n_genes)
        The columns of `to_frame`, such as `tables["auc_min"]`.
    backend : str
    settings : dict
        What was done to the values, and the number of batches.

    See Also
    --------
    pairwise : Returns one, and defines the effect sizes.
    """

    classes: Names
    indices: Positions
    genes: Names
    symbols: Names | None
    tables: dict[str, Floats]
    backend: str
    settings: dict[str, Any]
    _batches: Sequence[Batch]
    _prepared: Prepared | None
    """The data, from which `between` computes an AUC. It is None if the AUC was skipped."""

    def __repr__(self) -> str:
        done = "normalised values" if self.settings["normalize"] else "values as given"
        return (
            f"Pairs({len(self.classes):,} classes x {len(self.genes):,} genes from {done}, on {self.backend})"
        )

    def to_frame(self, label: Any) -> "pd.DataFrame":
        """One class against all the others, with a row for each gene, in the order of X.

        After `gene`, `mean_in_class` and `detected_in_class` come the least, mean, median and greatest effect
        over the other classes: `auc_min`, `auc_mean`, `auc_median`, `auc_max`, and likewise for `cohens_d`,
        `delta_mean` and `delta_detected`.
        """
        code = self._code(label)
        return self._frame({name: table[code] for name, table in self.tables.items()})

    def between(self, label: Any, other: Any) -> "pd.DataFrame":
        """One class against another: each gene's `auc`, `cohens_d`, `delta_mean` and `delta_detected`.

        They are high where the gene is higher in `label`. The AUC of a single pair is not stored, so this reads
        X once more, and raises `ValueError` if X has changed.
        """
        first, second = self._code(label), self._code(other)
        if first == second:
            raise InputError(f"Name two different classes, not {label!r} twice.")
        codes, side = np.array(sorted([first, second])), int(first > second)
        effects = Effects(self._batches, codes, np)
        if not effects.compared.any():
            raise InputError(f"{label!r} and {other!r} share no batch, so they cannot be compared.")
        columns = {}
        if self._prepared is not None:
            columns["auc"] = auc_between(self._prepared, self.indices, first, second)
        columns |= {name: values[:, side, 1 - side] for name, values in effects.of_pairs(slice(None)).items()}
        if not effects.d_compared.any():
            columns["cohens_d"] = np.full(len(self.genes), np.nan)
        return self._frame(columns)

    def _code(self, label: Any) -> int:
        """A label may also be given as text, as it is on a command line."""
        labels = self.classes.tolist()
        names = [str(own) for own in labels]
        return labels.index(label) if label in labels else names.index(one_of("class", str(label), names))

    def _frame(self, columns: Mapping[str, Floats]) -> "pd.DataFrame":
        import pandas as pd

        symbols = {} if self.symbols is None else {"symbol": self.symbols}
        return pd.DataFrame({"gene": self.genes, **symbols, **columns}, index=self.indices)
