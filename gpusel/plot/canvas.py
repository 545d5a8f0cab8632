"""What the pictures share: axes of a fitting size, labels that stay text, keys, and a grid of numbers."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.transforms import BboxTransformTo, ScaledTranslation, Transform

from gpusel_kernels.arrays import Array

Target: TypeAlias = Axes | Figure | None
BLUE, RED = "#2166ac", "#b2182b"
LETTER = 0.068
"""Inches that a letter of a tick label takes."""
MANY_MARKS = 150
"""More marks than this are drawn as pixels, so that an SVG or a PDF stays small."""
BAR_ROOM = 1.25
"""Inches of height that a colour bar takes, with the gap under it."""
_LONGEST = 36
_MOST_LABELS = 120
_MOST_NUMBERS = 1024


def axes(target: Target, width: float, height: float) -> Axes:
    if isinstance(target, Axes):
        return target
    if target is None:
        from matplotlib import pyplot

        target = pyplot.figure()
    target.set_size_inches(width, height)
    target.set_layout_engine("constrained")
    return target.add_subplot()


def label(name: object) -> str:
    """One short line. Draw it with `parse_math=False`."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 13]}…{text[-12:]}"


def room(names: Iterable[object]) -> float:
    """Inches for the longest label."""
    return LETTER * max(len(label(name)) for name in names)


def ticks(axis: Any, names: Sequence[object], places: Array | None = None, upright: bool = False) -> None:
    """Label an axis with names; if there are hundreds, with every few."""
    step = -(-len(names) // _MOST_LABELS)
    places = np.arange(len(names)) if places is None else places
    texts = [label(name) for name in names[::step]]
    axis.set_ticks(places[::step], texts, parse_math=False, fontsize=8, rotation=90 * upright)
    axis.set_tick_params(length=0)


def plain(ax: Axes) -> None:
    """The frame of a line chart."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)


def _margin(ax: Axes) -> Transform:
    """Coordinates in inches from the top right corner of the Axes."""
    assert ax.figure is not None
    return ax.figure.dpi_scale_trans + ScaledTranslation(1, 1, BboxTransformTo(ax.bbox))


def colour_bar(ax: Axes, colours: ScalarMappable, title: str) -> None:
    """A small colour bar at the top of the right margin."""
    assert ax.figure is not None
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((0.14, -1.08, 0.11, 1.05), transform=_margin(ax)))
    bar.set_label(title, fontsize=8)
    bar.ax.tick_params(labelsize=8, length=2)
    bar.ax.spines[:].set_visible(False)


def key(
    ax: Axes, title: str, marks: Sequence[Artist], names: Sequence[str], drop: float, size: float = 0
) -> None:
    """A legend in the right margin, `drop` inches under the top. `size` is that of its largest mark, in points."""
    legend = ax.legend(
        marks, [""] * len(names), title=title, loc="upper left", bbox_to_anchor=(0.14, -drop),
        bbox_transform=_margin(ax), frameon=False, fontsize=8, title_fontsize=8, alignment="left", borderpad=0,
        borderaxespad=0, handlelength=1.1, labelspacing=max(0.45, size / 8 - 0.95),
    )  # fmt: skip
    # The names are set only now, as a legend would drop those that start with "_".
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def grid(
    target: Target, values: Array, shares: Array, rows: Sequence[object], columns: Sequence[object]
) -> Axes:
    """A table of `values`, each shaded by its share from 0 to 1."""
    texts = np.array([[f"{value:.1f}".removesuffix(".0") for value in row] for row in values[:40, :40]])
    cell = max(LETTER * np.strings.str_len(texts).max() + 0.08, min(0.5, 5 / len(columns)))
    upright = room(columns) > cell
    width = min(cell * len(columns), 12) + room(rows) + 0.6
    height = min(max(0.2, min(0.4, 2.8 / len(rows))) * len(rows), 12) + upright * room(columns) + 1.1
    ax = axes(target, max(width, 3.6), height)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if values.size <= _MOST_NUMBERS and texts.shape == values.shape:
        for row, column in np.argwhere(values).tolist():
            colour = "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, texts[row, column], ha="center", va="center", fontsize=8, color=colour)
    ticks(ax.yaxis, rows)
    ticks(ax.xaxis, columns, upright=upright)
    ax.spines[:].set_color("0.8")
    return ax
