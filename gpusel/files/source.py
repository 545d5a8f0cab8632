"""Opening files, and naming them in errors."""

import gzip
import importlib
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from gpusel.errors import naming

Bytes = bytes | mmap.mmap


def extension(path: Path) -> str:
    """The extension in lower case, ignoring a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def contents(path: Path) -> Bytes:
    """The bytes of a file: mapped, or decompressed if it is gzipped."""
    with path.open("rb") as file:
        if file.peek(2)[:2] == b"\x1f\x8b":
            return gzip.GzipFile(fileobj=file).read()
        if path.stat().st_size == 0:  # Pipes too, which cannot be mapped.
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def optional(module: str, extra: str) -> ModuleType:
    """Import a library that one of the extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this file needs {module}; run pip install ".[{extra}]" in the gpusel checkout'
        ) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """`naming`, with advice for the two faults that users can mend themselves."""
    with naming(path):
        try:
            yield
        except UnicodeError as error:
            raise ValueError("it is not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8)") from error
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            advice = "save names and labels with .astype(str)"
            raise ValueError(f"it holds pickled objects, which are unsafe to load; {advice}") from error
