"""Serial numba kernels that release the GIL, spread over a thread pool and cached on disk."""

from gpusel_kernels.cpu.count import count
from gpusel_kernels.cpu.indices import check_indices, cut
from gpusel_kernels.cpu.logs import log_normalize
from gpusel_kernels.cpu.moments import moments
from gpusel_kernels.cpu.pairs import pair_margins
from gpusel_kernels.cpu.products import multiply
from gpusel_kernels.cpu.ranks import rank_sums
from gpusel_kernels.cpu.regions import over_regions
from gpusel_kernels.cpu.samples import samples
from gpusel_kernels.cpu.sort import argsort
from gpusel_kernels.cpu.unlog import unlog

__all__ = [
    "argsort",
    "check_indices",
    "count",
    "cut",
    "log_normalize",
    "moments",
    "multiply",
    "over_regions",
    "pair_margins",
    "rank_sums",
    "samples",
    "unlog",
]
