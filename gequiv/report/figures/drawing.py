"""Charts as PNG and PDF files, through Matplotlib's object interface alone."""

import io
import math
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.lines import Line2D

from gequiv.report.figures import ticks
from gequiv.report.figures.charts import Chart, Line
from gequiv.report.figures.files import CREATOR
from gequiv.report.figures.parity import Parity
from gequiv.report.study.runs import KINDS
from gequiv.report.wording import clip, wrap_list

Look = tuple[str, str, str]
"""A colour, a marker, and that marker as a character."""

DPI = 250
INK = "#222222"
# Colours that stay apart for colour-blind readers, with a marker each for print in grey.
_LOOKS = [
    ("#D55E00", "s", "■"),
    ("#CC79A7", "v", "▼"),
    ("#0072B2", "o", "●"),
    ("#009E73", "D", "◆"),
]
_SPARE_LOOKS = [
    ("#332288", "*", "★"),
    ("#999933", "P", "✚"),
    ("#56B4E9", ">", "▶"),
    ("#882255", "X", "✖"),
    ("#E69F00", "<", "◀"),
]
_FONT = "DejaVu Sans"
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
)
_LEFT, _RIGHT, _BOTTOM, _TEXT_LINE = 0.64, 0.1, 0.42, 0.15  # inches


class Key(NamedTuple):
    """An entry of the legend. `symbol` is the marker as a character."""

    label: str
    colour: str = INK
    marker: str = ""
    symbol: str = ""
    style: str = "solid"


class Drawing(NamedTuple):
    """A figure's two files, and its parts for a page that lays the panels out to fit the screen."""

    png: bytes
    pdf: bytes
    panels: list[bytes]
    keys: list[Key]
    columns: int
    cropped: bool


def draw(chart: Chart, kinds: Sequence[str]) -> Drawing:
    """Three panels a row fill a page's width, and a lone panel fills one of two columns.

    `kinds` are all those of the report, so that each looks the same in every figure.
    """
    count = len(chart.panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    width, letters = (2.3, 25) if columns == 3 else (3.3, 40)
    titles = [
        [line for part in panel.title for line in wrap_list(_legible(clip(part, 120)), letters)]
        for panel in chart.panels
    ]
    top = 0.09 + _TEXT_LINE * max(map(len, titles))
    height = _BOTTOM + (1.6 if columns == 3 else 1.9) + top
    looks = _looks(kinds)
    keys = _keys(chart, looks)
    across = len(keys) if columns > 1 else min(len(keys), 3 if len(keys) == 3 else 2)
    strip = 0.1 + 0.16 * math.ceil(len(keys) / across)
    size = np.array([columns * width, rows * height + strip])
    figure = Figure(figsize=tuple(size), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    frame = _SharedAxes(chart)
    for index, (panel, title) in enumerate(zip(chart.panels, titles, strict=True)):
        row, column = divmod(index, columns)
        corner = np.array([column * width + _LEFT, (rows - 1 - row) * height + _BOTTOM])
        extent = np.array([width - _LEFT - _RIGHT, height - _BOTTOM - top])
        axes = figure.add_axes((*corner / size, *extent / size), facecolor="white")
        frame.apply(axes, "\n".join(title))
        for line in panel.lines:
            _plot(axes, line, looks[line.kind], frame.y_limits[1], markers=chart.log_x)
    _legend(figure, keys, across)
    png, pdf, panels = _files(figure, count, columns, (height, width, strip))
    return Drawing(png, pdf, panels, keys, columns, frame.cropped)


def draw_parity(chart: Parity, kinds: Sequence[str]) -> Drawing:
    """Two panels a row, on linear axes."""
    rows = len(chart.panels) // 2
    cell = np.array([3.3, 2.6])
    size = cell * (2, rows)
    colour, _, _ = _looks(kinds)[chart.kind]
    figure = Figure(figsize=tuple(size), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    for index, panel in enumerate(chart.panels):
        corner = cell * (index % 2, rows - 1 - index // 2) + (_LEFT, _BOTTOM)
        extent = cell - (_LEFT + _RIGHT, _BOTTOM + 2 * _TEXT_LINE)
        axes = figure.add_axes((*corner / size, *extent / size), facecolor="white")
        ends = np.array([panel.x.min(), panel.x.max()])
        axes.plot(ends, panel.slope * ends, color=INK, linewidth=0.6)
        axes.plot(panel.x, panel.y, "o", color=colour, ms=2.2, mew=0, alpha=0.7)
        _style(axes, *map(_legible, (panel.x_label, panel.y_label, *panel.title)))
        axes.tick_params(labelsize=7, labelcolor=INK, labelfontfamily=_FONT)
        axes.locator_params(nbins=5)
        axes.ticklabel_format(scilimits=(-2, 4))
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_offset_text().set(**_text(7))
    png, pdf, panels = _files(figure, 2 * rows, 2, (cell[1], cell[0], 0))
    return Drawing(png, pdf, panels, keys=[], columns=2, cropped=False)


def _files(
    figure: Figure, count: int, columns: int, layout: Sequence[float]
) -> tuple[bytes, bytes, list[bytes]]:
    """`layout` has a panel's height and width, and the height of the legend above, in inches."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())
    pdf = io.BytesIO()
    FigureCanvasPdf(figure).print_pdf(pdf, metadata={"CreationDate": None, "Creator": CREATOR})
    tall, wide, skip = (round(inches * DPI) for inches in layout)
    cells = [divmod(index, columns) for index in range(count)]
    panels = [_png(pixels[skip + i * tall :, j * wide :][:tall, :wide]) for i, j in cells]
    return _png(pixels), pdf.getvalue(), panels


class _SharedAxes:
    """The limits, ticks and labels that a chart's panels share."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        lines = [line for panel in chart.panels for line in panel.lines]
        x, y = (np.concatenate([getattr(line, name) for line in lines]) for name in "xy")
        ranges = [end[np.isnan(line.y)] for line in lines for end in (line.low, line.high)]
        crosses = [line.crosses[1] for line in lines if line.crosses is not None]
        y = np.concatenate([y[~np.isnan(y)], *ranges, *crosses])
        kept = ticks.without_outliers(y)
        self.cropped = len(kept) < len(y)
        # A band may leave the frame: one seed can be decades from the rest.
        reach = max(0.3, np.ptp(kept) / 2)
        bands = np.concatenate([end for line in lines for end in (line.low, line.high)])
        bands = bands[np.isfinite(bands)].clip(kept[0] - reach, kept[-1] + reach)
        level = [] if chart.level is None else [chart.level.height]
        self.y_limits = ticks.limits(np.concatenate([kept, bands, level]), least=0.3)
        self.y_ticks = ticks.log_ticks(*self.y_limits, 6)
        self.x_limits = ticks.limits(x, least=0.3 if chart.log_x else 2)
        if not chart.log_x:
            self.x_ticks = ticks.step_ticks(*self.x_limits)
        elif chart.zero is None:
            self.x_ticks = ticks.size_ticks(x, *self.x_limits)
        else:
            low, high = min(x[x > chart.zero], default=chart.zero + 1) - 0.05, self.x_limits[1]
            places, labels = ticks.log_ticks(low, high, min(4, int(high - low) + 1))
            self.x_ticks = [chart.zero, *places], ["0", *labels]

    def apply(self, axes: Axes, title: str) -> None:
        axes.set(xlim=self.x_limits, ylim=self.y_limits)
        _style(axes, self.chart.x_label, self.chart.y_label, title)
        axes.set_xticks(*self.x_ticks, **_text(7))
        axes.set_yticks(*self.y_ticks, **_text(7))
        if self.chart.level is not None:
            axes.axhline(self.chart.level.height, color=INK, linewidth=0.8, linestyle=":")


def _style(axes: Axes, x_label: str, y_label: str, title: str) -> None:
    axes.set_axisbelow(True)
    axes.minorticks_off()
    axes.tick_params(length=2.5, width=0.6, pad=2, color=INK)
    axes.grid(visible=True, color="#e6e6e6", linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set(linewidth=0.6, color=INK)
    axes.set_xlabel(x_label, **_text(8, x_label))
    axes.set_ylabel(y_label, **_text(8, y_label))
    # Fixed places spare Matplotlib from measuring every tick label, twice for each file.
    width, height = axes.bbox.width / DPI, axes.bbox.height / DPI
    axes.xaxis.set_label_coords(0.5, -0.22 / height)
    axes.yaxis.set_label_coords(-(_LEFT - 0.17) / width, 0.5)
    axes.set_title(title, y=1, pad=4, **_text(8, title))


def _looks(kinds: Sequence[str]) -> dict[str, Look]:
    """A built-in kind always has the same. Other kinds take the spare ones in turn."""
    others = [kind for kind in kinds if kind not in KINDS]
    return dict(zip(KINDS, _LOOKS, strict=True)) | dict(zip(others, cycle(_SPARE_LOOKS)))


def _plot(axes: Axes, line: Line, look: Look, ceiling: float, *, markers: bool) -> None:
    colour, marker, _ = look
    if line.dashed and (alone := np.isnan(line.y)).any():  # or nothing would tell the bands apart
        axes.vlines(line.x[alone], line.low[alone], line.high[alone], colour, "dashed", lw=1.2)
    if len(line.x) == 1:
        axes.vlines(line.x, line.low, line.high, color=colour, alpha=0.25, linewidth=4)
    elif (line.high > line.low).any():
        axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.17, linewidth=0)
    axes.plot(
        line.x,
        line.y,
        color=colour,
        linewidth=1.2,
        linestyle="--" if line.dashed else "-",
        marker=marker if (markers and len(line.x) <= 30) or len(line.x) == 1 else "",
        markersize=3.2,
        markerfacecolor="white" if line.dashed else colour,
    )
    style: dict[str, Any] = {"color": colour, "linestyle": ""}
    if line.ringed is not None and line.ringed.any():
        axes.plot(line.x[line.ringed], line.y[line.ringed], marker="o", ms=8, mfc="none", **style)
    if line.crosses is not None:
        x, y = line.crosses
        axes.plot(x, y.clip(max=ceiling), marker="x", ms=5, mew=1.2, clip_on=False, **style)
    if len(above := line.x[line.y > ceiling]):
        axes.plot(above, [ceiling] * len(above), marker="^", ms=5, clip_on=False, **style)


def _keys(chart: Chart, looks: dict[str, Look]) -> list[Key]:
    lines = [line for panel in chart.panels for line in panel.lines]
    kinds = {line.kind for line in lines}
    keys = [Key(kind, *look) for kind, look in looks.items() if kind in kinds]
    if not chart.log_x:
        keys = [Key(key.label, key.colour) for key in keys]
    keys += [Key(name, style=s) for name, s in zip(chart.styles, ("solid", "dashed"), strict=False)]
    if any(line.crosses is not None and line.crosses.size for line in lines):
        keys.append(Key("stalled run", marker="x", symbol="\N{MULTIPLICATION X}", style="none"))
    return [*keys, Key(chart.level.label, style="dotted")] if chart.level else keys


def _legend(figure: Figure, keys: list[Key], across: int) -> None:
    handles = [
        Line2D([], [], color=key.colour, marker=key.marker, ls=key.style, lw=1.2, ms=3.2)
        for key in keys
    ]
    legend = figure.legend(
        handles,
        [_legible(clip(key.label, 20)) for key in keys],
        loc="upper center",
        ncols=across,
        frameon=False,
        fontsize=8,
        columnspacing=1.2,
        handletextpad=0.5,
        borderaxespad=0.2,
    )
    for text in legend.get_texts():
        text.set(**_text(8, text.get_text()))


def _text(size: float, content: str = "") -> dict[str, Any]:
    """Settings under which text is drawn as typed, whatever it holds."""
    family = [_FONT, *({_font_for(letter) for letter in content} - {_FONT, None})]
    return {"size": size, "family": family, "color": INK, "parse_math": False, "usetex": False}


def _legible(text: str) -> str:
    """The text, with an escape such as \\u4e2d for each letter that no known font can draw."""
    return "".join(letter if _font_for(letter) else ascii(letter)[1:-1] for letter in text)


@cache
def _font_for(letter: str) -> str | None:
    installed = set(font_manager.get_font_names())
    for name in (_FONT, *_FALLBACK_FONTS):
        if name in installed:
            font = font_manager.get_font(
                font_manager.findfont(font_manager.FontProperties(family=[name]))
            )
            if font.get_char_index(ord(letter)):
                return name
    return None


def _png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    options = {"compress_level": 3}
    imsave(
        file,
        np.ascontiguousarray(pixels),
        format="png",
        origin="upper",
        dpi=DPI,
        metadata={"Software": CREATOR},
        pil_kwargs=options,
    )
    return file.getvalue()
