"""A checksum of an array in host or device memory, at about the speed at which the memory can be read.

It notices accidents, such as an edit in place. It is no defence against a change that is made to match.
"""

import zlib
from typing import Any, cast

import numpy as np

from gpusel_kernels.arrays import Array, beside, namespace, on_device, to_host
from gpusel_kernels.threads import available_threads, parallel, spans

_HOST_PIECE = 2**20
"""Bytes that stay in cache between the two sums over them."""
_DEVICE_PIECE = 2**26
_GRID_WIDTH = 1021
"""The 64-bit words in a row of the grid. A prime keeps it out of step with the matrix's own rows."""
QUICK_BYTES = 256 * 10**6
"""The size above which `quick` reads only a sample of a host matrix."""
_SAMPLED_PIECES = 32


def checksum(*arrays: Array, quick: bool = False) -> int:
    """A number that changes with any byte of these arrays, or with the order of their rows or columns.

    With `quick`, large host arrays are read only at a fixed set of places that are spread over them. For
    arrays on a device, the call waits for the device.
    """
    pieces = [piece for array in arrays for piece in _pieces(array)]
    device = any(map(on_device, arrays))
    if quick and not device and sum(array.nbytes for array in arrays) > QUICK_BYTES:
        pieces = pieces[:: max(len(pieces) // _SAMPLED_PIECES, 1)] + pieces[-1:]
    return hash(tuple(parallel(_of_piece, pieces, 1 if device else available_threads())))


def _pieces(array: Array) -> list[Array]:
    """Views that cover a 1-D or 2-D array in the order of its memory."""
    if array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1]):
        array = array.T
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    size = _DEVICE_PIECE if on_device(array) else _HOST_PIECE
    return [array[span] for span in spans(len(array), size // max(array[:1].nbytes, 1))]


def _of_piece(piece: Array) -> int:
    """Lay the bytes out as a grid of words, and hash its row sums, its column sums and what is left over."""
    with beside(piece):
        if on_device(piece) and cast(Any, piece).data.ptr % 8:  # A GPU cannot read a misaligned word.
            piece = piece.copy()
        flat = namespace(piece).ascontiguousarray(piece).reshape(-1).view(np.uint8)
        # The grid has an odd number of rows. With an even number, flipping every sign bit would cancel.
        rows = len(flat) // (8 * _GRID_WIDTH)
        end = 8 * _GRID_WIDTH * (rows - 1 | 1) if rows else 0
        total = zlib.crc32(to_host(flat[end:]).data)
        if end:
            grid = flat[:end].view(np.uint64).reshape(-1, _GRID_WIDTH)
            for axis in 0, 1:
                total = zlib.crc32(to_host(grid.sum(axis)).data, total)
        return total
