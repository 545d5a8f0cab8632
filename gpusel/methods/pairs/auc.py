"""The pass that gives the AUC of every pair of classes, and keeps only the summaries."""

from dataclasses import dataclass

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Job, Output, Tile, Totals
from gpusel.engine.sources.memory import part_of
from gpusel.engine.view import View
from gpusel.inputs.design import Design
from gpusel.methods.pairs.summaries import SUMMARIES, Summariser, batch_shares, over_tiles
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.ranks import RankJob, for_ranks
from gpusel.types import Floats, Positions
from gpusel_kernels.arrays import Array, to_host
from gpusel_kernels.groups import Groups


def summarise_auc(view: View, design: Design) -> Array:
    """The summaries of the AUC, of shape (4, classes, genes), from one pass and one sort for each gene."""
    cells, n_classes = design.groups, design.groups.n_classes
    if design.batches is not None:
        batches = design.batches.groups
        codes = np.where(cells.codes >= 0, batches.codes * n_classes + cells.codes, -1)
        cells = Groups(codes.astype(np.int32), batches.n_classes * n_classes)
    return for_ranks(view).reduce(_AucJob(cells, n_classes, RankJob.on(view, cells).scratch))["summaries"]


def auc_between(prepared: Prepared, genes: Positions, first: int, second: int) -> Floats:
    """The AUC of one class over another, for some columns of X."""
    prepared.require_unchanged()
    codes = prepared.groups.codes
    pair = Groups(np.select([codes == first, codes == second], [0, 1], -1).astype(np.int32), 2)
    found = summarise_auc(prepared.view.take(genes), Design(pair, batches=prepared.design.batches))
    return to_host(found)[0, 0]  # With one other class, every summary is the AUC itself.


@dataclass
class _AucJob(Job):
    cells: Groups
    """A sample's code is `batch * n_classes + class`."""
    n_classes: int
    scratch: int = 0
    label = "Comparing all pairs of classes"
    whole = GENES

    def outputs(self) -> dict[str, Output]:
        return {"summaries": Output((len(SUMMARIES), self.n_classes))}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        xp, n_genes, sizes = backend.xp, tile.block.shape[1], self.cells.sizes.reshape(-1, self.n_classes)
        shares = batch_shares(sizes)
        # With ties as halves, the AUC is 1/2 plus the wins less the losses over twice the number of pairs.
        weights = xp.asarray(shares / np.maximum(2 * sizes[:, :, None] * sizes[:, None], 1))
        summarise = Summariser(shares.sum(axis=0) > 0, xp)

        def run(genes: slice) -> None:
            block = part_of(tile.block, GENES, genes, backend)
            margins = backend.kernels.pair_margins(block, self.cells, weights)
            out["summaries"][..., genes] = xp.clip(summarise(margins) + 0.5, 0, 1)

        # On the host the values are copied out for sorting, so they count too, though at a discount: a dense
        # block is read slowly unless several genes are taken at once.
        values = min(tile.block.size // (16 * n_genes), 2**12) if xp is np else 0
        over_tiles(run, n_genes, max(weights.size // 2, values, 1), backend)
