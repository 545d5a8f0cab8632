"""A job together with what must happen to each tile first. This is what a source is asked to run."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Job, Partial, Tile, Window
from gpusel.engine.steps import LogNormalize, NormalizingJob, Step, apply
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.blocks import take_genes


@dataclass(frozen=True)
class Task:
    job: Job
    backend: Backend
    steps: tuple[Step, ...] = ()
    genes: Array | None = None
    """If the job sees only some of the source's columns: which, in rising order."""

    def _merged(self) -> "Task":
        """The same task, in which the job normalises for itself if it can and there is no other step."""
        step = self.steps[0] if len(self.steps) == 1 else None
        if isinstance(step, LogNormalize) and isinstance(self.job, NormalizingJob):
            return replace(self, job=replace(self.job, scale=step.scale), steps=())
        return self

    def _changed(self, tile: Tile) -> Tile:
        """The tile after the steps."""
        if len(self.steps) == 1 and (block := self.steps[0].by_kernel(tile, self.backend)) is not None:
            return Tile(block, tile.window)
        return apply(self.steps, tile, self.backend.threads) if self.steps else tile

    def scratch(self, n_genes: int, sparse: bool) -> float:
        """Bytes of working memory for each value that a tile of the source stores."""
        each = self.job.scratch
        if self._merged().steps:  # They need a float64 copy and, on a GPU, temporaries as large.
            each += 48 if self.backend.on_gpu else 8
        elif self.steps and not self.backend.on_gpu:  # Kernels that normalise keep tables and small buffers.
            each += 1
        if self.genes is None:
            return each
        return each + 28 if sparse else (each + 8) * max(len(self.genes) / n_genes, 1 / 16)

    def seen(self, window: Window) -> Window:
        """A window of the source, in the job's own columns."""
        if self.genes is None:
            return window
        ends = np.searchsorted(self.genes, [window.columns.start, window.columns.stop]).tolist()
        return window.along(GENES, slice(*ends))

    def run(self, tiles: Iterable[Tile], window: Window) -> Partial:
        """Fold tiles that lie within `window` and are on the backend's side."""
        partial = Partial.start(self.job.outputs(), self.seen(window), self.backend.xp)
        task = self._merged()
        for tile in tiles:
            seen = self.seen(tile.window)
            if not (seen.length(0) and seen.length(1)):
                continue
            if self.genes is not None:
                columns = self.genes[seen.columns] - tile.window.columns.start
                tile = Tile(take_genes(tile.block, namespace(tile.values).asarray(columns)), seen)
            partial.add(task.job, task._changed(tile), self.backend)
            del tile  # This frees it before the next one is read.
            if self.job.settled(partial.totals):
                break
        return partial
