"""Vectorised NumPy on cache-sized pieces. Compiles nothing."""

from gpusel_kernels.numpy.indices import check_indices, cut
from gpusel_kernels.numpy.products import multiply
from gpusel_kernels.numpy.ranges import ranges
from gpusel_kernels.numpy.ranks import rank_sums
from gpusel_kernels.numpy.tally import tally

__all__ = ["check_indices", "cut", "multiply", "ranges", "rank_sums", "tally"]
