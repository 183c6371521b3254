"""A frame puts each value where Matplotlib's own axes would, beside the tick that names it."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from gequiv.report.figures.frames import PanelFrame
from gequiv.report.figures.ticks import Scale, linear_scale

X = Scale("across", (-1, 7), [0, 5], ["x0", "x5"])
Y = Scale("up", (10, 30), [12, 25], ["y12", "y25"])
POINTS = [-3, 0, 5, 6], [20, 12, 25, 40]  # the first and the last are outside


def red_pixels(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return (np.asarray(canvas.buffer_rgba()) == (255, 0, 0, 255)).all(axis=-1)


def test_values_and_labels_are_where_axes_would_put_them():
    ours, theirs = Figure((4, 2), dpi=100), Figure((4, 2), dpi=100)
    style = {"color": "red", "lw": 4, "zorder": 9}
    PanelFrame(ours, Bbox.from_extents(1, 0.5, 3, 1.5), X, Y, "title").plot(*POINTS, **style)
    axes = theirs.add_axes((0.25, 0.25, 0.5, 0.5), xlim=X.limits, ylim=Y.limits)
    axes.plot(*POINTS, **style)
    assert red_pixels(theirs).sum() > 500
    assert np.array_equal(red_pixels(ours), red_pixels(theirs))
    at = {t.get_text(): t.get_transform().transform(t.get_position()) for t in ours.texts}
    labelled = [[at["x0"][0], at["y12"][1]], [at["x5"][0], at["y25"][1]]]
    assert np.allclose(labelled, axes.transData.transform([[0, 12], [5, 25]]))


def test_equal_values_still_get_a_scale():
    for value in (0.0, -3.0, 1e30):
        scale = linear_scale("", np.full(4, value))
        assert scale.limits[0] < value < scale.limits[1]
        assert len(set(scale.texts)) == len(scale.places) > 1
