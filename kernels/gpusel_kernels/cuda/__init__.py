"""CUDA kernels written in Python with `cupyx.jit`. No sum depends on the order in which threads run."""

from gpusel_kernels.cuda.indices import check_indices, cut
from gpusel_kernels.cuda.products import multiply
from gpusel_kernels.cuda.ranges import ranges
from gpusel_kernels.cuda.ranks import rank_sums
from gpusel_kernels.cuda.tally import tally

__all__ = ["check_indices", "cut", "multiply", "ranges", "rank_sums", "tally"]
