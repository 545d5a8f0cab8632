"""How much memory is free, and sizes as people write them."""

import re
import sys
from collections.abc import Iterator
from numbers import Real
from pathlib import Path

from gpusel.errors import InputError, Name

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


class TooLargeError(InputError, MemoryError):
    """A job is refused because it cannot fit in memory."""


def parse_size(size: float | str) -> int:
    """Bytes, from a number or from text such as "2GB" or "512 MiB"."""
    if isinstance(size, Real) and 1 <= float(size) < float("inf"):
        return int(size)
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    if match:
        unit = match[2] or ""
        if count := int(float(match[1]) * (1024 ** list(_UNITS).index(unit) if match[3] else _UNITS[unit])):
            return count
    raise InputError(
        Name("memory_limit"), f' must be a number of bytes or a size such as "2GB", not {size!r}.'
    )


def format_size(size: float) -> str:
    unit = max((unit for unit, factor in _UNITS.items() if factor <= max(size, 1)), key=_UNITS.__getitem__)
    return f"{size / _UNITS[unit]:,.1f} {unit.upper()}B"


def free_memory() -> int:
    """What this process can still take. On Linux that heeds containers, batch jobs and `ulimit -v`."""
    if sys.platform != "linux":
        import psutil

        return psutil.virtual_memory().available
    import resource

    free = [1024 * _field(Path("/proc/meminfo"), "MemAvailable:"), *_cgroup_room()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        free.append(address_space - 1024 * _field(Path("/proc/self/status"), "VmSize:"))
    return max(min(free), 0)


def _field(path: Path, name: str) -> int:
    return next(
        (int(line.split()[1]) for line in path.read_text().splitlines() if line.split()[0] == name), 0
    )


def _cgroup_room() -> Iterator[int]:
    """For each enclosing control group with a limit, what is left of it. The page cache can be given back."""
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit_file, used = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        for group in (Path(name), *Path(name).parents):
            folder = Path(f"/sys/fs/cgroup/{controllers}{group}")
            if (folder / limit_file).exists() and (
                limit := (folder / limit_file).read_text().strip()
            ) != "max":
                yield int(limit) - _field(folder / "memory.stat", used)
