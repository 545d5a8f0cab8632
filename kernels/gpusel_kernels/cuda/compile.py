"""How the CUDA kernels are declared, and the device functions that they share.

In `cupyx.jit` a Python int is an int32, a Python float is a float32, thread indices are unsigned, and an
int64 that meets a float32 becomes one. So kernels cast explicitly. Offsets into the matrix are int64.
An `if` statement on constants is resolved while compiling, but a conditional expression on them is refused.
A kernel that depends on a dtype or a size is made by a cached function, whose arguments become its constants.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from cupyx import jit

from gpusel_kernels.arrays import Array

WARP = 32
ALL_LANES = 0xFFFFFFFF
SHARED_BYTES = 48 * 1024
int32: Any = np.int32
"""The cast, for a variable that is also a loop counter: mypy takes those for Python ints."""


def rawkernel(device: bool = False) -> Callable[[Callable[..., Any]], Any]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)
        return jit.rawkernel(device=device)


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


@rawkernel(device=True)
def thread_number() -> Any:
    return np.int64(jit.blockIdx.x) * np.int64(jit.blockDim.x) + np.int64(jit.threadIdx.x)


@rawkernel(device=True)
def bisect(values: Array, start: Any, stop: Any, target: Any) -> Any:
    """The first position in `start .. stop` whose value is at least `target`."""
    low = np.int64(start)
    high = np.int64(stop)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < target:
            low = middle + 1
        else:
            high = middle
    return low
