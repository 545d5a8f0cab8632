"""One thread pool for the process. Kernels are serial and release the GIL; this spreads them over cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST, _LEAST_DENSE = 2**16, 2**18
"""The values that repay waking a thread, and the same for a plain walk over dense ones."""


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(256, thread_name_prefix="gpusel")  # Threads start only as they are needed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`map` on up to `threads` threads. The caller is one of them, so nested calls cannot deadlock."""
    waiting = deque(enumerate(items))
    if min(threads, len(waiting)) < 2:
        return [function(item) for _, item in waiting]
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()  # An error or Ctrl-C then stops the other threads too.

    futures = [_pool().submit(work) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[position] for position in range(len(results))]


def ahead(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Generator[Result, None, None]:
    """A lazy `map`. Given a second thread, it works on the next item while the caller has this result."""
    if min(threads, len(items)) < 2:
        yield from map(function, items)
        return
    # One thread makes every result. Each of the pool's would keep a heap of that size for itself.
    with ThreadPoolExecutor(1, thread_name_prefix="gpusel-ahead") as helper:
        coming = helper.submit(function, items[0])
        for item in items[1:]:
            ready = [coming.result()]
            coming = helper.submit(function, item)
            yield ready.pop()  # This frame keeps no reference, so the caller can free the result.
        yield coming.result()


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `length`."""
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def shares(length: int, count: int) -> list[slice]:
    """At most `count` slices of nearly equal size that cover `length`."""
    count = max(min(count, length), 1)
    return [slice(*ends) for ends in pairwise(length * i // count for i in range(count + 1))]


def worthwhile(threads: int, values: int, dense: bool = False) -> int:
    """How many threads a job of this size can keep busy for longer than they take to wake."""
    return max(min(threads, values // (_LEAST_DENSE if dense else _LEAST)), 1)
