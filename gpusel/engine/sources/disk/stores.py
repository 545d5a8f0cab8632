"""Arrays on disk, each read in the cheapest way that its layout allows."""

import mmap
import os
import weakref
from array import array as packed
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpusel.engine.checksum import QUICK_BYTES, checksum
from gpusel_kernels.arrays import Array
from gpusel_kernels.threads import spans as cut_into

_HUGE_PAGE = 2**21


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one line that names it."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())
        if type(error) is not ValueError:
            reason = f"it is damaged, cut short or closed ({reason})"
        raise ValueError(f"{name}: {reason}") from error


def read_at(descriptor: int, offset: int, out: Array) -> Array:
    """Fill a contiguous array from a file. Threads may share the descriptor."""
    left = out.reshape(-1).view(np.uint8)
    while len(left):
        if not (count := os.preadv(descriptor, [left], offset)):
            raise ValueError("the file is cut short")
        left, offset = left[count:], offset + count
    return out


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
        self.origin = array
        """The library's own object, which knows the files."""
        self._held: tuple[int, Array] = 0, ()

    def contents(self, quick: bool) -> Hashable:
        """The sizes and times of the files or, where a change may not show in those, a checksum."""
        if files := _settled_files(self.origin):
            return hash(tuple((found.st_size, found.st_mtime_ns) for found in map(os.stat, files)))
        axis = int(self.grain[0] == self.shape[0] and len(self.shape) == 2)
        line = prod(self.shape) * self.dtype.itemsize // max(self.shape[axis], 1)
        bands = cut_into(self.shape[axis], self.grain[axis] * (2**22 // max(line * self.grain[axis], 1) + 1))
        if quick and line * self.shape[axis] > QUICK_BYTES:
            bands = bands[:: max(len(bands) // 8, 1)]
        whole = [slice(0, length) for length in self.shape]
        self._held = 0, ()
        return tuple(checksum(self.read(*whole[:axis], band, *whole[axis + 1 :])) for band in bands)

    def read(self, *spans: slice) -> Array:
        (first, last), chunk = (spans[0].start, spans[0].stop), self.grain[0]
        if len(spans) > 1 or not 0 < last - first < 4 * chunk:
            return self.array[spans]
        start, held = self._held  # the next short read is likely to want the same chunk
        if not start <= first < last <= start + len(held):
            start = first // chunk * chunk
            held = self.array[start : min(-(-last // chunk) * chunk, self.shape[0])]
            self._held = start, held
        return held[first - start : last - start]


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
        if self._mapping.size() < self._offset + high:  # touching it would kill the process
            raise ValueError("the file is cut short")
        pages = np.frombuffer(self._mapping, np.uint8, high - low, low)
        start = low // _HUGE_PAGE * _HUGE_PAGE
        weakref.finalize(pages, _release, self._mapping, start, high - start)
        if len(pages) <= 2 * part.nbytes:
            pages[:: mmap.PAGESIZE].max()  # so that the reading thread waits for the disk, not the kernels
        return np.ndarray(part.shape, part.dtype, pages, part.ctypes.data - self._address - low, part.strides)


def _release(mapping: mmap.mmap, start: int, length: int) -> None:
    with suppress(OSError, ValueError):  # the pages are locked, or the map is closed
        mapping.madvise(mmap.MADV_DONTNEED, start, length)


class _Runs(Store):
    """A 1-D HDF5 dataset in unfiltered chunks, as anndata writes. Adjacent chunks are read as one."""

    def __init__(self, dataset: Any, chunks: Array) -> None:
        """`chunks` has a row for each: its first position, and its offset in the file."""
        super().__init__(dataset)
        starts, offsets = chunks[np.argsort(chunks[:, 0])].T
        begins = np.append(True, np.diff(offsets) != np.diff(starts) * self.dtype.itemsize)
        self._starts, self._offsets = np.append(starts[begins], self.shape[0]), offsets[begins]
        self._descriptor = os.dup(dataset.file.id.get_vfd_handle())
        weakref.finalize(self, os.close, self._descriptor)
        self._spare: deque[Array] = deque(maxlen=1)

    def _recycled(self, length: int) -> Array:
        """An array whose memory comes back once nothing refers to it.

        Fresh memory would have to be cleared, and pieces of uneven size fragment the threads' heaps.
        """
        memory = np.empty(0, self.dtype)
        with suppress(IndexError):
            memory = self._spare.pop()
        if len(memory) < length:
            memory = np.empty(length + length // 16, self.dtype)
        array = np.frombuffer(memory.data, self.dtype, length)
        weakref.finalize(array, self._spare.append, memory)
        return array

    def read(self, *spans: slice) -> Array:
        first, last = spans[0].start, spans[0].stop
        out = self._recycled(last - first)
        for run in range(self._starts.searchsorted(first, "right") - 1, self._starts.searchsorted(last)):
            start, stop = max(self._starts[run], first), min(self._starts[run + 1], last)
            offset = self._offsets[run] + (start - self._starts[run]) * self.dtype.itemsize
            read_at(self._descriptor, int(offset), out[start - first : stop - first])
        return out


def mapped(array: Any) -> Mapped | None:
    """The store under a `numpy.memmap` or a view of one, unless it may hold changes that its file lacks."""
    owner = array
    while isinstance(owner, np.ndarray) and not isinstance(owner.base, mmap.mmap):
        owner = owner.base
    if not isinstance(owner, np.memmap) or owner.mode == "c" or os.name != "posix":
        return None
    assert isinstance(owner.base, mmap.mmap)
    return Mapped(array, owner.base, owner.offset - owner.offset % mmap.ALLOCATIONGRANULARITY)


def hdf5_store(dataset: Any) -> Store:
    import h5py

    file, plain = dataset.file, Store(dataset)
    if os.name != "posix" or file.driver != "sec2" or file.userblock_size or not dataset.size:
        return plain
    if dataset.dtype.kind not in "iuf" or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype):
        return plain
    if file.mode != "r":
        file.flush()
    if (offset := dataset.id.get_offset()) is not None:
        if os.fstat(file.id.get_vfd_handle()).st_size < offset + dataset.nbytes:
            raise ValueError("the file is cut short")
        with open(file.id.get_vfd_handle(), "rb", closefd=False) as raw, suppress(OSError):  # under ulimit -v
            start = offset - offset % mmap.ALLOCATIONGRANULARITY
            length = offset - start + dataset.nbytes
            mapping = mmap.mmap(raw.fileno(), length, access=mmap.ACCESS_READ, offset=start)
            store = Mapped(np.ndarray(dataset.shape, dataset.dtype, mapping, offset - start), mapping, start)
            store.origin = dataset
            return store
    elif dataset.ndim == 1 and dataset.chunks and not dataset.id.get_create_plist().get_nfilters():
        found = packed("q")
        if hasattr(dataset.id, "chunk_iter"):
            dataset.id.chunk_iter(lambda chunk: found.extend((chunk.chunk_offset[0], chunk.byte_offset)))
        chunks = np.asarray(found).reshape(-1, 2)
        if len(chunks) == -(-dataset.size // dataset.chunks[0]):
            return _Runs(dataset, chunks)
    return plain
