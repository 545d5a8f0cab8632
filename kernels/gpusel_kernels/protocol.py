"""What a backend supplies. Each of `numpy`, `cpu` and `cuda` is a package with these functions.

A kernel gets a non-empty block on its own side (host or device), of a native integer type, float32 or
float64, and at least one sample that takes part. It folds the block into C-contiguous accumulators on that
side, so a matrix can arrive in any number of blocks. `Groups`, `scale` and `edges` are on the host.

A kernel that is given a `scale`, which is float64 (samples,), reads `log1p(x * scale[sample])` in place of
each value x. It does so in float64, and makes no copy of the block. On the host the logarithm is NumPy's.

A backend that is faster than array code at these two steps may also offer them. Each gives a float64 copy.

- `log_normalize(block, scale, threads)`: the block as a kernel with that `scale` reads it.
- `unlog(values, factor, threads)`: `expm1(values * factor)`. A result over 1e300 may be any value that large.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.groups import Groups


class Moments(NamedTuple):
    """Accumulators whose last axis is the genes. Sums and counts mean nothing for a gene that has NaN."""

    low: Array
    """float64 (genes,): the least value, skipping NaN and counting implicit zeros."""
    high: Array
    """float64 (genes,): the greatest value, likewise."""
    missing: Array
    """int32 (genes,): the number of NaN."""
    flushed: Array
    """int32 (genes,): non-zero if the backend read a float32 subnormal as 0; pass it float64 blocks instead."""
    origin: Array
    """float64 (genes,): the point about which a gene is summed, so that a large mean does not cancel its variance.

    Where it is NaN the kernel sets it: to the point nearest zero within the range of the gene's first
    `ORIGIN_ROWS` values. For a sparse block it must be NaN or 0, and becomes 0.
    """
    sums: Array
    """float64 (2, classes, genes): the sum of `x - origin`, and of its square."""
    nonzero: Array
    """int32 (classes, genes): how many values are not 0."""
    batch_sums: Array | None = None
    """float64 (batches, genes): the sum of `x - origin` in each batch, if the kernel is given batches."""


class SampleTotals(NamedTuple):
    """Accumulators of shape (samples,), which skip NaN and count implicit zeros."""

    total: Array
    """float64, like `low` and `high`."""
    low: Array
    high: Array
    nonzero: Array
    """int32: how many values are not 0."""
    fractional: Array
    """int32: how many values are not whole numbers."""


class RankSums(NamedTuple):
    """float64 accumulators that start at zero. Against a reference, that class's own rows stay zero."""

    ranks: Array
    """(classes, genes): the sum of twice the midranks, each taken about the midrank of zero.

    Against a reference it is `2 U - n_class n_reference`, where U is Mann and Whitney's statistic.
    """
    ties: Array
    """(genes,): the sum of `t**3 - t` over the runs of `t` equal values.

    Against a reference it is (classes, genes), and counts the samples of a class and of the reference.
    """


RegionTerm: TypeAlias = Callable[[Array, Array, int], Array]
"""Plain arithmetic that works on arrays and on scalars. See `Kernels.over_regions`."""


class Kernels(Protocol):
    def moments(
        self,
        block: Block,
        groups: Groups,
        batches: Groups | None,
        scale: Array | None,
        out: Moments,
        threads: int,
    ) -> None:
        """Find each gene's range, and sum it by class. `batches` has the same samples as `groups`."""

    def count(
        self, block: Block, groups: Groups, edges: Array, scale: Array | None, above: Array, threads: int
    ) -> None:
        """Add to `above`, int32 (edges, classes, genes), how many values are at or above each edge.

        `edges` is float64 (edges, genes). A sparse block adds only how its stored values differ from zeros:
        `(x >= edge) - (0 >= edge)`.
        """

    def samples(self, block: Block, out: SampleTotals, threads: int) -> None:
        """Summarise each sample's values."""

    def rank_sums(
        self, block: Block, groups: Groups, out: RankSums, threads: int, reference: int | None = None
    ) -> None:
        """Rank whole genes, at most `RANK_GENES`. A sparse block is stored by gene or comes from `cut`.

        With a `reference` class, each other class is ranked among its own samples and that class's. On the
        host, the accumulators may be some columns of wider tables.
        """

    def pair_margins(self, block: Block, cells: Groups, weights: Array) -> Array:
        """Compare every value of whole genes with those of the other classes in its batch, on one thread.

        The block is as for `rank_sums`. A cell's code is `batch * n_classes + class`. `weights` is a symmetric
        float64 (batches, classes, classes) on the block's side. Entry [gene, a, b] of the float64 result counts
        the pairs of samples in which class a has the greater value, less those in which b has, times the
        batch's weight and summed over the batches.
        """

    def over_regions(
        self, term: RegionTerm, above: Array, sizes: Array, weights: Array, threads: int
    ) -> Array:
        """For each class and gene, the sum over the regions of `term(share, lift, n_classes)`.

        `share` is the class's count in a region times its weight, and `lift` is that over the mean share of
        all classes, or 0 in an empty region. `sizes` and `weights` are float64 (classes, 1).
        """

    def argsort(self, values: Array) -> Array:
        """The rising order along the last axis of one or two. Equal float32 values keep their order."""

    def check_indices(self, block: Sparse, threads: int) -> tuple[bool, bool]:
        """Whether every index is in range, and whether each line's rise strictly. `indptr` must be sound."""

    def cut(self, block: Sparse, first: int, last: int, threads: int) -> Sparse:
        """Copy positions `first .. last` of every line, in whichever orientation the backend prefers."""

    def multiply(self, block: Sparse, vectors: Array, out: Array, threads: int) -> None:
        """`out += block @ vectors`. Both are C-contiguous floats, a multiple of `PRODUCT_COLUMNS` wide.

        The host multiplies in the type of `vectors`, and a GPU in float64.
        """


ORIGIN_ROWS = 8
PRODUCT_COLUMNS = 16
RANK_GENES = 2**15 - 1
MAX_CLASSES = 2**16
"""With `RANK_GENES`, leaves room for a gene, a 32-bit value and a class in one 64-bit sort key."""
