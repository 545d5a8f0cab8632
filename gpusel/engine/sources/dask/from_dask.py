"""A Dask array read by this process, chunk by chunk, so that reordering it can go through a spill."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import dask

from gpusel.engine.backends import Backend
from gpusel.engine.job import Window
from gpusel.engine.sources.base import LocalSource, Source
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.engine.sources.memory import cut
from gpusel_kernels.blocks import Block, Sparse


def chunk_spans(array: Any) -> list[list[slice]]:
    """For each axis, where the chunks lie."""
    return [
        [slice(*ends) for ends in pairwise(accumulate(map(int, sizes), initial=0))] for sizes in array.chunks
    ]


class FromDask(OnDisk):
    """Without a cluster, Dask would rechunk with the whole matrix in memory."""

    name = "the Dask array"

    def __init__(self, array: Any, as_source: Callable[[Any], Source], whole: int) -> None:
        """For jobs that need `whole` genes or samples. Sparse chunks must be sound."""
        stored = None
        if hasattr(array._meta, "format"):
            stored = sum(map(int, dask.compute(*(chunk.nnz for chunk in array.to_delayed().flat))))
        super().__init__(array.shape, array.dtype, 1 - whole, stored)
        self._array, self._as_source = array, as_source
        if not self.sparse:
            self.grain = self.shape

    def pieces(self, values: int) -> list[Window]:
        spans = chunk_spans(self._array)
        if self.sparse:
            spans[1 - self.major] = [slice(0, self.shape[1 - self.major])]
        windows = [Window(rows, columns) for rows in spans[0] for columns in spans[1]]
        return [window for window in windows if window.length(0) and window.length(1)]

    def load(self, window: Window, backend: Backend) -> Block:
        if self.sparse:
            window = Window.whole(self.shape).along(self.major, window[self.major])
        host = Backend("numpy", backend.threads) if backend.on_gpu else backend
        source = self._as_source(self._array[window.rows, window.columns].compute()).opened(host)
        assert isinstance(source, LocalSource)
        block = source.read(Window.whole(source.shape), host)
        if isinstance(block, Sparse) and source.major != self.major:
            return cut(block, slice(0, block.line_length), host)
        return block
