"""A progress bar on stderr for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

_DELAY = 1.5
_showing = Lock()


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step. Only the outermost bar shows, in a terminal or notebook."""
    visible = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not visible or not _showing.acquire(blocking=False):
        yield lambda: None
        return
    start, done = time.monotonic(), 0
    bar: Any = None

    def advance() -> None:
        nonlocal bar, done
        done += 1
        if bar is None and time.monotonic() - start > _DELAY:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(label, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        stack.callback(_showing.release)
        yield advance
