"""Dense and sparse matrices on disk, and subsets of them."""

from collections.abc import Hashable
from itertools import pairwise

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.checksum import checksum
from gpusel.engine.job import GENES, SAMPLES, Window
from gpusel.engine.sources.disk.stores import Store
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel.engine.sources.memory import canonical, for_kernels, kernel_type
from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.threads import parallel

_GAP = 2**16
"""Unwanted values that are cheaper to read than to skip."""


class DenseOnDisk(OnDisk):
    def __init__(self, name: str, store: Store, transposed: bool = False) -> None:
        super().__init__()
        if len(store.shape) != 2:
            raise ValueError(
                f"X must be 2-D, with samples as rows and genes as columns; its shape is {store.shape}."
            )
        self._store, self._order = store, -1 if transposed else 1
        self.name, self.dtype, self.grain = name, kernel_type(store.dtype), store.grain[:: self._order]
        n_samples, n_genes = store.shape[:: self._order]
        self.shape = n_samples, n_genes
        self.major = GENES if self.grain[0] * n_genes > self.grain[1] * n_samples else SAMPLES

    def contents(self, quick: bool) -> Hashable:
        return self._order, self._store.contents(quick)

    def load(self, window: Window, backend: Backend) -> Block:
        block = self._store.read(*window[:: self._order])
        return for_kernels(block.T if self._order < 0 else block)


class SparseOnDisk(OnDisk):
    sparse = True

    def __init__(
        self, name: str, data: Store, indices: Store, indptr: Array, shape: tuple[int, int], by_gene: bool
    ) -> None:
        super().__init__()
        self.name, self.shape, self.dtype, self.major = name, shape, kernel_type(data.dtype), int(by_gene)
        self.grain = (shape[0], 1) if by_gene else (1, shape[1])
        if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
            raise ValueError("The sparse matrix is corrupt: its indices and indptr must be integers.")
        self._stores, self._indptr = (data, indices), indptr.astype(np.int64)
        if (
            indptr.shape != (shape[self.major] + 1,)
            or not data.shape == indices.shape == (indptr[-1],)
            or indptr[0] != 0
            or (self._indptr[1:] < self._indptr[:-1]).any()
        ):
            raise ValueError(
                f"The sparse matrix is corrupt: its indptr must have {shape[self.major] + 1:,} entries "
                "that rise from 0 to the number of stored values, and each value needs one index."
            )

    @property
    def stored(self) -> int:
        return int(self._indptr[-1])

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
        data, indices = parallel(lambda store: store.read(span), self._stores, backend.threads)
        indices = np.require(indices, np.int32 if np.can_cast(indices.dtype, np.int32) else np.int64, "A")
        block = Sparse(data, indices, indptr, self.shape, self.major == GENES)
        return canonical(for_kernels(block.holding(data, indices, indptr - span.start)), backend)


class Subset(OnDisk):
    """Some samples and genes of another source, in any order."""

    def __init__(self, source: OnDisk, rows: Array | slice, columns: Array | slice) -> None:
        super().__init__()
        self.name, self.dtype, self.sparse, self.major = (
            source.name,
            source.dtype,
            source.sparse,
            source.major,
        )
        kept = [
            np.arange(n)[index].reshape(-1) for n, index in zip(source.shape, (rows, columns), strict=True)
        ]
        self.shape = len(kept[0]), len(kept[1])
        self.grain = (self.shape[0], 1) if self.major == GENES else (1, self.shape[1])
        self._source, self._lines = source, kept[self.major]
        length, totals = source.shape[1 - self.major], source.line_totals()
        across = kept[1 - self.major]
        self._across = None if np.array_equal(across, np.arange(length)) else across
        self._before = np.arange(source.shape[self.major] + 1) * length if totals is None else totals
        repeats = int(np.bincount(across, minlength=1).max())
        self._totals = np.append(0, np.cumsum(np.diff(self._before)[self._lines])) * repeats

    @property
    def stored(self) -> int:
        """If it is sparse and some of each line is left out, an upper bound."""
        return int(self._totals[-1]) if self.sparse else super().stored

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
        apart = (starts[1:] - stops[:-1] > gap) | (np.diff((starts - starts[0]) // max(size, 1)) > 0)
        runs = pairwise([0, *(np.flatnonzero(apart) + 1), len(lines)])
        parts = [self._gather(lines[first:last], backend) for first, last in runs]
        joined: Array = vstack(parts, format="csr") if self.sparse else np.concatenate(parts)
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
        from scipy.sparse import csr_array

        window = Window.whole(self._source.shape).along(self.major, slice(int(lines[0]), int(lines[-1]) + 1))
        block = self._source.load(window, backend)
        rows: Array = block.T if self.major == GENES else block
        if self.sparse:
            rows = csr_array((rows.data, rows.indices, rows.indptr), rows.shape)
        rows = rows[lines - lines[0]]
        return rows if self._across is None else rows[:, self._across]
