"""Checking and cutting the structure of a sparse block."""

import numpy as np

from gpusel_kernels.blocks import Sparse
from gpusel_kernels.numpy.pieces import PIECE, line_spans
from gpusel_kernels.threads import parallel


def check_indices(block: Sparse, threads: int) -> tuple[bool, bool]:
    def run(lines: slice) -> tuple[bool, bool]:
        piece = block.lines(lines.start, lines.stop)
        indices = piece.indices
        rising = np.ones(piece.size + 1, dtype=bool)
        np.greater(indices[1:], indices[:-1], out=rising[1 : piece.size])
        rising[piece.indptr] = True
        in_range = not piece.size or (indices.min() >= 0 and indices.max() < block.line_length)
        return bool(in_range), bool(rising.all())

    in_range, rising = np.all(parallel(run, line_spans(block, 4 * PIECE), threads), axis=0)
    return bool(in_range), bool(rising)


def cut(block: Sparse, first: int, last: int, threads: int) -> Sparse:
    from scipy.sparse import csr_array

    lines = csr_array((block.data, block.indices, block.indptr), shape=(block.n_lines, block.line_length))
    across = lines[:, first:last].tocsc()
    return block.T.holding(across.data, across.indices, across.indptr, block.n_lines)
