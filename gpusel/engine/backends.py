"""The backends: which can run here, and which is fastest for a job."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.engine.memory import TooLargeError, format_size, free_memory, parse_size
from gpusel_kernels.arrays import Array, on_device
from gpusel_kernels.protocol import Kernels
from gpusel_kernels.threads import available_threads

BackendName: TypeAlias = Literal["auto", "cuda", "cpu", "numpy"]
Devices: TypeAlias = Sequence[int] | Literal["all"] | None
BACKENDS = ("cuda", "cpu", "numpy")
_HOST_BLOCK = 2**28
_DEVICE_BLOCK = 2**33
_THREAD_BYTES = 2**23
"""The memory limit that each thread calls for, as it has scratch space of its own."""
_SMALL = 2**25
"""Bytes that are taken without asking how many are free."""

# Work is counted in dense values put through the default method.
_WORTH_NUMBA = 3e8
"""The work at which the `cpu` backend wins back the time that numba takes to load."""
_WORTH_NUMBA_AGAIN = 5e5
_WORTH_CUDA = 4e8
"""The work for each CPU thread at which a GPU wins back the time that CUDA takes to start."""
_WORTH_UPLOAD = 4
"""The work for each stored value at which a GPU wins back the transfer."""


@dataclass(frozen=True)
class Resources:
    """What the caller allows a call to use, as they gave it. `choose_backend` checks and resolves it."""

    backend: BackendName = "auto"
    n_threads: int | None = None
    memory_limit: float | str | None = None
    devices: Devices = None


@dataclass(frozen=True)
class Backend:
    """A set of kernels, and the resources that a call may use."""

    name: str
    threads: int
    memory_limit: int | None = None
    devices: tuple[int, ...] = ()

    @property
    def kernels(self) -> Kernels:
        return cast(Kernels, importlib.import_module(f"gpusel_kernels.{self.name}"))

    @property
    def xp(self) -> Any:
        return importlib.import_module("cupy") if self.name == "cuda" else np

    def beside(self, array: Array) -> "Backend":
        """This backend, or one for the host if it is `cuda` and the array is not on a GPU."""
        if self.name != "cuda" or on_device(array):
            return self
        return Backend("cpu" if array.size > _WORTH_NUMBA / 4 else "numpy", self.threads)

    def activate(self) -> AbstractContextManager[object]:
        """Makes the first of `devices`, where results gather, the current one."""
        return self.xp.cuda.Device(self.devices[0]) if self.devices else nullcontext()

    def room(self, host: bool = False) -> int:
        """Bytes that may still be taken where the kernels run (the current device), or on the `host`."""
        if self.name == "cuda" and not host:
            free = self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()
        else:
            free = free_memory()
        return min(free, self.memory_limit or free)

    def block_bytes(self, wanted: int, host: bool = False) -> int:
        """How much of the `wanted` working memory one block may take."""
        if wanted <= _SMALL and self.memory_limit is None:
            return wanted
        most = _DEVICE_BLOCK if self.name == "cuda" and not host else _HOST_BLOCK
        return min(wanted, most, self.room(host) // 4)

    def require(self, size: int, what: str, advice: str = "") -> None:
        """Refuse at once what cannot fit."""
        if (size > _SMALL or self.memory_limit) and size > (room := self.room()):
            bound = "memory_limit allows" if room == self.memory_limit else "what is free is"
            kind = "GPU memory" if self.name == "cuda" else "memory"
            message = f"{what} needs {format_size(size)} of {kind}, and {bound} {format_size(room)}. {advice}"
            raise TooLargeError(message.strip())


def why_unavailable(name: str) -> str | None:
    """What keeps a backend from running here, if anything."""
    if name == "cpu":
        try:
            importlib.import_module("numba")
        except ImportError as error:
            return f"numba does not load ({_first_line(error)}). Reinstall it: pip install -U numba"
    if name == "cuda":
        try:
            cupy = importlib.import_module("cupy")
        except ImportError:
            return 'CuPy does not load. In the gpusel checkout: pip install ".[cuda13]" (or cuda12)'
        try:  # CuPy imports without a driver or a device
            cupy.cuda.runtime.getDeviceCount()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            return f"no working NVIDIA GPU ({_first_line(error)}). Install a driver that matches CuPy's CUDA"
    return None


def describe(name: str) -> str:
    """The library and the hardware behind an available backend."""
    library = importlib.import_module({"cuda": "cupy", "cpu": "numba"}.get(name, name))
    if name != "cuda":
        return f"{library.__name__} {library.__version__}, {available_threads()} threads"
    runtime = library.cuda.runtime
    cards = [runtime.getDeviceProperties(device) for device in range(runtime.getDeviceCount())]
    names = ", ".join(f"{card['name'].decode()} ({format_size(card['totalGlobalMem'])})" for card in cards)
    return f"cupy {library.__version__}, {names}"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


_sizeable_calls = 0


def _fastest(values: int, effort: float, threads: int) -> str:
    """A first call pays for loading numba or CUDA. A process that calls again is likely to go on calling."""
    global _sizeable_calls
    work = values * effort
    _sizeable_calls += work >= _WORTH_NUMBA_AGAIN
    started = "gpusel_kernels.cuda" in sys.modules
    if (
        effort >= _WORTH_UPLOAD
        and work >= threads * _WORTH_CUDA / (100 if started else 1)
        and not why_unavailable("cuda")
    ):
        return "cuda"
    again = (work >= _WORTH_NUMBA_AGAIN and _sizeable_calls > 1) or "gpusel_kernels.cpu" in sys.modules
    return "cpu" if (again or work >= _WORTH_NUMBA) and not why_unavailable("cpu") else "numpy"


def choose_backend(
    resources: Resources,
    *,
    home: int | None = None,
    values: int = 0,
    effort: float = 1,
) -> Backend:
    """Check the caller's settings and resolve "auto".

    `home` is the device that holds the data, if one does. The job has `values` stored values, and takes
    `effort` times as long for each as the default method does on dense data.
    """
    name: str = one_of("backend", resources.backend, ("auto", *BACKENDS))
    n_threads, memory_limit, devices = resources.n_threads, resources.memory_limit, resources.devices
    threads = available_threads() if n_threads in (None, -1) else whole_number("n_threads", n_threads, 1, 256)
    limit = None if memory_limit is None else parse_size(memory_limit)
    if limit is not None:
        threads = min(threads, max(limit // _THREAD_BYTES, 2))
    if name == "auto":
        name = "cuda" if home is not None or devices is not None else _fastest(values, effort, threads)
    if reason := why_unavailable(name):
        raise ValueError(f"The {name} backend is unavailable: {reason}.")
    if name == "cuda":
        return Backend(name, threads, limit, _devices(devices, home))
    if devices is not None:
        raise ValueError(f'devices names GPUs, so it needs backend="cuda", not {name!r}.')
    return Backend(name, threads, limit)


def _devices(devices: Sequence[int] | str | None, home: int | None) -> tuple[int, ...]:
    runtime = importlib.import_module("cupy").cuda.runtime
    if devices is None:
        return (runtime.getDevice() if home is None else home,)
    count = runtime.getDeviceCount()
    if isinstance(devices, str):
        one_of("devices", devices, ["all"])
        devices = range(count)
    chosen = tuple(
        dict.fromkeys(whole_number("A device", d, 0, count - 1) for d in np.atleast_1d(devices).tolist())
    )
    if not chosen:
        raise ValueError("devices is empty.")
    if home is not None and home not in chosen:
        raise ValueError(f"X is on GPU {home} and is scored there, but devices is {list(chosen)}.")
    return chosen if home is None else (home,)
