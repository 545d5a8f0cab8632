"""How kernels walk a sparse block.

Genes are taken one by one, with an accumulator for each class. Samples are taken class by class, with an
accumulator for each gene, so that only one class's accumulators need to stay in cache.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusel_kernels.arrays import Array
from gpusel_kernels.blocks import Sparse
from gpusel_kernels.cpu.compile import balanced, frozen, index, inline, parts
from gpusel_kernels.cpu.logs import Logs, Reader
from gpusel_kernels.cpu.simd import prefetch
from gpusel_kernels.groups import Groups
from gpusel_kernels.threads import parallel

STRIDE = 8
"""How many entries a kernel takes between two prefetches."""


class Lines(NamedTuple):
    """Some lines of a block, with an element of `starts`, `places`, `lengths` and `targets` for each."""

    data: Array
    indices: Array
    starts: Array
    """Where the line begins in `indices`."""
    places: Array
    """Where it begins in `data`."""
    lengths: Array
    targets: Array
    """Where it adds to the totals: its gene or, for a sample, its class."""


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

    def pieces(lines: Array, targets: Array) -> Iterator[Lines]:
        starts, targets = indptr[lines], targets.astype(np.int64)
        lengths = indptr[lines + 1] - starts
        if logs is None:
            yield Lines(data, indices, starts, starts, lengths, targets)
            return
        reader, running = Reader(logs), np.append(0, np.cumsum(lengths))
        for a, b in logs.pieces(running, slice(0, len(lines))):
            ends = running[a : b + 1] - running[a]
            samples = indices[starts[a] : starts[a] + ends[-1]] if block.by_gene else lines[a:b]
            values = frozen(reader.read(data, 1, starts[a:b], ends, samples))
            yield Lines(values, indices, starts[a:b], ends[:-1], lengths[a:b], targets[a:b])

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


@inline
def entry(lines: Lines, start: int, place: int, nth: int) -> Any:
    """The index and the value of one entry of the line that has this start and place."""
    return lines.indices[index(start + nth)], lines.data[index(place + nth)]


@inline
def load_ahead(lines: Lines, start: int, place: int, nth: int) -> None:
    """Start loading an entry of a later line, which may lie anywhere in memory."""
    prefetch(lines.indices, start + nth)
    prefetch(lines.data, place + nth)


@inline
def span_of(lines: Lines, line: int) -> Any:
    """A line's start and place. Past the last line it gives the last."""
    line = min(line, len(lines.starts) - 1)
    return lines.starts[index(line)], lines.places[index(line)]


@inline
def ends_class(lines: Lines, line: int) -> bool:
    """Whether a sample is the last of its class among these lines."""
    return line + 1 == len(lines.targets) or lines.targets[line + 1] != lines.targets[line]
