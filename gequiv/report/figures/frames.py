"""A panel's grid, ticks and labels, and the way from its values to the page.

Matplotlib's `Axes` makes five artists for each tick and measures every label, which would nearly
double the time that a figure takes. Here the ticks are known, and every text has a fixed place.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, BboxTransform, ScaledTranslation, TransformedBbox
from numpy.typing import ArrayLike

from gequiv.report.figures.lettering import inches_of
from gequiv.report.figures.ticks import Scale

INK = "#222222"
_TICK, _PAD = 2.5 / 72, 2 / 72


def margins(x: Scale, y: Scale) -> tuple[float, float, float]:
    """The inches that the labels take to the left of a frame, below it, and to its right."""
    across, up = (max((inches_of(text, 7) for text in s.texts), default=0) for s in (x, y))
    left = max(0.6, up + 0.29)
    if x.upright:
        return left, across + 0.3, 0.1
    lines = max((text.count("\n") for text in x.texts), default=0)
    return left, 0.42 + 0.12 * lines, max(0.1, across / 2)


class PanelFrame:
    """It fills the `box` of the figure, which is in inches, as is the room `clear` of its title."""

    def __init__(
        self, figure: Figure, box: Bbox, x: Scale, y: Scale, title: str, clear: float = 0
    ) -> None:
        self._figure = figure
        inches = figure.dpi_scale_trans
        to_inches = BboxTransform(Bbox(np.transpose([x.limits, y.limits])), box)
        self._transform, self._clip = to_inches + inches, TransformedBbox(box, inches)
        left, bottom, right, top = box.extents
        across = np.interp(x.places, x.limits, (left, right)).tolist()
        up = np.interp(y.places, y.limits, (bottom, top)).tolist()
        grid = [(at, bottom, at, top) for at in across] + [(left, at, right, at) for at in up]
        self._rule(grid, color="#e6e6e6", linewidth=0.5, zorder=0.5)
        marks = [(at, bottom, at, bottom - _TICK) for at in across]
        marks += [(left, at, left - _TICK, at) for at in up]
        spines = [(left, bottom, right, bottom), (left, bottom, left, top)]
        self._rule(marks + spines, color=INK, linewidth=0.6, zorder=2.5)

        def write(x: float, y: float, text: str, size: int, **style: Any) -> None:
            figure.text(x, y, text, fontsize=size, transform=inches, **style)

        beside, below, _ = margins(x, y)
        turn = 90 * x.upright
        for at, text in zip(across, x.texts, strict=True):
            write(at, bottom - _TICK - _PAD, text, 7, ha="center", va="top", rotation=turn)
        for at, text in zip(up, y.texts, strict=True):
            write(left - _TICK - _PAD, at, text, 7, ha="right", va="center_baseline")
        write((left + right) / 2, bottom - below + 0.2, x.label, 8, ha="center", va="top")
        upright = {"rotation": 90, "rotation_mode": "anchor", "ha": "center", "va": "bottom"}
        write(left - beside + 0.17, (bottom + top) / 2, y.label, 8, **upright)
        write((left + right) / 2, top + 4 / 72 + clear, title, 8, ha="center")
        write(right, bottom - 0.22, x.offset, 7, ha="right", va="top")
        write(left, top + 3 / 72, y.offset, 7)

    def plot(self, x: ArrayLike, y: ArrayLike, aside: float = 0, **style: Any) -> None:
        """The coordinates are the panel's values, and are drawn `aside` inches to the right."""
        shift = ScaledTranslation(aside, 0, self._figure.dpi_scale_trans)
        line = Line2D(x, y, transform=self._transform + shift, clip_box=self._clip, **style)
        self._figure.add_artist(line)

    def _rule(self, segments: Sequence[tuple[float, ...]], **style: Any) -> None:
        x, y = np.reshape([(*ends, np.nan, np.nan) for ends in segments], (-1, 2)).T
        self._figure.add_artist(Line2D(x, y, transform=self._figure.dpi_scale_trans, **style))
