"""Compile a kernel for a real architecture, as CuPy would, and read the compiler's report."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from .cache import cached

HEADERS = ("complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h")


class Report(NamedTuple):
    """What a kernel needs. `spills` (stores plus loads), `stack_frame` and `shared_memory` are in bytes."""

    registers: int
    spills: int
    stack_frame: int
    shared_memory: int
    cubin: bytes
    log: str

    def __repr__(self):
        return self.log


def compile_report(specialisation, arch):
    """Compile a `Specialisation` for `arch`, such as "sm_90", and return its `Report`."""
    from cupy_backends.cuda.libs import nvrtc

    from .real import cupy

    source = "".join(f"#include <cupy/{name}>\n" for name in HEADERS) + specialisation.code
    options = (
        *specialisation.options,
        f"-arch={arch}",
        "-ftz=true",
        "--device-as-default-execution-space",
        "--ptxas-options=-v",
    )

    def build(path):
        program = nvrtc.createProgram(source, "kernel.cu", (), ())
        try:
            nvrtc.compileProgram(program, options + _include_options(cupy))
            path.write_text(json.dumps([nvrtc.getProgramLog(program), nvrtc.getCUBIN(program).hex()]))
        except nvrtc.NVRTCError:
            raise RuntimeError(f"NVRTC refuses {specialisation}:\n{nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)

    path = cached((source, options, cupy.__version__, nvrtc.getVersion()), ".json", build)
    log, cubin = json.loads(path.read_text())

    def total(what):
        return sum(map(int, re.findall(rf"(\d+) bytes {what}", log)))

    registers = int(re.search(r"Used (\d+) registers", log)[1])
    return Report(registers, total("spill"), total("stack frame"), total("smem"), bytes.fromhex(cubin), log)


def _include_options(cupy):
    from cuda.pathfinder import find_nvidia_header_directory

    own = Path(cupy.__file__).parent / "_core" / "include"
    bundled = [own / "cupy" / "_cccl" / name for name in ("cub", "thrust", "libcudacxx")]
    return tuple(f"-I{folder}" for folder in (*bundled, own, find_nvidia_header_directory("cudart")))
