"""How kernels walk a sparse block.

Genes are taken one by one, with an accumulator for each class. Samples are taken class by class, with an
accumulator for each gene. Those of all the genes would not stay in cache, so a run of samples is walked across
one tile of genes at a time, and each sample keeps a cursor.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, frozen, index, inline, kernel, parts
from gpusel_kernels.cpu.logs import Logs, Reader
from gpusel_kernels.cpu.simd import prefetch
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel

_RUN = 1024
"""The most samples that are walked together."""
_TILE = 1024
"""Genes whose accumulators fit in the first-level cache."""
_STRETCH = 64
"""Tiles widen until a sample has about this many values in each, to pay for starting its loop."""
_AHEAD = 3
"""How many samples ahead to prefetch."""


class Lines(NamedTuple):
    """Some lines of a block. Line i holds the entries `starts[i] .. stops[i]`."""

    data: Array
    indices: Array
    starts: Array
    stops: Array
    targets: Array
    """Where each line adds to the totals: its gene or, for a sample, its class."""
    tile: int
    stretch: int
    """How many entries a sample has in one tile of genes, on average."""


def walk(
    visit: Callable[[Iterator[Lines], slice, Sequence[Array]], None],
    block: Sparse,
    groups: Groups,
    scale: Array | None,
    totals: Sequence[Array],
    threads: int,
) -> None:
    """Call `visit(pieces, genes, totals)` in each thread, to add its lines to totals (..., classes, genes)."""
    data, indices, indptr = parts(block)
    logs = None if scale is None else Logs(block, scale, threads)
    density = max(block.size, 1) / (block.shape[0] * block.shape[1])
    tile = min(max(_TILE, int(_STRETCH / density)), block.shape[1])
    sizes = tile, int(tile * density)

    def pieces(lines: Array, targets: Array) -> Iterator[Lines]:
        starts, stops, targets = indptr[lines], indptr[lines + 1], targets.astype(np.int64)
        if logs is None:
            yield Lines(data, indices, starts, stops, targets, *sizes)
            return
        reader, running = Reader(logs), np.append(0, np.cumsum(stops - starts))
        for a, b in logs.pieces(running, slice(0, len(lines))):
            ends = running[a : b + 1] - running[a]
            kept = frozen(_joined(indices, starts[a:b], ends))
            values = reader.read(data, 1, starts[a:b], ends, kept if block.by_gene else lines[a:b])
            yield Lines(frozen(values), kept, ends[:-1], ends[1:], targets[a:b], *sizes)

    def run_genes(genes: slice) -> None:
        lines = np.arange(genes.start, genes.stop)
        visit(pieces(lines, lines), genes, totals)

    def run_samples(share: slice) -> tuple[int, list[Array]]:
        """A share's first class may also be the last of the share before, so it is added up apart."""
        rows, genes = groups.order[share], slice(0, block.shape[1])
        codes = groups.codes[rows]
        head = int(np.searchsorted(codes, codes[0], side="right"))
        apart = [np.zeros_like(total[..., :1, :]) for total in totals]
        visit(pieces(rows[:head], codes[:head] - codes[0]), genes, apart)
        if head < len(rows):
            visit(pieces(rows[head:], codes[head:]), genes, totals)
        return codes[0], apart

    if block.by_gene:
        parallel(run_genes, balanced(indptr, threads), threads)
        return
    running = np.cumsum(np.append(0, np.diff(indptr)[groups.order]))
    for code, apart in parallel(run_samples, balanced(running, threads), threads):
        for total, part in zip(totals, apart, strict=True):
            total[..., code, :] += part[..., 0, :]


@kernel
def _joined(indices: Array, starts: Array, ends: Array) -> Array:
    """The indices of some lines, end to end. Line i goes to `ends[i] .. ends[i + 1]`."""
    joined = np.empty(ends[-1], dtype=indices.dtype)
    for line in range(len(starts)):
        at, to, ahead = starts[line], ends[line], starts[min(line + 1, len(starts) - 1)]
        for k in range(0, min(ends[line + 1] - to, 2048), 16):
            prefetch(indices, ahead + k)
        for k in range(ends[line + 1] - to):
            joined[index(to + k)] = indices[index(at + k)]
    return joined


@inline
def run_end(lines: Lines, top: int) -> int:
    """Where the run of samples that starts at `top` ends. A run has one class."""
    bottom, limit = top + 1, min(top + _RUN, len(lines.targets))
    while bottom < limit and lines.targets[bottom] == lines.targets[top]:
        bottom += 1
    return bottom


@inline
def resume(lines: Lines, cursors: Array, line: int, top: int, bottom: int) -> Any:
    """The entry at which a sample left off, and its last. Starts loading what a later sample will need."""
    later = line + _AHEAD
    start = cursors[index(later if later < bottom else min(top + later - bottom, line))]
    for entry in range(start, start + min(lines.stretch, 256) + 32, 16):
        prefetch(lines.data, entry)
        prefetch(lines.indices, entry)
    return index(cursors[index(line)]), index(lines.stops[index(line)])
