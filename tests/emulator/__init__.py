"""A CUDA emulator, so that hosts with no GPU run the real kernels and their host code.

`install` replaces CuPy with a strict stand-in. Kernels go through CuPy's own transpiler and run on the CPU;
arrays are NumPy arrays that refuse what CuPy refuses. All work is done at once and in order, so emulation
shows neither speed nor a missing wait between streams, and only some races between threads.
"""

import functools
import importlib.util
import platform
import shutil

from .machine import MACHINE, KernelFault, Machine, Specialisation
from .nvrtc import Report, compile_report
from .tensor import ForeignTensor

__all__ = [
    "ForeignTensor",
    "KernelFault",
    "Machine",
    "Report",
    "Specialisation",
    "compile_report",
    "install",
    "unavailable",
]


@functools.cache
def unavailable():
    """Return why this host should not be emulated, or None where `install` can be called."""
    if importlib.util.find_spec("cupy") is None:
        return "CuPy is not installed"
    from . import real

    if real.has_device():
        return "this host has a GPU"
    if platform.machine() != "x86_64" or shutil.which("g++") is None:
        return "the emulator needs g++ on x86-64"
    return None


@functools.cache
def install():
    """Put the stand-in for CuPy in `sys.modules`, once, and return the `Machine` behind it."""
    from . import modules

    modules.replace_cupy()
    return MACHINE
