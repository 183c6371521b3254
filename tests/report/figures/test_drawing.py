"""Nothing in a figure is cut off, and no text covers another or the data."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from gequiv.report.figures.drawing import figure_of
from gequiv.report.figures.parity import Parity, Scatter
from tests.report.sweeps import GRID, chart_of, power_law, stalling, write_groups, write_sweep

KINDS = ["plain", "augmented", "averaged", "len"]
OWN = [f"{'W' * 20}{i}" for i in range(4)]
SWEEPS = {
    "four kinds": lambda directory: write_groups(
        directory, group=["C4", "C2xC2", "S4"], noise=[0.0, 0.3], **GRID | {"kind": KINDS}
    ),
    "a seed far from the rest": lambda directory: write_sweep(
        directory, **GRID | {"samples": [100]}, **stalling(1e6, width=4), penalty=[0.0, 0.1]
    ),
    "many groups": lambda directory: write_groups(
        directory, kind=KINDS, group=[f"C{n}" for n in range(1, 25)], seed=[0, 1], chain=True
    ),
    "long names and numbers": lambda directory: write_sweep(
        directory,
        lambda run: 1e-200 * power_law(run) ** 0.05,
        kind=["plain", *OWN],
        samples=[10**6, 10**8],
        **{"data.options.name": ["W" * 60, "$x^$", "b"]},
    ),
}


def faults(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    data = [line for line in figure.artists if line.get_clip_box() is not None]
    frames = {line.get_clip_box().bounds: line.get_clip_box() for line in data}
    labels = [(t.get_text(), t.get_window_extent(renderer)) for t in figure.texts if t.get_text()]
    labels += [("the legend", legend.get_window_extent(renderer)) for legend in figure.legends]
    labels += [("a frame", frame) for frame in frames.values()]
    assert data
    for name, box in labels:
        if not inside(box, figure.bbox):
            yield f"{name} leaves the figure"
    for (one, box), (other, other_box) in combinations(labels, 2):
        if box.overlaps(other_box):
            yield f"{one} overlaps {other}"
    for line in data:
        points = line.get_transform().transform(line.get_xydata())
        if len(points := points[np.isfinite(points).all(axis=1)]):
            radius = line.get_markersize() / 2 * figure.dpi / 72
            radius *= line.get_marker() not in ("", "None")
            box = Bbox([points.min(axis=0), points.max(axis=0)]).padded(radius)
            if not inside(box, line.get_clip_box()):
                yield f"the data {line.get_xydata()} leave their frame"


def inside(box, outer):
    return all(outer.padded(1e-6).contains(*corner) for corner in box.corners())


@pytest.mark.parametrize("sweep", SWEEPS)
def test_nothing_is_cut_off_or_covered(tmp_path, sweep):
    by_name = chart_of(SWEEPS[sweep](tmp_path))
    assert len(by_name) > 2
    for name, chart in by_name.items():
        assert not list(faults(figure_of(chart, [*KINDS, *OWN]))), name


def test_nothing_in_a_parity_plot_is_cut_off_or_covered():
    true = np.linspace(-97200.9, -97200.0, 9)
    panels = [
        Scatter("energy", "true energy", "predicted energy", true, true + 0.01, 1),
        Scatter("test RMSE 0.01", "true energy", "predicted less true", true, np.sin(true) / 80, 0),
    ]
    assert not list(faults(figure_of(Parity("parity", "", "averaged", panels), KINDS)))


def test_kinds_with_equal_errors_do_not_hide_each_other(tmp_path):
    write_sweep(tmp_path, lambda run: 1 + run["seed"], kind=KINDS, width=[4, 8], seed=[0, 1])
    figure = figure_of(chart_of(tmp_path)["width"], KINDS)
    bars = [line for line in figure.artists if line.get_marker() == "_"]
    places = sorted(bar.get_transform().transform(bar.get_xydata())[0, 0] for bar in bars)
    assert len(bars) == 4
    assert np.diff(places).min() > 2 * bars[0].get_linewidth() * figure.dpi / 72


def test_slopes_and_rates_are_written_in_the_figure(tmp_path):
    write_groups(tmp_path, power_law, group=["C4"], width=[4, 16])
    figure = figure_of(chart_of(tmp_path)["width"], KINDS)
    texts = {text.get_text().replace("\N{MINUS SIGN}", "-") for text in figure.findobj(Text)}
    assert {"slope", "-0.50", "Theorem 1: slope -1"} <= texts
