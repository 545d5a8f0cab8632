"""From ranked lists to k genes. Only a shortlist for each list is sorted, and only that leaves the device."""

from collections import Counter, deque
from functools import partial
from itertools import cycle, filterfalse, pairwise, product
from typing import TypeAlias

import numpy as np

from gpusel.methods.registry import Picks, Ranking
from gpusel.methods.request import GENES_PER_CLASS, Pool, Request
from gpusel.statistics.by_class import NEGLIGIBLE
from gpusel.statistics.evidence import Evidence
from gpusel.types import Mask
from gpusel_kernels.arrays import Array, all_to_host, namespace, to_host
from gpusel_kernels.threads import parallel, spans

_PEAKS = 256
_BAND = 2**19
"""How many scores the host searches at a time."""

Side: TypeAlias = tuple[Array, int]
"""A table of shape (classes, genes), and the sign that makes its rows ranked lists."""


def rounded(scores: Array) -> Array:
    """Scores as they are compared: in float32, with rounding error read as 0."""
    with np.errstate(over="ignore"):
        return namespace(scores).where(abs(scores) < NEGLIGIBLE, 0, scores).astype(np.float32)


class RankedLists(Ranking):
    """One or two ranked lists of genes for each class, which take turns to give their best free gene."""

    evidence: Evidence

    def __init__(self, tables: list[Array], signed: bool, evidence: Evidence, varying: Mask) -> None:
        """`tables` has the positive scores, of shape (classes, genes), and perhaps the negative ones.

        If `signed`, the negative scores are the positive ones negated.
        """
        self.values, self.evidence, self._varying = tables[0], evidence, varying
        self._sides = [(table, 1) for table in tables] + [(tables[0], -1)] * signed

    def negative(self) -> Array | None:
        table, sign = self._sides[-1]
        return None if len(self._sides) == 1 else table if sign > 0 else 0.0 - table

    def pick(self, request: Request, pool: Pool) -> Picks:
        xp, toward, n_classes = namespace(self.values), request.toward, len(self.values)
        k = pool.count(request.k, GENES_PER_CLASS * n_classes)
        sides = self._sides[:1] if toward > 0 else self._sides[-1:] if toward < 0 else self._sides
        # The lists are numbered side by side, and within a side by class.
        reference = self.evidence.stats.contrast.reference
        turns = deque(turn for turn in range(len(sides) * n_classes) if turn % n_classes != reference)
        picked = dict(zip(pool.forced.tolist(), _best_lists(sides, list(turns), pool.forced), strict=True))
        owed = Counter(picked.values())  # A list sits out one turn for each included gene that stands for it.
        waiting, favoured = pool.free & self._varying, None
        if pool.passing is not None:
            favoured = xp.asarray(pool.passing)
        elif toward:
            favoured = toward * self.evidence.gaps(xp.arange(n_classes)[:, None], xp.arange(len(waiting))) > 0
        # The host draws the lists of a few classes at a time, so that their temporaries stay in cache.
        bands = spans(n_classes, n_classes if xp is not np else _BAND // len(waiting))
        threads = self.evidence.threads if len(bands) > 1 else 1
        wanted = min(k, len(picked) + int(np.count_nonzero(waiting)))
        depth = 4 * -(-wanted // len(turns)) + 12
        while len(picked) < wanted and turns:
            # A shortlist runs out if other lists took all its genes. Then all are drawn again from what is left.
            depth, before = min(depth, wanted - len(picked)), len(picked)
            columns = None if waiting.all() else xp.asarray(np.flatnonzero(waiting))
            draw = partial(self._shortlists, columns, favoured, pool.passing is not None, depth)
            queues = [queue for found in parallel(draw, product(sides, bands), threads) for queue in found]
            _take_turns(turns, queues, depth, owed, picked, wanted)
            waiting[list(picked)] = False
            if len(picked) - before < 8 * depth:  # The lists are much alike, so they need to be longer.
                depth *= 4
        if len(picked) < k:
            constant = np.flatnonzero(pool.free & ~self._varying)[: k - len(picked)]
            picked |= zip(constant.tolist(), cycle(turns))
        genes = np.fromiter(picked, np.int64)
        which, classes = np.divmod(np.fromiter(picked.values(), np.int64), n_classes)
        at = xp.asarray(classes), xp.asarray(genes)
        scores = all_to_host(*(sign * table[at] for table, sign in sides))
        return Picks(genes, np.where(which, scores[-1], scores[0]) + 0.0, classes)

    def _shortlists(
        self,
        columns: Array | None,
        favoured: Array | None,
        strict: bool,
        depth: int,
        lists: tuple[Side, slice],
    ) -> list[list[int]]:
        """The first `depth` of the genes `columns` (None for all) in the lists of one side and some classes.

        The genes that `favoured` (classes, genes) marks come first or, if `strict`, are the only ones.
        """
        (table, sign), band = lists
        xp, reference = namespace(table), self.evidence.stats.contrast.reference
        scores = table[band] if columns is None else table[band].take(columns, axis=1)
        leading = scores = scores if sign > 0 else -scores
        if favoured is not None:
            favoured = favoured[band] if columns is None else favoured[band].take(columns, axis=1)
            leading = xp.where(favoured, scores, -np.inf)
        near_top = leading >= _floor(leading, depth)[:, None]
        if reference is not None and band.start <= reference < band.stop:
            near_top[reference - band.start] = False
        found = xp.flatnonzero(near_top & favoured if strict and favoured is not None else near_top)
        rows, places = found // scores.shape[1], found % scores.shape[1]
        genes = places if columns is None else columns[places]
        fields = [rows, genes, scores.take(found), self.evidence.gaps(rows + band.start, genes)]
        fields += [] if favoured is None else [~favoured[rows, places]]
        rows, genes, score, gap, *last = all_to_host(*fields)
        with np.errstate(over="ignore"):
            keys = -np.abs(gap).astype(np.float32), -rounded(score), *last, rows.astype(np.uint16)
        ranked = genes[np.lexsort(keys)]  # The sort is stable, so the lower column wins a tie.
        bounds = np.searchsorted(rows, np.arange(len(scores) + 1)).tolist()
        return [ranked[start : min(start + depth, stop)].tolist() for start, stop in pairwise(bounds)]


def _best_lists(sides: list[Side], turns: list[int], genes: Array) -> list[int]:
    """For each of these genes, the list in which it scores highest."""
    if not len(genes):
        return []
    xp = namespace(sides[0][0])
    scores = to_host(xp.concatenate([sign * table[:, xp.asarray(genes)] for table, sign in sides]))
    return [turns[best] for best in rounded(scores[turns]).argmax(axis=0)]


def _floor(scores: Array, depth: int) -> Array:
    """For each row, a value under its best `depth` scores and under whatever rounds level with them.

    The row is dealt into groups, and the `depth`-th best of their peaks is no higher than its own.
    """
    xp, n_genes = namespace(scores), scores.shape[1]
    groups = min(n_genes, max(4 * depth, _PEAKS))
    peaks = scores[:, : n_genes // groups * groups].reshape(len(scores), -1, groups).max(axis=1)
    floor = xp.sort(peaks, axis=1)[:, groups - depth]
    return floor - (abs(floor) * 2.0**-22 + 2 * NEGLIGIBLE)


def _take_turns(
    turns: deque[int],
    queues: list[list[int]],
    depth: int,
    owed: Counter[int],
    picked: dict[int, int],
    wanted: int,
) -> None:
    """Extend `picked` until it has enough, or the list whose turn it is needs a longer shortlist.

    A shortlist under `depth` was the whole list. When that runs out, the list leaves `turns`.
    """
    remaining = [filterfalse(picked.__contains__, queue) for queue in queues]
    while len(picked) < wanted and turns:
        turn = turns[0]
        if owed.get(turn):
            owed[turn] -= 1
        elif (gene := next(remaining[turn], None)) is not None:
            picked[gene] = turn
        elif len(queues[turn]) < depth:
            turns.popleft()
            continue
        else:
            return
        turns.rotate(-1)
