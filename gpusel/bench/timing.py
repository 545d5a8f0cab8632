"""Clocks, and the memory bandwidth that throughput is held against."""

import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpusel_kernels.threads import parallel, shares


class Timing(NamedTuple):
    first: float
    """Seconds for the first call, which may import and compile."""
    warm: float
    """The best of the later calls."""
    result: Any


def timed(call: Callable[[], Any], seconds: float = 0.2, least: int = 2, device: bool = False) -> Timing:
    """Call once, then at least `least` more times and until those have taken `seconds`."""
    times: list[float] = []
    while len(times) <= least or sum(times[1:]) < seconds:
        result = None  # This frees its memory for the next call.
        start = time.perf_counter()
        result = call()
        if device:
            sys.modules["cupy"].cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return Timing(times[0], min(times[1:]), result)


def host_bandwidth(threads: int) -> float:
    """Bytes a second that these threads read from an array too large for the cache."""
    memory = np.ones(2**27, dtype=np.int32)
    parts = shares(len(memory), threads)
    return memory.nbytes / timed(lambda: parallel(lambda part: memory[part].max(), parts, threads)).warm


def device_bandwidth() -> float:
    """Bytes a second, read plus written, of a copy within the GPU."""
    import cupy

    size = min(2**31, cupy.cuda.runtime.memGetInfo()[0] // 4)
    source, target = cupy.ones(size, dtype=np.uint8), cupy.empty(size, dtype=np.uint8)
    return 2 * size / timed(lambda: cupy.copyto(target, source), device=True).warm


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
