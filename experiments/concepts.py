"""Draw the pictures of docs/concepts.md, whose example is the quarter turns of the plane."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from flax import nnx

import gequiv as gq

PLANE = gq.groups.plane_rotations(4)
TICKS = np.linspace(-1, 1, 121)
GRID = np.stack(np.meshgrid(TICKS, TICKS), axis=-1)


def bowl(x: np.ndarray) -> np.ndarray:
    return np.cos(3 * x[..., 0]) + np.cos(3 * x[..., 1])


def swirl(x: np.ndarray) -> np.ndarray:
    return np.stack([-np.sin(2 * x[..., 1]), np.sin(2 * x[..., 0])], axis=-1)


def panels(*titles: str) -> tuple[plt.Figure, np.ndarray]:
    figure, axes = plt.subplots(
        1, len(titles), figsize=(2.7 * len(titles), 3), layout="constrained"
    )
    for ax, title in zip(axes, titles, strict=True):
        ax.set(title=title, xticks=[], yticks=[], aspect="equal")
    return figure, axes


def orbits() -> plt.Figure:
    figure, axes = panels("The orbit of a point x", "An invariant function", "An equivariant one")
    images = np.asarray(PLANE.orbit(np.array([0.7, 0.3])))
    axes[0].add_patch(plt.Circle((0, 0), np.hypot(*images[0]), fill=False, ls=":", color="grey"))
    for point, name in zip(images, ["x", "g x", "g² x", "g³ x"], strict=True):
        axes[0].annotate(name, 0.68 * point, ha="center", va="center")
    axes[1].contourf(TICKS, TICKS, bowl(GRID), 12, cmap="coolwarm")
    points = GRID[6::12, 6::12].reshape(-1, 2)
    points = points[np.hypot(*points.T) < 1]
    axes[2].quiver(*points.T, *swirl(points).T, color="silver", scale=16)
    axes[2].quiver(*images.T, *swirl(images).T, scale=6, width=0.015)
    for ax in axes:
        ax.scatter(*images.T, color="black", zorder=3)
        ax.set(xlim=(-1, 1), ylim=(-1, 1))
    return figure


def averaging() -> plt.Figure:
    figure, axes = panels("One neuron", "The same, at g x", "The mean over the group")
    values = np.maximum(np.asarray(PLANE.orbit(GRID)) @ [1.0, 0.4] - 0.6, 0)
    for ax, shown in zip(axes, [values[..., 0], values[..., 1], values.mean(-1)], strict=True):
        ax.contourf(TICKS, TICKS, shown, 10, cmap="Oranges")
    return figure


def sharing() -> plt.Figure:
    regular = PLANE.group.regular()
    maps = {
        "The plane to 2 orbits": (PLANE, 2 * regular),
        "2 orbits to 2 orbits": (2 * regular, 2 * regular),
        "2 orbits to an invariant": (2 * regular, PLANE.group.trivial()),
    }
    figure, axes = panels(*maps)
    for ax, reps in zip(axes, maps.values(), strict=True):
        matrix = np.asarray(gq.nn.LENLinear(*reps, rngs=nnx.Rngs(0)).to_dense()[0])
        sizes = np.abs(matrix).round(5)
        in_order = list(dict.fromkeys(sizes.ravel()))
        weights = np.vectorize(in_order.index)(sizes)
        ax.imshow(weights, cmap="tab20", vmin=0, vmax=19, alpha=0.6)
        for (row, column), weight in np.ndenumerate(weights):
            is_negated = matrix[row, column] * matrix[weights == weight][0] < 0
            letter = "abcdefghijklmnop"[weight]
            ax.text(column, row, f"-{letter}" if is_negated else letter, ha="center", va="center")
        ax.set(xlabel="outputs", ylabel="inputs")
    return figure


def penalties() -> plt.Figure:
    figure, axes = panels("The truth, and the 40 noisy rows", "", "", "")
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (40, 2))
    y = bowl(x) + rng.normal(0, 0.3, 40)
    style = {"levels": np.linspace(-2.4, 2.4, 13), "cmap": "coolwarm", "extend": "both"}
    axes[0].contourf(TICKS, TICKS, bowl(GRID), **style)
    axes[0].scatter(*x.T, color="black", s=8)
    net = gq.nn.GroupAveragedMLP(PLANE, 32, rngs=nnx.Rngs(0))
    for ax, penalty in zip(axes[1:], [1e-9, 1e-5, 1e-3], strict=True):
        model = gq.fit(net, x, y, optimizer="exchange", steps=300, penalty=penalty).model
        values = np.asarray(model(GRID))[..., 0]
        ax.contourf(TICKS, TICKS, values, **style)
        error = np.square(values - bowl(GRID)).mean() ** 0.5
        label = f"path norm {gq.path_norm(model):,.0f}, error {error:.2f}"
        ax.set(title=f"Penalty {penalty:.0e}", xlabel=label)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/concepts"), metavar="DIR")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    plt.switch_backend("agg")
    plt.rcParams["axes.titlesize"] = "medium"
    for draw in (orbits, averaging, sharing, penalties):
        draw().savefig(out / f"concepts_{draw.__name__}.png", dpi=110)


if __name__ == "__main__":
    main()
