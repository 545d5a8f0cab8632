"""What `evaluate` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.evaluation.measures import Measures, auc, recalls
from gpusel.types import Floats, Names, Positions

if TYPE_CHECKING:
    import pandas as pd


class Calls(NamedTuple):
    """What the classifiers said of one split's test samples. Both arrays are (methods, gene counts, samples)."""

    predicted: Positions
    margins: Floats | None
    """With two classes, numbers that rise with the odds of the second."""


class Outcome(NamedTuple):
    """What happened in one split. Classes are codes."""

    rows: Positions
    """The test samples."""
    truth: Positions
    picks: list[Positions]
    """Each method's columns in pick order, up to the largest k."""
    calls: Calls
    own: Calls | None
    """The calls from totals over only the picked genes."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How well each method and number of genes classified samples that were held out.

    Where `method` or `k` is left out below, it is the one with the best balanced accuracy.

    Attributes
    ----------
    methods : list of str
        The methods, and then the names of the lists in `genes`.
    k : list of int
        The gene counts, in rising order.
    classes : ndarray of shape (n_classes,)
    backend : str
    settings : dict
        The settings that were used, with defaults resolved.

    See Also
    --------
    evaluate : Returns one.
    """

    methods: list[str]
    k: list[int]
    classes: Names
    backend: str
    settings: dict[str, Any]
    _outcomes: list[Outcome]
    _genes: Names | None
    _symbols: Names | None
    _samples: Names | None

    def __repr__(self) -> str:
        shown = self.to_frame().to_string(index=False, float_format="{:.3f}".format)
        return f"Evaluation over {len(self._outcomes):,} split{'s' * (len(self._outcomes) > 1)}\n{shown}"

    @cached_property
    def own_counts(self) -> "Evaluation | None":
        """The same evaluation with totals over only the picked genes, or None if that was not measured."""
        outcomes = [o._replace(calls=o.own, own=None) for o in self._outcomes if o.own is not None]
        return replace(self, _outcomes=outcomes) if outcomes else None

    @cached_property
    def _measures(self) -> Measures:
        return recalls([(o.truth, o.calls.predicted) for o in self._outcomes], len(self.classes))

    def to_frame(self) -> "pd.DataFrame":
        """One row for each method and k, with measures from 0 to 1.

        `accuracy` is the mean over the splits. `balanced_accuracy` is the mean over the classes of a class's
        mean recall in the splits that test it. An `_sd` is the standard deviation over the splits, or NaN for
        one. Further columns appear where they apply:

        - `roc_auc`, for two classes: the mean over the splits that test both or, if none does, over all
          test samples together;
        - `own_counts_accuracy` and `own_counts_balanced_accuracy`: with totals over only the picked genes;
        - `n_genes`, if filters or a short list gave fewer than k: the mean number that were used.
        """
        import pandas as pd

        table = pd.DataFrame(product(self.methods, self.k), columns=["method", "k"])
        columns = {"accuracy": self._measures.accuracy, "balanced_accuracy": self._measures.balanced}
        ranked = [(o.truth, o.calls.margins) for o in self._outcomes if o.calls.margins is not None]
        if len(self.classes) == 2 and ranked:
            columns["roc_auc"] = auc(ranked)
        for name, (mean, each) in columns.items():
            table[name] = mean.ravel()
            table[f"{name}_sd"] = each.std(axis=0, ddof=1).ravel() if len(each) > 1 else np.nan
        if (own := self.own_counts) is not None:
            table["own_counts_accuracy"] = own._measures.accuracy.mean.ravel()
            table["own_counts_balanced_accuracy"] = own._measures.balanced.mean.ravel()
        lengths = np.array([list(map(len, outcome.picks)) for outcome in self._outcomes])
        if lengths.min() < self.k[-1]:
            table["n_genes"] = np.minimum(lengths[..., None], self.k).mean(axis=0).ravel()
        return table

    def best(self, method: str | None = None, k: int | None = None) -> tuple[str, int]:
        """The method and k with the best balanced accuracy. Ties go to fewer genes, then the first method.

        Its accuracy is optimistic, since it was chosen on the test samples.
        """
        methods = self.methods if method is None else [one_of("evaluated method", method, self.methods)]
        counts = self.k if k is None else [one_of("evaluated k", k, self.k)]
        if method is not None and k is not None:
            return method, k
        scores = self._measures.balanced.mean.round(12)
        pairs = [(name, count) for count in counts for name in methods]
        return max(pairs, key=lambda pair: scores[self.methods.index(pair[0]), self.k.index(pair[1])])

    def _predicted(self, method: str | None, k: int | None) -> tuple[Positions, Positions]:
        method, k = self.best(method, k)
        at = self.methods.index(method), self.k.index(k)
        truth = np.concatenate([outcome.truth for outcome in self._outcomes])
        return truth, np.concatenate([outcome.calls.predicted[at] for outcome in self._outcomes])

    def confusion(self, method: str | None = None, k: int | None = None) -> "pd.DataFrame":
        """Test samples by true class (rows) and predicted class (columns), summed over the splits."""
        import pandas as pd

        counts = np.zeros((len(self.classes), len(self.classes)), dtype=np.int64)
        np.add.at(counts, self._predicted(method, k), 1)
        return pd.DataFrame(
            counts, pd.Index(self.classes, name="true"), pd.Index(self.classes, name="predicted")
        )

    def _mistakes(self, method: str | None, k: int | None) -> tuple[Positions, Positions, Positions]:
        """The true class, the predicted class and the count of each mistake that was made."""
        truth, predicted = self._predicted(method, k)
        pairs = (truth.astype(np.int64) * len(self.classes) + predicted)[truth != predicted]
        pairs, counts = np.unique(pairs, return_counts=True)
        return pairs // len(self.classes), pairs % len(self.classes), counts

    def per_class(self, method: str | None = None, k: int | None = None) -> "pd.DataFrame":
        """One row for each class, from the test samples of all splits together.

        The columns are class, samples, recall, precision, f1, mistaken_for (the class that its samples are
        most often given in error, or None) and mistaken_share (of its samples). The recall of a class that was
        never tested is NaN, and so is the precision of one that was never predicted.
        """
        import pandas as pd

        truth, predicted = self._predicted(method, k)
        tested, called, right = (
            np.bincount(codes, minlength=len(self.classes))
            for codes in (truth, predicted, truth[truth == predicted])
        )
        true, given, counts = self._mistakes(method, k)
        order = np.lexsort((-counts, true))
        worst = order[np.unique(true[order], return_index=True)[1]]
        mistaken_for, mistakes = np.full(len(tested), None), np.zeros(len(tested))
        mistaken_for[true[worst]], mistakes[true[worst]] = self.classes[given[worst]], counts[worst]
        with np.errstate(invalid="ignore"):
            shares = {
                "recall": right / tested,
                "precision": right / called,
                "f1": 2 * right / (tested + called),
            }
            errors = {
                "mistaken_for": pd.Series(mistaken_for, dtype=object),
                "mistaken_share": mistakes / tested,
            }
        return pd.DataFrame({"class": self.classes, "samples": tested, **shares, **errors})

    def hardest_pairs(
        self, method: str | None = None, k: int | None = None, n: int | None = 10
    ) -> "pd.DataFrame":
        """The `n` pairs of classes that are most confused, or with None all that ever are, the worst first.

        The columns are class_a, class_b, a_as_b and b_as_a (the share of one's test samples that were given the
        other class), error (the mean of those two) and mistakes (their number).
        """
        import pandas as pd

        true, given, counts = self._mistakes(method, k)
        tested = np.bincount(self._predicted(method, k)[0])
        keys = np.minimum(true, given) * len(self.classes) + np.maximum(true, given)
        pairs, places = np.unique(keys, return_inverse=True)
        shares = np.zeros((2, len(pairs)))
        shares[(true > given).astype(int), places] = counts / tested[true]
        first, second = np.divmod(pairs, len(self.classes))
        columns = {"class_a": self.classes[first], "class_b": self.classes[second], "a_as_b": shares[0]}
        columns |= {"b_as_a": shares[1], "error": shares.mean(axis=0)}
        table = pd.DataFrame(columns | {"mistakes": np.bincount(places, counts).astype(np.int64)})
        order = np.argsort(-columns["error"], kind="stable")[: n if n is None else whole_number("n", n, 1)]
        return table.iloc[order].reset_index(drop=True)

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
        picks = [outcome.picks[self.methods.index(method)][:k] for outcome in self._outcomes]
        genes, places, counts = np.unique(np.concatenate(picks), return_inverse=True, return_counts=True)
        ranks = np.bincount(places, np.concatenate([np.arange(len(own)) + 1 for own in picks])) / counts
        symbols = {} if self._symbols is None else {"symbol": self._symbols[genes]}
        columns = {"gene": _named(self._genes, genes), **symbols, "column": genes, "count": counts}
        table = pd.DataFrame(columns | {"frequency": counts / len(self._outcomes), "mean_rank": ranks})
        return table.iloc[np.lexsort((ranks, -counts))].reset_index(drop=True)

    def overlap(self, k: int | None = None) -> "pd.DataFrame":
        """For each two methods, how many of their k genes both picked, as a mean over the splits."""
        import pandas as pd

        _, k = self.best(None, k)
        shared = np.zeros((len(self.methods), len(self.methods)))
        for outcome in self._outcomes:
            picks = [set(genes[:k].tolist()) for genes in outcome.picks]
            shared += [[len(own & other) for other in picks] for own in picks]
        return pd.DataFrame(shared / len(self._outcomes), self.methods, self.methods)


def _named(names: Names | None, positions: Positions) -> Names:
    return positions if names is None else np.asarray(names[positions])
