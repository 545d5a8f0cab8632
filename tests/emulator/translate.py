"""Turn a transpiled kernel into a shared object that runs on the CPU."""

import ctypes
import re
import subprocess
from pathlib import Path

from .cache import cached

HEADER = "".join((Path(__file__).parent / name).read_text() for name in ("threads.h", "device.h"))
COMMAND = (
    *("g++", "-std=c++17", "-O1", "-w", "-pipe", "-shared", "-fPIC", "-fvisibility=hidden", "-fwrapv"),
    *("-fno-exceptions", "-fno-strict-aliasing", "-fcf-protection=none", "-nodefaultlibs", "-x", "c++", "-"),
    *("-lm", "-lc", "-lgcc"),
)
SIZES = {"bool": 1, "char": 1, "short": 2, "int": 4, "long": 8, "float": 4, "double": 8}
INTEGER = r"(?:(?:un)?signed )?(?:char|short|int|long long)"
REWRITES = {
    r'#include "cupy/float16.cuh"|extern "C" ': "",
    r"__device__ __forceinline__ unsigned int LaneId\(\) \{[^}]*\}": lambda found: (
        "\n" * found[0].count("\n")
    ),
    rf"\b({INTEGER}|bool|float|double)\*(?= \w)": r"emu::Pointer<\1>",
    rf"\(({INTEGER})\)\(": r"emu::to_integer<\1>(",
    r"(?<![\w.])\d+\.?\d*(?:e[-+]?\d+)?f\b": r"emu::f32(\g<0>)",
}


class Program:
    """A compiled `Specialisation`. Its line numbers are those of the transpiled code."""

    def __init__(self, specialisation):
        self.static_bytes = 0
        self.needs_fibers = re.search(r"__sync|__shfl", specialisation.code) is not None
        code = re.sub(
            r"(?:extern )? *(?:__align__\(\d+\))? *__shared__ ([\w ]+) (\w+)\[(\d*)\];",
            self._place_shared,
            specialisation.code,
        )
        for pattern, replacement in REWRITES.items():
            code = re.sub(pattern, replacement, code)
        arguments = ", ".join(
            f"{ctype}::unpack(args[{i}])" if ctype.startswith("CArray") else f"*({ctype}*)args[{i}]"
            for i, ctype in enumerate(specialisation.types)
        )
        source = (
            f"{HEADER}namespace kernel {{\n#line 1\n{code}\n}}\n"
            f"void emu::call_kernel(void** args) {{ kernel::{specialisation.name}({arguments}); }}\n"
        )

        def build(path):
            done = subprocess.run([*COMMAND, "-o", path], input=source, text=True, capture_output=True)
            if done.returncode:
                raise RuntimeError(f"g++ refuses {specialisation}:\n{done.stderr[:3000]}\n{code}")

        self.run = ctypes.CDLL(str(cached((source, COMMAND), ".so", build))).emu_run

    def _place_shared(self, found):
        ctype, name, length = found.groups()
        start, size = "emu::launch->static_bytes", "emu::launch->dynamic_bytes"
        if length:
            start, size = self.static_bytes, int(length) * SIZES[ctype.split()[-1]]
            self.static_bytes += -(-size // 8) * 8
        return f"auto {name} = emu::shared<{ctype}>({start}, {size});"
