"""The pass that applies naive Bayes classifiers to a matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.view import View
from gpusel.models.bayes import Bayes
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, namespace, to_float64, to_host
from gpusel_kernels.blocks import Block, Sparse, spread, take_genes, values_of, with_values

_PASS_BYTES = 2**28
"""Classifiers share a pass until their sums and tables take this much."""


class _Table(NamedTuple):
    """One classifier, with its genes on the last axis of every array."""

    columns: Positions
    edges: Floats
    fills: Floats
    steps: Floats
    """The terms of the first region, and then what crossing each edge adds, of shape (regions, terms, genes)."""

    @classmethod
    def of(cls, bayes: Bayes, genes: Positions) -> "_Table":
        steps = bayes.terms()
        for region in range(len(steps) - 1, 0, -1):
            steps[region] -= steps[region - 1]
        return cls(np.searchsorted(genes, bayes.columns), bayes.edges.T, bayes.fills, steps)


@dataclass
class _LikelihoodJob(Job):
    """For each classifier, the sums of its terms in the samples that `wanted` marks."""

    tables: list[_Table]
    wanted: Mask
    scratch: int
    label = "Classifying"

    def outputs(self) -> dict[str, Output]:
        return {"sums": Output((len(self.tables), self.tables[0].steps.shape[1]), along=SAMPLES)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        (block, window), xp = tile, backend.xp
        rows = np.flatnonzero(self.wanted[window.rows])
        if not len(rows):
            return
        places = slice(None) if len(rows) == block.shape[0] else xp.asarray(rows)
        if len(rows) < block.shape[0]:
            block = take_genes(block.T, places).T
        for sums, (columns, edges, fills, steps) in zip(out["sums"], self.tables, strict=True):
            own = slice(*np.searchsorted(columns, [window.columns.start, window.columns.stop]))
            inside = columns[own] - window.columns.start
            if len(inside):
                part = block if len(inside) == block.shape[1] else take_genes(block, xp.asarray(inside))
                sums[:, places] += _sums(part, edges[:, own], fills[own], steps[..., own]).T


def _sums(block: Block, edges: Floats, fills: Floats, steps: Floats) -> Array:
    """Start from the lowest regions or, if sparse, from a sample of zeros. Each edge that is crossed adds its step."""
    xp, sparse = namespace(values_of(block)), isinstance(block, Sparse)
    zero_is_above = edges <= 0 if sparse else np.zeros_like(edges, dtype=bool)
    start = steps[0].sum(axis=1)
    start += sum(step @ zero for step, zero in zip(steps[1:], zero_is_above, strict=True) if zero.any())
    sums = xp.zeros((block.shape[0], len(start))) + xp.asarray(start)
    if not block.size:
        return sums
    genes = spread(block, xp.arange(len(fills)), 1)
    values = to_float64(values_of(block))
    xp.copyto(values, xp.asarray(fills)[genes], where=xp.isnan(values))
    for edge, zero, step in zip(xp.asarray(edges), zero_is_above, xp.asarray(steps[1:]), strict=True):
        crossed = (values >= edge[genes]).astype(np.float64)
        if zero.any():
            crossed -= xp.asarray(zero)[genes]
        sums += (with_values(block, crossed).as_matrix() if sparse else crossed) @ step.T
    return sums


def log_joints(view: View, classifiers: Sequence[Bayes], wanted: Mask | None = None) -> Iterator[Floats]:
    """For each classifier, `log P(class, sample)` of the `wanted` samples (a mask), on the host.

    The classifiers have the same classes and alpha. Only their genes are read, and NaN is filled.
    """
    wanted = np.ones(view.shape[0], dtype=bool) if wanted is None else wanted
    n_terms = classifiers[0].n_terms
    each = 8 * n_terms * (len(wanted) + max(bayes.edges.size + len(bayes.edges) for bayes in classifiers))
    together = max(view.backend.block_bytes(min(each * len(classifiers), _PASS_BYTES), host=True) // each, 1)
    for first in range(0, len(classifiers), together):
        batch = classifiers[first : first + together]
        genes = np.unique(np.concatenate([bayes.columns for bayes in batch]))
        if len(genes):
            tables = [_Table.of(bayes, genes) for bayes in batch]
            job = _LikelihoodJob(tables, wanted, 64 if view.matrix.source.sparse else 32)
            found = to_host(view.take(genes).reduce(job)["sums"])
        else:
            found = np.zeros((len(batch), n_terms, len(wanted)))
        for bayes, sums in zip(batch, found, strict=True):
            yield bayes.log_joint(sums.T[wanted])
