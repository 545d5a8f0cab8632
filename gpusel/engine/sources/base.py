"""A source is a matrix that can run a task. A local one does so by reading itself a tile at a time."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpusel.engine.backends import GPU, Backend, Resources, choose_backend
from gpusel.engine.job import GENES, SAMPLES, Partial, Tile, Window
from gpusel.engine.memory import TooLargeError, format_size
from gpusel.engine.task import Task
from gpusel.errors import InputError, InputTypeError, X
from gpusel.progress import progress
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.blocks import Block, values_of
from gpusel_kernels.protocol import RANK_GENES
from gpusel_kernels.threads import shares

_PEEK = 4096
_HOST_VALUES = 2**28
"""The most values in a tile on the host, so that Ctrl-C and the progress bar get their turn."""
_LEAST_BLOCK = 2**12
"""A GPU that cannot spare this many bytes for a block is out of memory for good."""


def kernel_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which kernels get values of this one."""
    if dtype.kind in "iu":
        return dtype.newbyteorder("=")
    if dtype.kind in "bf":
        return np.dtype(np.uint8 if dtype.kind == "b" else np.float32 if dtype.itemsize <= 4 else np.float64)
    raise InputTypeError(X, f" must hold real numbers, not {dtype} values.")


def check_2d(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(X, f" must be 2-D, with samples as rows and genes as columns; its shape is {shape}.")


class Source(ABC):
    """A samples x genes matrix, wherever it is kept.

    `dtype` is the type of its blocks, and `major` the axis along which it is cheap to cut. `stored` counts
    the stored values, and is passed only for a sparse matrix.
    """

    home: int | None = None
    """The GPU that holds the data, if one does."""
    _learnt_limit: int | None = None
    """The memory limit that worked after a GPU ran out of memory, which later passes start from."""

    def __init__(
        self, shape: Sequence[int], dtype: np.dtype[Any], major: int, stored: int | None = None
    ) -> None:
        self.shape, self.dtype, self.major = (int(shape[0]), int(shape[1])), kernel_type(dtype), major
        self.sparse = stored is not None
        self.stored = self.shape[0] * self.shape[1] if stored is None else stored

    @property
    def value_bytes(self) -> int:
        """What one stored value takes in a block, with its index."""
        return self.dtype.itemsize + 4 * self.sparse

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

    def release(self) -> None:  # noqa: B027
        """Give back any device memory that is kept between passes."""

    def reduce(self, task: Task) -> Partial:
        """Run a task. Where a GPU runs out of memory, start again with blocks of half the size."""
        while True:
            if self._learnt_limit:
                task = replace(task, backend=replace(task.backend, memory_limit=self._learnt_limit))
            try:
                return self.run(task)
            except MemoryError as error:  # CuPy's sort raises a plain one.
                if not task.backend.devices or isinstance(error, TooLargeError):
                    raise
            self.release()  # Only now has the traceback let go of its arrays.
            if (limit := task.backend.room() // 2) < _LEAST_BLOCK:
                size = format_size(task.job.output_bytes(task.seen(Window.whole(self.shape))))
                raise TooLargeError(
                    f"The GPU ran out of memory even for the smallest block; results take {size}."
                )
            self._learnt_limit = limit


class LocalSource(Source):
    ample_bytes = 30 * 2**20
    """Working memory beyond which a tile on the host gains nothing: this much is reused, and stays in cache."""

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
        backend = Backend("numpy", 1) if self.home is None else Backend(GPU, 1, devices=(self.home,))
        with backend.activate():
            return to_host(values_of(self.read(line, backend)).ravel()[:_PEEK])

    def read_bytes(self, axis: int) -> int:
        """The bytes that reading takes for each stored value, when cutting along an axis. 0 for views."""
        return self.value_bytes

    def running_total(self, axis: int) -> Array | None:
        """How many values are stored before each position of an axis, and last in all. It may be an estimate.

        It is None if the values are spread evenly.
        """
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
        if wanted > self.ample_bytes and not task.backend.on_gpu and task.job.whole is None:
            # Each tile of samples visits all the totals, so it should be several times their size.
            visited = task.job.output_bytes(task.seen(window)) * (axis == SAMPLES)
            wanted = min(wanted, max(self.ample_bytes, 4 * visited))
        values = int(task.backend.block_bytes(wanted, self.on_host) / each) + 1 if each else self.stored
        if self.home is None:
            values = min(values, _HOST_VALUES)
        if values >= self.stored and (task.job.whole != GENES or window.length(GENES) <= RANK_GENES):
            return [window]
        return self.split_for(task, window, axis, values)

    def split_for(self, task: Task, window: Window, axis: int, values: int) -> list[Window]:
        """`split`, for a task that is about to run. A file heeds its own layout here."""
        return self.split(window, axis, values)

    def tiles(self, windows: list[Window], task: Task) -> Generator[Tile, None, None]:
        """The windows' blocks in order, as the task's kernels take them."""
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
