"""What a caller asks of a method, and the pool of genes that this leaves it to pick from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpusel.checks import checked_regions, number, one_of, whole_number
from gpusel.engine.view import Matrix
from gpusel.errors import InputError, Name, X
from gpusel.inputs.genes import excluded, located
from gpusel.inputs.labels import as_mask
from gpusel.inputs.matrix import Data
from gpusel.statistics.evidence import Filters
from gpusel.statistics.prepared import Prepared
from gpusel.types import Direction, GeneCount, Mask, Positions

DIRECTIONS = {"both": 0, "up": 1, "down": -1}
GENES_PER_CLASS = 10


@dataclass(frozen=True)
class Request:
    """The checked options of one call. `Request.of` makes one from the caller's keywords."""

    allowed: Mask
    """The genes that `mask` and `exclude` leave."""
    forced: Positions
    """The genes of `include`, in the caller's order."""
    k: GeneCount = None
    direction: Direction = "both"
    n_regions: int = 5
    min_samples: int | None = None
    max_share: float | None = None
    filters: Filters = field(default_factory=Filters)
    options: Mapping[str, Any] = field(default_factory=dict)
    """The method's own options."""
    methods: tuple[str, ...] = ()
    """All the methods that are scored in this call."""
    n_excluded: int | None = None
    """How many genes `exclude` matches, if it was given."""
    picking: bool = True
    """False if only scores are asked for, so that `k` does not matter yet."""

    @classmethod
    def of(
        cls,
        data: Data,
        *,
        mask: Any = None,
        include: Any = None,
        exclude: Any = None,
        max_fdr: float | None = None,
        min_log2_fold_change: float | None = None,
        min_detected: float | None = None,
        **rest: Any,
    ) -> "Request":
        barred = excluded(exclude, data.matrix)
        allowed = as_mask(mask, data) & ~barred
        rest["n_excluded"] = None if exclude is None else int(barred.sum())
        filters = Filters(max_fdr, min_log2_fold_change, min_detected)
        return cls(allowed, located(include, data.matrix, "include"), filters=filters, **rest)

    def __post_init__(self) -> None:
        one_of("direction", self.direction, DIRECTIONS)
        checked_regions(self.n_regions)
        if self.min_samples is not None:
            whole_number("min_samples", self.min_samples, 0)
        if self.max_share is not None:
            number("max_share", self.max_share, 0, 1)
        if self.picking:  # A k that cannot be had is refused before X is read.
            Pool(self.allowed, self.forced).count(self.k, 1)

    @property
    def toward(self) -> int:
        """1 or -1 if genes that go up, or down, in their class come first, and else 0."""
        return DIRECTIONS[self.direction]

    def pool(self, prepared: Prepared) -> "Pool":
        """The genes that may be picked, once the options that depend on the values have had their say."""
        allowed = self.allowed & ~prepared.values.dropped
        if self.min_samples:
            allowed &= prepared.detections() >= self.min_samples
        if self.max_share is not None:
            allowed &= prepared.count_shares() <= self.max_share
        _require_values(self.forced[prepared.values.dropped[self.forced]], prepared.matrix)
        return Pool(allowed, self.forced)


def _require_values(dropped: Positions, matrix: Matrix) -> None:
    for gene in dropped:
        raise InputError(
            Name("include"), f" has {matrix.describe(1, int(gene))}, which is left out for its gaps."
        )


@dataclass(frozen=True)
class Pool:
    """The genes that a method picks from."""

    allowed: Mask
    forced: Positions
    """These come first and count toward k, whether or not they are allowed."""
    passing: Mask | None = None
    """With filters, of shape (classes, genes): whether a gene may stand for a class. Fewer than k may."""

    @property
    def free(self) -> Mask:
        """The allowed genes that are not forced, and that pass the filters for some class."""
        free = self.allowed.copy() if self.passing is None else self.allowed & self.passing.any(axis=0)
        free[self.forced] = False
        return free

    def count(self, k: GeneCount, default: int) -> int:
        """How many genes to pick: `k`, checked against the genes that there are, or else the default."""
        available = int(np.count_nonzero(self.allowed) + np.count_nonzero(~self.allowed[self.forced]))
        cause = "" if available == len(self.allowed) else (
            f" of {len(self.allowed):,} after mask, exclude, min_samples, max_share and missing"
        )  # fmt: skip
        if not available:
            raise InputError(f"No gene is left{cause}.")
        if k is None or (isinstance(k, str) and k == "all"):
            return available if k else min(max(default, len(self.forced)), available)
        if (count := whole_number("k", k, 1)) > available:
            raise InputError(Name("k"), f" is {count:,}, but ", X, f" has only {available:,} genes{cause}.")
        if count < len(self.forced):
            raise InputError(
                Name("k"), f" is {count:,}, but ", Name("include"), f" has {len(self.forced):,} genes."
            )
        return count
