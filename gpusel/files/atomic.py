"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` when the block ends without an error.

    The path has the target's extension, so writers that choose a format by name work on it. A replaced
    file keeps its permissions, a link is followed, and a device or pipe is written directly.

    Parameters
    ----------
    target : path
        The file to write.
    """
    if Path(target).is_dir():
        raise IsADirectoryError(f"cannot write {target}: it is a folder; give a file name")
    if Path(target).exists() and not Path(target).is_file():
        yield Path(target)
        return
    final = Path(os.path.realpath(target))
    temporary = final.with_name(f".{os.urandom(6).hex()}.{Path(target).name[-50:]}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(f"cannot write {target}: {error.strerror}") from error
    try:
        if final.exists():
            shutil.copymode(final, temporary)
        yield temporary
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)
