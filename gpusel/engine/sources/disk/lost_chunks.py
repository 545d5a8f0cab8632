"""Noticing that a sparse matrix in a Zarr store has lost a chunk.

Zarr does not write a chunk that holds only the fill value, usually 0, and reads any absent chunk as such.
The rules of the sparse format tell most chunks that were rightly left out from those that were lost. A dense
array has no such rules.
"""

import asyncio
from typing import Any

import numpy as np

from gpusel.errors import InputError
from gpusel_kernels.arrays import Array


def check_chunks(group: Any, indptr: Array) -> None:
    """Raise if a chunk of the group's `data`, `indices` or `indptr` is absent and cannot have held zeros."""
    for key, _ in _absent(group["data"]):
        raise InputError(
            f"its chunk {key} is missing. Either it was lost, and the store must be copied again, or it held "
            "only stored zeros: then call eliminate_zeros() on the matrix, and write it again"
        )
    lost = [
        # Only the first value of a line can have index 0.
        key
        for key, span in _absent(group["indices"])
        if not np.isin(np.arange(span.start, span.stop), indptr).all()
    ]
    for key, span in _absent(group["indptr"]):
        # Only the offsets of leading empty lines are 0. Were they lost, the line after them would get the
        # values of many lines, and so repeat an index.
        end = int(indptr.max(initial=0) and indptr[np.argmax(indptr > 0)])
        first_line = group["indices"][: min(end, 2**24)]
        sound = not indptr[: span.stop].any() and indptr[-1] == group["data"].size
        if not sound or len(np.unique(first_line)) < len(first_line):
            lost.append(key)
    if lost:
        raise InputError(f"its chunk {lost[0]} is missing; copy the store again")


def _absent(array: Any) -> list[tuple[str, slice]]:
    """The key of each chunk or shard that a 1-D array's store lacks, and the positions that it covers."""
    from zarr.core.sync import sync

    size = max((array.shards or array.chunks)[0], 1)
    keys = [array.metadata.encode_chunk_key((nth,)) for nth in range(-(-array.shape[0] // size))]

    async def look() -> list[bool]:
        return await asyncio.gather(*((array.store_path / key).exists() for key in keys))

    return [
        (f"{array.path}/{keys[nth]}", slice(nth * size, min((nth + 1) * size, array.shape[0])))
        for nth, found in enumerate(sync(look()))
        if not found
    ]
