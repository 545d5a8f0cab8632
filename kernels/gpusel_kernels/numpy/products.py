"""A sparse block times a few dense columns."""

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.numpy.pieces import PIECE, line_spans
from gpusel_kernels.threads import parallel, shares


def multiply(block: Sparse, vectors: Array, out: Array, threads: int) -> None:
    from scipy.sparse import csc_array, csr_array

    pieces = line_spans(block, max(4 * PIECE, 2 * out.size * block.by_gene))

    @np.errstate(all="ignore")  # The caller looks for overflow.
    def product(lines: slice, factor: Array) -> Array:
        piece = block.lines(lines.start, lines.stop)
        layout = csc_array if block.by_gene else csr_array
        data = piece.data.astype(factor.dtype, copy=False)
        return layout((data, piece.indices, piece.indptr), piece.shape) @ factor

    def gather(lines: slice) -> None:
        out[lines] += product(lines, vectors)

    def scatter(share: slice) -> Array | int:
        return sum(product(lines, vectors[lines]) for lines in pieces[share])

    if block.by_gene:
        for part in parallel(scatter, shares(len(pieces), threads), threads):
            out += part
    else:
        parallel(gather, pieces, threads)
