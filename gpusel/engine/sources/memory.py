"""Sources for matrices that are in host or device memory."""

from collections.abc import Generator, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.checksum import checksum
from gpusel.engine.job import Tile, Window
from gpusel.engine.sources.base import LocalSource, kernel_type
from gpusel.engine.task import Task
from gpusel.errors import InputError
from gpusel_kernels.arrays import Array, device_of, namespace, on_device, to_host
from gpusel_kernels.blocks import (
    Block,
    SomeBlock,
    Sparse,
    lines_of,
    map_arrays,
    stored_by_gene,
    values_of,
    with_values,
)


def _is_ready(values: Array) -> bool:
    aligned = on_device(values) or values.flags.aligned
    return aligned and values.dtype == kernel_type(values.dtype) and min(values.strides) >= 0


def for_kernels(block: SomeBlock) -> SomeBlock:
    """The block itself if kernels can read it as it is, else a converted copy."""
    values = values_of(block)
    return block if _is_ready(values) else with_values(block, values.astype(kernel_type(values.dtype)))


class _InMemory(LocalSource):
    def __init__(self, block: Block) -> None:
        values = values_of(block)
        self.block: Any = block
        stored = block.size if isinstance(block, Sparse) else None
        super().__init__(block.shape, values.dtype, int(stored_by_gene(block)), stored)
        self.home = device_of(values)

    def opened(self, backend: Backend) -> LocalSource:
        moves = self.home is not None and not backend.on_gpu
        return type(self)(map_arrays(self.block, to_host)) if moves else self

    def read_bytes(self, axis: int) -> int:
        return 0 if _is_ready(values_of(self.block)) else super().read_bytes(axis)


class DenseSource(_InMemory):
    def contents(self, quick: bool) -> Hashable:
        return self.major, checksum(self.block, quick=quick)

    def read(self, window: Window, backend: Backend) -> Block:
        return for_kernels(self.block[window.rows, window.columns])


class SparseSource(_InMemory):
    def __init__(self, block: Sparse, boolean: bool = False) -> None:
        """`boolean` says that the values, held as bytes, are True and False."""
        super().__init__(block)
        self._boolean = boolean

    def contents(self, quick: bool) -> Hashable:
        return self.major, checksum(self.block.data, self.block.indices, self.block.indptr, quick=quick)

    def opened(self, backend: Backend) -> LocalSource:
        source = super().opened(backend)
        assert isinstance(source, SparseSource)
        return SparseSource(canonical(source.block, backend, self._boolean))

    def read_bytes(self, axis: int) -> int:
        return super().read_bytes(axis) + (axis != self.major) * self.value_bytes

    def running_total(self, axis: int) -> Array:
        return self._indptr if axis == self.major else self._across

    @cached_property
    def _indptr(self) -> Array:
        return to_host(self.block.indptr).astype(np.int64)

    @cached_property
    def _across(self) -> Array:
        """The running total along the minor axis, estimated from a sample of the stored values."""
        step = self.stored >> 18 | 1
        counts = np.bincount(to_host(self.block.indices[::step]), minlength=self.block.line_length)
        return np.append(0, np.cumsum(counts)) * step

    def read(self, window: Window, backend: Backend) -> Sparse:
        lines, across = window[self.major], window[1 - self.major]
        block = self.block.lines(lines.start, lines.stop)
        if window.length(1 - self.major) < block.line_length:
            return cut(block, across, backend)
        return for_kernels(block)

    def tiles(self, windows: list[Window], task: Task) -> Generator[Tile, None, None]:
        for window in windows:
            yield Tile(oriented(self.read(window, task.backend), task), window)


def cut(block: Sparse, across: slice, backend: Backend) -> Sparse:
    """A copy of part of every line."""
    if not _is_ready(block.data):  # The bytes are cut first, so that only what is kept is converted.
        raw = with_values(block, block.data.view(f"u{block.dtype.itemsize}"))
        kept = cut(raw, across, backend)
        return for_kernels(with_values(kept, kept.data.view(block.dtype)))
    return backend.able_to_read(block.data).kernels.cut(block, across.start, across.stop, backend.threads)


def part_of(block: Block, axis: int, span: slice, backend: Backend) -> Block:
    """Some samples or genes of a block. Only a cut across the lines of a sparse block is a copy."""
    if not isinstance(block, Sparse) or axis == block.by_gene:
        return lines_of(block, axis, span)
    return block if span.stop - span.start == block.line_length else cut(block, span, backend)


def oriented(block: Sparse, task: Task) -> Sparse:
    """On the host, a job that wants whole genes (or samples) gets them as lines."""
    if task.job.whole in (None, block.by_gene) or task.backend.on_gpu:
        return block
    return cut(block, slice(0, block.line_length), task.backend)


def corrupt(reason: str) -> InputError:
    return InputError(f"The sparse matrix is corrupt: {reason}.")


def check_indptr(indptr: Array, n_lines: int, n_values: int, n_indices: int) -> None:
    """Refuse line offsets that would lead a kernel outside the values or the indices."""
    sound = indptr.shape == (n_lines + 1,) and n_indices == n_values
    if not (sound and (indptr[0] == 0) & (indptr[-1] == n_values) & (indptr[1:] >= indptr[:-1]).all()):
        raise corrupt(
            f"its indptr must have {n_lines + 1:,} entries that rise from 0 to the number of stored values, "
            f"{n_values:,}, and each value needs one index"
        )


def canonical(block: Sparse, backend: Backend, boolean: bool = False) -> Sparse:
    """Check the structure. A matrix with unsorted or repeated indices is copied and put in order."""
    indptr = block.indptr
    check_indptr(indptr, block.n_lines, block.size, len(block.indices))
    in_range, rising = backend.able_to_read(block.data).kernels.check_indices(block, backend.threads)
    if not in_range:
        raise corrupt(f"it has an index outside 0 to {block.line_length - 1:,}")
    if rising:
        return block
    if namespace(indptr) is np:
        from scipy.sparse import csr_matrix
    else:
        from cupyx.scipy.sparse import csr_matrix
    data = for_kernels(block).data
    parts = data.view(bool) if boolean else data, block.indices, indptr  # True stored twice is True, not 2
    ordered = csr_matrix(parts, shape=(block.n_lines, block.line_length), copy=True)
    ordered.sum_duplicates()
    return block.holding(ordered.data.view(data.dtype), ordered.indices, ordered.indptr)
