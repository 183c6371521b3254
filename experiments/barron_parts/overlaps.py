"""The paper's Figures 1 to 3: where the images of one neuron overlap."""

from collections.abc import Callable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

import gequiv as gq
from barron_parts.common import C4, C6, MIRROR, SWAP, Preset, Results
from barron_parts.factors import product_bump

Neuron = Callable[[np.ndarray], np.ndarray]


def run(preset: Preset) -> Results:
    figure, axes = plt.subplots(2, 4, figsize=(10.5, 5.4))
    panels = [
        ("1a: relu(x - 0.3)", MIRROR, "cube", partial(ridge, [1], -0.3)),
        ("1b: relu(x + 1)", MIRROR, "cube", partial(ridge, [1], 1.0)),
        ("2a: C4, w = (1, 1), b = -1.5", C4, "cube", partial(ridge, [1, 1], -1.5)),
        ("C4, w = (1, 1), b = -0.5", C4, "cube", partial(ridge, [1, 1], -0.5)),
        ("2b: C6, b = -cos(π/6)", C6, "disk", partial(ridge, [1, 0], -np.cos(np.pi / 6))),
        ("C6, b = -0.6", C6, "disk", partial(ridge, [1, 0], -0.6)),
        ("3: S2, bump in subcube (0, 1)", SWAP, "positive_cube", product_bump([0, 1])),
        ("3: S2, bump in subcube (1, 1)", SWAP, "positive_cube", product_bump([1, 1])),
    ]
    for ax, (title, rep, domain, neuron) in zip(axes.flat, panels, strict=True):
        factor = gq.theory.delta(neuron, domain, rep=rep, points=preset.points)
        summary = f"δ: supremum {factor.value:.3f}, mean {factor.mean.value:.3f}"
        ax.set_title(f"{title}\n{summary}", size=9)
        if rep.dim == 1:
            draw_graphs(ax, neuron)
        else:
            draw_supports(ax, neuron, rep, domain)
    axes[0, 0].legend()
    figure.supxlabel("Each image has its own colour. Dark grey: two or more overlap.", size=9)
    yield "overlaps", figure


def ridge(w: list[float], b: float, x: np.ndarray) -> np.ndarray:
    return np.maximum(x @ w + b, 0)


def draw_graphs(ax: Axes, neuron: Neuron) -> None:
    x = np.linspace(-1, 1, 201)[:, None]
    ax.plot(x, neuron(x), label="neuron")
    ax.plot(x, neuron(-x), label="its image")
    ax.plot(x, (neuron(x) + neuron(-x)) / 2, "k--", label="average")
    ax.set_box_aspect(1)


def draw_supports(ax: Axes, neuron: Neuron, rep: gq.Rep, domain: str) -> None:
    """Each image in its own colour, and dark grey where two or more meet."""
    low = 0 if domain == "positive_cube" else -1
    grid = np.stack(np.meshgrid(*[np.linspace(low, 1, 301)] * 2), axis=-1)
    active = np.asarray(neuron(rep.orbit(grid).reshape(-1, 2))).reshape(301, 301, -1) > 0
    picture = np.full((301, 301, 3), 0.94)
    for element in range(rep.group.order):
        picture[active[..., element]] = to_rgb(f"C{element}")
    picture[active.sum(axis=-1) > 1] = 0.25
    if domain == "disk":
        picture[np.linalg.norm(grid, axis=-1) > 1] = 1
    ax.imshow(picture, origin="lower", extent=(low, 1, low, 1))
    ticks = np.linspace(low, 1, 3)
    ax.set(xticks=ticks, yticks=ticks)
