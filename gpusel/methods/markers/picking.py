"""From ranked lists to k genes. Only a shortlist for each list is sorted, and only that leaves the device."""

from typing import NamedTuple

import numpy as np

from gpusel.methods.markers.terms import NEGLIGIBLE, shifted_means
from gpusel.statistics.by_class import Statistics
from gpusel_kernels.arrays import Array, namespace, to_host

_PEAKS = 256


class Picks(NamedTuple):
    """On the host, in pick order."""

    genes: Array
    codes: Array
    scores: Array
    directions: Array
    """The sign of the class mean less the mean of the rest."""
    means_inside: Array
    means_outside: Array


class RankedLists(NamedTuple):
    """One list for each class. Its scores are `sign * scores`."""

    scores: Array
    sign: int = 1


def rounded(scores: Array) -> Array:
    """Scores as they are compared."""
    with np.errstate(over="ignore"):
        return np.where(np.abs(scores) < NEGLIGIBLE, 0, scores).astype(np.float32)


def pick(
    lists: list[RankedLists], stats: Statistics, varying: Array, allowed: Array, k: int, toward: int
) -> Picks:
    """Let the lists take turns. `toward` is 1 or -1 to put first the genes that differ that way, else 0."""
    xp, n_classes = namespace(stats.sums), len(stats.sizes)
    n_lists, total = len(lists) * n_classes, stats.sums.sum(axis=0)
    favoured = None
    if toward:
        inside, outside = shifted_means(stats.sums, total, stats.sizes, stats.n)
        favoured = toward * (inside - outside) >= NEGLIGIBLE * stats.span
    waiting = allowed & varying
    wanted = min(k, int(waiting.sum()))
    picked: list[int] = []
    depth = 4 * -(-wanted // n_lists) + 12
    while len(picked) < wanted:
        # A shortlist runs out if other lists took all its genes. Then all are drawn again from what is left.
        depth = min(depth, wanted - len(picked))
        queues = [q for part in lists for q in _shortlists(part, stats, total, waiting, favoured, depth)]
        before = len(picked)
        _take_turns(queues, picked, wanted)
        waiting[picked] = False
        if len(picked) - before < 8 * depth:  # the lists are much alike
            depth *= 4
    genes = np.append(picked, np.flatnonzero(allowed & ~varying)[: k - wanted]).astype(np.int64)
    sides, codes = np.divmod(np.arange(k) % n_lists, n_classes)
    at = xp.asarray(codes), xp.asarray(genes)
    inside, outside, gap = _means(stats, total, *at)
    shift = stats.shift[at[1]]
    found = to_host(xp.stack([gap, inside + shift, outside + shift, *(p.sign * p.scores[at] for p in lists)]))
    return Picks(genes, codes, found[3 + sides, np.arange(k)] + 0.0, np.sign(found[0]), found[1], found[2])


def _means(stats: Statistics, total: Array, codes: Array, genes: Array) -> tuple[Array, Array, Array]:
    """For pairs of a class and a gene: the shifted means, and their difference where it is not negligible."""
    inside, outside = shifted_means(stats.sums[codes, genes], total[genes], stats.sizes[:, 0][codes], stats.n)
    gap, span = inside - outside, stats.span[genes]
    return inside, outside, gap * ((abs(gap) >= NEGLIGIBLE * span) & (span > 0))


def _shortlists(
    lists: RankedLists, stats: Statistics, total: Array, waiting: Array, favoured: Array | None, depth: int
) -> list[list[int]]:
    """The first `depth` of the `waiting` genes in each class's list."""
    xp = namespace(lists.scores)
    columns = xp.asarray(np.flatnonzero(waiting))
    everyone = len(columns) == len(waiting)
    scores = lists.scores if everyone else lists.scores.take(columns, axis=1)
    scores = scores if lists.sign > 0 else -scores
    leading = scores
    if favoured is not None:
        favoured = favoured if everyone else favoured.take(columns, axis=1)
        leading = xp.where(favoured, scores, -np.inf)
    found = xp.flatnonzero(leading >= _floor(leading, depth)[:, None])
    codes, places = found // len(columns), found % len(columns)
    genes = columns[places]
    fields = [codes, genes, scores[codes, places], _means(stats, total, codes, genes)[2]]
    fields += [] if favoured is None else [favoured[codes, places]]
    codes, genes, score, gap, *first = to_host(xp.stack([field.astype(np.float64) for field in fields]))
    with np.errstate(over="ignore"):
        keys = (
            -np.abs(gap).astype(np.float32),
            -rounded(score),
            *(-flag for flag in first),
            codes.astype(np.uint16),
        )
    ranked = genes[np.lexsort(keys)].astype(np.int64)  # stable, so the lower column wins what is left
    return [
        ranked[start : start + depth].tolist() for start in np.searchsorted(codes, np.arange(len(scores)))
    ]


def _floor(scores: Array, depth: int) -> Array:
    """For each row, a value under its best `depth` scores and under whatever rounds level with them.

    The row is dealt into groups, and the `depth`-th best of their peaks is no higher than its own.
    """
    xp, n_genes = namespace(scores), scores.shape[1]
    groups = min(n_genes, max(4 * depth, _PEAKS))
    peaks = scores[:, : n_genes // groups * groups].reshape(len(scores), -1, groups).max(axis=1)
    floor = xp.sort(peaks, axis=1)[:, groups - depth]
    return floor - (abs(floor) * 2.0**-22 + 2 * NEGLIGIBLE)


def _take_turns(queues: list[list[int]], picked: list[int], wanted: int) -> None:
    """Extend `picked` until it has enough, or the list whose turn it is has run out."""
    taken: set[int] = set()
    remaining = [iter(queue) for queue in queues]
    while len(picked) < wanted:
        for gene in remaining[len(picked) % len(queues)]:
            if gene not in taken:
                taken.add(gene)
                picked.append(gene)
                break
        else:
            return
