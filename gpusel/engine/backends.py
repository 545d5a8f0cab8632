"""The backends: which can run here, and which is fastest for a job."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias, cast

import numpy as np

from gpusel.checks import one_of, whole_number
from gpusel.engine.memory import TooLargeError, format_size, free_memory, parse_size
from gpusel.errors import InputError, Name, Option, Part, X
from gpusel_kernels.arrays import Array, on_device
from gpusel_kernels.protocol import Kernels
from gpusel_kernels.threads import available_threads

BackendName: TypeAlias = Literal["auto", "cuda", "cpu", "numpy"]
Devices: TypeAlias = Sequence[int] | Literal["all"] | None
GPU: Final = "cuda"
BACKENDS = (GPU, "cpu", "numpy")
_HOST_BLOCK, _DEVICE_BLOCK = 2**28, 2**33
"""The most bytes of working memory for one block, however much is free."""
_THREAD_BYTES = 2**23
"""A memory limit allows one thread for this many bytes, as each has scratch space of its own."""
_SMALL = 2**25
"""Up to this many bytes are taken without asking the system how many are free."""

# Work is counted in dense values put through the default method.
_WORTH_NUMBA = 3e8
"""The work at which the `cpu` backend wins back the time that numba takes to load."""
_WORTH_NUMBA_AGAIN = 5e5
"""The same for a process that calls a second time, and so is likely to go on calling."""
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

    name: BackendName
    threads: int
    memory_limit: int | None = None
    devices: tuple[int, ...] = ()

    @property
    def on_gpu(self) -> bool:
        """Whether the kernels run on a GPU."""
        return self.name == "cuda"

    @property
    def kernels(self) -> Kernels:
        return cast(Kernels, importlib.import_module(f"gpusel_kernels.{self.name}"))

    @property
    def xp(self) -> Any:
        return importlib.import_module("cupy") if self.on_gpu else np

    def able_to_read(self, array: Array) -> "Backend":
        """A backend whose kernels can read the array: this one, unless that would take an upload."""
        if not self.on_gpu or on_device(array):
            return self
        return Backend("cpu" if array.size > _WORTH_NUMBA / 4 else "numpy", self.threads)

    def activate(self) -> AbstractContextManager[object]:
        """Makes the first of `devices`, where results gather, the current one."""
        return self.xp.cuda.Device(self.devices[0]) if self.devices else nullcontext()

    def room(self, host: bool = False) -> int:
        """Bytes that may still be taken where the kernels run (the current device), or on the `host`."""
        if self.on_gpu and not host:
            pool = self.xp.get_default_memory_pool()
            free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
            if limit := pool.get_limit():
                free = min(free, max(limit - pool.used_bytes(), 0))
        else:
            free = free_memory()
        return min(free, self.memory_limit or free)

    def block_bytes(self, wanted: int, host: bool = False) -> int:
        """How many of the `wanted` bytes of working memory one block may take."""
        if wanted <= _SMALL and self.memory_limit is None:
            return wanted
        if self.on_gpu and not host:
            return min(wanted, _DEVICE_BLOCK, self.room() // 4)
        # Blocks of uneven size leave holes in the threads' heaps, which take about as much again.
        return min(wanted, _HOST_BLOCK, self.room(host=True) // 8)

    def require(self, size: int, what: str, *advice: Part) -> None:
        """Raise `TooLargeError` if `size` bytes cannot fit. `what` is the subject of its message."""
        if (size > _SMALL or self.memory_limit) and size > (room := self.room()):
            bound = (Name("memory_limit"), " allows") if room == self.memory_limit else ("what is free is",)
            need = f"{what} needs {format_size(size)} of {'GPU ' * self.on_gpu}memory, and "
            raise TooLargeError(need, *bound, f" {format_size(room)}.{' ' * bool(advice)}", *advice)


def why_unavailable(name: str, device: int | None = None) -> str | None:
    """What keeps a backend from running here, if anything. `device` is a GPU, by default the current one."""
    if name == "cpu":
        try:
            importlib.import_module("numba")
        except ImportError as error:
            return f"numba does not load ({_first_line(error)}). Reinstall it: pip install -U numba"
    return _why_no_gpu(device) if name == "cuda" else None


def _why_no_gpu(device: int | None) -> str | None:
    advice = 'In the gpusel checkout: pip install ".[cuda13]" (or cuda12)'
    try:
        cuda = importlib.import_module("cupy").cuda
    except ImportError:
        return f"CuPy does not load. {advice}"
    try:  # CuPy imports without a driver or a device.
        cuda.runtime.getDeviceCount()
    except cuda.runtime.CUDARuntimeError as error:
        return f"no working NVIDIA GPU ({_first_line(error)}). Install a driver that matches CuPy's CUDA"
    try:
        oldest = min(cuda.nvrtc.getSupportedArchs())
    except (ImportError, OSError, RuntimeError) as error:
        return f"CUDA's compiler, NVRTC, does not load ({_first_line(error)}). {advice}"
    card = cuda.Device(device)
    if int(card.compute_capability) < oldest:
        return (
            f"GPU {card.id} is sm_{card.compute_capability}, and the installed NVRTC compiles only for "
            f'sm_{oldest} and later. CUDA 12 goes back to sm_50: replace CuPy with pip install ".[cuda12]"'
        )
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


def _fastest(values: int, effort: float, threads: int) -> BackendName:
    """The backend that finishes first on host data, counting the time to load numba or start CUDA."""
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
    name: BackendName = one_of("backend", resources.backend, ("auto", *BACKENDS))
    n_threads, memory_limit, devices = resources.n_threads, resources.memory_limit, resources.devices
    threads = available_threads() if n_threads in (None, -1) else whole_number("n_threads", n_threads, 1, 256)
    limit = None if memory_limit is None else parse_size(memory_limit)
    if limit is not None:
        threads = min(threads, max(limit // _THREAD_BYTES, 2))
    if name == "auto":
        asks_for_gpu = devices is not None or (home is not None and not _why_no_gpu(home))
        name = "cuda" if asks_for_gpu else _fastest(values, effort, threads)
    if name != "cuda" and devices is not None:
        raise InputError(
            Name("devices"), " names GPUs, so it needs ", Option("backend", "cuda"), f", not {name!r}."
        )
    chosen = _devices(devices, home) if name == "cuda" else ()
    for device in chosen or [None]:
        if reason := why_unavailable(name, device):
            raise InputError(f"The {name} backend is unavailable: {reason}.")
    return Backend(name, threads, limit, chosen)


def _devices(devices: Devices, home: int | None) -> tuple[int, ...]:
    """The GPUs to use, or none if CUDA does not start. "all" leaves out those that cannot be compiled for."""
    try:
        runtime = importlib.import_module("cupy").cuda.runtime
        count = runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return ()
    if devices is None:
        return (runtime.getDevice() if home is None else home,)
    if isinstance(devices, str):
        one_of("devices", devices, ["all"])
        devices = [device for device in range(count) if not _why_no_gpu(device)] or [0]
    chosen = [whole_number("A device", device, 0, count - 1) for device in np.atleast_1d(devices).tolist()]
    if not chosen:
        raise InputError(Name("devices"), " is empty.")
    if home is not None and home not in chosen:
        raise InputError(X, f" is on GPU {home} and is scored there, but ", Name("devices"), f" is {chosen}.")
    return tuple(dict.fromkeys(chosen)) if home is None else (home,)
