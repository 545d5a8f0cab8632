"""The picked genes as a small data set of their own, which is all that a classifier reads."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Job, Output, Tile, Totals
from gpusel.engine.sources.base import LocalSource
from gpusel.engine.sources.memory import DenseSource, SparseSource
from gpusel.engine.view import Matrix, View
from gpusel.inputs.design import Design
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import Preparation, Values, fit_values, normalized
from gpusel.statistics.scale import Unlog
from gpusel.types import Positions
from gpusel_kernels.arrays import namespace
from gpusel_kernels.blocks import Block, Sparse, values_of


def assembled(raw: View, design: Design, how: Preparation, values: Values) -> Prepared:
    """A `Prepared` that shares no statistics with any other."""
    return Prepared(raw.matrix, design=design, how=how, raw=raw, values=values)


def narrowed(prepared: Prepared, columns: Positions) -> Prepared:
    """Only these genes, in rising order, without batches or a reference. Totals stay those of all genes."""
    columns = (
        columns if len(columns) else np.arange(1)
    )  # Any one gene keeps the shapes valid where none is read.
    design = Design(prepared.groups, prepared.classes)
    share = (
        prepared.detections()[columns].mean() / design.groups.size if prepared.raw.matrix.source.sparse else 1
    )
    raw = in_memory(prepared.raw.take(columns), share)
    how = replace(prepared.how, target_sum=prepared.target_sum)
    return assembled(raw, design, how, fit_values(raw, design.groups, how, prepared.values.survey))


def holds_counts(prepared: Prepared) -> bool:
    """Whether the values are abundances that were normalised, here or as `log(1 + x)` beforehand."""
    return prepared.target_sum is not None or (prepared.low.min() == 0 and prepared.log_base() is not None)


def on_own_counts(narrow: Prepared, genes: Positions, log_base: float | None) -> Prepared:
    """Some genes, in rising order, normalised by their own total, as on an assay that measures no others.

    If the values are logarithms to `log_base`, those are undone. The earlier total then cancels.
    """
    raw = narrow.raw.take(genes)
    raw = raw if log_base is None else raw.then(Unlog(log_base))
    how = Preparation("log", None, narrow.how.missing)
    return assembled(raw, narrow.design, how, fit_values(raw, narrow.groups, how))


def unfilled(prepared: Prepared) -> View:
    """Every sample, held out or not, normalised as the training samples were. NaN is still there."""
    samples, target = prepared.values.survey.samples, prepared.target_sum
    return (
        prepared.raw if samples is None or target is None else normalized(prepared.raw, samples.total, target)
    )


def in_memory(view: View, stored_share: float = 1) -> View:
    """A view of some genes as a view of a copy of them, so that later passes do not read the other genes.

    The view comes back as it is if the copy would not fit, or if the matrix is spread over workers or GPUs.
    """
    source, backend = view.matrix.source, view.backend
    size = stored_share * view.shape[0] * view.shape[1] * source.value_bytes
    local = isinstance(getattr(source, "source", source), LocalSource) and len(backend.devices) < 2
    if view.genes is None or not local:
        return view
    with backend.activate():
        if size > backend.block_bytes(int(size) + 1) and (backend.memory_limit or size > backend.room() / 8):
            return view
        job = _Keep()
        replace(view, steps=()).reduce(job)
        block = _joined([tile.block for tile in job.tiles], source.major)
    copy = SparseSource(block) if isinstance(block, Sparse) else DenseSource(block)
    return View(Matrix(copy, samples=view.matrix.samples), backend, view.steps)


@dataclass
class _Keep(Job):
    """Keeps the tiles, which a local source delivers in order along its major axis."""

    tiles: list[Tile] = field(default_factory=list)
    label = "Reading the picked genes"

    def outputs(self) -> dict[str, Output]:
        return {}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        if not (
            tile.window.rows.start or tile.window.columns.start
        ):  # A GPU that ran out of memory restarts.
            self.tiles.clear()
        self.tiles.append(tile)


def _joined(blocks: list[Any], axis: int) -> Block:
    first, xp = blocks[0], namespace(values_of(blocks[0]))
    if len(blocks) == 1:
        return first
    if not isinstance(first, Sparse):
        return xp.concatenate([b.T for b in blocks]).T if axis == GENES else xp.concatenate(blocks)
    starts = np.cumsum([0, *(block.size for block in blocks)]).tolist()
    kind = np.int32 if starts[-1] < 2**31 else np.int64
    ends = [block.indptr[1:].astype(kind) + start for block, start in zip(blocks, starts, strict=False)]
    data, indices = (
        xp.concatenate([getattr(block, name) for block in blocks]) for name in ("data", "indices")
    )
    return first.holding(data, indices, xp.concatenate([xp.zeros(1, dtype=kind), *ends]))
