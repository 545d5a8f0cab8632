"""What `select` and `score` return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.errors import InputError, Name
from gpusel.methods.registry import Method, Ranking, check_options
from gpusel.methods.request import Request
from gpusel.statistics.evidence import SIGNIFICANT, Evidence, Filters
from gpusel.statistics.prepared import Prepared
from gpusel.types import Direction, Floats, GeneCount, Names, Positions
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
            columns = {
                "gene": genes if self.genes is None else np.asarray(self.genes),
                "symbol": self.symbols,
            }
            columns |= self.evidence.means(np.full_like(genes, code), genes)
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
        return {
            label: None if tested.any() and np.isnan(fdr[tested]).all() else int((fdr < SIGNIFICANT).sum())
            for code, (label, fdr) in enumerate(
                zip(self._tested.classes.tolist(), evidence.tables()["fdr"], strict=True)
            )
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


class Scores(Mapping[str, Floats]):
    """Every gene's scores, by method. `scores[method]` is a read-only NumPy array.

    With labels it has shape (n_classes, n_genes), and is against the positive marker. Without, it has one
    value for each gene.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,) or None
        The class of each row. A reference has no row.
    genes : ndarray of shape (n_genes,)
        Names, or positions where X has no names.
    backend : str
    settings : dict
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # A Mapping would ask for the truth of arrays.

    def __init__(self, prepared: Prepared, methods: Sequence[Method], request: Request) -> None:
        """The scores stay where they were computed until they are asked for. X is not kept."""
        self._request = request = replace(request, methods=tuple(method.name for method in methods))
        self._pool, self._all_classes = request.pool(prepared), prepared.classes
        self._names, self._symbols = prepared.matrix.genes, prepared.matrix.symbols
        self._rows = slice(None) if prepared.design.reference is None else prepared.design.compared
        self.classes = None if prepared.classes is None else prepared.classes[self._rows]
        self.backend = prepared.backend.name
        if not methods[0].labelled:
            _refuse_comparisons(request, methods[0].name)
        with prepared.backend.activate():
            self._rankings = {method.name: method.rank(prepared, request) for method in methods}
        self._common = {"n_regions": request.n_regions} if methods[0].labelled else {}
        self._common |= {"min_samples": request.min_samples or 0, **prepared.settings}
        if request.n_excluded is not None:
            self._common["excluded_genes"] = request.n_excluded
        self.settings: dict[str, Any] = dict(self._common)
        for ranking in self._rankings.values():
            self.settings |= ranking.settings

    @property
    def genes(self) -> Names:
        return np.arange(len(self._pool.allowed)) if self._names is None else np.asarray(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rankings)

    def __len__(self) -> int:
        return len(self._rankings)

    def __contains__(self, method: object) -> bool:
        return method in self._rankings

    def __getitem__(self, method: str) -> Floats:
        if method not in self._rankings:
            raise KeyError(f"{method!r} was not computed; these scores have {', '.join(self)}.")
        return self._read_only(self._rankings[method].values)

    def __repr__(self) -> str:
        return f"Scores({len(self._pool.allowed):,} genes on {self.backend}: {', '.join(self)})"

    def negative(self, method: str) -> Floats:
        """The scores against the negative marker: low in the class and high elsewhere."""
        method, ranking = self._ranking(method)
        with beside(ranking.values):
            if (values := ranking.negative()) is None:
                raise InputError(f"{method} has one list of scores, and no negative marker.")
        return self._read_only(values)

    def to_frame(self, label: Any = None, method: str | None = None) -> "pd.DataFrame":
        """One row for each gene of X, with one class's score, means, fold change and test.

        `label` defaults to the first class, and `method` to the first method.
        """
        import pandas as pd

        method, ranking = self._ranking(method)
        if (tested := self._tested(ranking)) is None or self.classes is None:
            return pd.DataFrame({"gene": self.genes, "score": self[method]})
        table = tested.to_frame(label)
        row = 0 if label is None else list(map(str, self.classes)).index(str(label))
        table.insert(table.columns.get_loc("mean_in_class"), "score", self[method][row])
        return table

    def select(
        self,
        method: str | None = None,
        k: GeneCount = None,
        direction: Direction = "both",
        *,
        max_fdr: float | None = None,
        min_log2_fold_change: float | None = None,
        min_detected: float | None = None,
        **options: Any,
    ) -> Selection:
        """Pick genes as `gpusel.select` does. `method` defaults to the first, and `options` are its own.

        The scores are not computed again. A method that reads X to pick, as `omega` does, needs it unchanged.
        """
        from gpusel.methods.registry import registry

        method, _ = self._ranking(method)
        options = {name: value for name, value in options.items() if value is not None}
        check_options([registry()[method]], options)
        filters, options = (
            Filters(max_fdr, min_log2_fold_change, min_detected),
            {**self._request.options, **options},
        )
        request = replace(
            self._request, k=k, direction=direction, filters=filters, options=options, picking=True
        )
        return self.picked(method, request)

    def picked(self, method: str, request: Request | None = None) -> Selection:
        """The selection for a request, by default the one that these scores were made for."""
        request, ranking = request or self._request, self._rankings[method]
        evidence, details = ranking.evidence, {}
        if evidence is None:
            _refuse_comparisons(request, method)
        with beside(ranking.values if evidence is None else evidence.stats.sums):
            pool = replace(
                self._pool,
                passing=None if evidence is None else evidence.passing(request.filters, request.toward),
            )
            picks = ranking.pick(request, pool)
            if evidence is not None and picks.codes is not None and self._all_classes is not None:
                details = {
                    "class": self._all_classes[picks.codes],
                    **evidence.means(picks.codes, picks.genes),
                }
        settings = {**self._common, **ranking.settings, "k": len(picks.genes), **request.filters.given}
        if evidence is not None:
            settings |= {
                "direction": request.direction,
                "test": evidence.test.name,
                "log_base": evidence.log_base,
            }
        return Selection(
            indices=picks.genes,
            genes=picks.genes.copy() if self._names is None else np.asarray(self._names[picks.genes]),
            scores=picks.scores,
            method=method,
            backend=self.backend,
            settings=settings | dict(picks.settings),
            classes=self._all_classes,
            symbols=None if self._symbols is None else self._symbols[picks.genes],
            details=details,
            _codes=picks.codes,
            _tested=self._tested(ranking),
            _columns=dict(picks.columns),
            **picks.fields,
        )

    def _ranking(self, method: str | None) -> tuple[str, Ranking]:
        method = (
            next(iter(self)) if method is None else one_of("method among these scores", method, list(self))
        )
        return method, self._rankings[method]

    def _tested(self, ranking: Ranking) -> Tested | None:
        if ranking.evidence is None or self._all_classes is None:
            return None
        return Tested(ranking.evidence, self._all_classes, self._names, self._symbols)

    def _read_only(self, values: Array) -> Floats:
        view = to_host(values)[self._rows].view()
        view.flags.writeable = False
        return view


def _refuse_comparisons(request: Request, method: str) -> None:
    """Refuse the options that compare classes, for a method without labels."""
    for name in ["direction"] * bool(request.toward) + list(request.filters.given):
        shown = f"={request.direction!r}" * (name == "direction")
        raise InputError(Name(name), f"{shown} compares classes, so it needs labels; {method} has none.")
