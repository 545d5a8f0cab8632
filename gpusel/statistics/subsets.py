"""Several jobs in one pass, each on the samples of its own subset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals, Window
from gpusel.engine.view import View
from gpusel.types import Positions
from gpusel_kernels.arrays import on_device
from gpusel_kernels.blocks import Sparse, by_sample, take_samples
from gpusel_kernels.threads import parallel, spans

_PIECE = 2**23
"""The most values that are copied out of a tile at a time, unless a job needs whole genes."""
_COPY_BYTES = 32
"""The memory that reordering takes for each stored value."""


class Subset(NamedTuple):
    """A job that sees `X[rows]` as if that were the whole matrix. `rows` rise, and None stands for all."""

    rows: Positions | None
    job: Job

    def span(self, rows: slice) -> slice:
        """Which of its own samples lie among these rows of the matrix."""
        if self.rows is None:
            return rows
        return slice(*np.searchsorted(self.rows, [rows.start, rows.stop]).tolist())


def reduce_each(view: View, subsets: Sequence[Subset]) -> list[Totals]:
    """Each job's totals, from one pass over X. A job with `rows` must have no output by sample."""
    if len(subsets) == 1 and subsets[0].rows is None:
        return [view.reduce(subsets[0].job)]
    if not subsets:
        return []
    job = _Subsets(list(subsets), [list(subset.job.outputs()) for subset in subsets])
    job.label, job.whole = subsets[0].job.label, subsets[0].job.whole
    source, partial = view.matrix.source, any(subset.rows is not None for subset in subsets)
    reorders = partial and (job.whole == GENES or (source.sparse and source.major == GENES))
    job.scratch = max(subset.job.scratch for subset in subsets) + _COPY_BYTES * reorders
    found = view.reduce(job)
    return [job.own(found, nth) for nth in range(len(subsets))]


@dataclass
class _Subsets(Job):
    subsets: list[Subset]
    names: list[list[str]]
    """The names of each job's outputs. Here they are prefixed with the job's position."""

    def outputs(self) -> dict[str, Output]:
        return {
            f"{nth}/{name}": output
            for nth, subset in enumerate(self.subsets)
            for name, output in subset.job.outputs().items()
        }

    def own(self, totals: Totals, nth: int) -> Totals:
        return {name: totals[f"{nth}/{name}"] for name in self.names[nth]}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        partial = any(subset.rows is not None for subset in self.subsets)
        block = by_sample(tile.block) if partial else tile.block
        # Many small subsets each get a thread of their own, and a few large ones share all threads in turn.
        apart = len(self.subsets) >= 4 * backend.threads and not on_device(tile.values)
        each = replace(backend, threads=1) if apart else backend

        def run(nth: int) -> None:
            (rows, job), own = self.subsets[nth], self.own(out, nth)
            if rows is None:
                job.add(tile, own, each)
                return
            span = self.subsets[nth].span(tile.window.rows)
            height = len(rows) if job.whole == GENES else _PIECE * block.shape[0] // max(block.size, 1)
            for piece in spans(span.stop - span.start, height):
                part = slice(span.start + piece.start, span.start + piece.stop)
                taken = take_samples(block, rows[part] - tile.window.rows.start)
                if job.whole == GENES and isinstance(taken, Sparse):
                    taken = each.kernels.cut(taken, 0, taken.line_length, each.threads)
                job.add(Tile(taken, tile.window.along(SAMPLES, part)), own, each)

        parallel(run, range(len(self.subsets)), backend.threads if apart else 1)

    def aligned(self, totals: Totals, window: Window, merged: Totals) -> Totals:
        result: Totals = {}
        for nth, subset in enumerate(self.subsets):
            inner = window.along(SAMPLES, subset.span(window.rows))
            found = subset.job.aligned(self.own(totals, nth), inner, self.own(merged, nth))
            result |= {f"{nth}/{name}": values for name, values in found.items()}
        return result
