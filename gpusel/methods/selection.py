"""`Selection`: what `select` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.errors import InputError
from gpusel.statistics.evidence import SIGNIFICANT, Evidence
from gpusel.types import Floats, Names, Positions
from gpusel_kernels.arrays import Array, beside, to_host

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Tested:
    """Every gene's effect size and significance in every class, with the names that go with them."""

    evidence: Evidence
    classes: Names
    """All classes, the reference included."""
    genes: Names | None
    symbols: Names | None

    def to_frame(self, label: Any) -> "pd.DataFrame":
        import pandas as pd

        codes = {str(name): code for code, name in enumerate(self.classes)}
        codes = {name: code for name, code in codes.items() if code != self.evidence.stats.contrast.reference}
        code = codes[one_of("class", next(iter(codes)) if label is None else str(label), codes)]
        genes = np.arange(len(self.evidence.stats.span))
        with beside(self.evidence.stats.sums):
            means = self.evidence.means(np.full_like(genes, code), genes)
        names = genes if self.genes is None else np.asarray(self.genes)
        columns = {"gene": names, "symbol": self.symbols, **means}
        columns |= {name: table[code] for name, table in self.evidence.tables().items()}
        return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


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
        The settings that were used, with defaults resolved, and what was done to the values.
    classes : ndarray of shape (n_classes,) or None
        Every class, in order. None without labels.
    symbols : ndarray of shape (k,) or None
        Gene symbols, where the data has them beside the names.
    details : dict of str to ndarray of shape (k,)
        With labels: each pick's `class`, `direction`, `mean_in_class` and `mean_in_rest`.
    importances : ndarray of shape (n_genes,) or None
        Without labels: the score of every gene of X, picked or not.
    objective : tuple of two ndarrays, or None
        Where `omega` chose k: the k that were evaluated, in rising order, and the objective at each.
    separation : ndarray of shape (n_classes, n_classes), or None
        For `panel`: how far apart it puts each pair of classes, in standard deviations. NaN if not compared.

    See Also
    --------
    select : Returns one.
    Scores : Every gene's score, from which several selections can be made.
    """

    indices: Positions
    genes: Names
    scores: Floats
    method: str
    backend: str
    settings: dict[str, Any]
    classes: Names | None = None
    symbols: Names | None = None
    details: dict[str, Array] = field(default_factory=dict)
    importances: Floats | None = None
    objective: tuple[Positions, Floats] | None = None
    separation: Floats | None = None
    _codes: Positions | None = None
    _tested: Tested | None = None
    _columns: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.genes[:8])) + (", ..." if len(self) > 8 else "")
        done = "normalised values" if self.settings.get("normalize") else "values as given"
        return f"Selection({len(self):,} genes by {self.method} from {done}, on {self.backend}: {shown})"

    @cached_property
    def n_significant(self) -> int | None:
        """How many genes of X, picked or not, have an FDR under 0.05 in some class. None without labels."""
        return None if self._tested is None else self._tested.evidence.significant()

    @cached_property
    def significant_by_class(self) -> dict[Any, int | None]:
        """For each class but the reference, how many genes of X have an FDR under 0.05.

        The count is None for a class that has too few replicates for p-values.
        """
        if self._tested is None:
            return {}
        evidence = self._tested.evidence
        tested = to_host(evidence.stats.span) > 0
        labels = self._tested.classes.tolist()
        return {
            labels[code]: None
            if tested.any() and np.isnan(fdr[tested]).all()
            else int((fdr < SIGNIFICANT).sum())
            for code, fdr in enumerate(evidence.tables()["fdr"])
            if code != evidence.stats.contrast.reference
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row for each picked gene.

        The columns are rank, gene and score. With labels there are also class, direction, mean_in_class,
        mean_in_rest, log2_fold_change, detected_in_class, detected_in_rest, p_value and fdr.
        """
        import pandas as pd

        columns = {"rank": np.arange(1, len(self) + 1), "gene": self.genes, "symbol": self.symbols}
        columns |= {name: self.details.get(name) for name in ("class", "direction")}
        columns |= {"score": self.scores, **self.details}
        if self._tested is not None:
            tables = self._tested.evidence.tables()
            columns |= {name: table[self._codes, self.indices] for name, table in tables.items()}
        columns |= self._columns
        return pd.DataFrame({name: values for name, values in columns.items() if values is not None})

    def hardest_pairs(self, n: int | None = 10) -> "pd.DataFrame":
        """The `n` pairs of classes that a panel separates least, or all pairs for None.

        The columns are class_a, class_b and separation, which is the distance between the two class means
        in standard deviations. It comes from the samples that the genes were picked on.
        """
        import pandas as pd

        if self.separation is None or self.classes is None:
            raise InputError(f"{self.method} does not compare pairs of classes. The method panel does.")
        a, b = np.nonzero(np.triu(~np.isnan(self.separation)))
        table = pd.DataFrame(
            {"class_a": self.classes[a], "class_b": self.classes[b], "separation": self.separation[a, b]}
        ).sort_values("separation", kind="stable", ignore_index=True)
        return table if n is None else table.head(whole_number("n", n, 1))

    def all_genes(self, label: Any = None) -> "pd.DataFrame":
        """One class's means, fold change and test for every gene of X, in the order of its columns.

        `label` defaults to the first class that is not the reference.
        """
        if self._tested is None:
            raise InputError(f"{self.method} takes no labels, so it tests nothing. See `importances`.")
        return self._tested.to_frame(label)
