"""The jobs that call the kernels."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import SAMPLES, Job, Output, Partial, Tile, Totals, Window
from gpusel.engine.steps import Fill, Widen, apply
from gpusel_kernels.arrays import Array, namespace, to_host
from gpusel_kernels.blocks import Block, Sparse, values_of, with_values
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Ranges, Tally

_ORIGIN_ROWS = 8


@dataclass
class RangeJob(Job):
    """The fields of `Ranges`."""

    groups: Groups
    label = "Finding each gene's range"

    def outputs(self) -> dict[str, Output]:
        count = Output(dtype=np.int32)
        return {
            "low": Output(merge="minimum"),
            "high": Output(merge="maximum"),
            "missing": count,
            "flushed": count,
        }

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        groups = self.groups[tile.window.rows]
        if groups.size:
            backend.kernels.ranges(tile.block, groups, Ranges(**out), backend.threads)
            _ = groups.sizes  # the next pass needs them, and a GPU is still busy with this one


@dataclass
class MomentsJob(Job):
    """All that one pass can give: the fields of `Ranges`, and each class's moments.

    `sums` (2, classes, genes) has the sums of `x - origin` and of its square, and `nonzero` (classes, genes)
    counts the values that are not 0. Both are meaningless for a gene that has NaN. A gene's `origin` is taken
    from its first values, so that a large mean does not cancel the variance. In a sparse matrix it is 0.
    """

    groups: Groups
    label = "Summing by class"

    def outputs(self) -> dict[str, Output]:
        n_classes = self.groups.n_classes
        return RangeJob(self.groups).outputs() | {
            "origin": Output(merge="fmax"),
            "sums": Output((2, n_classes)),
            "nonzero": Output((n_classes,), dtype=np.int32),
        }

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        groups, xp = self.groups[tile.window.rows], backend.xp
        if not groups.size:
            return
        xp.copyto(out["origin"], _origin(tile.block, groups), where=xp.isnan(out["origin"]))
        whole = Tile(tile.block, Window.whole(tile.block.shape))
        RangeJob(groups).add(whole, {name: out[name] for name in Ranges._fields}, backend)
        edges = np.repeat([[np.finfo(np.float64).smallest_subnormal], [0.0]], tile.block.shape[1], axis=1)
        above = xp.zeros((2, *out["nonzero"].shape), dtype=np.int32)
        with np.errstate(all="ignore"):
            TallyJob(groups, to_host(out["origin"]), edges, 2).add(
                whole, {"above": above, "sums": out["sums"]}, backend
            )
        out["nonzero"] += above[0] + (xp.asarray(groups.sizes.astype(np.int32))[:, None] - above[1])

    def aligned(self, totals: Totals, window: Window, merged: Totals) -> Totals:
        xp, own = namespace(totals["origin"]), totals["origin"]
        origin = xp.where(xp.isnan(merged["origin"]), own, merged["origin"])
        step = xp.where(xp.isnan(own), 0.0, own - origin)
        sizes, (sums, squares) = xp.asarray(self.groups[window.rows].sizes)[:, None], totals["sums"]
        with np.errstate(all="ignore"):  # Values that overflow are refused once the pass is over.
            moved = sums + sizes * step
            return totals | {"origin": origin, "sums": xp.stack([moved, squares + step * (sums + moved)])}


def _origin(block: Block, groups: Groups) -> Array:
    """For each gene, the point nearest to zero within the range of its first few values."""
    xp = namespace(values_of(block))
    if isinstance(block, Sparse):
        return xp.zeros(block.shape[1])
    first = block[xp.asarray(groups.rows[:_ORIGIN_ROWS])]
    origin = xp.minimum(xp.maximum(first.min(axis=0), 0), first.max(axis=0)).astype(np.float64)
    return xp.where(xp.isfinite(origin), origin, 0.0)


@dataclass
class CountJob(Job):
    """`above` (edges, classes, genes): how many values are at or above each of `edges` (edges, genes)."""

    groups: Groups
    edges: Array
    label = "Counting by class"

    def outputs(self) -> dict[str, Output]:
        return {"above": Output((len(self.edges), self.groups.n_classes), dtype=np.int32)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        unused = backend.xp.zeros((1, *out["above"].shape[1:]))
        job = TallyJob(self.groups, np.zeros(self.edges.shape[1]), self.edges)
        job.add(tile, out | {"sums": unused}, backend)


@dataclass
class TallyJob(Job):
    """The fields of `Tally`, with implicit zeros counted like any other value."""

    groups: Groups
    shift: Array
    edges: Array
    powers: int = 1
    label = "Counting and summing by class"

    def outputs(self) -> dict[str, Output]:
        n_classes = self.groups.n_classes
        return {
            "above": Output((len(self.edges), n_classes), dtype=np.int32),
            "sums": Output((self.powers, n_classes)),
        }

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        rows, genes = tile.window
        groups, edges = self.groups[rows], self.edges[:, genes]
        if not groups.size:
            return
        backend.kernels.tally(tile.block, groups, self.shift[genes], edges, Tally(**out), backend.threads)
        if isinstance(tile.block, Sparse):
            for above, zero_is_above in zip(out["above"], edges <= 0, strict=True):
                if zero_is_above.any():
                    sizes = backend.xp.asarray(groups.sizes.astype(np.int32))
                    above += sizes[:, None] * backend.xp.asarray(zero_is_above)


class SampleTotalsJob(Job):
    """Each sample's `total`, `low` and `high`, and how many of its values are `nonzero` and `fractional`.

    NaN is skipped.
    """

    label = "Summing each sample"
    scratch = 8

    def outputs(self) -> dict[str, Output]:
        low, high = Output(along=SAMPLES, merge="minimum"), Output(along=SAMPLES, merge="maximum")
        count = Output(along=SAMPLES, dtype=np.int32)
        return {
            "total": Output(along=SAMPLES),
            "low": low,
            "high": high,
            "nonzero": count,
            "fractional": count,
        }

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        flipped = Tile(tile.block.T, Window.whole(tile.block.shape[::-1]))
        n_genes, n_samples = flipped.block.shape
        genes, zeros = Groups.single(n_genes), np.zeros(n_samples)
        found = _run(RangeJob(genes), flipped, backend)
        if found["flushed"].any():
            flipped = apply([Widen()], flipped, backend.threads)
            found = _run(RangeJob(genes), flipped, backend)
        if found["missing"].any():
            flipped = apply([Fill(zeros)], flipped, backend.threads)
        values = values_of(flipped.block)
        terms = {"total": values, "nonzero": (values != 0).view(np.uint8)}
        if values.dtype.kind == "f":
            terms["fractional"] = (backend.xp.floor(values) < values).view(np.uint8)
        for name, term in terms.items():
            job, part = TallyJob(genes, zeros, np.empty((0, n_samples))), with_values(flipped.block, term)
            with np.errstate(all="ignore"):
                out[name] += _run(job, Tile(part, flipped.window), backend)["sums"][0, 0].astype(
                    out[name].dtype
                )
        backend.xp.minimum(out["low"], found["low"], out=out["low"])
        backend.xp.maximum(out["high"], found["high"], out=out["high"])


def _run(job: Job, tile: Tile, backend: Backend) -> Totals:
    partial = Partial.start(job.outputs(), tile.window, backend.xp)
    partial.add(job, tile, backend)
    return partial.totals


class CountsJob(Job):
    """Whether any value is not a count (`other`), and whether any is `zero`. NaN is neither."""

    label = "Looking for raw counts"
    scratch = 16

    def outputs(self) -> dict[str, Output]:
        return {"other": Output((1,), along=None), "zero": Output((1,), along=None)}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        block: Block = tile.block
        values = values_of(block)
        for part in values[:8], values:  # most other data gives itself away at once
            if out["other"][0]:
                return
            out["other"] += (part < 0).any()
            if values.dtype.kind == "f":
                out["other"] += (backend.xp.floor(part) < part).any()
        out["zero"] += block.size < block.shape[0] * block.shape[1] or (values == 0).any()

    def settled(self, totals: Totals) -> bool:
        return bool(totals["other"][0])
