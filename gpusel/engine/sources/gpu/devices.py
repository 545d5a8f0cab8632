"""Running tasks on GPUs for a matrix that is on the host or on disk."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import cupy
import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Partial, Tile, Visit, Window, merge
from gpusel.engine.sources.base import LocalSource, Source, fold
from gpusel.engine.sources.gpu.upload import Uploader
from gpusel.engine.sources.memory import DenseSource, SparseSource
from gpusel.engine.task import Task
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.blocks import Block, Sparse, stored_by_gene
from gpusel_kernels.threads import parallel

_RESIDENT_SHARE = 0.6
"""A device keeps its share between passes if that takes at most this much of its free memory."""


class OnGPUs(Source):
    """Gives each device a share of the matrix, which it keeps if that fits and else receives tile by tile."""

    def __init__(self, source: LocalSource) -> None:
        super().__init__(source.shape, source.dtype, source.major, source.stored if source.sparse else None)
        self.source = source
        self._resident: dict[int, LocalSource] = {}

    def peek(self) -> Array | None:
        return self.source.peek()

    def release(self) -> None:
        self._resident.clear()

    def run(self, task: Task) -> Partial:
        devices, whole = task.backend.devices, Window.whole(self.shape)
        if len(devices) == 1:
            return self._on_device(task, whole, may_stay=True)
        axis = self.source.major if task.job.whole is None else task.job.whole
        pieces = self.source.split(whole, axis, -(-self.stored // (4 * len(devices))))
        runs = [run for run in np.array_split(np.arange(len(pieces)), len(devices)) if len(run)]
        windows = [pieces[run[0]].union(pieces[run[-1]]) for run in runs]

        def work(share: tuple[int, Window]) -> Partial:
            own = replace(task.backend, devices=(share[0],))
            with own.activate():
                partial = self._on_device(replace(task, backend=own), share[1], axis == self.source.major)
                return replace(
                    partial, totals={name: to_host(array) for name, array in partial.totals.items()}
                )

        merged = merge(
            task.job, parallel(work, zip(devices, windows, strict=False), len(devices)), task.seen(whole)
        )
        return replace(merged, totals={name: cupy.asarray(array) for name, array in merged.totals.items()})

    def _on_device(self, task: Task, window: Window, may_stay: bool) -> Partial:
        """Run a task on one device's window. `may_stay` says that later passes will use the same window."""
        device = task.backend.devices[0]
        if may_stay and device not in self._resident:
            size = _stored_in(self.source, window) * self.value_bytes
            if size <= _RESIDENT_SHARE * task.backend.room():
                self._resident[device] = _Resident(self.source, window, task.backend)
        source = self._resident[device] if may_stay and device in self._resident else _Streamed(self.source)
        return fold(source, task, window, source.plan(task, window))


def _stored_in(source: LocalSource, window: Window) -> int:
    """The number of values that are stored in a window of whole lines."""
    total, span = source.running_total(source.major), window[source.major]
    return window.length(0) * window.length(1) if total is None else int(total[span.stop] - total[span.start])


class _Wrapper(LocalSource):
    def __init__(self, source: LocalSource) -> None:
        super().__init__(source.shape, source.dtype, source.major, source.stored if source.sparse else None)
        self.source = source

    def running_total(self, axis: int) -> Array | None:
        return self.source.running_total(axis)


class _Resident(_Wrapper):
    """One window of a source, uploaded once."""

    def __init__(self, source: LocalSource, window: Window, backend: Backend) -> None:
        super().__init__(source)
        self.home, self._window = backend.devices[0], window
        size, by_gene = _stored_in(source, window), source.major == GENES
        data = cupy.empty(size, dtype=self.dtype)
        indices = cupy.empty(size * self.sparse, dtype=np.int32)
        reading = Task(Visit(), Backend("numpy", backend.threads, backend.memory_limit))
        ends, done = [np.zeros(1, dtype=np.int64)], 0
        uploader = Uploader(backend.threads, data.nbytes)
        tiles = source.tiles(source.plan(reading, window), reading)
        with closing(uploader), closing(tiles), uploader.filling():
            for block, _ in tiles:
                span = slice(done, done + block.size)
                if isinstance(block, Sparse):
                    uploader.copy(data[span], block.data)
                    uploader.copy(indices[span], block.indices)
                    ends.append(block.indptr[1:].astype(np.int64) + done)
                else:
                    uploader.copy(data[span], block.T if by_gene else block)
                done = span.stop
        shape = window.length(0), window.length(1)
        self._held: LocalSource
        if self.sparse:
            indptr = cupy.asarray(np.concatenate(ends))
            self._held = SparseSource(Sparse(data[:done], indices[:done], indptr, shape, by_gene))
        else:
            self._held = DenseSource(data.reshape(shape[::-1]).T if by_gene else data.reshape(shape))

    def plan(self, task: Task, window: Window) -> list[Window]:
        inner = self._held.plan(task, window.within(self._window))
        return [part.moved(self._window.rows.start, self._window.columns.start) for part in inner]

    def read(self, window: Window, backend: Backend) -> Block:
        return self._held.read(window.within(self._window), backend)


class _Streamed(_Wrapper):
    """A source whose next tile is uploaded while the kernels work on this one."""

    on_host = False

    def read_bytes(self, axis: int) -> int:
        return 2 * super().read_bytes(axis)

    def plan(self, task: Task, window: Window) -> list[Window]:
        """Tiles must suit the host's memory as well."""
        reading = Task(Visit(whole=task.job.whole), task.backend)
        return max(super().plan(task, window), self.source.plan(reading, window), key=len)

    def read(self, window: Window, backend: Backend) -> Block:
        return self.source.read(window, backend)

    def tiles(self, windows: list[Window], task: Task) -> Generator[Tile, None, None]:
        # Two slots take turns. CuPy's pool orders reuse only within a stream, so they are kept, not freed.
        slots: list[dict[str, Array]] = [{}, {}]
        free = [None, None]
        each = self.stored * self.dtype.itemsize // max(len(windows), 1)
        uploader, tiles = Uploader(task.backend.threads, each), self.source.tiles(windows, task)
        with closing(uploader), closing(tiles):
            for nth, (block, window) in enumerate(tiles):
                yield Tile(_upload(block, slots[nth % 2], free[nth % 2], uploader), window)
                free[nth % 2] = cupy.cuda.get_current_stream().record()


def _upload(block: Block, slot: dict[str, Array], free: object, uploader: Uploader) -> Block:
    """Copy a block into a slot's arrays, once the kernels that last read them are done."""
    by_gene = stored_by_gene(block)
    if isinstance(block, Sparse):
        parts = {"data": block.data, "indices": block.indices, "indptr": block.indptr}
    else:
        parts = {"data": block.T if by_gene else block}
    for name, part in parts.items():
        if name not in slot or slot[name].size < part.size or slot[name].dtype != part.dtype:
            slot.pop(name, None)
            slot[name], free = cupy.empty(part.size + part.size // 16, dtype=part.dtype), None
    arrays = [slot[name][: part.size] for name, part in parts.items()]
    with uploader.filling(free):
        for array, part in zip(arrays, parts.values(), strict=True):
            uploader.copy(array, part)
    if isinstance(block, Sparse):
        return block.holding(arrays[0], arrays[1], arrays[2])
    return arrays[0].reshape(block.shape[::-1]).T if by_gene else arrays[0].reshape(block.shape)
