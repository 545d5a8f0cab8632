"""The statistics by class and gene from which the methods compute their scores."""

from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Flag, auto
from typing import Any, TypeVar, cast

import numpy as np

from gpusel.statistics.contrasts import Contrast
from gpusel.types import Floats
from gpusel_kernels.arrays import Array, on_device, to_host

Held = TypeVar("Held")

NEGLIGIBLE = 1e-12
"""A score, or a difference as a share of the gene's range, below which rounding error reads as 0."""
_RANK_EFFORT = 15


class Need(Flag):
    """What a method needs beyond the moments. Each takes a further pass over X, which methods share."""

    NOTHING = 0
    RANGE = auto()
    """The range of just the samples that are compared. Only a reference makes that differ between classes."""
    REGIONS = auto()
    UPPER = auto()
    RANKS = auto()

    @property
    def effort(self) -> float:
        """The time that a call takes, as a multiple of the time of `balanced_region`."""
        return _RANK_EFFORT if Need.RANKS in self else 1


@dataclass(frozen=True)
class Statistics:
    """Arrays on the backend's side. The last axis is the genes, and the one before it the classes.

    No class is empty: the statistics of one batch hold only the classes that are in it.
    """

    n: int
    sizes: Array
    """The number of samples in each class, as float64 of shape (classes, 1)."""
    low: Array
    """Each gene's least value. With `Need.RANGE` and a reference, there is one for each class and gene."""
    span: Array
    """The greatest value less the least, in the shape of `low`. It is 0 for a constant gene."""
    shift: Array
    """For each gene, a value in or near its range. Sums are taken about it, so a large mean loses no digits."""
    sums: Array
    """The sum of `x - shift`."""
    squares: Array
    """The sum of the squares of `(x - shift) * boost`."""
    nonzero: Array
    """How many values are not 0, as int32."""
    total: Array
    """`sums` added up over the classes, of shape (genes,)."""
    detected: Array
    """`nonzero` added up over the classes."""
    boost: Array | None = None
    """None, or for each gene a power of two: large if its squares would underflow, and else 1.

    Quantifiers write values such as 1e-200 for a gene that is not expressed.
    """
    above: Array | None = None
    """How many samples are at or above each inner edge, as int32 of shape (n_regions - 1, classes, genes)."""
    upper: Array | None = None
    """How many samples are in the upper of two regions, as int32."""
    reference_above: Array | None = None
    """`above` for the samples of the reference, counted against the edges that it shares with each class."""
    reference_upper: Array | None = None
    ranks: Array | None = None
    """The sum of the midranks, less what it would be by chance."""
    ties: Array | None = None
    """The sum of `t**3 - t` over the runs of `t` equal values. Against the rest its shape is (genes,)."""
    contrast: Contrast = Contrast()  # noqa: RUF009

    def genes(self, genes: slice | Array) -> "Statistics":
        """The statistics of only some genes."""
        whole = ("n", "sizes", "contrast")
        arrays = {name: a for name, a in vars(self).items() if name not in whole and a is not None}
        return replace(self, **{name: array[..., genes] for name, array in arrays.items()})

    def boosted(self) -> "Statistics":
        """The statistics of every value multiplied by its gene's `boost`, which changes no score."""
        if self.boost is None:
            return self
        scaled = {
            name: getattr(self, name) * self.boost for name in ("low", "span", "shift", "sums", "total")
        }
        return replace(self, boost=None, **scaled)

    def side_sizes(self, code: int) -> tuple[float, float]:
        """How many samples a class has, and how many it is compared with. The statistics must be on the host."""
        size, reference = self.sizes[code, 0], self.contrast.reference
        return size, self.n - size if reference is None else self.sizes[reference, 0]

    def sides(self, table: Array, total: Array) -> tuple[Array, Array]:
        """A table of sums or counts, for each sample of the class and for each sample that it is compared with.

        `total` is the table added up over the classes.
        """
        return table / self.sizes, self.contrast.other(table, total) / self.contrast.other(self.sizes)

    def shares_detected(self) -> tuple[Array, Array]:
        """The share of the samples that are not 0, in each class and in what it is compared with."""
        return self.sides(self.nonzero, self.detected)

    def means(self) -> tuple[Array, Array]:
        """The mean of x in each class and in what it is compared with. A side of zeros has exactly 0."""
        inside, outside = self.sides(self.sums, self.total)
        seen = self.nonzero > 0, self.contrast.other(self.nonzero, self.detected) > 0
        return (inside + self.shift) * seen[0] + 0.0, (outside + self.shift) * seen[1] + 0.0

    def overall_means(self) -> Array:
        """Each gene's mean over all samples, of shape (genes,)."""
        return self.shift + self.total / self.n


def on_host(value: Held) -> Held:
    """A copy of a dataclass, and of those within it, whose arrays are all on the host."""
    if on_device(value):
        return cast(Held, to_host(cast(Array, value)))
    if not is_dataclass(value) or isinstance(value, type):
        return value
    moved: dict[str, Any] = {field.name: on_host(getattr(value, field.name)) for field in fields(value)}
    return replace(value, **moved)


def region_edges(low: Floats, high: Floats, n_regions: int) -> Floats:
    """The inner edges, (n_regions - 1, genes). A constant gene's are infinite, so it stays in region 0."""
    edges = np.arange(1.0, n_regions)[:, None] * (high - low)
    edges /= n_regions
    edges += np.where(low == high, np.inf, low)
    return edges
