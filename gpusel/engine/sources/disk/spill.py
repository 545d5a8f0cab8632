"""A temporary copy of a matrix, from which it is cheap to cut along an axis that its own file does not suit.

The matrix arrives in pieces, and each is written with that axis outermost. So a window is one stretch of
every piece. The file has no name: the system takes it back however the process ends.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from gpusel.engine.job import GENES, Tile, Window
from gpusel.engine.memory import format_size
from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.threads import parallel, spans

_ADVICE = "Set TMPDIR to a folder with more room."
_STRIP = 64
"""Lines that are transposed at a time, so that they stay in cache."""


class _Piece(NamedTuple):
    window: Window
    offsets: list[int]
    """Where its values begin in the file and, if it is sparse, its indices and indptr."""


class Spill:
    def __init__(self, name: str, shape: tuple[int, int], dtype: np.dtype[Any], axis: int, size: int) -> None:
        """Refuses at once if there is no room for `size` bytes."""
        self._need = f"This method reads {name} in another order, through a copy of {format_size(size)}"
        self._folder = tempfile.gettempdir()
        if size > (free := shutil.disk_usage(self._folder).free):
            raise OSError(f"{self._need}, but {self._folder} has {format_size(free)} free. {_ADVICE}")
        self._file = tempfile.TemporaryFile(prefix="gpusel-")  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.raw.close)  # What is still unwritten is not wanted.
        self._shape, self._dtype, self._axis = shape, dtype, axis
        self._reading = Lock()
        self._pieces: list[_Piece] = []
        self.running_total: Array | None = None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(f"{self._need}, which failed in {self._folder} ({error}). {_ADVICE}") from error

    def add(self, tile: Tile, threads: int) -> None:
        """Sparse pieces must come in order, span the axis, and have it as their lines."""
        block, window = tile
        if isinstance(block, Sparse):
            indptr = block.indptr.astype(np.int64)
            self.running_total = indptr + (0 if self.running_total is None else self.running_total)
            indices = np.add(block.indices, window[1 - self._axis].start, dtype=np.int32)
            arrays = [block.data, indices, indptr]
        else:
            lines = block.T if self._axis == GENES else block
            arrays = [np.empty(lines.shape, self._dtype)]
            strips = spans(lines.shape[1], max(_STRIP, 2**16 // len(lines)))
            parallel(lambda strip: np.copyto(arrays[0][:, strip], lines[:, strip]), strips, threads)
        offsets = []
        with self._writing():
            for array in arrays:
                offsets.append(self._file.tell())
                self._file.write(array.reshape(-1).view(np.uint8).data)
            self._file.flush()
        self._pieces.append(_Piece(window, offsets))

    def _fill(self, out: Array, offset: int, position: int) -> Array:
        """Read into `out` from a position, counted in values, of the array that was written at `offset`."""
        with self._reading:  # Several GPUs may read at once.
            self._file.seek(offset + int(position) * out.itemsize)
            if self._file.readinto(out.reshape(-1).view(np.uint8).data) < out.nbytes:
                raise OSError(f"{self._need}, which was cut short in {self._folder}.")
        return out

    def read(self, lines: slice) -> Block:
        """Some whole lines of the axis."""
        return self._dense(lines) if self.running_total is None else self._sparse(lines, self.running_total)

    def _dense(self, lines: slice) -> Array:
        block = np.empty((lines.stop - lines.start, self._shape[1 - self._axis]), self._dtype)
        for window, (offset,) in self._pieces:
            own, width = window[self._axis], window.length(1 - self._axis)
            first, last = max(own.start, lines.start), min(own.stop, lines.stop)
            if first < last:
                part = self._fill(
                    np.empty((last - first, width), self._dtype), offset, (first - own.start) * width
                )
                block[first - lines.start : last - lines.start, window[1 - self._axis]] = part
        return block.T if self._axis == GENES else block

    def _sparse(self, lines: slice, total: Array) -> Sparse:
        from scipy.sparse import csr_array

        count, length = lines.stop - lines.start, self._shape[1 - self._axis]
        indptr = total[lines.start : lines.stop + 1] - total[lines.start]
        data, indices = np.empty(indptr[-1], self._dtype), np.empty(indptr[-1], np.int32)
        ends, done = [np.zeros(1, np.int64)], 0
        for _, offsets in self._pieces:
            own = self._fill(np.empty(count + 1, np.int64), offsets[2], lines.start)
            span = slice(done, done + int(own[-1] - own[0]))
            self._fill(data[span], offsets[0], own[0])
            self._fill(indices[span], offsets[1], own[0])
            ends.append(own[1:] + (done - own[0]))
            done = span.stop
        # The stretches lie piece by piece. Taking them line by line joins each line's parts.
        narrow = np.int32 if done < 2**31 else np.int64
        parts = csr_array(
            (data, indices, np.concatenate(ends, dtype=narrow)), (len(self._pieces) * count, length)
        )
        joined = parts[np.arange(parts.shape[0], dtype=narrow).reshape(-1, count).T.ravel()]
        block = Sparse(joined.data, joined.indices, indptr, (count, length), by_gene=False)
        return block.T if self._axis == GENES else block
