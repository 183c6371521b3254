"""A figure's legend and each panel's slopes. Both lie outside the frames, and cover no data."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from gequiv.report.figures.frames import INK
from gequiv.report.figures.lettering import inches_of, legible
from gequiv.report.figures.panels import Chart, Line
from gequiv.report.wording import clip

Look = tuple[str, str]
"""A colour and a marker."""
Key = tuple[str, dict[str, Any]]
"""A text, and the style of the line that it stands beside."""

TEXT_LINE = 0.15  # inches
MARKER_SIZE = 3.4
_DASHES = [(0, (5, 2)), (0, (5, 1.5, 1, 1.5))]
_HANDLE, _HANDLE_PAD, _COLUMN_PAD = 2.2, 0.5, 1.2  # in units of the legend's letters, of 8 points
_MARK, _GAP = 0.09, 0.08  # inches


def guide_style(chart: Chart, label: str) -> dict[str, Any]:
    """Over groups, a guide has a value for each and none between them."""
    labels = sorted({guide.label for guide in chart.guides})
    marker = "+" if chart.groups else ""
    return {"color": "#666666", "lw": 1, "ls": _DASHES[labels.index(label)], "marker": marker}


def legend_keys(chart: Chart, looks: dict[str, Look]) -> list[Key]:
    kinds = {line.kind for line in chart.lines}
    keys: list[Key] = [
        (legible(clip(kind, 20)), {"color": colour, "marker": marker if chart.log_x else ""})
        for kind, (colour, marker) in looks.items()
        if kind in kinds
    ]
    keys += [(name, {"ls": ls}) for name, ls in zip(chart.styles, ("-", "--"), strict=False)]
    if any(line.crosses.size for line in chart.lines):
        keys.append(("stalled run", {"marker": "x", "ls": ""}))
    for label in dict.fromkeys(guide.label for guide in chart.guides):
        keys.append((_signed(label), guide_style(chart, label)))
    return [*keys, (chart.level.label, {"ls": ":"})] if chart.level else keys


def legend_columns(keys: list[Key], inches: float) -> int:
    """The fewest that give the fewest rows within this width."""
    widths = [inches_of(text, 8) + (_HANDLE + _HANDLE_PAD + _COLUMN_PAD) / 9 for text, _ in keys]
    for rows in range(1, len(keys)):
        columns = -(-len(keys) // rows)
        if sum(map(max, np.array_split(widths, columns))) <= inches:
            return columns
    return 1


def write_legend(figure: Figure, keys: list[Key], columns: int) -> None:
    plain: dict[str, Any] = {"color": INK, "lw": 1.1, "ms": MARKER_SIZE}
    figure.legend(
        [Line2D([], [], **plain | style) for _, style in keys],
        [text for text, _ in keys],
        loc="upper center",
        ncols=columns,
        frameon=False,
        fontsize=8,
        handlelength=_HANDLE,
        handletextpad=_HANDLE_PAD,
        columnspacing=_COLUMN_PAD,
        labelspacing=0.4,
        borderpad=0.3,
        borderaxespad=0.2,
    )


def slope_rows(lines: list[Line], looks: dict[str, Look], inches: float) -> list[list[Key]]:
    """Each kind's marker and slope, in even rows that fit above a frame of this width."""
    slopes = {line.kind: line.slope for line in lines if line.slope}
    keys: list[Key] = [
        (_signed(slopes[kind]), {"color": colour, "marker": marker})
        for kind, (colour, marker) in looks.items()
        if kind in slopes
    ]
    if not keys:
        return []
    room = inches - inches_of("slope", 7)
    rows = -(-len(keys) // max(1, int(room / _pitch(keys))))
    across = -(-len(keys) // rows)
    return [keys[i : i + across] for i in range(0, len(keys), across)]


def write_slopes(figure: Figure, box: Bbox, rows: list[list[Key]]) -> None:
    """Above the frame that fills this `box`, which is in inches."""
    if not rows:
        return
    inches = figure.dpi_scale_trans
    pitch, lead = _pitch([key for row in rows for key in row]), inches_of("slope", 7)
    left = box.x0 + (box.width - lead - pitch * len(rows[0])) / 2
    top = box.y1 + TEXT_LINE * len(rows) - 0.1
    figure.text(left, top, "slope", fontsize=7, transform=inches)
    for i, row in enumerate(rows):
        for j, (text, style) in enumerate(row):
            x, y = left + lead + j * pitch + _GAP, top - i * TEXT_LINE
            mark = Line2D([x + 0.03], [y + 0.035], ms=MARKER_SIZE, transform=inches, **style)
            figure.add_artist(mark)
            figure.text(x + _MARK, y, text, fontsize=7, transform=inches)


def _pitch(keys: list[Key]) -> float:
    return _GAP + _MARK + max(inches_of(text, 7) for text, _ in keys)


def _signed(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")
