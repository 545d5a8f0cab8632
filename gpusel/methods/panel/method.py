"""`panel` as an entry of the registry: from the pool of genes to the picks and their table."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from gpusel.engine.blas import linear_algebra
from gpusel.errors import InputError, Name
from gpusel.methods.panel.candidates import candidate_order
from gpusel.methods.panel.confusion import Confusion
from gpusel.methods.panel.moments import ClassMoments, typical
from gpusel.methods.panel.residuals import residuals
from gpusel.methods.panel.search import SPARE, search
from gpusel.methods.panel.state import Candidates, Panel
from gpusel.methods.registry import Method, Picks, Ranking, register
from gpusel.methods.request import GENES_PER_CLASS, Pool, Request
from gpusel.statistics.evidence import Evidence
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import to_host

MAX_CLASSES = 1000
MAX_INCLUDED = 5000
"""The correlations of the included genes are held in a square table."""
_ROUND, _ROUNDS, _CANDIDATES = 500, 2, 1500
"""Each round picks 500 genes, and brings in 1,500 more candidates. Any further genes follow in candidate order."""
_NAMED_PAIRS, _NAMED_SHARE = 3, 0.25
"""The table names a gene's best pairs, if they gain at least this share of what its very best pair does."""


class _Step(NamedTuple):
    """One gene of a panel, and what it did."""

    gene: int
    score: float
    """The share of the first confusion, with no genes, that it removed."""
    pairs: list[tuple[int, int]]
    """The codes of the pairs that it helped most. It is higher in the first class of each."""
    separation: Floats


class PanelRanking(Ranking):
    """`values` holds each class's standardised difference from the others. Picking reads X once more."""

    evidence: Evidence

    def __init__(self, prepared: Prepared, request: Request) -> None:
        if (n_classes := prepared.groups.n_classes) > MAX_CLASSES:
            raise InputError(
                f"panel compares every pair of classes, and takes up to {MAX_CLASSES:,}; there are "
                f"{n_classes:,}. Merge some, or use balanced_region."
            )
        model, reference = prepared.linear_model(), prepared.design.reference
        self._prepared, self.evidence = prepared, Evidence.of(prepared)
        self._picks_later = not request.picking
        self._moments = moments = ClassMoments.of(model, prepared.varying)
        pooled, xp = moments.pooled(), prepared.backend.xp
        self.values = model.nuisance.contrasts(moments.means, reference)
        self.values = self.values / xp.sqrt(pooled + typical(to_host(pooled)) / 5)
        # Classes that no chain of batches links cannot be compared.
        families, codes = model.nuisance.families, np.arange(n_classes)
        compared = (families[:, None] == families) & (codes[:, None] != codes)
        if reference is not None:
            compared &= (codes[:, None] == reference) | (codes == reference)
        self._confusion = Confusion(moments.sizes, compared, reference)

    def pick(self, request: Request, pool: Pool) -> Picks:
        prepared, confusion = self._prepared, self._confusion
        k = pool.count(request.k, GENES_PER_CLASS * len(confusion.sizes))
        if len(pool.forced) > MAX_INCLUDED:
            raise InputError(
                Name("include"), f" has {len(pool.forced):,} genes; panel takes up to {MAX_INCLUDED:,}."
            )
        if self._picks_later:
            prepared.require_unchanged()
        values = to_host(self.values)
        fitting = self._fitting(values, request.toward, pool)
        # The included genes keep their places among the candidates, so that they do not move the others.
        usable = pool.allowed & prepared.varying & fitting.any(axis=0)
        genes, scores, named, separation = [], [], [], np.zeros(confusion.compared.shape)
        with linear_algebra(prepared.backend):
            order = candidate_order(
                self._moments, confusion.compared, np.flatnonzero(usable), prepared.backend
            )
            for step in islice(self._steps(order, pool.forced), k):
                genes.append(step.gene)
                scores.append(step.score)
                named.append(step.pairs)
                separation = step.separation
        rest = np.concatenate([order, *(np.flatnonzero(pool.free & own) for own in (prepared.varying, True))])
        picks = np.array(list(dict.fromkeys(genes + rest.tolist()))[:k], dtype=np.int64)
        named += [[]] * (len(picks) - len(genes))
        codes = self._classes(values[:, picks], fitting[:, picks], named)
        assert prepared.classes is not None
        names = prepared.classes.tolist()
        texts = ["; ".join(f"{names[a]} > {names[b]}" for a, b in pairs) for pairs in named]
        return Picks(
            picks,
            np.pad(np.array(scores, dtype=np.float64), (0, len(picks) - len(genes))),
            codes,
            columns={"separates": np.array(texts, dtype=object)},
            fields={"separation": np.where(confusion.compared, np.sqrt(separation), np.nan)},
        )

    def _fitting(self, values: Floats, toward: int, pool: Pool) -> Mask:
        """Of shape (classes, genes): whether the gene may stand for the class."""
        fitting = np.ones(values.shape, dtype=bool) if pool.passing is None else pool.passing.copy()
        if toward:
            fitting &= toward * values > 0
        if (reference := self._prepared.design.reference) is not None:
            fitting[reference] = False
        return fitting

    def _classes(self, values: Floats, fitting: Mask, named: list[list[tuple[int, int]]]) -> Positions:
        """The class that each pick stands for: the one of its best pair that is further from the others.

        If neither may have it, then it is the class in which the gene stands out most. Standing above
        the others counts double, as people look for a marker where it is expressed.
        """
        strength = np.abs(values) * np.where(values > 0, 2, 1)
        rank = 4.0 * fitting + strength / (1 + strength)
        for place, pairs in enumerate(named):
            rank[list(pairs[0] if pairs else ()), place] += 2
        if (reference := self._prepared.design.reference) is not None:
            rank[reference] = -1
        return np.round(rank, 9).argmax(axis=0)

    def _steps(self, order: Positions, forced: Positions) -> Iterator[_Step]:
        """The included genes, and then the search's picks for as long as the caller asks for more."""
        done: list[int] = []
        for nth in range(1, _ROUNDS + 1):
            if nth > 1 and np.isin(order, done).all():
                return
            ranked = order[: nth * _CANDIDATES]
            genes = np.concatenate([ranked, forced[~np.isin(forced, ranked)]])
            if not len(genes):
                return
            candidates = Candidates.of(
                self._moments.on_host(genes), residuals(self._prepared, genes), len(ranked)
            )
            places = {gene: place for place, gene in enumerate(genes.tolist())}
            given = [places[gene] for gene in done or forced.tolist()]
            size = nth * _ROUND + len(forced) * (len(forced) >= _ROUND)
            steps = self._round(candidates, len(ranked), given, size, retrace=nth == 1)
            for step in islice(steps, len(done), size):
                done.append(int(genes[step.gene]))
                yield step._replace(gene=done[-1])

    def _round(
        self, candidates: Candidates, ranked: int, given: list[int], size: int, retrace: bool
    ) -> Iterator[_Step]:
        """The `given` candidates, and then the search among the first `ranked`."""
        free, backend = np.arange(len(candidates.deviations)) < ranked, self._prepared.backend
        if retrace and 0 < len(given) < size:
            # If the included genes are the search's own first picks, it carries on as it would have, so
            # extending a panel gives the same genes as asking for the larger one.
            trial = Panel(candidates, self._confusion, size + SPARE)
            own = _walk(trial, search(trial, free, backend))
            if all(step.gene == gene for gene, step in zip(given, own, strict=False)) and max(given) < ranked:
                given = []
        panel = Panel(candidates, self._confusion, size + SPARE)
        return _walk(panel, chain(given, search(panel, free, backend)))


def _walk(panel: Panel, genes: Iterator[int]) -> Iterator[_Step]:
    """Adds each gene to the panel, and says what it did."""
    confusion = panel.confusion
    before = confusion.by_pair(panel.separation)
    first = confusion.total(before)
    for gene in genes:
        panel.add(gene)
        after, means = confusion.by_pair(panel.separation), panel.candidates.means[:, gene]
        spared = confusion.sizes[:, None] * (before - after)
        relief = np.where(means[:, None] > means, np.maximum(spared, spared.T), 0).astype(np.float32).ravel()
        best = np.flatnonzero(relief > _NAMED_SHARE * relief.max())
        best = best[np.argsort(-relief[best], kind="stable")[:_NAMED_PAIRS]]
        pairs = [divmod(place, len(means)) for place in best.tolist()]
        yield _Step(gene, (confusion.total(before) - confusion.total(after)) / first, pairs, panel.separation)
        before = after


register(Method("panel", PanelRanking, adjusts=("batch", "covariates")))
