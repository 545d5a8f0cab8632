"""Holding NumPy's linear algebra to the threads that a call may use."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from gpusel.engine.backends import Backend
from gpusel_kernels.threads import available_threads

_limiting = Lock()
_limits = ExitStack()
_limited_calls = 0


@contextmanager
def linear_algebra(backend: Backend) -> Iterator[None]:
    """Use the backend's device, and hold BLAS to its threads.

    That limit belongs to the process, so of calls that overlap, the last to end restores it.
    """
    global _limited_calls
    limited = backend.threads < available_threads()
    with _limiting:
        if limited:
            from threadpoolctl import threadpool_limits

            _limits.enter_context(threadpool_limits(backend.threads, "blas"))
            _limited_calls += 1
    try:
        with backend.activate():
            yield
    finally:
        with _limiting:
            _limited_calls -= limited
            if not _limited_calls:
                _limits.close()
