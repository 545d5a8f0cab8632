"""Compiler output kept on disk, by the hash of what went in."""

import hashlib
import os
import tempfile
from pathlib import Path

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpusel-emulator"


def cached(inputs, suffix, build):
    """Return the file for `inputs`, calling `build(path)` to write it if it is missing.

    The file appears whole or not at all, so several processes may ask at once.
    """
    path = FOLDER / (hashlib.sha256(repr(inputs).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            draft = Path(scratch) / path.name
            build(draft)
            draft.replace(path)
    return path
