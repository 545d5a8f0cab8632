"""Handing a matrix in a file, or in this process, to the workers of a Dask cluster."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from scipy import sparse

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Window
from gpusel.engine.sources.base import LocalSource
from gpusel.engine.sources.disk.streaming import OnDisk
from gpusel_kernels.blocks import Sparse

_CHUNK_BYTES = 2**27


def _read(source: LocalSource, first: int, last: int) -> Any:
    window = Window.whole(source.shape).along(source.major, slice(first, last))
    block = source.read(window, Backend("cpu" if source.stored > 2**26 else "numpy", 1))
    return block.as_matrix() if isinstance(block, Sparse) else block


def _open(reopen: Callable[[], OnDisk], name: str, shape: tuple[int, int], stored: int) -> OnDisk:
    advice = "Workers read the file themselves, so each must see it at that path."
    try:
        source = reopen()
    except OSError as error:
        raise OSError(f"A worker cannot open {name}. {advice}") from error
    if (source.shape, source.stored) != (shape, stored):
        raise ValueError(f"A worker sees another matrix in {name}. {advice}")
    return source


def to_dask(source: LocalSource, client: Any, memory_limit: int | None = None) -> Any:
    """A Dask array. Workers read their own parts of a file if they can; otherwise each part is sent once."""
    slots = max(sum(client.nthreads().values()), 1)
    size = min(_CHUNK_BYTES, (memory_limit or 4 * _CHUNK_BYTES) // 4)
    values = min(size // source.value_bytes, source.stored // slots) + 1
    spans = [
        window[source.major] for window in source.split(Window.whole(source.shape), source.major, values)
    ]
    name = f"read-{uuid4().hex}"
    keys = [(name, 0, n) if source.major == GENES else (name, n, 0) for n in range(len(spans))]
    graph: dict[Any, Any] = {}
    if isinstance(source, OnDisk) and source.reopen is not None:
        graph[f"open-{name}"] = _open, source.reopen, source.name, source.shape, source.stored
        graph |= {key: (_read, f"open-{name}", s.start, s.stop) for key, s in zip(keys, spans, strict=True)}
    else:
        source = source.opened(Backend("numpy", 1))  # type: ignore[assignment]
        for key, span in zip(keys, spans, strict=True):
            graph[key] = client.scatter([_read(source, span.start, span.stop)], hash=False)[0]
    chunks: list[Any] = [(length,) for length in source.shape]
    chunks[source.major] = tuple(span.stop - span.start for span in spans)
    meta = np.empty((0, 0), source.dtype)
    return da.Array(graph, name, tuple(chunks), meta=sparse.csr_matrix(meta) if source.sparse else meta)
