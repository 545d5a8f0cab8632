"""A job is one pass over the matrix. It says what it accumulates, and folds tiles into that in any order.

Because the accumulators merge, the same job runs on an array, on a stream from disk, on several GPUs and on
Dask chunks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpusel.engine.backends import Backend
from gpusel_kernels.arrays import Array, aligned_zeros, namespace
from gpusel_kernels.blocks import Block, spread, values_of

SAMPLES, GENES = 0, 1
"""The axes of the matrix."""

Totals: TypeAlias = dict[str, Array]


class Window(NamedTuple):
    """A rectangle of the matrix."""

    rows: slice
    columns: slice

    @classmethod
    def whole(cls, shape: tuple[int, int]) -> "Window":
        return cls(slice(0, shape[0]), slice(0, shape[1]))

    def length(self, axis: int) -> int:
        return self[axis].stop - self[axis].start

    def along(self, axis: int, span: slice) -> "Window":
        return Window(self.rows, span) if axis == GENES else Window(span, self.columns)

    def moved(self, rows: int, columns: int) -> "Window":
        return Window(
            *(slice(s.start + by, s.stop + by) for s, by in zip(self, (rows, columns), strict=True))
        )

    def within(self, outer: "Window") -> "Window":
        return self.moved(-outer.rows.start, -outer.columns.start)

    def union(self, other: "Window") -> "Window":
        pairs = zip(self, other, strict=True)
        return Window(*(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs))


class Tile(NamedTuple):
    """A block, and where it lies in the matrix."""

    block: Block
    window: Window

    @property
    def values(self) -> Array:
        return values_of(self.block)

    def spread(self, vector: Array, axis: int) -> Array:
        """A host vector with an entry for each of the matrix's SAMPLES or GENES, lined up with `values`."""
        return spread(self.block, namespace(self.values).asarray(vector[self.window[axis]]), axis)


class Output(NamedTuple):
    """An accumulator. If it runs `along` SAMPLES or GENES, that axis comes last, after `shape`."""

    shape: tuple[int, ...] = ()
    along: int | None = GENES
    dtype: Any = np.float64
    merge: Literal["add", "minimum", "maximum", "fmax"] = "add"
    """The NumPy function that combines two of them. "fmax" starts as NaN, which any value replaces."""

    def shape_in(self, window: Window) -> tuple[int, ...]:
        return self.shape if self.along is None else (*self.shape, window.length(self.along))

    def start(self, xp: Any, window: Window) -> Array:
        if self.merge == "add":
            return (aligned_zeros if xp is np else xp.zeros)(self.shape_in(window), dtype=self.dtype)
        neutral = {"minimum": np.inf, "maximum": -np.inf, "fmax": np.nan}[self.merge]
        return xp.full(self.shape_in(window), neutral, dtype=self.dtype)


class Job(ABC):
    """Jobs are pickled for Dask, so they hold host arrays and plain values."""

    label = "Reading the matrix"
    whole: int | None = None
    """GENES if a tile must hold every value of its genes, SAMPLES for the mirror of that."""
    scratch = 0
    """Bytes of working memory that `add` takes for each stored value of a tile."""
    takes_strided = False
    """Whether, on the host, `add` also takes accumulators that are some columns of wider ones."""

    @abstractmethod
    def outputs(self) -> dict[str, Output]: ...

    @abstractmethod
    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        """Fold a tile, which must not be changed, into contiguous accumulators that span just its window."""

    def aligned(self, totals: Totals, window: Window, merged: Totals) -> Totals:
        """The totals over `window`, rewritten so that they can be folded into the `merged` ones of its genes.

        Sums that were taken about different origins need this. Neither argument is changed.
        """
        return totals

    def settled(self, totals: Totals) -> bool:
        """Whether the rest of the matrix cannot change the answer, and need not be read."""
        return False

    def output_bytes(self, window: Window) -> int:
        return sum(prod(o.shape_in(window)) * np.dtype(o.dtype).itemsize for o in self.outputs().values())


@dataclass
class Visit(Job):
    """Hands each tile to a function. A local source delivers them in order."""

    function: Callable[[Tile], object] = id
    whole: int | None = None

    def outputs(self) -> dict[str, Output]:
        return {}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        self.function(tile)


@dataclass
class Partial:
    """A job's accumulators over one window."""

    outputs: dict[str, Output]
    window: Window
    totals: Totals

    @classmethod
    def start(cls, outputs: dict[str, Output], window: Window, xp: Any) -> "Partial":
        return cls(outputs, window, {name: output.start(xp, window) for name, output in outputs.items()})

    def _part(self, name: str, window: Window) -> Array:
        along = self.outputs[name].along
        return (
            self.totals[name] if along is None else self.totals[name][..., window.within(self.window)[along]]
        )

    def _fold(self, name: str, window: Window, values: Array) -> None:
        part = self._part(name, window)
        getattr(namespace(part), self.outputs[name].merge)(part, values, out=part)

    def add(self, job: Job, tile: Tile, backend: Backend) -> None:
        if tile.window == self.window:
            job.add(tile, self.totals, backend)
            return
        out = {name: self._part(name, tile.window) for name in self.outputs}
        direct = job.takes_strided and backend.xp is np
        strided = [name for name, part in out.items() if not (direct or part.flags.c_contiguous)]
        out.update({name: self.outputs[name].start(backend.xp, tile.window) for name in strided})
        job.add(tile, out, backend)
        for name in strided:
            self._fold(name, tile.window, out[name])


def merge(job: Job, partials: list[Partial], window: Window | None = None) -> Partial:
    """Combine partials in order, into new accumulators over `window` (by default the one that spans them).

    Each partial must have seen every value of its own window.
    """
    first = partials[0]
    if window is None:
        window = first.window
        for partial in partials[1:]:
            window = window.union(partial.window)
    merged = Partial.start(first.outputs, window, namespace(next(iter(first.totals.values()))))
    for partial in partials:
        so_far = {name: merged._part(name, partial.window) for name in merged.outputs}
        for name, values in job.aligned(partial.totals, partial.window, so_far).items():
            merged._fold(name, partial.window, values)
    return merged
