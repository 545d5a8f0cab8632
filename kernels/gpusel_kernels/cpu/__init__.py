"""Serial numba kernels that release the GIL, spread over a thread pool and cached on disk."""

from gpusel_kernels.cpu.indices import check_indices, cut
from gpusel_kernels.cpu.pairs import pair_margins
from gpusel_kernels.cpu.products import multiply
from gpusel_kernels.cpu.ranges import ranges
from gpusel_kernels.cpu.ranks import rank_sums
from gpusel_kernels.cpu.regions import over_regions
from gpusel_kernels.cpu.sort import argsort
from gpusel_kernels.cpu.tally import tally

__all__ = [
    "argsort",
    "check_indices",
    "cut",
    "multiply",
    "over_regions",
    "pair_margins",
    "ranges",
    "rank_sums",
    "tally",
]
