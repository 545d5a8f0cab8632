"""How kernels walk a dense block: a window of rows at a time, across a tile of genes, 16 genes a step."""

from typing import Any, NamedTuple

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import stored_by_gene
from gpusel_kernels.cpu.compile import inline
from gpusel_kernels.cpu.simd import convert, gather, load, prefetch
from gpusel_kernels.threads import shares, spans, worthwhile

LANES = 16
_NARROW = 256


class Walk(NamedTuple):
    wide: bool
    """Rows are long runs of memory, so they can be visited in any order."""
    window: int
    tile: int
    row_shares: list[slice]
    """Each share of the rows needs accumulators of its own."""
    gene_shares: list[slice]
    threads: int


def plan(block: Array, n_rows: int, threads: int) -> Walk:
    n_genes = block.shape[1]
    threads = worthwhile(threads, n_rows * n_genes)
    by_gene = stored_by_gene(block)
    wide = not by_gene and n_genes > _NARROW
    least = 8 * _NARROW if wide else LANES if by_gene else _NARROW
    across = min(threads, -(-n_genes // least))
    width = -(-n_genes // (across * LANES)) * LANES
    window, tile = (8, 4096) if wide else (n_rows, LANES) if by_gene else (128, _NARROW)
    return Walk(wide, window, tile, shares(n_rows, threads // across), spans(n_genes, width), threads)


@inline
def fetch(x: Array, at: int, step: int, count: int, like: Array) -> Any:
    """`count` genes of one row, in the float type of `like`."""
    if step == 1 and like.shape[-1] <= _NARROW:  # the processor does not foresee a walk down short rows
        prefetch(x, at + 256 * like.shape[-1])
    return convert(load(x, at, count, LANES) if step == 1 else gather(x, at, step, count, LANES), like)
