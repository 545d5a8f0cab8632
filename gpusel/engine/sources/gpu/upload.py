"""Copying host arrays to a GPU through a ring of pinned buffers, on two streams.

Each thread fills a buffer and sends it off while the others cross the bus. None waits for the kernels.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, cast

import cupy
import cupyx
import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.threads import parallel, spans

BUFFER_BYTES = 2**24
MOST_THREADS = 16


class Uploader:
    """Belongs to the device that is current when it is made. `size` is the most bytes that it may pin."""

    def __init__(self, threads: int, size: int) -> None:
        self._threads = max(min(threads, MOST_THREADS, size // (2 * BUFFER_BYTES)), 1)
        self._size = max(min(size, BUFFER_BYTES) // 8 * 8, 8)
        self._device = cupy.cuda.runtime.getDevice()
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
        self._ring: SimpleQueue[tuple[Array, Any, Any]] = SimpleQueue()
        for stream in self._streams * self._threads:
            sent = cupy.cuda.Event(disable_timing=True)
            self._ring.put((cupyx.empty_pinned(self._size, dtype=np.uint8), stream, sent))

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
        pieces = self._pieces(values, 0, self._size // target.itemsize)
        parallel(lambda piece: self._send(target, *piece), pieces, self._threads)

    def _pieces(self, values: Array, start: int, most: int) -> Iterator[tuple[Array, int]]:
        """Runs of at most `most` values, each with its position in the target."""
        lines = values.reshape(-1) if values.flags.c_contiguous else values
        width = lines[:1].size
        for span in spans(len(lines), most // max(width, 1)):
            at = start + span.start * width
            yield from [(lines[span], at)] if width <= most else self._pieces(lines[span.start], at, most)

    def _send(self, whole: Array, values: Array, start: int) -> None:
        target = whole[start : start + values.size]
        buffer, stream, sent = self._ring.get()
        try:
            with cupy.cuda.Device(self._device):
                sent.synchronize()
                staged = buffer[: target.nbytes].view(target.dtype)
                np.copyto(staged.reshape(values.shape), values, "unsafe")
                cast(Any, target).set(staged, stream=stream)
                sent.record(stream)
        finally:
            self._ring.put((buffer, stream, sent))

    def close(self) -> None:
        """The buffers must outlive the copies from them."""
        for stream in self._streams:
            stream.synchronize()
