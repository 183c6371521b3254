"""Charts as PNG and PDF files, through Matplotlib's object interface alone."""

import io
import math
from collections.abc import Sequence
from functools import cache
from itertools import cycle

import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from gequiv.report.figures import ticks
from gequiv.report.figures.charts import Chart, Line
from gequiv.report.figures.files import CREATOR
from gequiv.report.figures.frames import BOTTOM, INK, LEFT, PanelFrame
from gequiv.report.figures.parity import Parity
from gequiv.report.figures.ticks import Scale, linear_scale
from gequiv.report.study.runs import KINDS
from gequiv.report.wording import clip, wrap_list

Look = tuple[str, str]
"""A colour and a marker."""

DPI = 250
# Colours that stay apart for colour-blind readers, with a marker each for print in grey.
_LOOKS = [("#D55E00", "s"), ("#CC79A7", "v"), ("#0072B2", "o"), ("#009E73", "D"), ("#000000", "^")]
_SPARE_LOOKS = [
    ("#332288", "*"),
    ("#999933", "P"),
    ("#56B4E9", ">"),
    ("#882255", "X"),
    ("#E69F00", "<"),
]
_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
)
_RIGHT, _TEXT_LINE = 0.1, 0.15  # inches


def draw(chart: Chart | Parity, kinds: Sequence[str]) -> dict[str, bytes]:
    """Its two files, by name. `kinds` are all the report's, so that each looks alike throughout."""
    others = [kind for kind in kinds if kind not in KINDS]
    looks = dict(zip(KINDS, _LOOKS, strict=True)) | dict(zip(others, cycle(_SPARE_LOOKS)))
    figure = _curves(chart, looks) if isinstance(chart, Chart) else _parity(chart, looks)
    for text in figure.findobj(Text):  # drawn as typed, whatever it holds
        family = dict.fromkeys([_FONTS[0], *filter(None, map(_font_for, text.get_text()))])
        text.set(family=list(family), color=INK, parse_math=False, usetex=False)
    png, pdf = io.BytesIO(), io.BytesIO()
    FigureCanvasAgg(figure).print_png(
        png, metadata={"Software": CREATOR}, pil_kwargs={"compress_level": 3}
    )
    FigureCanvasPdf(figure).print_pdf(pdf, metadata={"CreationDate": None, "Creator": CREATOR})
    return {f"{chart.name}.png": png.getvalue(), f"{chart.name}.pdf": pdf.getvalue()}


def _curves(chart: Chart, looks: dict[str, Look]) -> Figure:
    """Three panels a row fill a page's width, and a lone panel fills one of two columns."""
    count = len(chart.panels)
    columns = 2 if count == 4 else min(count, 3)
    width, letters = (2.3, 25) if columns == 3 else (3.3, 40)
    titles = [
        [line for part in panel.title for line in wrap_list(_legible(clip(part, 120)), letters)]
        for panel in chart.panels
    ]
    top = 0.09 + _TEXT_LINE * max(map(len, titles))
    height = BOTTOM + (1.6 if columns == 3 else 1.9) + top
    lines = [line for panel in chart.panels for line in panel.lines]
    keys = _keys(chart, lines, looks)
    across = len(keys) if columns > 1 or len(keys) <= 3 else 2
    strip = 0.1 + 0.16 * math.ceil(len(keys) / across)
    figure, boxes = _grid(count, columns, (width, height), top, strip)
    x_limits, x_ticks = _x_axis(chart, np.concatenate([line.x for line in lines]))
    y_limits = _y_limits(chart, lines)
    x = Scale(chart.x_label, x_limits, *x_ticks)
    y = Scale(chart.y_label, y_limits, *ticks.log_ticks(*y_limits, 6))
    for box, panel, title in zip(boxes, chart.panels, titles, strict=True):
        frame = PanelFrame(figure, box, x, y, "\n".join(title))
        if chart.level is not None:
            frame.plot(x_limits, [chart.level.height] * 2, color=INK, lw=0.8, ls=":")
        for line in panel.lines:
            _plot(frame, line, looks[line.kind], markers=chart.log_x)
    figure.legend(
        [Line2D([], [], color=colour, marker=m, ls=s, lw=1.2, ms=3.2) for _, colour, m, s in keys],
        [_legible(clip(label, 20)) for label, *_ in keys],
        loc="upper center",
        ncols=across,
        frameon=False,
        fontsize=8,
        columnspacing=1.2,
        handletextpad=0.5,
        borderaxespad=0.2,
    )
    return figure


def _parity(chart: Parity, looks: dict[str, Look]) -> Figure:
    """Two panels a row, on linear axes."""
    colour, _ = looks[chart.kind]
    figure, boxes = _grid(len(chart.panels), 2, (3.3, 2.6), top=2 * _TEXT_LINE, strip=0)
    for box, panel in zip(boxes, chart.panels, strict=True):
        ends = np.array([panel.x.min(), panel.x.max()])
        x = linear_scale(_legible(panel.x_label), ends)
        y = linear_scale(_legible(panel.y_label), np.append(panel.y, panel.slope * ends))
        frame = PanelFrame(figure, box, x, y, _legible(panel.title))
        frame.plot(ends, panel.slope * ends, color=INK, lw=0.6)
        frame.plot(panel.x, panel.y, marker="o", ls="", color=colour, ms=2.2, mew=0, alpha=0.7)
    return figure


def _grid(
    count: int, columns: int, cell: tuple[float, float], top: float, strip: float
) -> tuple[Figure, list[Bbox]]:
    """An empty figure, and its panels' places.

    Those are in inches, as are a cell, the room in it for a title, and the legend's strip.
    """
    width, height = cell
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(columns * width, rows * height + strip), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    box = Bbox.from_extents(LEFT, BOTTOM, width - _RIGHT, height - top)
    cells = (divmod(index, columns) for index in range(count))
    return figure, [box.translated(j * width, (rows - 1 - i) * height) for i, j in cells]


def _x_axis(chart: Chart, x: np.ndarray) -> tuple[tuple[float, float], ticks.Ticks]:
    limits = ticks.limits(x, least=0.3 if chart.log_x else 2)
    if not chart.log_x:
        return limits, ticks.step_ticks(*limits)
    if chart.zero is None:
        return limits, ticks.size_ticks(x, *limits)
    low, high = min(x[x > chart.zero], default=chart.zero + 1) - 0.05, limits[1]
    places, labels = ticks.log_ticks(low, high, min(4, int(high - low) + 1))
    return limits, ([chart.zero, *places], ["0", *labels])


def _y_limits(chart: Chart, lines: list[Line]) -> tuple[float, float]:
    """A band round a mean may leave the frame: one seed can be decades from the rest."""
    ranges = [end[np.isnan(line.y)] for line in lines for end in (line.low, line.high)]
    crosses = [line.crosses[1] for line in lines]
    y = np.concatenate([*(line.y for line in lines), *ranges, *crosses])
    low, high = np.nanmin(y), np.nanmax(y)
    reach = max(0.3, (high - low) / 2)
    bands = np.concatenate([end for line in lines for end in (line.low, line.high)])
    level = [] if chart.level is None else [chart.level.height]
    return ticks.limits(np.concatenate([y, bands.clip(low - reach, high + reach), level]), 0.3)


def _plot(frame: PanelFrame, line: Line, look: Look, *, markers: bool) -> None:
    colour, marker = look
    ranges = np.transpose([[line.x, line.low], [line.x, line.high]], (2, 0, 1))
    if line.dashed and (alone := np.isnan(line.y)).any():  # or nothing would tell the bands apart
        frame.add(LineCollection(list(ranges[alone]), color=colour, ls="dashed", lw=1.2))
    if len(line.x) == 1:
        frame.add(LineCollection(list(ranges), color=colour, alpha=0.25, lw=4))
    elif (line.high > line.low).any():
        spans = np.ma.clump_unmasked(np.ma.masked_invalid(line.high - line.low))
        bands = [np.concatenate([ranges[span, 0], ranges[span, 1][::-1]]) for span in spans]
        frame.add(PolyCollection(bands, color=colour, alpha=0.17, lw=0))
    frame.plot(
        line.x,
        line.y,
        color=colour,
        linewidth=1.2,
        linestyle="--" if line.dashed else "-",
        marker=marker if (markers and len(line.x) <= 30) or len(line.x) == 1 else "",
        markersize=3.2,
        markerfacecolor="white" if line.dashed else colour,
    )
    if line.rings.size:
        frame.plot(*line.rings, marker="o", ls="", color=colour, ms=8, mfc="none")
    if line.crosses.size:
        frame.plot(*line.crosses, marker="x", ls="", color=colour, ms=5, mew=1.2)


def _keys(chart: Chart, lines: list[Line], looks: dict[str, Look]) -> list[tuple[str, ...]]:
    """The legend's entries: a label, a colour, a marker and a style of line."""
    keys: list[tuple[str, ...]] = [
        (kind, colour, marker if chart.log_x else "", "solid")
        for kind, (colour, marker) in looks.items()
        if any(line.kind == kind for line in lines)
    ]
    keys += [(name, INK, "", s) for name, s in zip(chart.styles, ("solid", "dashed"), strict=False)]
    if any(line.crosses.size for line in lines):
        keys.append(("stalled run", INK, "x", "none"))
    return [*keys, (chart.level.label, INK, "", "dotted")] if chart.level else keys


def _legible(text: str) -> str:
    """The text, with an escape such as \\u4e2d for each letter that no known font can draw."""
    return "".join(letter if _font_for(letter) else ascii(letter)[1:-1] for letter in text)


@cache
def _font_for(letter: str) -> str | None:
    for name in _FONTS:
        if name in font_manager.get_font_names():
            path = font_manager.findfont(font_manager.FontProperties(family=[name]))
            if font_manager.get_font(path).get_char_index(ord(letter)):
                return name
    return None
