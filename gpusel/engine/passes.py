"""The jobs that call the kernels."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, SAMPLES, Job, Output, Partial, Tile, Totals, Window
from gpusel.engine.steps import Fill, Widen, apply
from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Block, Sparse, values_of
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import Ranges, RankSums, Tally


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


@dataclass
class RankJob(Job):
    """The fields of `RankSums`."""

    groups: Groups
    scratch: int = 0
    label = "Ranking"
    whole = GENES

    def outputs(self) -> dict[str, Output]:
        return {"ranks": Output((self.groups.n_classes,)), "ties": Output()}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        backend.kernels.rank_sums(tile.block, self.groups, RankSums(**out), backend.threads)


class SampleTotalsJob(Job):
    """Each sample's `total`, `low` and `high`, skipping NaN: the same kernels, on the transposed tile."""

    label = "Summing each sample"
    scratch = 8

    def outputs(self) -> dict[str, Output]:
        low, high = Output(along=SAMPLES, merge="minimum"), Output(along=SAMPLES, merge="maximum")
        return {"total": Output(along=SAMPLES), "low": low, "high": high}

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
        out["total"] += _run(TallyJob(genes, zeros, np.empty((0, n_samples))), flipped, backend)["sums"][0, 0]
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


class CountTotalsJob(CountsJob):
    """Also the outputs of `SampleTotalsJob`, which are complete if no value is `other`."""

    def outputs(self) -> dict[str, Output]:
        return super().outputs() | SampleTotalsJob().outputs()

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        super().add(tile, out, backend)
        if not self.settled(out):
            SampleTotalsJob().add(tile, out, backend)
