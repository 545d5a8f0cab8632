"""CUDA kernels written in Python with `cupyx.jit`. No sum depends on the order in which threads run."""

from gpusel_kernels.cuda.count import count
from gpusel_kernels.cuda.indices import check_indices, cut
from gpusel_kernels.cuda.moments import moments, samples
from gpusel_kernels.cuda.pairs import pair_margins
from gpusel_kernels.cuda.products import multiply
from gpusel_kernels.cuda.ranks import rank_sums
from gpusel_kernels.regions import over_regions
from gpusel_kernels.sort import argsort

__all__ = [
    "argsort",
    "check_indices",
    "count",
    "cut",
    "moments",
    "multiply",
    "over_regions",
    "pair_margins",
    "rank_sums",
    "samples",
]
