"""Opening files, and naming them in errors."""

import gzip
import importlib
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from gpusel.errors import InputError, naming

Bytes = bytes | mmap.mmap
GZIP_MAGIC = b"\x1f\x8b"


def extension(path: Path) -> str:
    """The extension in lower case, ignoring a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def contents(path: Path) -> Bytes:
    """The bytes of a file: mapped, or decompressed if it is gzipped."""
    with path.open("rb") as file:
        if file.peek(2)[:2] == GZIP_MAGIC:
            return gzip.GzipFile(fileobj=file).read()
        if path.stat().st_size == 0:  # A pipe also has size 0, and cannot be mapped.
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
    """`naming`, with advice for text in another encoding."""
    with naming(path):
        try:
            yield
        except UnicodeError as error:
            raise InputError("it is not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8)") from error
