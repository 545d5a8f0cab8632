"""Names beside points, placed so that they do not overlap."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text

from gpusel.plot.canvas import label
from gpusel.types import Floats, Positions

_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_DISTANCES = np.array([4.0, 10, 17, 26, 38, 54, 75])
"""How far from its point a name may start. This and all other lengths here are in points of 1/72 inch."""
_DOT = 2.8
_CROSSING, _COVERING = 40, 3
"""A line through a name, and each point of the cloud under a name, are as bad as this much more distance."""


class PointNames(Artist):
    """Adds the names to `ax`, and places them anew whenever it is drawn, as only then is its size known.

    `named` (names, 2) has the points to name, the most important first, and `obstacles` (n, 2) has all points
    that must stay visible. Those of `cloud` (n, 2) may be covered, at a cost. All are in data coordinates.
    A name that finds no room is hidden.
    """

    zorder = 0  # This is drawn before the names that it moves.

    def __init__(
        self, ax: Axes, names: Sequence[str], named: Floats, obstacles: Floats, cloud: Floats
    ) -> None:
        super().__init__()
        self._ax, self._named, self._obstacles, self._cloud = ax, named, obstacles, cloud
        line = {"arrowstyle": "-", "color": "0.45", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
        self._texts = [
            ax.annotate(
                label(name), (x, y), (0, 0), textcoords="offset points", ha="center", va="center", fontsize=8,
                bbox={"pad": 0.5, "color": "none"}, arrowprops=line, parse_math=False, in_layout=False,
            )
            for name, (x, y) in zip(names, named, strict=True)
        ]  # fmt: skip
        self.set_in_layout(False)
        ax.add_artist(self)

    def draw(self, renderer: RendererBase) -> None:
        unit, to_pixels = np.asarray(renderer.points_to_pixels(1.0)), self._ax.transData.transform
        low, high = self._ax.bbox.get_points() / unit
        dots, cloud = to_pixels(self._obstacles) / unit, to_pixels(self._cloud) / unit
        centres, halves, lines = np.empty((3, 0, 2))
        for text, point in zip(self._texts, to_pixels(self._named) / unit, strict=True):
            text.set_visible(True)
            half = np.array(Text.get_window_extent(text, renderer).size) / unit / 2 + np.array([1.5, 0.7])
            # Each candidate is a box that starts at one of the distances, in one of the directions.
            to_edge = 1 / np.abs(_DIRECTIONS / half).max(axis=1)
            starts = point + (_DISTANCES[:, None, None] * _DIRECTIONS).reshape(-1, 2)
            places = starts + np.tile(to_edge[:, None] * _DIRECTIONS, (len(_DISTANCES), 1))
            free = ((places - half >= low) & (places + half <= high)).all(axis=1)
            free &= _boxes_at(places, centres, halves + half) + _boxes_at(places, dots, half + _DOT) == 0
            paths = np.linspace(point, starts, 16, axis=1)
            crossings = _boxes_at(paths, centres, halves).sum(axis=1) + _boxes_at(places, lines, half) > 0
            # Among places that are equally near, one to the side reads best.
            cost = (_DISTANCES[:, None] + np.abs(_DIRECTIONS[:, 1])).ravel() + _CROSSING * crossings
            cost += _COVERING * _boxes_at(places, cloud, half)
            best = np.argmin(np.where(free, cost, np.inf))
            text.set_visible(bool(free[best]))
            if free[best]:
                text.xyann = tuple(places[best] - point)
                centres, halves = np.vstack([centres, places[best]]), np.vstack([halves, half])
                lines = np.vstack([lines, paths[best]])


def _boxes_at(points: Floats, centres: Floats, halves: Floats) -> Positions:
    """For each of the points (..., 2), in how many of the boxes with these centres and half sizes it lies."""
    return np.asarray((np.abs(points[..., None, :] - centres) < halves).all(axis=-1).sum(axis=-1))
