"""A block is a samples x genes piece of the matrix: a 2-D array or a `Sparse`, on the host or a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from gpusel_kernels.arrays import Array, concatenated_ranges, namespace, on_device, owners


@dataclass(frozen=True)
class Sparse:
    """Compressed sparse storage. A *line* is a gene if `by_gene` (CSC) and a sample otherwise (CSR).

    Kernels rely on `indptr` running from 0 to `len(data)`, and on each line's indices rising strictly.
    """

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    by_gene: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def size(self) -> int:
        """The number of stored values."""
        return len(self.data)

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.indices.nbytes + self.indptr.nbytes

    @property
    def T(self) -> "Sparse":
        return replace(self, shape=self.shape[::-1], by_gene=not self.by_gene)

    @property
    def n_lines(self) -> int:
        return self.shape[self.by_gene]

    @property
    def line_length(self) -> int:
        return self.shape[not self.by_gene]

    def holding(self, data: Array, indices: Array, indptr: Array, line_length: int | None = None) -> "Sparse":
        """Other lines, in the same orientation."""
        shape = (len(indptr) - 1, self.line_length if line_length is None else line_length)
        return Sparse(data, indices, indptr, shape[::-1] if self.by_gene else shape, self.by_gene)

    def lines(self, first: int, last: int) -> "Sparse":
        """Lines `first .. last`, sharing their values with this block."""
        if last - first == self.n_lines:
            return self
        indptr = self.indptr[first : last + 1]
        start, stop = int(indptr[0]), int(indptr[-1])
        return self.holding(self.data[start:stop], self.indices[start:stop], indptr - start)

    def take_lines(self, lines: Array) -> "Sparse":
        entries, indptr = concatenated_ranges(self.indptr[lines], self.indptr[lines + 1])
        return self.holding(self.data[entries], self.indices[entries], indptr)

    def as_matrix(self) -> Any:
        """The same arrays as a sparse matrix of SciPy or, on a GPU, of CuPy, which holds only floats."""
        library = import_module("cupyx.scipy.sparse" if on_device(self.data) else "scipy.sparse")
        kind = library.csc_matrix if self.by_gene else library.csr_matrix
        return kind((self.data, self.indices, self.indptr), shape=self.shape)

    def coordinates(self) -> tuple[Array, Array]:
        """The sample and the gene of each stored value."""
        lines = owners(self.indptr, self.size)
        return (self.indices, lines) if self.by_gene else (lines, self.indices)


Block: TypeAlias = Array | Sparse
SomeBlock = TypeVar("SomeBlock", bound=Block)


def values_of(block: Block) -> Array:
    """The array that holds a block's values."""
    return block.data if isinstance(block, Sparse) else block


def with_values(block: SomeBlock, values: Array) -> SomeBlock:
    return cast(SomeBlock, replace(block, data=values) if isinstance(block, Sparse) else values)


def map_arrays(block: Block, function: Callable[[Array], Array]) -> Block:
    """Apply a function, such as a transfer, to every array of a block."""
    if isinstance(block, Sparse):
        return block.holding(function(block.data), function(block.indices), function(block.indptr))
    return function(block)


def spread(block: Block, vector: Array, axis: int) -> Array:
    """A per-sample (`axis` 0) or per-gene (1) vector, lined up with `values_of(block)`."""
    if not isinstance(block, Sparse):
        return vector if axis else vector[:, None]
    return vector[owners(block.indptr, block.size) if axis == block.by_gene else block.indices]


def stored_by_gene(block: Block) -> bool:
    """Whether a gene's values lie next to each other in memory."""
    if isinstance(block, Sparse):
        return block.by_gene
    return bool(block.shape[0] > 1 and abs(block.strides[0]) < abs(block.strides[1]))


def take_genes(block: Block, genes: Array) -> Block:
    """A copy of some columns, which must be in rising order."""
    if not isinstance(block, Sparse):
        return block[:, genes] if stored_by_gene(block) else block.take(genes, axis=1)
    if block.by_gene:
        return block.take_lines(genes)
    xp = namespace(block.data)
    position = xp.zeros(block.shape[1], dtype=np.int32)
    position[genes] = xp.arange(1, len(genes) + 1, dtype=np.int32)
    entries = xp.flatnonzero((position > 0)[block.indices])
    indices = position[block.indices[entries]] - 1
    indptr = xp.searchsorted(entries, block.indptr.astype(entries.dtype))
    return block.holding(block.data[entries], indices, indptr, len(genes))


def take_samples(block: Block, rows: Array) -> Block:
    """Some rows, which are on the host and in rising order. Rows that follow one another are not copied."""
    first, last = int(rows[0]), int(rows[-1]) + 1
    if isinstance(block, Sparse) and block.by_gene:
        return take_genes(block.T, namespace(block.data).asarray(rows)).T
    if last - first == len(rows):
        return lines_of(block, 0, slice(first, last))
    if isinstance(block, Sparse) and not on_device(block.data):  # SciPy copies whole rows, without the GIL.
        from scipy.sparse import csr_array

        # It would convert every index of the block, unless `indptr` has their type.
        kind = np.result_type(block.indices, np.min_scalar_type(-block.size - 1))
        indptr = block.indptr.astype(kind, copy=False)
        taken = csr_array((block.data, block.indices, indptr), block.shape)[rows]
        return block.holding(taken.data, taken.indices, taken.indptr)
    return take_genes(block.T, namespace(values_of(block)).asarray(rows)).T


def lines_of(block: Block, axis: int, span: slice) -> Block:
    """A view of some samples (`axis` 0) or genes (1). In a sparse block they must be its lines."""
    if isinstance(block, Sparse):
        return block.lines(span.start, span.stop)
    return block[:, span] if axis else block[span]


def joined(blocks: Sequence[Any], axis: int) -> Block:
    """One block from neighbours along the samples (`axis` 0) or the genes (1). A single one is not copied."""
    first, xp = blocks[0], namespace(values_of(blocks[0]))
    if len(blocks) == 1:
        return first
    if not isinstance(first, Sparse):
        return xp.concatenate([block.T for block in blocks]).T if axis else xp.concatenate(blocks)
    starts = np.cumsum([0, *(block.size for block in blocks)]).tolist()
    kind = np.int32 if starts[-1] < 2**31 else np.int64
    ends = [block.indptr[1:].astype(kind) + start for block, start in zip(blocks, starts, strict=False)]
    data = xp.concatenate([block.data for block in blocks])
    indices = xp.concatenate([block.indices for block in blocks])
    return first.holding(data, indices, xp.concatenate([xp.zeros(1, dtype=kind), *ends]))


def by_sample(block: Block) -> Block:
    """The block itself or, if it is sparse and stored by gene, a copy that is stored by sample."""
    if not isinstance(block, Sparse) or not block.by_gene:
        return block
    if not on_device(block.data):
        rows = block.as_matrix().tocsr()
        return Sparse(rows.data, rows.indices, rows.indptr, block.shape, by_gene=False)
    xp, (samples, genes) = namespace(block.data), block.coordinates()
    order = xp.argsort(samples)  # CuPy's sort is stable, so each sample's genes stay in order.
    indptr = xp.searchsorted(samples[order], xp.arange(block.shape[0] + 1, dtype=samples.dtype))
    return Sparse(block.data[order], genes[order], indptr, block.shape, by_gene=False)


def densify(block: Block) -> Array:
    if not isinstance(block, Sparse):
        return block
    dense = namespace(block.data).zeros(block.shape, dtype=block.dtype)
    dense[block.coordinates()] = block.data
    return dense
