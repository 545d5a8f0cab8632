"""What the sources on disk share: planning tiles around the file's layout, reading ahead, and spilling."""

from abc import abstractmethod
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from threading import Lock
from typing import Any

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Tile, Window
from gpusel.engine.sources.base import LocalSource
from gpusel.engine.sources.disk.spill import Spill
from gpusel.engine.sources.disk.stores import naming
from gpusel.engine.sources.memory import cut, oriented
from gpusel.engine.task import Task
from gpusel.progress import progress
from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.protocol import RANK_GENES
from gpusel_kernels.threads import spans

_TILE_VALUES = 2**24
"""Values in a tile that repay its fixed costs, unless each tile visits large totals."""
_REREADS = 4
"""Chunks are decoded up to this many times in a pass before a spill is the cheaper way."""


class OnDisk(LocalSource):
    """A matrix that stays in its file. Every gpusel function takes it as X."""

    name: str
    """The file, as errors name it."""
    grain: tuple[int, ...]
    """The shape of the smallest window that is cheap to read."""
    reopen: "Callable[[], OnDisk] | None" = None
    """Opens the same matrix in another process."""

    def __init__(self) -> None:
        self._spills: dict[int, Spill] = {}
        self._spilling = Lock()

    def __repr__(self) -> str:
        kind = "sparse" if self.sparse else "dense"
        return f"<{self.shape[0]:,} x {self.shape[1]:,} {kind} {self.dtype} matrix in {self.name}>"

    def __copy__(self) -> "OnDisk":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        OnDisk.__init__(twin)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        if self.reopen is None:
            raise TypeError(f"{self!r} cannot be sent to another process; open the file there.")
        return self.reopen, ()

    @abstractmethod
    def load(self, window: Window, backend: Backend) -> Block:
        """A checked block, straight from the file. A sparse one has whole lines, whatever the window."""

    @property
    def nbytes(self) -> int:
        """What it would take in memory."""
        return self.stored * (self.dtype.itemsize + 4 * self.sparse)

    def line_totals(self) -> Array | None:
        """The running total along the major axis."""
        return None

    def running_total(self, axis: int) -> Array | None:
        if axis in self._spills:
            return self._spills[axis].running_total
        return self.line_totals() if axis == self.major else None

    def opened(self, backend: Backend) -> "OnDisk":
        """A spill belongs to one call, and goes with it."""
        return copy(self)

    def read_bytes(self, axis: int) -> int:
        """This tile, the next, and what that is converted or gathered from."""
        return (3 if axis == self.major else 4) * super().read_bytes(axis)

    def plan(self, task: Task, window: Window) -> list[Window]:
        axis = self.major if task.job.whole is None else task.job.whole
        each = task.scratch(self.shape[1], self.sparse) + self.read_bytes(axis)
        most = int(task.backend.block_bytes(int(each * self.stored), host=True) / each) + 1
        if most >= self.stored and (task.job.whole != GENES or window.length(GENES) <= RANK_GENES):
            return [window]
        values = most
        if task.job.whole is None:
            values = min(most, max(_TILE_VALUES, task.job.output_bytes(task.seen(window)) // 2))
        grain, span = self.grain[axis], window[axis]
        band = grain * self.stored / self.shape[axis]
        chunked = grain < self.shape[axis]
        if grain == 1 or axis in self._spills:
            return self.split(window, axis, values)
        if chunked and band <= most and (axis != GENES or grain <= RANK_GENES):
            step = grain * max(min(int(values / band), RANK_GENES // grain if axis == GENES else values), 1)
            starts = range(span.start // grain * grain, span.stop, step)
            return [
                window.along(axis, slice(max(at, span.start), min(at + step, span.stop))) for at in starts
            ]
        if band > (_REREADS * most if chunked else most):
            self._spill(axis, task.backend)
        return self.split(window, axis, most)

    def pieces(self, values: int) -> list[Window]:
        """Windows of whole grains that cover the matrix."""
        whole, major, minor = Window.whole(self.shape), self.major, 1 - self.major
        if self.grain[major] == 1:
            return self.split(whole, major, values)
        grains = max(values // (self.grain[0] * self.grain[1]), 1)
        across = min(grains, -(-self.shape[minor] // self.grain[minor]))
        return [
            whole.along(major, lines).along(minor, part)
            for lines in spans(self.shape[major], grains // across * self.grain[major])
            for part in spans(self.shape[minor], across * self.grain[minor])
        ]

    def _spill(self, axis: int, backend: Backend) -> None:
        each = self.read_bytes(1 - self.major)
        pieces = self.pieces(backend.block_bytes(each * self.stored, host=True) // each + 1)

        def piece(window: Window) -> Tile:
            with naming(self.name):
                return Tile(self.load(window, backend), window)

        with self._spilling:  # each GPU plans its own share
            if axis in self._spills:
                return
            size = self.nbytes + self.sparse * 8 * len(pieces) * (self.shape[axis] + 1)
            spill = Spill(self.name, self.shape, self.dtype, axis, size)
            try:
                tiles = _ahead(piece, pieces)
                with progress("Reordering on disk", len(pieces)) as advance, closing(tiles):
                    for block, window in tiles:
                        if isinstance(block, Sparse):
                            block = cut(block, slice(0, block.line_length), backend)
                        spill.add(Tile(block, window), backend.threads)
                        advance()
            except BaseException:
                spill.close()  # a notebook keeps the traceback, and with it the spill
                raise
            self._spills[axis] = spill

    def read(self, window: Window, backend: Backend) -> Block:
        for axis, spill in list(self._spills.items()):
            if window.length(axis) < self.shape[axis] and window.length(1 - axis) == self.shape[1 - axis]:
                return spill.read(window[axis])
        with naming(self.name):
            block = self.load(window, backend)
        if isinstance(block, Sparse) and window.length(1 - self.major) < block.line_length:
            return cut(block, window[1 - self.major], backend)
        return block

    def tiles(self, windows: list[Window], task: Task) -> Generator[Tile, None, None]:
        def tile(window: Window) -> Tile:
            block = self.read(window, task.backend)
            if isinstance(block, Sparse):
                block = oriented(block, task)
            return Tile(block, window)

        return _ahead(tile, windows)


def _ahead(read: Callable[[Window], Tile], windows: list[Window]) -> Generator[Tile, None, None]:
    """The tiles in order. A thread reads the next one while the caller works on this one."""
    if len(windows) < 2:
        yield from map(read, windows)
        return
    with ThreadPoolExecutor(1, thread_name_prefix="gpusel-reader") as reader:
        coming = reader.submit(read, windows[0])
        for window in windows[1:]:
            ready = [coming.result()]
            coming = reader.submit(read, window)
            yield ready.pop()
        yield coming.result()
