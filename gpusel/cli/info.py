"""`gpusel info`."""

import gpusel
from gpusel.engine.backends import BACKENDS, describe, why_unavailable
from gpusel.engine.memory import format_size, free_memory


def info() -> None:
    """Show the backends, and why any of them is unavailable."""
    print(f"gpusel {gpusel.__version__}, {format_size(free_memory())} of memory free")
    for name in BACKENDS:
        reason = why_unavailable(name)
        print(f"{name:<6} {'unavailable: ' + reason if reason else 'available: ' + describe(name)}")
