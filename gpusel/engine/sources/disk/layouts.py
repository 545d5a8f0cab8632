"""Dense and sparse matrices on disk, and subsets of them."""

from collections.abc import Hashable
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.checksum import checksum
from gpusel.engine.job import GENES, SAMPLES, Window
from gpusel.engine.sources.base import check_2d
from gpusel.engine.sources.disk.stores import Store
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.engine.sources.memory import canonical, check_indptr, corrupt, for_kernels
from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse

_GAP = 2**16
"""Up to this many unwanted values between two wanted lines are cheaper to read than to skip."""


class DenseOnDisk(OnDisk):
    def __init__(self, name: str, store: Store, transposed: bool = False) -> None:
        check_2d(store.shape)
        self._store, self._order = store, -1 if transposed else 1
        shape, grain = store.shape[:: self._order], store.grain[:: self._order]
        super().__init__(shape, store.dtype, GENES if grain[0] * shape[1] > grain[1] * shape[0] else SAMPLES)
        self.name, self.grain = name, grain

    def in_memory(self) -> Array:
        values = self._store.array[...]
        return values.T if self._order < 0 else values

    def contents(self, quick: bool) -> Hashable:
        return self._order, self._store.contents(quick)

    def load(self, window: Window, backend: Backend) -> Block:
        block = self._store.read(*window[:: self._order])
        return for_kernels(block.T if self._order < 0 else block)


class SparseOnDisk(OnDisk):
    def __init__(
        self, name: str, data: Store, indices: Store, indptr: Array, shape: tuple[int, int], by_gene: bool
    ) -> None:
        super().__init__(shape, data.dtype, int(by_gene), prod(data.shape))
        if (
            indices.dtype.kind not in "iu"
            or indptr.dtype.kind not in "iu"
            or len(data.shape + indices.shape) != 2
        ):
            raise corrupt("its parts must be 1-D, and its indices and indptr integers")
        self.name, self._stores, self._indptr = name, (data, indices), indptr.astype(np.int64)
        check_indptr(self._indptr, shape[self.major], *data.shape, *indices.shape)

    def in_memory(self) -> Any:
        data, indices = (store.array[...] for store in self._stores)
        return Sparse(data, indices, self._indptr, self.shape, self.major == GENES).as_matrix()

    def contents(self, quick: bool) -> Hashable:
        return self.major, checksum(self._indptr), *(store.contents(quick) for store in self._stores)

    def line_totals(self) -> Array:
        return self._indptr

    def read_bytes(self, axis: int) -> int:
        return super().read_bytes(axis) + 3 * max(self._stores[1].dtype.itemsize - 4, 0)

    def load(self, window: Window, backend: Backend) -> Block:
        lines = window[self.major]
        indptr = self._indptr[lines.start : lines.stop + 1]
        span = slice(int(indptr[0]), int(indptr[-1]))
        data, indices = (store.read(span) for store in self._stores)
        indices = np.require(indices, np.int32 if np.can_cast(indices.dtype, np.int32) else np.int64, "A")
        block = Sparse(data, indices, indptr, self.shape, self.major == GENES)
        return canonical(for_kernels(block.holding(data, indices, indptr - span.start)), backend)


class Submatrix(OnDisk):
    """Some samples and genes of another source, in any order."""

    def __init__(self, source: OnDisk, rows: Array | slice, columns: Array | slice) -> None:
        kept = [
            np.arange(n)[index].reshape(-1) for n, index in zip(source.shape, (rows, columns), strict=True)
        ]
        lines, across = kept[source.major], kept[1 - source.major]
        length, totals = source.shape[1 - source.major], source.line_totals()
        self.name, self._source, self._lines = source.name, source, lines
        self._across = None if np.array_equal(across, np.arange(length)) else across
        # `_before` counts the values before each line of the source, and `_totals` before each kept line.
        # Where part of each line is left out, `_totals` and `stored` are upper bounds.
        self._before = np.arange(source.shape[source.major] + 1) * length if totals is None else totals
        repeats = int(np.bincount(across, minlength=1).max())
        self._totals = np.append(0, np.cumsum(np.diff(self._before)[lines])) * repeats
        stored = int(self._totals[-1]) if source.sparse else None
        super().__init__([len(positions) for positions in kept], source.dtype, source.major, stored)

    def contents(self, quick: bool) -> Hashable:
        kept = [self._lines] if self._across is None else [self._lines, self._across]
        return self._source.fingerprint(quick), checksum(*kept)

    def line_totals(self) -> Array | None:
        return self._totals if self.sparse else None

    def read_bytes(self, axis: int) -> int:
        return 2 * self._source.read_bytes(self.major)

    def load(self, window: Window, backend: Backend) -> Block:
        from scipy.sparse import vstack

        span = window[self.major]
        lines, order = np.unique(self._lines[span], return_inverse=True)
        size = (
            self._totals[span.stop] - self._totals[span.start]
            if self.sparse
            else len(lines) * self.grain[1 - self.major]
        )
        starts, stops = self._before[lines], self._before[lines + 1]
        gap = _GAP if self.sparse else max(_GAP, (self._source.grain[self.major] - 1) * int(self._before[1]))
        # A read ends at a long gap, or once it has grown as large as the block that is asked for.
        apart = (starts[1:] - stops[:-1] > gap) | (np.diff((starts - starts[0]) // max(size, 1)) > 0)
        runs = pairwise([0, *(np.flatnonzero(apart) + 1), len(lines)])
        parts = [self._gather(lines[first:last], backend) for first, last in runs]
        joined: Any = vstack(parts, format="csr") if self.sparse else np.concatenate(parts)
        del parts
        if not np.array_equal(order, np.arange(len(lines))):
            joined = joined[order]
        block: Block
        if self.sparse:
            joined.sort_indices()
            block = Sparse(joined.data, joined.indices, joined.indptr, joined.shape, by_gene=False)
        else:
            block = joined[:, window[1 - self.major]]
        return block.T if self.major == GENES else block

    def _gather(self, lines: Array, backend: Backend) -> Array:
        """Lines that lie near each other, as the rows of a NumPy or SciPy array."""
        window = Window.whole(self._source.shape).along(self.major, slice(int(lines[0]), int(lines[-1]) + 1))
        block = self._source.load(window, backend)
        rows: Any = block.T if self.major == GENES else block
        rows = (rows.as_matrix() if self.sparse else rows)[lines - lines[0]]
        return rows if self._across is None else rows[:, self._across]
