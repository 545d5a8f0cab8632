"""A sum over the regions of each gene's range, with the caller's term compiled into the loop."""

from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from gpusel_kernels.arrays import Array
from gpusel_kernels.cpu.compile import frozen, index, inline, kernel
from gpusel_kernels.protocol import RegionTerm
from gpusel_kernels.threads import parallel, shares, worthwhile

_WIDTH = 256


def over_regions(term: RegionTerm, above: Array, sizes: Array, weights: Array, threads: int) -> Array:
    total, add_terms = np.empty(above.shape[1:]), _compiled(term)
    arrays = frozen(above), frozen(sizes.ravel().astype(np.int32)), frozen(weights.ravel()), total
    threads = worthwhile(threads, above.size)
    parallel(
        lambda genes: add_terms(*arrays, genes.start, genes.stop), shares(above.shape[2], threads), threads
    )
    return total


@cache
def _compiled(term: RegionTerm) -> Any:
    register_jitable(term)
    fingerprint = term.__code__.co_code + repr(term.__code__.co_consts).encode()

    def add_terms(above: Array, sizes: Array, weights: Array, total: Array, first: int, last: int) -> None:
        _ = fingerprint  # numba keys its cache on what a function closes over, so a new term recompiles.
        n_classes, n_regions = len(sizes), len(above) + 1
        scales, own = np.empty((n_regions, _WIDTH)), np.empty(_WIDTH)
        for left in range(first, last, _WIDTH):
            width = min(_WIDTH, last - left)
            scales[:] = 0
            for code in range(n_classes):
                for region in range(n_regions):
                    _shares(above, region, code, left, width, sizes[code], weights[code], own)
                    for j in range(width):
                        scales[region, j] += own[j]
            for region in range(n_regions):
                for j in range(width):
                    scales[region, j] = n_classes / scales[region, j] if scales[region, j] else 0.0
            for code in range(n_classes):
                for region in range(n_regions):
                    _shares(above, region, code, left, width, sizes[code], weights[code], own)
                    for j in range(width):
                        before = total[code, index(left + j)] if region else 0.0
                        total[code, index(left + j)] = before + term(
                            own[j], own[j] * scales[region, j], n_classes
                        )

    return kernel(add_terms)


@inline
def _shares(
    above: Array, region: int, code: int, left: int, width: int, size: int, weight: float, out: Array
) -> None:
    """One class's weighted counts in one region."""
    if region == 0:
        for j in range(width):
            out[j] = np.int32(size - above[0, code, index(left + j)]) * weight
    elif region == len(above):
        for j in range(width):
            out[j] = above[region - 1, code, index(left + j)] * weight
    else:
        for j in range(width):
            out[j] = (
                np.int32(above[region - 1, code, index(left + j)] - above[region, code, index(left + j)])
                * weight
            )
