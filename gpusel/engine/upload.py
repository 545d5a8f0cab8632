"""Copying host arrays to a GPU through two pinned buffers, each with its own stream.

While one buffer crosses the bus, all cores fill the other. Neither waits for the kernels.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import cupyx
import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.threads import parallel, shares, spans

BUFFER_BYTES = 2**26
_THREAD_BYTES = 2**21


class Uploader:
    """Belongs to the device that is current when it is made."""

    def __init__(self, threads: int, buffer_bytes: int) -> None:
        self._threads, self._size = threads, max(min(buffer_bytes, BUFFER_BYTES) // 8 * 8, 8)
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
        self._buffers: list[Array] = []
        self._turn = 0

    @contextmanager
    def filling(self, after: Any = None) -> Iterator[None]:
        """Copies made inside start once the event `after` (or all work queued so far) is done.

        Work that is queued afterwards waits for them, on the device and not on the host.
        """
        current = cupy.cuda.get_current_stream()
        after = after or current.record()
        for stream in self._streams:
            stream.wait_event(after)
        try:
            yield
        finally:
            for stream in self._streams:
                current.wait_event(stream.record())

    def copy(self, target: Array, values: Array) -> None:
        """Fill a contiguous 1-D device array with `values`, in C order."""
        if values.ndim == 2 and not values.flags.c_contiguous and values[0].nbytes > self._size:
            for row, line in enumerate(values):
                self.copy(target[row * len(line) : (row + 1) * len(line)], line)
            return
        lines = values.reshape(-1) if values.flags.c_contiguous else values
        width = lines[:1].size
        for span in spans(len(lines), self._size // max(width * target.itemsize, 1)):
            self._send(target[span.start * width : span.stop * width], lines[span])

    def _send(self, target: Array, lines: Array) -> None:
        if not self._buffers:
            self._buffers = [cupyx.empty_pinned(self._size, dtype=np.uint8) for _ in self._streams]
        self._turn = 1 - self._turn
        stream, staged = (
            self._streams[self._turn],
            self._buffers[self._turn][: target.nbytes].view(target.dtype),
        )
        stream.synchronize()
        shaped, count = staged.reshape(lines.shape), min(self._threads, target.nbytes // _THREAD_BYTES)
        parallel(
            lambda part: np.copyto(shaped[part], lines[part], "unsafe"), shares(len(lines), count), count
        )
        target.set(staged, stream=stream)

    def close(self) -> None:
        """The buffers must outlive the copies from them."""
        for stream in self._streams:
            stream.synchronize()
