"""Vectorised NumPy on cache-sized pieces. Compiles nothing."""

from gpusel_kernels.numpy.count import count
from gpusel_kernels.numpy.indices import check_indices, cut
from gpusel_kernels.numpy.moments import moments
from gpusel_kernels.numpy.pairs import pair_margins
from gpusel_kernels.numpy.products import multiply
from gpusel_kernels.numpy.ranks import rank_sums
from gpusel_kernels.numpy.samples import samples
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
