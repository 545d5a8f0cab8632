"""The batch track of a heat map."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gpusel.inputs.design import Design
from gpusel.plot.canvas import MANY_MARKS, key, label, room
from gpusel.types import Floats, Names, Positions
from gpusel_kernels.groups import Groups

_COLOURS = colormaps["tab20"](np.array([[2, 4, 8, 18, 10, 12, 16, 14, 0, 6]]) + np.array([[0], [1]])).reshape(
    -1, 4
)
"""Ten strong colours and then their pale forms. Red and blue come last, as the heat map itself has them."""
TRACK = 0.2
"""The height of the track and of the gap under it, in inches."""


class Blocks(NamedTuple):
    """The samples that share a class and a batch are one block. Blocks are in order of class, then of batch."""

    groups: Groups
    """Each sample's block."""
    classes: Positions
    batches: Positions
    """The codes of each block's class and batch."""

    @classmethod
    def of(cls, design: Design) -> "Blocks":
        rows, codes = design.groups.rows, np.full_like(design.groups.codes, -1)
        batches = np.zeros_like(codes) if design.batches is None else design.batches.groups.codes
        count = int(batches.max()) + 1
        keys, codes[rows] = np.unique(
            design.groups.codes[rows].astype(np.int64) * count + batches[rows], return_inverse=True
        )
        return cls(Groups(codes, len(keys)), keys // count, keys % count)


def key_size(names: Names) -> tuple[float, float]:
    """The width and height that the key takes, in inches."""
    return (room(names) + 0.5, 0.165 * len(names) + 0.3) if len(names) <= len(_COLOURS) else (0, 0)


def track(ax: Axes, names: Names, batches: Positions, widths: Floats, row: float, key_drop: float) -> None:
    """Draw a band above the heat map, in which each block has its batch's colour and its width in columns.

    `row` is the height of the heat map's rows, and `key_drop` how far under its top the key starts, in inches.
    With more batches than colours, the colours repeat and there is no key.
    """
    edges, levels = np.append(0, np.cumsum(widths)) - 0.5, -0.5 - np.array([TRACK, 0.25 * TRACK]) / row
    ax.pcolormesh(
        edges, levels, _COLOURS[batches % len(_COLOURS)][None], rasterized=len(widths) > 3 * MANY_MARKS
    )
    ax.set_ylim(top=levels[0])
    keyed = len(names) <= len(_COLOURS)
    ax.annotate(
        "batch" if keyed else f"{len(names):,} batches", (-0.5, levels.mean()), (-3.5, 0), ha="right",
        va="center", textcoords="offset points", fontsize=8, color="0.35", annotation_clip=False,
    )  # fmt: skip
    if keyed:
        key(ax, "batch", [Patch(color=c) for c in _COLOURS[: len(names)]], list(map(label, names)), key_drop)
