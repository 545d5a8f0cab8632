"""The pass that applies naive Bayes classifiers to a matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import SAMPLES, Job, Output, Tile, Totals
from gpusel.engine.sources.memory import DenseSource
from gpusel.engine.view import Matrix, View
from gpusel.models.bayes import Bayes
from gpusel.types import Floats, Mask, Positions
from gpusel_kernels.arrays import Array, beside, namespace, to_float64, to_host
from gpusel_kernels.blocks import Block, Sparse, by_sample, spread, take_genes, take_samples, values_of
from gpusel_kernels.protocol import PRODUCT_COLUMNS

_PASS_BYTES = 2**28
"""Classifiers share a pass until their sums and tables take this much."""


class _Table(NamedTuple):
    """One classifier. The first axis of every array is its genes."""

    columns: Positions
    edges: Floats
    fills: Floats
    base: Floats
    """The terms of the lowest region or, for a sparse matrix, of the one in which 0 lies, of shape (genes, terms)."""
    changes: Floats
    """What a value in each region adds to those, of shape (genes, regions, terms)."""

    @classmethod
    def of(cls, bayes: Bayes, genes: Positions, sparse: bool) -> "_Table":
        changes = bayes.terms()
        base = changes[np.arange(len(changes)), (bayes.edges <= 0).sum(axis=1) * sparse]
        changes -= base[:, None]
        return cls(np.searchsorted(genes, bayes.columns), bayes.edges, bayes.fills, base, changes)


@dataclass
class _LikelihoodJob(Job):
    """For each classifier, the sums of its terms in the samples that `wanted` marks."""

    tables: list[_Table]
    wanted: Mask
    scratch: int
    label = "Classifying"

    def outputs(self) -> dict[str, Output]:
        return {"sums": Output((len(self.tables), self.tables[0].base.shape[1]), along=SAMPLES)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        (block, window), xp = tile, backend.xp
        rows = np.flatnonzero(self.wanted[window.rows])
        if not len(rows):
            return
        places = slice(None) if len(rows) == block.shape[0] else xp.asarray(rows)
        block = block if len(rows) == block.shape[0] else take_samples(block, rows)
        for sums, table in zip(out["sums"], self.tables, strict=True):
            own = slice(*np.searchsorted(table.columns, [window.columns.start, window.columns.stop]))
            inside = table.columns[own] - window.columns.start
            if len(inside):
                part = block if len(inside) == block.shape[1] else take_genes(block, xp.asarray(inside))
                if part.size:
                    sums[:, places] += _changes(
                        part, table.edges[own], table.fills[own], table.changes[own], backend
                    ).T


def _changes(block: Block, edges: Floats, fills: Floats, changes: Floats, backend: Backend) -> Array:
    """For each sample, the sum of the changes of its values."""
    xp, (n_genes, n_regions, n_terms) = namespace(values_of(block)), changes.shape
    block = by_sample(block)
    genes = spread(block, xp.arange(n_genes), 1)
    values = to_float64(values_of(block))
    xp.copyto(values, xp.asarray(fills)[genes], where=xp.isnan(values))
    regions = xp.zeros(values.shape, dtype=np.uint8)
    for edge in xp.asarray(np.ascontiguousarray(edges.T)):
        regions += values >= edge[genes]
    if isinstance(block, Sparse):  # Each gene becomes one column for each of its regions.
        columns = (genes * n_regions + regions).astype(block.indices.dtype)
        marks = block.holding(xp.ones(block.size), columns, block.indptr, n_genes * n_regions)
        table = changes.reshape(-1, n_terms)
        if backend.on_gpu or n_terms <= PRODUCT_COLUMNS:
            return marks.as_matrix() @ xp.asarray(table)
        # With many classes the table outgrows the cache, and the kernel takes a few of them at a time.
        table = np.pad(table, [(0, 0), (0, -n_terms % PRODUCT_COLUMNS)])
        sums = np.zeros((block.shape[0], table.shape[1]))
        backend.kernels.multiply(marks, table, sums, backend.threads)
        return sums[:, :n_terms]
    sums, table = xp.zeros((block.shape[0], n_terms)), xp.asarray(changes)
    for region in range(1, n_regions):
        sums += (regions == region).astype(np.float64) @ table[:, region]
    return sums


def log_joints(view: View, classifiers: Sequence[Bayes], wanted: Mask | None = None) -> Iterator[Floats]:
    """For each classifier, `log P(class, sample)` of the `wanted` samples, of shape (samples, classes).

    The classifiers have the same classes and alpha. Only their genes are read, and NaN is filled.
    """
    return (to_host(joint).T for joint in _joints(view, classifiers, wanted))


def decisions(
    view: View, classifiers: Sequence[Bayes], wanted: Mask
) -> Iterator[tuple[Positions, Floats | None]]:
    """Each wanted sample's likeliest class and, with two, the log odds of the second. No more leaves a GPU."""
    for joint in _joints(view, classifiers, wanted):
        with beside(joint):
            found = to_host(joint.argmax(axis=0)), to_host(joint[1] - joint[0]) if len(joint) == 2 else None
        yield found


def _narrowed(view: View, wanted: Mask, genes: Positions) -> tuple[View, Mask]:
    """A view of these genes, and which of its samples are wanted.

    A fold's few samples are copied straight out of a plain array, which spares reading the genes of all the others.
    """
    source, size = view.matrix.source, 8 * int(wanted.sum()) * len(genes)
    as_stored = not view.steps and view.genes is None and not view.backend.on_gpu
    few = not wanted.all() and 0 < size == view.backend.block_bytes(size)
    if not (isinstance(source, DenseSource) and as_stored and few):
        return view.take(genes), wanted
    values = source.block[np.ix_(wanted, genes)]
    return View(Matrix(DenseSource(values)), view.backend), wanted[wanted]


def _joints(view: View, classifiers: Sequence[Bayes], wanted: Mask | None) -> Iterator[Array]:
    """Each is of shape (classes, wanted samples), and on the backend's side."""
    wanted = np.ones(view.shape[0], dtype=bool) if wanted is None else wanted
    n_terms, sparse = classifiers[0].n_terms, view.matrix.source.sparse
    each = 8 * n_terms * (len(wanted) + max(bayes.edges.size + len(bayes.edges) for bayes in classifiers))
    together = max(view.backend.block_bytes(min(each * len(classifiers), _PASS_BYTES), host=True) // each, 1)
    for first in range(0, len(classifiers), together):
        batch = classifiers[first : first + together]
        genes = np.unique(np.concatenate([bayes.columns for bayes in batch]))
        tables = [_Table.of(bayes, genes, sparse) for bayes in batch]
        part, rows = _narrowed(view, wanted, genes)
        if len(genes):
            found = part.reduce(_LikelihoodJob(tables, rows, 64 if sparse else 32))["sums"]
        else:
            found = np.zeros((len(batch), n_terms, len(rows)))
        for nth, (bayes, table) in enumerate(zip(batch, tables, strict=True)):
            with beside(found):
                xp = namespace(found)
                sums = found[nth].take(xp.asarray(np.flatnonzero(rows)), axis=1)
                sums += xp.asarray(table.base.sum(axis=0)[:, None])
                joint = bayes.log_joint(sums)
            yield joint
