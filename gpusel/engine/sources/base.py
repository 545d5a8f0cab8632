"""A source is a matrix that can run a task. A local one does so by reading itself a tile at a time."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend, Resources, choose_backend
from gpusel.engine.job import GENES, SAMPLES, Partial, Tile, Window
from gpusel.engine.task import Task
from gpusel.progress import progress
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.blocks import Block, values_of
from gpusel_kernels.protocol import RANK_GENES
from gpusel_kernels.threads import shares

_PEEK = 4096
_HOST_VALUES = 2**28
"""The most values in a tile on the host, so that Ctrl-C and the progress bar get their turn."""
_CACHED_BYTES = 30 * 2**20
"""A tile this small reuses its memory and stays in cache. It is enough unless each visits large totals."""


class Source(ABC):
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    """The type of its blocks."""
    sparse = False
    major = SAMPLES
    """The axis along which it is cheap to cut."""
    home: int | None = None
    """The GPU that holds the data, if one does."""

    @property
    def stored(self) -> int:
        """The number of stored values."""
        return self.shape[0] * self.shape[1]

    def backend(self, resources: Resources, effort: float) -> Backend:
        """The backend that the caller's settings come to, for this source."""
        return choose_backend(resources, home=self.home, values=self.stored, effort=effort)

    def fingerprint(self, quick: bool = False) -> Hashable:
        """A value that differs once the matrix has been changed. The source must not have been `opened`.

        A matrix in memory is read whole, and a file is judged by its size and its time of last change.
        With `quick`, only a fixed sample of a host matrix of over 256 MB is read.
        """
        return self.shape, self.dtype.str, self.contents(quick)

    def contents(self, quick: bool) -> Hashable:
        """The part of the fingerprint that stands for the values. A source that callers pass defines it."""
        raise NotImplementedError

    def peek(self) -> Array | None:
        """A few of the first stored values, on the host, if they are cheap to get. Only ever a hint."""
        return None

    def opened(self, backend: Backend) -> "Source":
        """The source to read with this backend, once its structure is known to be sound."""
        return self

    @abstractmethod
    def run(self, task: Task) -> Partial:
        """The task's totals over the whole matrix."""


class LocalSource(Source):
    @property
    def on_host(self) -> bool:
        """Whether its tiles take the host's memory, and not a GPU's."""
        return self.home is None

    @abstractmethod
    def read(self, window: Window, backend: Backend) -> Block:
        """A block that kernels accept, on the side where the data lives."""

    def peek(self) -> Array | None:
        if not self.stored:
            return None
        line = Window.whole(self.shape).along(self.major, slice(0, 1))
        return to_host(values_of(self.read(line, Backend("numpy", 1))).ravel()[:_PEEK])

    def read_bytes(self, axis: int) -> int:
        """The memory that reading takes for each stored value, when cutting along an axis. 0 for views."""
        return self.dtype.itemsize + 4 * self.sparse

    def running_total(self, axis: int) -> Array | None:
        """The stored values (or an estimate) before each position of an axis, and in all. None if even."""
        return None

    def split(self, window: Window, axis: int, values: int) -> list[Window]:
        """Cut a window along an axis into windows of about this many stored values."""
        span, total = window[axis], self.running_total(axis)
        share = window.length(1 - axis) / self.shape[1 - axis]
        if total is None:
            lines = max(int(values * self.shape[axis] / max(self.stored * share, 1)), 1)
            bounds = [
                span.start + s.start for s in shares(window.length(axis), -(-window.length(axis) // lines))
            ]
        else:
            marks = np.arange(total[span.start], total[span.stop], max(int(values / share), 1))[1:]
            bounds = [span.start, *np.searchsorted(total, marks.astype(total.dtype)).tolist()]
        if axis == GENES:
            bounds += range(span.start, span.stop, RANK_GENES)
        return [window.along(axis, slice(*ends)) for ends in pairwise(sorted({*bounds, span.stop}))]

    def plan(self, task: Task, window: Window) -> list[Window]:
        """Windows small enough for the working memory that the task may use."""
        axis = self.major if task.job.whole is None else task.job.whole
        each = task.scratch(self.shape[1], self.sparse) + self.read_bytes(axis)
        wanted = int(each * self.stored)
        if task.backend.name != "cuda" and task.job.whole is None:
            wanted = min(
                wanted, max(_CACHED_BYTES, 4 * task.job.output_bytes(task.seen(window)) * (axis == SAMPLES))
            )
        values = int(task.backend.block_bytes(wanted, self.on_host) / each) + 1 if each else self.stored
        if self.home is None:
            values = min(values, _HOST_VALUES)
        if values >= self.stored and (task.job.whole != GENES or window.length(GENES) <= RANK_GENES):
            return [window]
        return self.split(window, axis, values)

    def tiles(self, windows: list[Window], task: Task) -> Generator[Tile, None, None]:
        for window in windows:
            yield Tile(self.read(window, task.backend), window)

    def run(self, task: Task) -> Partial:
        window = Window.whole(self.shape)
        return fold(self, task, window, self.plan(task, window))


def fold(source: LocalSource, task: Task, window: Window, windows: list[Window]) -> Partial:
    """Run a task over the `windows` that make up one `window` of a source."""
    windows = [part for part in windows if task.seen(part).length(GENES)]
    with progress(task.job.label, len(windows)) as advance, closing(source.tiles(windows, task)) as tiles:

        def counted() -> Generator[Tile, None, None]:
            for _ in windows:
                yield next(tiles)
                advance()

        return task.run(counted(), window)
