"""A sum over the regions of each gene's range, for the `numpy` and `cuda` backends."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from gpusel_kernels.arrays import Array, namespace, on_device
from gpusel_kernels.protocol import RegionTerm
from gpusel_kernels.tiling import over_genes


def region_counts(above: Array, sizes: Array) -> Iterator[Array]:
    """New float64 (regions, classes, genes) arrays that cover the regions in order.

    On the host each has one region, to stay in cache. On a GPU one has all, to save launches.
    """
    if on_device(above):
        counts = namespace(above).empty((len(above) + 1, *above.shape[1:]))
        counts[0], counts[1:] = sizes, above
        counts[:-1] -= above
        yield counts
        return
    for at_least, beyond in pairwise([sizes.astype(np.int32), *above]):
        yield (at_least - beyond).astype(np.float64)[None]
    yield above[-1:].astype(np.float64)


def over_regions(term: RegionTerm, above: Array, sizes: Array, weights: Array, threads: int) -> Array:
    xp, (_, n_classes, n_genes) = namespace(above), above.shape
    total = xp.empty((n_classes, n_genes))

    def terms(own: Array) -> Array:
        own *= weights
        everyone = own.sum(axis=1, keepdims=True)
        found = term(own, own * (n_classes / xp.where(everyone == 0, np.inf, everyone)), n_classes)
        return found[0] if len(found) == 1 else found.sum(axis=0)

    def run(genes: slice) -> None:
        total[:, genes] = reduce(iadd, map(terms, region_counts(above[..., genes], sizes)))

    over_genes(run, total, threads, len(above) // 4 if on_device(above) else 1)
    return total
