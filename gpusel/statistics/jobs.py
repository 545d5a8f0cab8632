"""The jobs that call the kernels."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Tile, Totals, Window
from gpusel.engine.steps import NormalizingJob
from gpusel_kernels.arrays import Array, namespace, to_float64
from gpusel_kernels.blocks import Sparse, spread, with_values
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Moments, SampleTotals

_RANGES = {
    "low": Output(merge="minimum"),
    "high": Output(merge="maximum"),
    "missing": Output(dtype=np.int32),
    "flushed": Output(dtype=np.int32),
}


@dataclass
class MomentsJob(NormalizingJob):
    """All that one pass can give, as the fields of `Moments`: each gene's range, and its sums by class.

    `batch_sums` is an output only if there are `batches`.
    """

    groups: Groups
    batches: Groups | None = None
    label = "Summing by class"

    def __post_init__(self) -> None:
        if self.batches is not None:
            self.batches = self.batches.only(self.groups.rows)

    def outputs(self) -> dict[str, Output]:
        n_classes = self.groups.n_classes
        by_batch = {} if self.batches is None else {"batch_sums": Output((self.batches.n_classes,))}
        return {
            **_RANGES,
            "origin": Output(merge="fmax"),
            "sums": Output((2, n_classes)),
            "nonzero": Output((n_classes,), dtype=np.int32),
            **by_batch,
        }

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        rows = tile.window.rows
        groups, batches = self.groups[rows], None if self.batches is None else self.batches[rows]
        if groups.size:
            scale = self.scale_of(rows)
            backend.kernels.moments(tile.block, groups, batches, scale, Moments(**out), backend.threads)

    def aligned(self, totals: Totals, window: Window, merged: Totals) -> Totals:
        xp, own = namespace(totals["origin"]), totals["origin"]
        origin = xp.where(xp.isnan(merged["origin"]), own, merged["origin"])

        def moved(sums: Array, groups: Groups) -> Array:
            return sums + xp.asarray(groups[window.rows].sizes)[:, None] * step

        with np.errstate(all="ignore"):  # Values that overflow are refused once the pass is over.
            step, (sums, squares) = xp.where(xp.isnan(own), 0.0, own - origin), totals["sums"]
            after = moved(sums, self.groups)
            changed = {"origin": origin, "sums": xp.stack([after, squares + step * (sums + after)])}
            if self.batches is not None:
                changed["batch_sums"] = moved(totals["batch_sums"], self.batches)
        return totals | changed

    def add_some(self, tile: Tile, out: Totals, backend: Backend) -> None:
        """Like `add`, for a caller that keeps only some of the outputs."""
        rest = {
            name: o.start(backend.xp, tile.window) for name, o in self.outputs().items() if name not in out
        }
        self.add(tile, out | rest, backend)


@dataclass
class RangeJob(NormalizingJob):
    """`low`, `high`, `missing` and `flushed`, as in `Moments`, over the samples that are in any group."""

    groups: Groups
    label = "Finding each gene's range"

    def outputs(self) -> dict[str, Output]:
        return dict(_RANGES)

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        MomentsJob(self.groups.pooled(), scale=self.scale).add_some(tile, out, backend)


@dataclass
class CountJob(NormalizingJob):
    """`above` (edges, classes, genes): how many values are at or above each of `edges` (edges, genes)."""

    groups: Groups
    edges: Array
    label = "Counting by class"

    def outputs(self) -> dict[str, Output]:
        return {"above": Output((len(self.edges), self.groups.n_classes), dtype=np.int32)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        rows, genes = tile.window
        groups, edges, above = self.groups[rows], self.edges[:, genes], out["above"]
        if not groups.size:
            return
        backend.kernels.count(tile.block, groups, edges, self.scale_of(rows), above, backend.threads)
        if isinstance(tile.block, Sparse):  # The kernel counted only how stored values differ from zeros.
            for counts, zero_is_above in zip(above, edges <= 0, strict=True):
                if zero_is_above.any():
                    sizes = backend.xp.asarray(groups.sizes.astype(np.int32))
                    counts += sizes[:, None] * backend.xp.asarray(zero_is_above)


@dataclass
class TallyJob(Job):
    """`sums` (powers, classes, genes): the sum of `x - shift` and, with two powers, of its square.

    In a sparse matrix, the shift of a gene that has implicit zeros must be 0.
    """

    groups: Groups
    shift: Array
    powers: int = 1
    label = "Summing by class"

    def __post_init__(self) -> None:
        self.scratch = 16 * bool(self.shift.any())  # Only a sparse tile needs it.

    def outputs(self) -> dict[str, Output]:
        return {"sums": Output((self.powers, self.groups.n_classes))}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        block, shift = tile.block, self.shift[tile.window.columns]
        origin = backend.xp.array(shift, dtype=np.float64)
        if isinstance(block, Sparse) and shift.any():  # Kernels sum a sparse block about 0.
            values = to_float64(block.data)
            values -= spread(block, origin, GENES)
            block, origin[:] = with_values(block, values), 0
        sums = out["sums"] if self.powers == 2 else backend.xp.zeros((2, *out["sums"].shape[1:]))
        MomentsJob(self.groups).add_some(Tile(block, tile.window), {"origin": origin, "sums": sums}, backend)
        if self.powers == 1:
            out["sums"] += sums[:1]


class SampleTotalsJob(Job):
    """The fields of `SampleTotals`: each sample's total, its range, and two counts."""

    label = "Summing each sample"

    def outputs(self) -> dict[str, Output]:
        count = Output(along=SAMPLES, dtype=np.int32)
        return {
            "total": Output(along=SAMPLES),
            "low": Output(along=SAMPLES, merge="minimum"),
            "high": Output(along=SAMPLES, merge="maximum"),
            "nonzero": count,
            "fractional": count,
        }

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        totals = SampleTotals(*(out[name] for name in SampleTotals._fields))
        backend.kernels.samples(tile.block, totals, backend.threads)
