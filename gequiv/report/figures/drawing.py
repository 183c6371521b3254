"""Charts as PNG and PDF files, through Matplotlib's object interface alone."""

import io
import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from gequiv.report.figures import keys, ticks
from gequiv.report.figures.files import CREATOR
from gequiv.report.figures.frames import INK, PanelFrame, margins
from gequiv.report.figures.keys import TEXT_LINE, Look
from gequiv.report.figures.lettering import fonts_for, inches_of, legible, wrapped
from gequiv.report.figures.panels import Chart, Line
from gequiv.report.figures.parity import Parity
from gequiv.report.figures.ticks import Scale, linear_scale
from gequiv.report.study.runs import KINDS
from gequiv.report.wording import clip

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
_X_MARGIN = 0.1
_ASIDE, _MOST_ASIDE = 0.028, 0.084
"""The inches between the bars of one size, and between its first and last."""


def draw(chart: Chart | Parity, kinds: Sequence[str]) -> dict[str, bytes]:
    """Its two files, by name."""
    figure = figure_of(chart, kinds)
    png, pdf = io.BytesIO(), io.BytesIO()
    FigureCanvasAgg(figure).print_png(
        png, metadata={"Software": CREATOR}, pil_kwargs={"compress_level": 3}
    )
    FigureCanvasPdf(figure).print_pdf(pdf, metadata={"CreationDate": None, "Creator": CREATOR})
    return {f"{chart.name}.png": png.getvalue(), f"{chart.name}.pdf": pdf.getvalue()}


def figure_of(chart: Chart | Parity, kinds: Sequence[str]) -> Figure:
    """`kinds` are all the report's, so that each looks alike throughout."""
    others = [kind for kind in kinds if kind not in KINDS]
    looks = dict(zip(KINDS, _LOOKS, strict=True)) | dict(zip(others, cycle(_SPARE_LOOKS)))
    figure = _curves(chart, looks) if isinstance(chart, Chart) else _parity(chart, looks)
    for text in figure.findobj(Text):  # drawn as typed, whatever it holds
        text.set(family=fonts_for(text.get_text()), color=INK, parse_math=False, usetex=False)
    return figure


def _curves(chart: Chart, looks: dict[str, Look]) -> Figure:
    """Three panels a row fill a page's width, and a lone panel fills one of two columns."""
    count, lines = len(chart.panels), chart.lines
    columns = 2 if count == 4 else min(count, 3)
    width, height = (1.6, 1.6) if columns == 3 else (2.6, 1.9)
    x, y = _x_scale(chart, width), _y_scale(chart)
    if x.upright:  # the frame widens until the names fit, and fewer may go in a row
        width = max(width, 0.125 * np.ptp(x.limits) / np.diff(x.places).min())
        columns = min(columns, 3 if width < 1.9 else 2 if width < 3.1 else 1)
    left, bottom, right = margins(x, y)
    titles = [
        [line for part in panel.title for line in wrapped(clip(part, 120), 8, width + 0.15)]
        for panel in chart.panels
    ]
    slopes = [keys.slope_rows(panel.lines, looks, width) for panel in chart.panels]
    clear = TEXT_LINE * max(map(len, slopes))
    top = 0.09 + TEXT_LINE * max(map(len, titles)) + clear
    legend = keys.legend_keys(chart, looks)
    across = keys.legend_columns(legend, columns * (left + width + right))
    strip = 0.1 + 0.17 * math.ceil(len(legend) / across)
    box = Bbox.from_bounds(left, bottom, width, height)
    figure, boxes = _grid(count, columns, box, (right, top), strip)
    aside = _asides(lines, looks)
    for box, panel, title, rows in zip(boxes, chart.panels, titles, slopes, strict=True):
        frame = PanelFrame(figure, box, x, y, "\n".join(title), clear)
        keys.write_slopes(figure, box, rows)
        if chart.level is not None:
            frame.plot(x.limits, [chart.level.height] * 2, color=INK, lw=0.8, ls=":")
        for guide in panel.guides:
            frame.plot(guide.x, guide.y, **keys.guide_style(chart, guide.label))
        for line in panel.lines:
            shift = aside.get((line.kind, line.dashed), 0)
            _plot(frame, line, looks[line.kind], shift, markers=chart.log_x)
    keys.write_legend(figure, legend, across)
    return figure


def _parity(chart: Parity, looks: dict[str, Look]) -> Figure:
    """Two panels a row, on linear axes."""
    colour, _ = looks[chart.kind]
    spans = [np.array([panel.x.min(), panel.x.max()]) for panel in chart.panels]
    scales = [
        (
            linear_scale(legible(panel.x_label), ends),
            linear_scale(legible(panel.y_label), np.append(panel.y, panel.slope * ends)),
        )
        for panel, ends in zip(chart.panels, spans, strict=True)
    ]
    left, bottom, right = np.max([margins(x, y) for x, y in scales], axis=0)
    box = Bbox.from_bounds(left, bottom, 2.55, 1.9)
    figure, boxes = _grid(len(chart.panels), 2, box, (right, 2 * TEXT_LINE), strip=0)
    for box, panel, ends, (x, y) in zip(boxes, chart.panels, spans, scales, strict=True):
        frame = PanelFrame(figure, box, x, y, legible(panel.title))
        frame.plot(ends, panel.slope * ends, color=INK, lw=0.6)
        frame.plot(panel.x, panel.y, marker="o", ls="", color=colour, ms=2.2, mew=0, alpha=0.7)
    return figure


def _grid(
    count: int, columns: int, box: Bbox, beyond: tuple[float, float], strip: float
) -> tuple[Figure, list[Bbox]]:
    """An empty figure, and its panels' places.

    Those are in inches, as are a panel's `box` in its cell, the room to the right of it and above
    it, and the legend's strip.
    """
    width, height = box.x1 + beyond[0], box.y1 + beyond[1]
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(columns * width, rows * height + strip), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    cells = (divmod(index, columns) for index in range(count))
    return figure, [box.translated(j * width, (rows - 1 - i) * height) for i, j in cells]


def _x_scale(chart: Chart, width: float) -> Scale:
    """For a frame of this width in inches."""
    x = np.concatenate([line.x for line in chart.lines])
    places = [group.place for group in chart.groups]
    limits = ticks.limits(np.append(x, places), 0.3 if chart.log_x else 2, _X_MARGIN)
    if chart.groups:
        names = [(legible(clip(group.name, 16)), group.order) for group in chart.groups]
        texts = [f"{name}\n{order}" for name, order in names]
        halves = np.array([inches_of(text, 7) / 2 + 0.02 for text in texts])
        if (halves[1:] + halves[:-1] < width * np.diff(places) / np.ptp(limits)).all():
            return Scale(chart.x_label, limits, places, texts)
        texts = [f"{name} ({order})" for name, order in names]
        return Scale(chart.x_label, limits, places, texts, upright=True)
    if not chart.log_x:
        return Scale(chart.x_label, limits, *ticks.step_ticks(*limits))
    if chart.zero is None:
        return Scale(chart.x_label, limits, *ticks.size_ticks(x, *limits))
    low, high = min(x[x > chart.zero], default=chart.zero + 1) - 0.05, limits[1]
    places, texts = ticks.log_ticks(low, high, min(4, int(high - low) + 1))
    return Scale(chart.x_label, limits, [chart.zero, *places], ["0", *texts])


def _y_scale(chart: Chart) -> Scale:
    """It holds all that is drawn."""
    heights = [y for line in chart.lines for y in (line.y, line.low, line.high, line.crosses[1])]
    heights += [guide.y for guide in chart.guides]
    heights += [np.array([chart.level.height])] if chart.level else []
    limits = ticks.limits(np.concatenate(heights), 0.3)
    return Scale(chart.y_label, limits, *ticks.log_ticks(*limits, 6))


def _asides(lines: list[Line], looks: dict[str, Look]) -> dict[tuple[str, bool], float]:
    """The inches by which each kind's solid and dashed lines move, so that none hides another."""
    drawn = {(line.kind, line.dashed) for line in lines if not np.isnan(line.low).all()}
    series = [key for kind in looks for key in ((kind, False), (kind, True)) if key in drawn]
    half = min(_ASIDE * (len(series) - 1), _MOST_ASIDE) / 2
    return dict(zip(series, np.linspace(-half, half, len(series)), strict=True))


def _plot(frame: PanelFrame, line: Line, look: Look, aside: float, *, markers: bool) -> None:
    colour, marker = look
    style = "--" if line.dashed else "-"
    if (line.high > line.low).any():
        ends = np.column_stack([line.low, line.high, np.full(len(line.x), np.nan)]).ravel()
        bar = {"lw": 0.7, "ls": style, "marker": "_", "ms": 2.6, "mew": 0.7}
        frame.plot(line.x.repeat(3), ends, aside, color=colour, **bar)
    frame.plot(
        line.x,
        line.y,
        aside,
        color=colour,
        linewidth=1.1,
        linestyle=style,
        marker=marker if (markers and len(line.x) <= 30) or len(line.x) == 1 else "",
        markersize=keys.MARKER_SIZE,
        markerfacecolor="white" if line.dashed else colour,
        markeredgewidth=0.7,
    )
    if line.rings.size:
        rings_x, rings_y = line.rings
        frame.plot(rings_x, rings_y, aside, marker="o", ls="", color=colour, ms=7.5, mfc="none")
    if line.crosses.size:
        crosses_x, crosses_y = line.crosses
        frame.plot(crosses_x, crosses_y, aside, marker="x", ls="", color=colour, ms=5, mew=1.2)
