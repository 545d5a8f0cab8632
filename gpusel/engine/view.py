"""A view is a source as a job sees it: on a backend, after some steps, and perhaps only some of its genes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend, Resources
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals, Visit, Window
from gpusel.engine.sources.base import LocalSource, Source
from gpusel.engine.sources.memory import DenseSource, SparseSource
from gpusel.engine.steps import Step
from gpusel.engine.task import Task
from gpusel_kernels.arrays import Array, to_float64
from gpusel_kernels.blocks import Block, Sparse, densify, joined

_SPARSE_EFFORT = 3
"""A stored value of a sparse matrix takes about this many times as long as a dense one."""


@dataclass(frozen=True)
class Matrix:
    """A source with whatever names came with it."""

    source: Source
    genes: Array | None = None
    samples: Array | None = None
    symbols: Array | None = None

    def describe(self, axis: int, position: int) -> str:
        """A sample or gene, as an error message names it."""
        noun, place, names = ("gene", "column", self.genes) if axis else ("sample", "row", self.samples)
        if names is None or names[position] == position:
            return f"{noun} {position}"
        return f"{noun} {str(names[position])!r} ({place} {position})"


@dataclass(frozen=True)
class View:
    matrix: Matrix
    backend: Backend
    steps: tuple[Step, ...] = ()
    genes: Array | None = None
    """The columns of the source that are in view, in rising order; None for all."""

    @property
    def shape(self) -> tuple[int, int]:
        n_samples, n_genes = self.matrix.source.shape
        return n_samples, n_genes if self.genes is None else len(self.genes)

    def reduce(self, job: Job) -> Totals:
        """One pass. The totals are on the backend's side, except that a Dask cluster returns host arrays."""
        self.backend.require(job.output_bytes(Window.whole(self.shape)), "The result of one pass over X")
        with self.backend.activate():
            return self.matrix.source.reduce(Task(job, self.backend, self.steps, self.genes)).totals

    def then(self, step: Step) -> "View":
        return replace(self, steps=(*self.steps, step))

    def take(self, genes: Array) -> "View":
        """Only these genes, which must be in rising order. Nothing is read."""
        if len(genes) == self.shape[1]:
            return self
        steps = tuple(step.take(genes) for step in self.steps)
        return replace(self, steps=steps, genes=genes if self.genes is None else self.genes[genes])

    def dense(self, genes: Array) -> Array:
        """Some genes, in any order, as a float64 samples x genes array."""
        distinct, positions = np.unique(genes, return_inverse=True)
        if not len(genes):
            return np.empty((self.shape[0], 0))
        values = self.take(distinct).reduce(_Gather(self.shape[0]))["values"]
        with self.backend.activate():
            return values if np.array_equal(distinct, genes) else values[:, positions]

    def sparse(self, genes: Array) -> Any:
        """Some genes, in rising order, as a new SciPy matrix. The source must be sparse and read on the host."""
        block = self.take(genes)._gathered()
        assert isinstance(block, Sparse)
        return block.as_matrix().copy()

    def in_memory(self, stored_share: float = 1) -> "View":
        """A view of some genes as a view of a copy of them, so that later passes do not read the other genes.

        This is the view itself if the copy would not fit, or if the matrix is spread over workers or GPUs.
        """
        source, backend = self.matrix.source, self.backend
        size = stored_share * self.shape[0] * self.shape[1] * source.value_bytes
        local = isinstance(getattr(source, "source", source), LocalSource) and len(backend.devices) < 2
        if self.genes is None or not local:
            return self
        with backend.activate():
            fits_a_block = size <= backend.block_bytes(int(size) + 1)
            if not fits_a_block and (backend.memory_limit or size > backend.room() / 8):
                return self
            block = replace(self, steps=())._gathered()
        copy = SparseSource(block) if isinstance(block, Sparse) else DenseSource(block)
        return View(Matrix(copy, samples=self.matrix.samples), backend, self.steps)

    def _gathered(self) -> Block:
        """All the values of a local source, which delivers its tiles in order along its major axis."""
        blocks: list[Block] = []

        def keep(tile: Tile) -> None:
            # A GPU that ran out of memory starts again from the first tile.
            if not (tile.window.rows.start or tile.window.columns.start):
                blocks.clear()
            blocks.append(tile.block)

        self.reduce(Visit(keep))
        return joined(blocks, self.matrix.source.major)

    def in_float32(self) -> "View":
        """For many passes over a sparse matrix on the host: its values after the steps, rounded and in memory.

        This is the view itself if a copy would save nothing, or take over a quarter of the memory allowed.
        """
        source = self.matrix.source
        shared = source.block if isinstance(source, SparseSource) and self.genes is None else None
        size = source.stored * (4 if shared else 8)
        if (
            not isinstance(source, LocalSource)
            or (shared and not self.steps)
            or size > self.backend.room() / 4
        ):
            return self
        data = np.empty(source.stored, np.float32)
        indices = shared.indices if shared else np.empty(source.stored, np.int32)
        ends = [np.zeros(1, np.int64)]

        def keep(tile: Tile) -> None:
            block, done = tile.block, ends[-1][-1]
            assert isinstance(block, Sparse)
            with np.errstate(over="ignore"):
                data[done : done + block.size] = block.data
            if not shared:
                indices[done : done + block.size] = block.indices
            ends.append(block.indptr[1:] + done)

        self.reduce(Visit(keep))
        kept = slice(ends[-1][-1])
        copy = Sparse(data[kept], indices[kept], np.concatenate(ends), self.shape, source.major == GENES)
        return View(Matrix(SparseSource(copy)), self.backend)


@dataclass
class _Gather(Job):
    n_samples: int
    scratch = 24

    def outputs(self) -> dict[str, Output]:
        return {"values": Output((self.n_samples,))}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        out["values"][tile.window[SAMPLES]] = to_float64(densify(tile.block))


def open_view(matrix: Matrix, resources: Resources, effort: float = 1) -> View:
    """Choose a backend for a job that takes `effort` times as long as the default method, and check X."""
    source = matrix.source
    effort *= _SPARSE_EFFORT if source.sparse else 1
    chosen = source.backend(resources, effort)
    with chosen.activate():
        source = source.opened(chosen)
    if chosen.on_gpu and source.home is None and isinstance(source, LocalSource):
        from gpusel.engine.sources.gpu.devices import OnGPUs

        source = OnGPUs(source)
    return View(replace(matrix, source=source), chosen)
