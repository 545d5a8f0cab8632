"""The order in which candidates join a panel. No step knows k, so a smaller panel is a prefix of a larger."""

from collections.abc import Iterator

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.methods.panel.confusion import Rivals
from gpusel.methods.panel.state import Panel
from gpusel.types import Floats, Mask, Positions

_STAGES = (16, 32)
"""Up to each of these sizes the search picks half as many genes again as it needs, and drops the weakest."""
SPARE = _STAGES[0]
"""How far past the size of a panel the search may look, at most."""
_RESCORE = 8
"""Every candidate is scored again after this many picks. In between, only those that might win are."""
_GAINS, _FEWEST = 2**16, 48
"""Candidates are scored again in groups of this many gains, or of at least this many genes."""


def search(panel: Panel, free: Mask, backend: Backend) -> Iterator[int]:
    """Yields the next gene, one of the `free` candidates, which the caller must then add to the panel."""
    for size in _STAGES:
        if (wanted := size - len(panel.genes)) > 0:
            kept = np.zeros_like(free)
            kept[_stage(panel, free, wanted, backend)] = True
            yield from _greedy(panel, kept, backend)
    yield from _greedy(panel, free, backend)


def _greedy(panel: Panel, free: Mask, backend: Backend) -> Iterator[int]:
    """Yields the gene that most lowers the confusion, until none is left. The earlier candidate wins a tie.

    A gene's benefit seldom grows as others are picked, so its last known benefit serves as a bound.
    """
    known = np.where(free, np.inf, -np.inf)
    known[panel.genes] = -np.inf
    for step in range(int((known > 0).sum())):
        stale = known > -np.inf
        if step % _RESCORE == 0:
            rivals = panel.confusion.rivals(panel.separation, seed=len(panel.genes))
        count = max(_GAINS // rivals.codes.size, _FEWEST) if step % _RESCORE else len(known)
        while stale[best := int(known.argmax())]:
            waiting = np.flatnonzero(stale)
            group = waiting[np.argsort(-known[waiting], kind="stable")[:count]]
            known[group], stale[group] = _benefits(panel, rivals, group, backend), False
        known[best] = -np.inf
        yield best


def _benefits(panel: Panel, rivals: Rivals, genes: Positions, backend: Backend) -> Floats:
    """A copy of a picked gene gets -1, to come after even the genes that add nothing."""
    means, noise = panel.standardised(genes), panel.candidates.noise[:, genes]
    return np.where(panel.novelty[genes] > 0, rivals.benefits(panel.separation, means, noise, backend), -1)


def _stage(panel: Panel, free: Mask, wanted: int, backend: Backend) -> list[int]:
    """The next `wanted` genes. An early pick often does several jobs badly that later picks do well."""
    trial = panel.trial()
    genes: list[int] = []
    for gene in _greedy(trial, free, backend):
        if len(genes) >= wanted and trial.novelty[gene] < 1:  # The pruning cannot see near copies.
            break
        trial.add(gene)
        genes.append(gene)
        if len(genes) == wanted + wanted // 2:
            break
    rivals = panel.confusion.rivals(trial.separation, seed=len(trial.genes))
    while len(genes) > wanted:
        without = _confusion_without_each(panel, rivals, genes).astype(np.float32)
        del genes[len(genes) - 1 - int(without[::-1].argmin())]  # The later pick loses a tie.
    return genes


def _confusion_without_each(panel: Panel, rivals: Rivals, genes: list[int]) -> Floats:
    """The confusion if all but one of these genes joined the panel, for each one that is left out."""
    covariance = np.array([panel.covariance(gene)[genes] for gene in genes])
    means, noise = panel.means[:, genes], panel.candidates.noise[:, genes].astype(np.float32)
    precision = np.linalg.inv(covariance)
    given_earlier = np.linalg.solve(np.linalg.cholesky(covariance), means.T).T
    given_others = means @ precision / np.sqrt(np.diag(precision))
    together = rivals.gains(given_earlier.astype(np.float32), noise).sum(axis=2, keepdims=True)
    rest = np.maximum(together - rivals.gains(given_others.astype(np.float32), noise), 0)
    return rivals.confusion(rivals.of(panel.separation)[..., None] + rest)
