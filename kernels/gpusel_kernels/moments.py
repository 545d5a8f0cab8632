"""The parts of the `moments` kernel that the backends share."""

from collections.abc import Callable

import numpy as np

from gpusel_kernels.arrays import Array, namespace
from gpusel_kernels.blocks import Block, Sparse
from gpusel_kernels.groups import Groups
from gpusel_kernels.protocol import ORIGIN_ROWS, Moments
from gpusel_kernels.threads import parallel, spans, worthwhile

_ORIGIN_GENES = 2**14


def set_origin(block: Block, groups: Groups, scale: Array | None, origin: Array, threads: int) -> None:
    """Fill in `Moments.origin` where it is NaN, on the host."""
    if isinstance(block, Sparse):
        origin[:] = 0
        return
    rows = groups.rows[:ORIGIN_ROWS]

    def run(genes: slice) -> None:
        unset = np.isnan(origin[genes])
        if unset.any():
            first = block[rows, genes]
            with np.errstate(all="ignore"):
                first = first if scale is None else np.log1p(first * scale[rows, None])
            nearest = np.minimum(np.maximum(first.min(axis=0), 0), first.max(axis=0))
            nearest[~np.isfinite(nearest)] = 0
            np.copyto(origin[genes], nearest, where=unset)

    parallel(run, spans(len(origin), _ORIGIN_GENES), worthwhile(threads, len(origin)))


def sum_batches(
    moments: Callable[..., None],
    block: Block,
    batches: Groups,
    scale: Array | None,
    out: Moments,
    threads: int,
) -> None:
    """Fill `out.batch_sums` by a second walk, for a kernel that does not take batches in its first."""
    assert out.batch_sums is not None
    xp, shape = namespace(out.sums), out.batch_sums.shape
    spare = out._replace(
        missing=xp.zeros_like(out.missing),
        sums=xp.zeros((2, *shape)),
        nonzero=xp.zeros(shape, dtype=np.int32),
    )
    moments(block, batches, None, scale, spare, threads)
    xp.add(out.batch_sums, spare.sums[0], out=out.batch_sums)
