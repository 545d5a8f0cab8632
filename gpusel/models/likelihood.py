"""The pass that applies naive Bayes classifiers to a matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.view import View
from gpusel.models.bayes import Bayes
from gpusel_kernels.arrays import Array, namespace, to_float64, to_host
from gpusel_kernels.blocks import Block, Sparse, spread, take_genes, values_of, with_values

_PASS_BYTES = 2**28
"""Classifiers share a pass until their sums and tables take this much."""


class _Table(NamedTuple):
    columns: Array
    edges: Array
    fills: Array
    terms: Array


@dataclass
class _LikelihoodJob(Job):
    """For each classifier, the sums of its terms in the samples that `wanted` marks."""

    tables: list[_Table]
    wanted: Array
    scratch: int
    label = "Classifying"

    def outputs(self) -> dict[str, Output]:
        return {"sums": Output((len(self.tables), self.tables[0].terms.shape[2]), along=SAMPLES)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        (block, window), xp = tile, backend.xp
        rows = np.flatnonzero(self.wanted[window.rows])
        if not len(rows):
            return
        places = slice(None) if len(rows) == block.shape[0] else xp.asarray(rows)
        if len(rows) < block.shape[0]:
            block = take_genes(block.T, places).T
        for sums, (columns, edges, fills, terms) in zip(out["sums"], self.tables, strict=True):
            own = slice(*np.searchsorted(columns, [window.columns.start, window.columns.stop]))
            inside = columns[own] - window.columns.start
            if len(inside):
                part = block if len(inside) == block.shape[1] else take_genes(block, xp.asarray(inside))
                sums[:, places] += _sums(part, edges[own], fills[own], terms[:, own]).T


def _sums(block: Block, edges: Array, fills: Array, terms: Array) -> Array:
    """Start from a sample of zeros, and let each edge that a value lies across add its step."""
    xp, sparse = namespace(values_of(block)), isinstance(block, Sparse)
    zero_is_above = edges <= 0 if sparse else np.zeros_like(edges, dtype=bool)
    sums = xp.zeros((block.shape[0], terms.shape[2]))
    sums += xp.asarray(terms[zero_is_above.sum(axis=1), np.arange(len(edges))].sum(axis=0))
    if not block.size:
        return sums
    genes = spread(block, xp.arange(len(edges)), 1)
    values = to_float64(values_of(block))
    xp.copyto(values, xp.asarray(fills)[genes], where=xp.isnan(values))
    for edge, zero, step in zip(edges.T, zero_is_above.T, np.diff(terms, axis=0), strict=True):
        crossed = (values >= xp.asarray(edge)[genes]).astype(np.float64)
        if zero.any():
            crossed -= xp.asarray(zero)[genes]
        sums += (with_values(block, crossed).as_matrix() if sparse else crossed) @ xp.asarray(step)
    return sums


def log_joints(view: View, classifiers: Sequence[Bayes], wanted: Array | None = None) -> Iterator[Array]:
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
            tables = [_Table(np.searchsorted(genes, b.columns), b.edges, b.fills, b.terms()) for b in batch]
            job = _LikelihoodJob(tables, wanted, 64 if view.matrix.source.sparse else 32)
            found = to_host(view.take(genes).reduce(job)["sums"])
        else:
            found = np.zeros((len(batch), n_terms, len(wanted)))
        for bayes, sums in zip(batch, found, strict=True):
            yield bayes.log_joint(sums.T[wanted])
