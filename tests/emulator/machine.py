"""The state of the emulated host: its devices, their memory and what has been done with them."""

import collections
import gc
import threading
import weakref
from typing import NamedTuple

COUNTERS = ("uploads", "uploaded_bytes", "downloads", "downloaded_bytes", "synchronisations", "launches")
ALLOCATION_UNIT = 512


class KernelFault(RuntimeError):
    """A kernel did something that is undefined on a device, such as writing out of bounds."""


class Specialisation(NamedTuple):
    """A kernel for one list of argument types, as CuPy's transpiler wrote it."""

    name: str
    types: tuple[str, ...]
    code: str
    options: tuple[str, ...]

    def __repr__(self):
        return f"{self.name}({', '.join(self.types)})"


class _Current(threading.local):
    device = 0

    def __init__(self):
        self.streams = {}


class Machine:
    """The emulated devices.

    Attributes
    ----------
    device_count : int
        Settable. With 0, CuPy behaves as on a host with no driver.
    memory : int
        Settable: the bytes of each device. Arrays count; the scratch space of CuPy's routines does not.
    peak_memory : int
        The most bytes in use on any one device.
    uploads, uploaded_bytes, downloads, downloaded_bytes, synchronisations, launches : int
        A blocking download is also a synchronisation. Only `jit.rawkernel` kernels count as launches.
    specialisations : collections.Counter
        The number of launches of each `Specialisation`.
    """

    def __init__(self):
        self._lock = threading.RLock()
        self._owners = {}
        self.used = collections.Counter()
        self.reset()

    def reset(self):
        """Go back to no devices, the default memory and zero counts."""
        self.device_count = 0
        self.memory = 16 << 30
        self.current = _Current()
        self.reset_counters()

    def reset_counters(self):
        """Zero the counts and keep the devices."""
        vars(self).update(dict.fromkeys(COUNTERS, 0))
        self.peak_memory = max(self.used.values(), default=0)
        self.specialisations = collections.Counter()

    def count(self, **amounts):
        with self._lock:
            for name, amount in amounts.items():
                setattr(self, name, getattr(self, name) + amount)

    def require(self, device=None):
        """Return the device, by default the current one, or raise as CUDA does if it does not exist."""
        device = self.current.device if device is None else device
        if not 0 <= device < self.device_count:
            from .real import cupy

            invalid_device, insufficient_driver = 101, 35
            raise cupy.cuda.runtime.CUDARuntimeError(
                invalid_device if self.device_count else insufficient_driver
            )
        return device

    def owner(self, buffer):
        """Return the device that holds a NumPy buffer, or None if none does."""
        return self._owners.get(id(buffer))

    def allocate(self, buffer):
        """Charge a NumPy buffer to the current device for as long as it lives, and return the device."""
        device = self.require()
        size = -(-buffer.nbytes // ALLOCATION_UNIT) * ALLOCATION_UNIT
        if self.used[device] + size > self.memory:
            gc.collect()  # as CuPy's pool does before it gives up
        with self._lock:
            if self.used[device] + size > self.memory:
                from .real import cupy

                raise cupy.cuda.memory.OutOfMemoryError(size, self.used[device], 0)
            self.used[device] += size
            self.peak_memory = max(self.peak_memory, self.used[device])
            self._owners[id(buffer)] = device
        weakref.finalize(buffer, self._free, id(buffer), size).atexit = False
        return device

    def _free(self, key, size):
        with self._lock:
            self.used[self._owners.pop(key)] -= size


MACHINE = Machine()
