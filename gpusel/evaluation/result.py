"""What `evaluate` returns."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpusel.checks import one_of
from gpusel_kernels.arrays import Array

if TYPE_CHECKING:
    import pandas as pd


class Outcome(NamedTuple):
    """What happened in one split. Classes are codes."""

    rows: Array
    """The test samples."""
    truth: Array
    predicted: Array
    """(methods, gene counts, test samples)."""
    picks: Array
    """(methods, the largest k): columns in pick order."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How well each method and number of genes classified samples that were held out.

    Where `method` or `k` is left out below, it is the one with the best balanced accuracy.

    Attributes
    ----------
    methods : list of str
    k : list of int
        The gene counts, in rising order.
    classes : ndarray of shape (n_classes,)
    backend : str
    settings : dict
        The settings that were used, with defaults resolved.
    """

    methods: list[str]
    k: list[int]
    classes: Array
    backend: str
    settings: dict[str, Any]
    _outcomes: list[Outcome]
    _genes: Array | None
    _symbols: Array | None
    _samples: Array | None

    def __repr__(self) -> str:
        shown = self.to_frame().to_string(index=False, float_format="{:.3f}".format)
        return f"Evaluation over {len(self._outcomes):,} split{'s' * (len(self._outcomes) > 1)}\n{shown}"

    def _measures(self) -> tuple[Array, Array, Array]:
        """Accuracy and balanced accuracy, (splits, methods, k), and the balanced accuracy of all splits."""
        accuracy, balanced = [], []
        recalls, tested = (
            np.zeros((len(self.methods), len(self.k), len(self.classes))),
            np.zeros(len(self.classes)),
        )
        for _, truth, predicted, _ in self._outcomes:
            present, starts, sizes = np.unique(np.sort(truth), return_index=True, return_counts=True)
            hits = np.add.reduceat(
                (predicted == truth)[..., np.argsort(truth)], starts, axis=2, dtype=np.int64
            )
            accuracy.append(hits.sum(axis=2) / len(truth))
            balanced.append((hits / sizes).mean(axis=2))
            recalls[..., present] += hits / sizes
            tested[present] += 1
        return (
            np.array(accuracy),
            np.array(balanced),
            (recalls[..., tested > 0] / tested[tested > 0]).mean(axis=2),
        )

    def to_frame(self) -> "pd.DataFrame":
        """One row for each method and k: accuracy and balanced accuracy, from 0 to 1, with their spread.

        Accuracy is the mean over the splits. Balanced accuracy is the mean over the classes of a class's mean
        recall in the splits that test it. An `_sd` is the standard deviation over the splits, or NaN for one.
        """
        import pandas as pd

        accuracy, balanced, overall = self._measures()
        table = pd.DataFrame(product(self.methods, self.k), columns=["method", "k"])
        for name, mean, each in (
            ("accuracy", accuracy.mean(axis=0), accuracy),
            ("balanced_accuracy", overall, balanced),
        ):
            table[name] = mean.ravel()
            table[f"{name}_sd"] = each.std(axis=0, ddof=1).ravel() if len(each) > 1 else np.nan
        return table

    def best(self, method: str | None = None, k: int | None = None) -> tuple[str, int]:
        """The method and k with the best balanced accuracy. Ties go to fewer genes, then the first method.

        Its accuracy is optimistic, since it was chosen on the test samples.
        """
        methods = self.methods if method is None else [one_of("evaluated method", method, self.methods)]
        counts = self.k if k is None else [one_of("evaluated k", k, self.k)]
        if method is not None and k is not None:
            return method, k
        scores = self._measures()[2].round(12)
        pairs = [(name, count) for count in counts for name in methods]
        return max(pairs, key=lambda pair: scores[self.methods.index(pair[0]), self.k.index(pair[1])])

    def _predicted(self, method: str | None, k: int | None) -> tuple[Array, Array]:
        method, k = self.best(method, k)
        at = self.methods.index(method), self.k.index(k)
        truth = np.concatenate([outcome.truth for outcome in self._outcomes])
        return truth, np.concatenate([outcome.predicted[at] for outcome in self._outcomes])

    def confusion(self, method: str | None = None, k: int | None = None) -> "pd.DataFrame":
        """Test samples by true class (rows) and predicted class (columns), summed over the splits."""
        import pandas as pd

        counts = np.zeros((len(self.classes), len(self.classes)), dtype=np.int64)
        np.add.at(counts, self._predicted(method, k), 1)
        return pd.DataFrame(
            counts, pd.Index(self.classes, name="true"), pd.Index(self.classes, name="predicted")
        )

    def predictions(self, method: str | None = None, k: int | None = None) -> "pd.DataFrame":
        """One row for each test sample of each split: split, sample, class and predicted."""
        import pandas as pd

        truth, predicted = self._predicted(method, k)
        rows = [outcome.rows for outcome in self._outcomes]
        columns = {
            "split": np.repeat(np.arange(len(rows)), list(map(len, rows))),
            "sample": _named(self._samples, np.concatenate(rows)),
            "class": self.classes[truth],
            "predicted": self.classes[predicted],
        }
        return pd.DataFrame(columns)

    def frequency(self, method: str | None = None, k: int | None = None) -> "pd.DataFrame":
        """One row for each gene that was ever picked, the steadiest first.

        The columns are gene, symbol (where the data has them), column, count (of splits), frequency (their
        share) and mean_rank (in the splits that picked it).
        """
        import pandas as pd

        method, k = self.best(method, k)
        picks = np.concatenate([outcome.picks[self.methods.index(method), :k] for outcome in self._outcomes])
        genes, places, counts = np.unique(picks, return_inverse=True, return_counts=True)
        ranks = np.bincount(places, np.arange(len(picks)) % k + 1) / counts
        symbols = {} if self._symbols is None else {"symbol": self._symbols[genes]}
        columns = {"gene": _named(self._genes, genes), **symbols, "column": genes, "count": counts}
        table = pd.DataFrame(columns | {"frequency": counts / len(self._outcomes), "mean_rank": ranks})
        return table.iloc[np.lexsort((ranks, -counts))].reset_index(drop=True)

    def overlap(self, k: int | None = None) -> "pd.DataFrame":
        """Methods x methods: how many of their k genes both picked, as a mean over the splits."""
        import pandas as pd

        _, k = self.best(None, k)
        shared = np.zeros((len(self.methods), len(self.methods)))
        for outcome in self._outcomes:
            picks = outcome.picks[:, :k]
            shared += [np.isin(picks, own).sum(axis=1) for own in picks]
        return pd.DataFrame(shared / len(self._outcomes), self.methods, self.methods)


def _named(names: Array | None, positions: Array) -> Array:
    return positions if names is None else np.asarray(names[positions])
