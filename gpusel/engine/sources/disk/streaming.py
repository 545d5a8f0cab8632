"""What the sources on disk share: planning tiles around the file's layout, reading ahead, and spilling."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from copy import copy
from threading import Lock
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Tile, Window
from gpusel.engine.sources.base import LocalSource
from gpusel.engine.sources.disk.spill import Spill
from gpusel.engine.sources.memory import cut, oriented
from gpusel.engine.task import Task
from gpusel.errors import naming
from gpusel.progress import progress
from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.protocol import RANK_GENES
from gpusel_kernels.threads import ahead, spans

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
    ample_bytes = 2**28
    """A read has larger fixed costs than a tile in memory."""

    def __init__(
        self, shape: Sequence[int], dtype: np.dtype[Any], major: int, stored: int | None = None
    ) -> None:
        super().__init__(shape, dtype, major, stored)
        self.grain = (self.shape[0], 1) if major == GENES else (1, self.shape[1])
        self._spills: dict[int, Spill] = {}
        self._spilling = Lock()

    def __repr__(self) -> str:
        kind = "sparse" if self.sparse else "dense"
        return f"<{self.shape[0]:,} x {self.shape[1]:,} {kind} {self.dtype} matrix in {self.name}>"

    def __copy__(self) -> "OnDisk":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._spills, twin._spilling = {}, Lock()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        if self.reopen is None:
            raise TypeError(f"{self!r} cannot be sent to another process; open the file there.")
        return self.reopen, ()

    @abstractmethod
    def load(self, window: Window, backend: Backend) -> Block:
        """A checked block, straight from the file. A sparse one has whole lines, whatever the window."""

    def in_memory(self) -> Any:
        """The whole matrix as a NumPy array or a SciPy matrix, with the values that the file has."""
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        """What it would take in memory."""
        return self.stored * self.value_bytes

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
        """Three tiles are held: this one, the next, and what the next is made from. A cut adds a fourth."""
        return (3 if axis == self.major else 4) * self.value_bytes

    def split_for(self, task: Task, window: Window, axis: int, values: int) -> list[Window]:
        """Windows of whole chunks where those fit. Where they are far too large, the matrix is spilled."""
        grain, span = self.grain[axis], window[axis]
        band = grain * self.stored / self.shape[axis]  # The values in one layer of chunks.
        chunked = grain < self.shape[axis]
        if grain == 1 or axis in self._spills:
            return self.split(window, axis, values)
        if chunked and band <= values and (axis != GENES or grain <= RANK_GENES):
            step = grain * max(min(int(values / band), RANK_GENES // grain if axis == GENES else values), 1)
            starts = range(span.start // grain * grain, span.stop, step)
            return [
                window.along(axis, slice(max(at, span.start), min(at + step, span.stop))) for at in starts
            ]
        if band > (_REREADS * values if chunked else values):
            self._spill(axis, task.backend)
        return self.split(window, axis, values)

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

        with self._spilling:  # Each GPU plans its own share, so several threads may get here.
            if axis in self._spills:
                return
            size = self.nbytes + self.sparse * 8 * len(pieces) * (self.shape[axis] + 1)
            spill = Spill(self.name, self.shape, self.dtype, axis, size)
            try:
                tiles = ahead(piece, pieces, backend.threads)
                with progress("Reordering on disk", len(pieces)) as advance, closing(tiles):
                    for block, window in tiles:
                        if isinstance(block, Sparse):
                            block = cut(block, slice(0, block.line_length), backend)
                        spill.add(Tile(block, window), backend.threads)
                        advance()
            except BaseException:
                spill.close()  # A notebook keeps the traceback, and with it the spill.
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
            return Tile(oriented(block, task) if isinstance(block, Sparse) else block, window)

        return ahead(tile, windows, task.backend.threads)
