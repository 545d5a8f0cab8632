"""Arrays on disk, each read in the cheapest way that its layout allows."""

import mmap
import os
import weakref
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpusel.engine.checksum import QUICK_BYTES, checksum
from gpusel.errors import InputError
from gpusel_kernels.arrays import Array
from gpusel_kernels.threads import spans as cut_into

_HUGE_PAGE = 2**21


def _settled_files(array: Any) -> list[Path] | list[int]:
    """The paths or descriptors of an array's files, if every change to the array shows in them at once."""
    if root := getattr(getattr(array, "store", None), "root", None):
        return sorted(path for path in Path(root, array.path).rglob("*") if path.is_file())
    file = getattr(array, "file", None)
    if file is None or file.mode != "r" or file.driver != "sec2" or array.is_virtual or array.external:
        return []
    return [file.id.get_vfd_handle()] if os.name == "posix" else [Path(file.filename)]


class Store:
    """An HDF5 or Zarr array, read through its library."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, tuple(array.shape), np.dtype(array.dtype)
        self.grain: tuple[int, ...] = getattr(array, "chunks", None) or (1, *self.shape[1:])
        """The shape of the smallest piece that is cheap to read."""
        self._held: tuple[int, Array] = 0, np.empty(0)

    def contents(self, quick: bool) -> Hashable:
        """The sizes and times of the files or, where a change may not show in those, a checksum."""
        if files := _settled_files(self.array):
            return hash(tuple((found.st_size, found.st_mtime_ns) for found in map(os.stat, files)))
        axis = int(self.grain[0] == self.shape[0] and len(self.shape) == 2)
        line = prod(self.shape) * self.dtype.itemsize // max(self.shape[axis], 1)
        bands = cut_into(self.shape[axis], self.grain[axis] * (2**22 // max(line * self.grain[axis], 1) + 1))
        if quick and line * self.shape[axis] > QUICK_BYTES:
            bands = bands[:: max(len(bands) // 8, 1)]
        whole = [slice(0, length) for length in self.shape]
        self._held = 0, np.empty(0)
        return tuple(checksum(self.read(*whole[:axis], band, *whole[axis + 1 :])) for band in bands)

    def read(self, *spans: slice) -> Array:
        (first, last), chunk = (spans[0].start, spans[0].stop), self.grain[0]
        if len(spans) > 1 or not 0 < last - first < 4 * chunk:
            return self._load(spans)
        start, held = self._held  # The next short read is likely to want the same chunk.
        if not start <= first < last <= start + len(held):
            start = first // chunk * chunk
            held = self.array[start : min(-(-last // chunk) * chunk, self.shape[0])]
            self._held = start, held
        return held[first - start : last - start]

    def _load(self, spans: tuple[slice, ...]) -> Array:
        return self.array[spans]


class _HDF5(Store):
    """Reads into the memory of a block that is no longer in use. Fresh pages would more than double the time."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self._spare: deque[Array] = deque(maxlen=1)

    def _load(self, spans: tuple[slice, ...]) -> Array:
        shape = [span.stop - span.start for span in spans]
        memory = np.empty(0, self.dtype)
        with suppress(IndexError):
            memory = self._spare.pop()
        if len(memory) < prod(shape):  # The next block may be a little larger.
            memory = np.empty(prod(shape) * 17 // 16, self.dtype)
        # Every view of the block refers to `flat`, so the memory comes back only when the last is gone.
        flat = np.frombuffer(memory.data, self.dtype, prod(shape))
        weakref.finalize(flat, self._spare.append, memory)
        if flat.size:  # Older versions of h5py divide by the size.
            self.array.read_direct(flat.reshape(shape), spans)
        return flat.reshape(shape)


class Mapped(Store):
    """A shared memory map, read without a copy. A piece stays resident only while it is referred to."""

    def __init__(self, array: Array, mapping: mmap.mmap, offset: int) -> None:
        """The mapping starts at this offset of its file."""
        super().__init__(np.asarray(array))
        if array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1]):
            self.grain = self.shape[0], 1
        self._mapping, self._offset = mapping, offset
        self._address = byte_bounds(np.frombuffer(mapping, np.uint8))[0]

    def read(self, *spans: slice) -> Array:
        part = self.array[spans]
        if not part.size:
            return part
        low, high = (address - self._address for address in byte_bounds(part))
        if self._mapping.size() < self._offset + high:  # Touching a page past the end would kill the process.
            raise ValueError("the file is cut short")
        pages = np.frombuffer(self._mapping, np.uint8, high - low, low)
        start = low // _HUGE_PAGE * _HUGE_PAGE
        weakref.finalize(pages, _release, self._mapping, start, high - start)
        if len(pages) <= 2 * part.nbytes:
            # This makes the reading thread, and not the kernels, wait for the disk.
            pages[:: mmap.PAGESIZE].max()
        return np.ndarray(part.shape, part.dtype, pages, part.ctypes.data - self._address - low, part.strides)


def _release(mapping: mmap.mmap, start: int, length: int) -> None:
    # The pages may be locked or the map closed, and Windows has no `madvise`.
    with suppress(OSError, ValueError, AttributeError):
        mapping.madvise(mmap.MADV_DONTNEED, start, length)


def mapped(array: Any) -> Mapped | None:
    """The store under a `numpy.memmap` or a view of one, unless it may hold changes that its file lacks."""
    owner = array
    while isinstance(owner, np.ndarray) and not isinstance(owner.base, mmap.mmap):
        owner = owner.base
    if not isinstance(owner, np.memmap) or owner.mode == "c":
        return None
    assert isinstance(owner.base, mmap.mmap)
    return Mapped(array, owner.base, owner.offset - owner.offset % mmap.ALLOCATIONGRANULARITY)


def hdf5_store(dataset: Any) -> Store:
    _require_filters(dataset)
    # HDF5 would read zeros past the end of a file that was cut short after it was opened.
    if any(os.stat(file).st_size < dataset.file.id.get_filesize() for file in _settled_files(dataset)):
        raise InputError("the file is cut short")
    return _HDF5(dataset)


def _require_filters(dataset: Any) -> None:
    """Importing hdf5plugin teaches HDF5 the compressions that h5py lacks, such as zstd and Blosc."""
    from h5py import h5z

    settings = dataset.id.get_create_plist()
    for code, _, _, title in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5z.filter_avail(code):
            with suppress(ImportError):
                import hdf5plugin  # noqa: F401
        if not h5z.filter_avail(code):
            name = title.decode(errors="replace").partition(";")[0] or "no name"
            raise InputError(
                f"it needs HDF5 filter {code} ({name}), which is missing; pip install hdf5plugin"
            )
