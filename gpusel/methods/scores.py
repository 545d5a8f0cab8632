"""`Scores`: what `score` returns, and how genes are picked from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.checks import one_of
from gpusel.errors import InputError, Name
from gpusel.methods.registry import Method, Ranking, check_options, registry
from gpusel.methods.request import Request
from gpusel.methods.selection import Selection, Tested
from gpusel.statistics.evidence import Filters
from gpusel.statistics.prepared import Prepared
from gpusel.types import Direction, Floats, GeneCount, Names
from gpusel_kernels.arrays import Array, beside, to_host

if TYPE_CHECKING:
    import pandas as pd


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

    See Also
    --------
    score : Returns one.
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
        method, _ = self._ranking(method)
        options = {name: value for name, value in options.items() if value is not None}
        check_options([registry()[method]], options)
        filters = Filters(max_fdr, min_log2_fold_change, min_detected)
        options = {**self._request.options, **options}
        request = replace(
            self._request, k=k, direction=direction, filters=filters, options=options, picking=True
        )
        return self.picked(method, request)

    def picked(self, method: str | None = None, request: Request | None = None) -> Selection:
        """The selection for a request, by default the one that these scores were made for."""
        request, (method, ranking) = request or self._request, self._ranking(method)
        evidence, details = ranking.evidence, {}
        if evidence is None:
            _refuse_comparisons(request, method)
        with beside(ranking.values if evidence is None else evidence.stats.sums):
            passing = None if evidence is None else evidence.passing(request.filters, request.toward)
            picks = ranking.pick(request, replace(self._pool, passing=passing))
            if evidence is not None and picks.codes is not None and self._all_classes is not None:
                details = {"class": self._all_classes[picks.codes]} | evidence.means(picks.codes, picks.genes)
        settings = {**self._common, **ranking.settings, "k": len(picks.genes), **request.filters.given}
        if evidence is not None:
            settings.update(direction=request.direction, test=evidence.test.name, log_base=evidence.log_base)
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
        method = one_of("method among these scores", next(iter(self)) if method is None else method, self)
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
