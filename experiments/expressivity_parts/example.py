"""Example 5.1: the target max(|a|, |b|, |a - b|), its symmetry, and Figures 1 and 2."""

from collections.abc import Callable
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import gequiv as gq

KLEIN = gq.Rep.from_matrices([[[0, 1], [1, 0]], [[-1, 0], [0, -1]]])
NO_SYMMETRY = gq.groups.cyclic(1).trivial(2)
TARGET_NET = gq.theory.ReluNet([[1, 0], [0, -1], [-1, 1]], [1, 1, 1])
COLORS = {"GN": "#d55e00", "GEN": "#009e73", "LEN": "#0072b2"}


def target(x: np.ndarray) -> np.ndarray:
    """(..., 2) to (..., 1)."""
    a, b = x[..., :1], x[..., 1:]
    return np.abs([a, b, a - b]).max(axis=0)


@cache
def quadrature(inputs: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights for the mean square of a function with f(c x) = c f(x) for c > 0.

    The integral along each ray is exact, which leaves the midpoint rule over `count` angles.
    `inputs` is "gaussian" for N(0, I) or "uniform" for the square [-1, 1]^2.
    """
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    moments = np.full(count, 2.0) if inputs == "gaussian" else np.pi / 8 / np.abs(rays).max(1) ** 4
    return rays * moments.mean() ** 0.5, moments / moments.sum()


def risk(net: Callable[[np.ndarray], np.ndarray], inputs: str, count: int) -> float:
    """The expected squared error of a net without biases."""
    x, weights = quadrature(inputs, count)
    return float(weights @ np.square(net(x) - target(x))[:, 0])


def run(quick: bool) -> tuple[pd.DataFrame, Figure]:
    nets = {
        "one neuron": gq.theory.ReluNet([[1, 0]], [1]),
        "three neurons": TARGET_NET,
        "three neurons, lift": gq.theory.lift(TARGET_NET, KLEIN),
        "three neurons, to_len": gq.theory.to_len(TARGET_NET, KLEIN),
    }
    rows = [
        {
            "net": name,
            "width": net.width,
            "kind": gq.theory.classify_net(net, KLEIN).kind,
            "hyperplanes": len(gq.theory.boundary_hyperplanes(net)[0]),
            "len_width_bound": gq.theory.width_lower_bound(net, KLEIN, "LEN"),
            "gaussian_mse": risk(net, "gaussian", 7200),
        }
        for name, net in nets.items()
    ]
    return pd.DataFrame(rows), _draw(60 if quick else 400)


def _draw(resolution: int) -> Figure:
    side = np.linspace(-1, 1, resolution)
    a, b = np.meshgrid(side, side)
    x = np.stack([a, b], axis=-1)
    figure = plt.figure(figsize=(8, 6.6))
    surface = figure.add_subplot(2, 2, 1, projection="3d")
    surface.plot_surface(a, b, target(x)[..., 0], cmap="viridis", lw=0, antialiased=False)
    surface.view_init(48, -120)
    surface.set(xlabel="a", ylabel="b", title="s = max(|a|, |b|, |a - b|)")
    surface.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1], zticks=[0, 1, 2])
    panels = [figure.add_subplot(2, 2, position) for position in (2, 3, 4)]
    figure.colorbar(panels[0].contourf(a, b, target(x)[..., 0], np.linspace(0, 2, 9)), shrink=0.8)
    slopes = TARGET_NET.feature_function(x)[..., 0]
    for axes, slope in zip(panels[1:], np.moveaxis(slopes, -1, 0), strict=True):
        colors = plt.get_cmap("coolwarm", 3)
        image = axes.pcolormesh(a, b, slope, cmap=colors, vmin=-1.5, vmax=1.5)
        for normal in gq.theory.boundary_hyperplanes(TARGET_NET)[0]:
            axes.axline((0, 0), (-normal[1], normal[0]), color="black")
        figure.colorbar(image, ticks=[-1, 0, 1], shrink=0.8)
    titles = ["Contours of s", "Feature function: slope in a", "Feature function: slope in b"]
    for axes, title in zip(panels, titles, strict=True):
        axes.set(xlabel="a", ylabel="b", title=title, aspect="equal", xlim=(-1, 1), ylim=(-1, 1))
        axes.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    return figure
