"""Working on classes x genes tables with array operations, a tile of genes at a time."""

from collections.abc import Callable

from gpusel_kernels.arrays import Array, on_device
from gpusel_kernels.threads import parallel, shares

_HOST_TILE = 2**16
_DEVICE_TILE = 2**22
_MOST_THREADS = 4
"""More would only queue for the GIL between NumPy calls."""


def over_genes(function: Callable[[slice], None], table: Array, threads: int, depth: int = 1) -> None:
    """Call a function on tiles of a table's genes, sized so that temporaries `depth` tables deep stay small."""
    (n_classes, n_genes), device = table.shape, on_device(table)
    threads = 1 if device else min(threads, _MOST_THREADS)
    width = max((_DEVICE_TILE if device else _HOST_TILE) // (n_classes * max(depth, 1)), 64)
    count = -(-n_genes // (width * threads)) * threads if n_genes > width else 1
    parallel(function, shares(n_genes, count), threads)
