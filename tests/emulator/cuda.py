"""The stand-in for `cupy.cuda`: devices, streams, events, memory pools and runtime calls."""

import itertools
import time

from .machine import MACHINE

# Those of an H100, but for the number of multiprocessors: grids sized by it stay quick to emulate.
ATTRIBUTES = {
    "ComputeCapabilityMajor": 9,
    "ComputeCapabilityMinor": 0,
    "GlobalMemoryBusWidth": 5120,
    "L2CacheSize": 50 << 20,
    "MaxBlockDimX": 1024,
    "MaxBlockDimY": 1024,
    "MaxBlockDimZ": 64,
    "MaxGridDimX": 2**31 - 1,
    "MaxGridDimY": 65535,
    "MaxGridDimZ": 65535,
    "MaxRegistersPerBlock": 65536,
    "MaxRegistersPerMultiprocessor": 65536,
    "MaxSharedMemoryPerBlock": 48 << 10,
    "MaxSharedMemoryPerBlockOptin": 227 << 10,
    "MaxSharedMemoryPerMultiprocessor": 228 << 10,
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 2048,
    "MemoryClockRate": 2619000,
    "MultiProcessorCount": 4,
    "WarpSize": 32,
}


def synchronize():
    MACHINE.require()
    MACHINE.count(synchronisations=1)


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = MACHINE.require() if device is None else int(device)
        self._previous = []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        self._previous.append(MACHINE.current.device)
        return self.use()

    def __exit__(self, *error):
        MACHINE.current.device = self._previous.pop()

    def use(self):
        MACHINE.current.device = MACHINE.require(self.id)
        return self

    def synchronize(self):
        synchronize()

    @property
    def mem_info(self):
        return max(MACHINE.memory - MACHINE.used[MACHINE.require(self.id)], 0), MACHINE.memory

    @property
    def attributes(self):
        MACHINE.require(self.id)
        return dict(ATTRIBUTES)


class Event:
    done = True

    def __init__(self, block=False, disable_timing=False, interprocess=False):
        MACHINE.require()
        self._timed, self._time = not disable_timing, None

    def record(self, stream=None):
        self._time = time.perf_counter() if self._timed else None

    def synchronize(self):
        synchronize()


class Stream:
    done = True
    _handles = itertools.count(1)

    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr, self.device_id = (0, -1) if null else (next(self._handles), MACHINE.require())
        self._previous = []

    def __enter__(self):
        previous = get_current_stream()
        self.use()
        self._previous.append(previous)
        return self

    def __exit__(self, *error):
        self._previous.pop().use()

    def use(self):
        device = MACHINE.require()
        if self.device_id not in (-1, device):
            raise RuntimeError(f"this stream belongs to device {self.device_id}, not to device {device}")
        MACHINE.current.streams[device] = self
        return self

    def synchronize(self):
        synchronize()

    def record(self, event=None):
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event):
        if not isinstance(event, Event):
            raise TypeError(f"expected an Event, not {type(event)}")


Stream.null = Stream(null=True)


def get_current_stream(device_id=-1):
    return MACHINE.current.streams.get(MACHINE.require(None if device_id == -1 else device_id), Stream.null)


def get_elapsed_time(start_event, end_event):
    if start_event._time is None or end_event._time is None:
        raise RuntimeError("both events must be recorded, with timing enabled")
    return (end_event._time - start_event._time) * 1000


class MemoryPool:
    """A pool that hands every block back as soon as it is free."""

    def used_bytes(self):
        return MACHINE.used[MACHINE.require()]

    total_bytes = used_bytes

    def free_bytes(self):
        return 0

    get_limit = n_free_blocks = free_bytes

    def free_all_blocks(self, stream=None):
        pass


def _device_count():
    MACHINE.require(0)
    return MACHINE.device_count


def _device_properties(device):
    return {
        "name": b"Emulated GPU",
        "major": ATTRIBUTES["ComputeCapabilityMajor"],
        "minor": ATTRIBUTES["ComputeCapabilityMinor"],
        "totalGlobalMem": Device(device).mem_info[1],
        "sharedMemPerBlock": ATTRIBUTES["MaxSharedMemoryPerBlock"],
        "memoryBusWidth": ATTRIBUTES["GlobalMemoryBusWidth"],
        "multiProcessorCount": ATTRIBUTES["MultiProcessorCount"],
        "maxThreadsPerBlock": ATTRIBUTES["MaxThreadsPerBlock"],
        "maxThreadsPerMultiProcessor": ATTRIBUTES["MaxThreadsPerMultiProcessor"],
        "l2CacheSize": ATTRIBUTES["L2CacheSize"],
        "warpSize": ATTRIBUTES["WarpSize"],
    }


RUNTIME = {
    "deviceSynchronize": synchronize,
    "driverGetVersion": lambda: 13000 if MACHINE.device_count else 0,
    "getDevice": lambda: MACHINE.require(),
    "getDeviceCount": _device_count,
    "getDeviceProperties": _device_properties,
    "is_hip": False,
    "memGetInfo": lambda: Device().mem_info,
    "runtimeGetVersion": lambda: 13000,
    "setDevice": lambda device: Device(device).use() and None,
}
