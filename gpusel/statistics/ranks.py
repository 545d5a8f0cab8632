"""The pass that ranks each gene's values."""

from dataclasses import dataclass, replace

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.engine.job import GENES, Job, Output, Tile, Totals
from gpusel.engine.steps import LogNormalize
from gpusel.engine.view import View
from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import RankSums


def for_ranks(view: View) -> View:
    """The same values, computed so that they tie on every backend exactly where they do on the host."""
    steps = (replace(step, for_ranks=True) if isinstance(step, LogNormalize) else step for step in view.steps)
    return replace(view, steps=tuple(steps))


@dataclass
class RankJob(Job):
    """Each class's ranks among all samples or, given a `reference` class, among its own and that one's."""

    groups: Groups
    reference: int | None = None
    scratch: int = 0
    label = "Ranking"
    whole = GENES
    takes_strided = True  # With thousands of classes, copying each tile's sums would be a long serial step.

    @classmethod
    def on(cls, view: View, groups: Groups, reference: int | None = None) -> "RankJob":
        """The job, with the working memory that sorting this view's values takes."""
        narrow = np.can_cast(view.matrix.source.dtype, np.float32) and not view.steps
        return cls(groups, reference, 0 if not view.backend.on_gpu else 20 if narrow else 64)

    def outputs(self) -> dict[str, Output]:
        by_class = Output((self.groups.n_classes,))
        return {"ranks": by_class, "ties": Output() if self.reference is None else by_class}

    def add(self, tile: Tile, out: Totals, backend: Backend) -> None:
        backend.kernels.rank_sums(tile.block, self.groups, RankSums(**out), backend.threads, self.reference)

    def centred(self, totals: Totals) -> tuple[Array, Array]:
        """Each class's sum of midranks less what it would be by chance, of shape (classes, genes), and the ties.

        The ties are the sum of `t**3 - t` over the runs of `t` equal values. They have shape (genes,), or
        (classes, genes) against a reference. The totals are used up.
        """
        doubled = totals["ranks"]
        if self.reference is None:  # The samples' mean doubled rank is a whole number, so this is exact.
            sizes = namespace(doubled).asarray(self.groups.sizes[:, None].astype(np.float64))
            doubled -= sizes * (doubled.sum(axis=0) / self.groups.size)
        doubled /= 2
        return doubled, totals["ties"]
