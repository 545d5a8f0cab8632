"""A Dask array as a source: a task for each chunk, where the chunk is, and a tree of merges."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import dask
import numpy as np

from gpusel.checks import is_a, one_of
from gpusel.engine.backends import BACKENDS, GPU, Backend, Devices, Resources, choose_backend
from gpusel.engine.job import GENES, SAMPLES, Partial, Tile, Window, merge
from gpusel.engine.sources.base import Source
from gpusel.engine.sources.dask.from_dask import FromDask, chunk_spans
from gpusel.engine.sources.memory import SparseSource
from gpusel.engine.task import Task
from gpusel.engine.view import Matrix, View, open_view
from gpusel.errors import InputError, X
from gpusel.progress import progress
from gpusel_kernels.arrays import to_host
from gpusel_kernels.threads import shares

_FAN_IN = 8
_WORTH_NUMBA = 2**24
"""The work at which workers, which live on after the call, load numba."""


@dataclass(frozen=True)
class _Remote(Backend):
    """Has the name of the workers' backend. Results come back as host arrays, so here it is the host's."""

    task_threads: int | None = None
    task_devices: Devices = None

    @property
    def xp(self) -> Any:
        return np

    def room(self, host: bool = False) -> int:
        return super().room(host=True)


@dataclass(frozen=True)
class _Placed(Task):
    """A task for a chunk, whose own windows start at `corner` of the matrix."""

    corner: tuple[int, int] = (0, 0)

    def seen(self, window: Window) -> Window:
        return super().seen(window.moved(*self.corner))

    def run(self, tiles: Iterable[Tile], window: Window) -> Partial:
        moved = map(lambda tile: Tile(tile.block, tile.window.moved(*self.corner)), tiles)  # noqa: C417
        return Task(self.job, self.backend, self.steps, self.genes).run(moved, window.moved(*self.corner))


class _Order:
    """What every chunk's task needs. Dask does not look inside, and sends it to each worker once."""

    def __init__(self, task: Task, as_source: Callable[[Any], Source], resources: Resources) -> None:
        self.task, self.as_source, self.resources = task, as_source, resources


def _on_host(view: View, task: Task, corner: tuple[int, int] = (0, 0)) -> Partial:
    """Run a task on the view's own backend."""
    with view.backend.activate():
        partial = view.matrix.source.reduce(_Placed(task.job, view.backend, task.steps, task.genes, corner))
        return replace(partial, totals={name: to_host(array) for name, array in partial.totals.items()})


def _reduce(order: _Order, chunk: Any, corner: tuple[int, int], shape: tuple[int, int]) -> Partial:
    source = order.as_source(chunk)
    if source.shape != shape:
        raise InputError("A chunk of ", X, f" has shape {source.shape}, but the Dask array says {shape}.")
    return _narrowed(_on_host(open_view(Matrix(source), order.resources), order.task, corner))


def _merge(order: _Order, partials: list[Partial]) -> Partial:
    return _narrowed(merge(order.task.job, partials))


def _tree(order: Any, nodes: list[Any]) -> Any:
    """One delayed `Partial` that merges these neighbours, a few at a time."""
    while len(nodes) > 1:
        groups = shares(len(nodes), -(-len(nodes) // _FAN_IN))
        nodes = [dask.delayed(_merge, pure=False)(order, nodes[group]) for group in groups]
    return nodes[0]


def _narrowed(partial: Partial) -> Partial:
    """Counts cross the network in the narrowest type that holds them. `merge` widens them again."""
    for name, array in partial.totals.items():
        if array.dtype == np.int32 and (most := array.view(np.uint32).max(initial=0)) < 2**16:
            partial.totals[name] = array.astype(np.min_scalar_type(most))
    return partial


def _checked(chunk: Any, as_source: Callable[[Any], Source]) -> Any:
    """A sparse chunk whose structure has been checked, as SciPy trusts that when Dask slices it."""
    if isinstance(source := as_source(chunk), SparseSource) and source.stored:
        open_view(Matrix(source), Resources("numpy" if source.home is None else "auto", 1))
    return chunk if chunk.format in ("csr", "csc") else chunk.tocsr()


def _client() -> Any:
    """The `distributed` client that Dask would compute with, if any."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if is_a(owner, "distributed", "Client") else None


class OnDask(Source):
    def __init__(self, array: Any, as_source: Callable[[Any], Source]) -> None:
        """`as_source` opens one chunk."""
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        super().__init__(
            array.shape, array.dtype, GENES if array.numblocks[1] > array.numblocks[0] else SAMPLES
        )
        self.sparse = hasattr(array._meta, "format")  # `stored` stays an upper bound: a count takes a pass.
        self._on_gpu = type(array._meta).__module__.startswith("cupy")
        self._array, self._as_source = array, as_source
        self._reordered: dict[int, Any] = {}

    def contents(self, quick: bool) -> Hashable:
        """Dask gives an array a new name whenever it is assigned to."""
        return self._array.name

    def backend(self, resources: Resources, effort: float) -> Backend:
        """The workers' backend. Whether it can run is for them to find out."""
        name, devices = one_of("backend", resources.backend, ("auto", *BACKENDS)), resources.devices
        if name == "auto":
            on_host = "cpu" if self.stored * effort >= _WORTH_NUMBA else "numpy"
            name = GPU if self._on_gpu or devices is not None else on_host
        here = choose_backend(replace(resources, backend="numpy", devices=None))
        asked = None if resources.n_threads in (None, -1) else here.threads
        return _Remote(name, here.threads, here.memory_limit, task_threads=asked, task_devices=devices)

    def opened(self, backend: Backend) -> "OnDask":
        """A reordered copy belongs to one call, and goes with it."""
        return OnDask(self._array, self._as_source)

    def _sound(self) -> Any:
        array = self._array
        return array.map_blocks(_checked, self._as_source, meta=array._meta) if self.sparse else array

    def _rechunk(self, whole: int) -> Any:
        """The array in as many chunks, each of which holds whole genes or samples."""
        lengths = tuple(part.stop - part.start for part in shares(self.shape[whole], self._array.npartitions))
        method = "tasks" if self.sparse or self._on_gpu else None
        array = self._sound().rechunk({whole: lengths, 1 - whole: -1}, method=method)
        return array.persist() if _client() else array

    def run(self, task: Task) -> Partial:
        backend, whole = task.backend, task.job.whole
        assert isinstance(backend, _Remote)
        if whole is None or np.count_nonzero(self._array.chunks[1 - whole]) == 1:
            return self._by_chunk(self._array, task, backend)
        if whole not in self._reordered:
            if _client() or self._on_gpu:
                self._reordered[whole] = self._rechunk(whole)
            else:
                resources = Resources(
                    backend.name, backend.threads, backend.memory_limit, backend.task_devices
                )
                source = FromDask(self._sound(), self._as_source, whole)
                self._reordered[whole] = open_view(Matrix(source), resources)
        reordered = self._reordered[whole]
        return (
            _on_host(reordered, task)
            if isinstance(reordered, View)
            else self._by_chunk(reordered, task, backend)
        )

    def _by_chunk(self, array: Any, task: Task, backend: _Remote) -> Partial:
        if _client():  # A worker already runs a task on each of its threads.
            threads, limit, options = backend.task_threads or 1, backend.memory_limit, {}
        else:
            at_once = min(backend.threads, array.npartitions)
            threads, options = backend.threads // at_once, {"num_workers": at_once}
            limit = backend.memory_limit and max(backend.memory_limit // at_once, 1)
        resources = Resources(backend.name, threads, limit, backend.task_devices)
        order = dask.delayed(
            _Order(task, self._as_source, resources), name=f"job-{uuid4().hex}", traverse=False
        )
        rows, columns = chunk_spans(array)
        # Chunks merge down each strip of genes first, so that what has merged is always a rectangle.
        strips: dict[int, list[Any]] = {}
        for (j, i), chunk in np.ndenumerate(array.to_delayed().T):
            window = Window(rows[i], columns[j])
            if window.length(SAMPLES) and task.seen(window).length(GENES):
                place = (rows[i].start, columns[j].start), (window.length(0), window.length(1))
                strips.setdefault(j, []).append(dask.delayed(_reduce, pure=False)(order, chunk, *place))
        if not strips:
            return task.run([], Window.whole(self.shape))
        root = _tree(order, [_tree(order, strip) for strip in strips.values()])
        # A large job is meant to travel in the graph. The bar keeps the chunks from showing their own.
        quiet = {"distributed.admin.large-graph-warning-threshold": "1GB"}
        with dask.config.set(quiet), progress(task.job.label, None):
            # The copy is writable, which arrays off the network may not be.
            return merge(task.job, [root.compute(**options)], task.seen(Window.whole(self.shape)))
