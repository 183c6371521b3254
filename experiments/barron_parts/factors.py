"""The factor delta, in cases that favour the symmetry and in cases that do not."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gequiv as gq
from barron_parts.common import C4, C6, MIRROR, Preset, Results, ramp
from gequiv.ops.activations import ACTIVATIONS
from gequiv.theory import BarronMeasure, Delta, delta, disjoint_bias, subcube_images

Case = tuple[str, int, str, float, Delta]  # family, its n or d, neurons, the expected supremum


def run(preset: Preset) -> Results:
    cases = [*intervals(preset), *rotations(preset), *permutations(preset)]
    table = pd.DataFrame(
        {"group": group, "n": n, "neurons": neurons, "expected": expected, **columns(factor)}
        for group, n, neurons, expected, factor in cases
    )
    yield "delta", table
    yield "delta", draw(table)
    yield "activations", pd.DataFrame(activations(preset))


def columns(factor: Delta) -> dict[str, float]:
    return {
        "supremum": factor.supremum.value,
        "supremum_error": factor.supremum.error,
        "mean": factor.mean.value,
        "mean_error": factor.mean.error,
    }


def intervals(preset: Preset) -> Iterator[Case]:
    for group, rep, w in (("reflection", MIRROR, [1.0]), ("C4, square", C4, [1.0, 1.0])):
        order, reach = rep.group.order, sum(w)
        for neurons, expected, ends in (
            ("disjoint", 1 / order, (-reach, disjoint_bias(w, rep))),
            ("overlapping", 1, (reach, reach + 1)),
        ):
            yield group, order, neurons, expected, delta(ramp(rep, w, *ends), points=preset.points)


def rotations(preset: Preset) -> Iterator[Case]:
    """Neurons of random direction on the disk, with biases in three ranges."""

    def sampler(low: float, high: float, rng: np.random.RandomState, n: int) -> tuple:
        angles = rng.uniform(0, 2 * np.pi, n)
        return 1.0, np.stack([np.cos(angles), np.sin(angles)], axis=1), rng.uniform(low, high, n)

    for n in (4, 2, 3, 6, 8, 12, 16, 24, 32)[: preset.share]:
        rep = gq.groups.plane_rotations(n)
        for neurons, expected, ends in (
            ("disjoint", 1 / n, (-1, disjoint_bias([1, 0], rep, "disk"))),
            ("negative bias", math.nan, (-1, 0)),
            ("overlapping", 1, (1, 2)),
        ):
            measure = BarronMeasure.from_sampler(partial(sampler, *ends), 128).symmetrized(rep)
            yield "Cn, disk", n, neurons, expected, delta(measure, "disk", points=preset.points)


def product_bump(cell: list[int]) -> Callable[[np.ndarray], jax.Array]:
    """A smooth bump that fills one subcube of [0, 1]^d, in the coarsest grid that has the cell."""
    parts, corner = max(2, max(cell) + 1), np.array(cell)
    return jax.jit(lambda x: ACTIVATIONS["bump"](2 * (parts * x - corner) - 1).prod(axis=1))


def permutations(preset: Preset) -> Iterator[Case]:
    for d in (2, 3, 4, 5, 6)[: preset.share]:
        rep = gq.groups.symmetric(d).natural()
        measure = partial(delta, inputs="positive_cube", rep=rep, points=preset.points)
        cells = {"bump, all distinct": list(range(d)), "bump, all equal": [0] * d}
        if d % 2 == 0:
            cells["bump, in pairs"] = [i // 2 for i in range(d)]
        for neurons, cell in cells.items():
            yield "Sd, cube", d, neurons, 1 / subcube_images(cell), measure(product_bump(cell))
        # The best that a ridge function can do: it cuts off a corner with half its entries 1.
        w = np.where(np.arange(d) < d // 2, 1.0, -1.0)
        ridge = BarronMeasure(1.0, w, disjoint_bias(w, rep, "positive_cube")).symmetrized(rep)
        yield "Sd, cube", d, "best ridge", 1 / math.comb(d, d // 2), measure(ridge)


def activations(preset: Preset) -> Iterator[dict]:
    """Each activation's constants, and its delta on one neuron whose ReLU images are disjoint."""
    measure = BarronMeasure(1.0, [8.0, 0.0], disjoint_bias([8.0, 0.0], C6)).symmetrized(C6)
    for name in list(ACTIVATIONS)[: preset.share]:
        constants = vars(gq.theory.activation_constants(name))
        factor = delta(measure, activation=name, points=preset.points)
        yield {"activation": name, **constants, **columns(factor)}


def draw(table: pd.DataFrame) -> plt.Figure:
    figure, axes = plt.subplots(1, 2, figsize=(9.5, 3.6))
    for ax, group in zip(axes, ("Cn, disk", "Sd, cube"), strict=True):
        family = table[table.group == group].sort_values("n", kind="stable")
        for number, (neurons, rows) in enumerate(family.groupby("neurons")):
            ax.plot(rows.n, rows.expected, color=f"C{number}", lw=1)
            ax.plot(rows.n, rows.supremum, "o", color=f"C{number}", mfc="none", ms=8)
            ax.errorbar(
                rows.n,
                rows["mean"],
                rows.mean_error,
                fmt="o",
                color=f"C{number}",
                ms=4,
                label=neurons,
            )
        ax.set(yscale="log", ylabel="δ")
    even = table.n[table.neurons == "bump, in pairs"]
    printed = [1 / math.factorial(d // 2) for d in even]
    axes[1].plot(even, printed, "k:x", lw=1, label="pairs, as printed")
    axes[0].set(xscale="log", xlabel="n", title="Cn on the disk, ReLU")
    axes[0].set_xticks([2, 4, 8, 16, 32], [2, 4, 8, 16, 32])
    axes[0].set_xticks([], minor=True)
    axes[1].set(xlabel="d", title="Sd on [0, 1]^d", xticks=range(2, 7))
    for ax in axes:
        ax.legend(loc="lower left")
    figure.suptitle("Rings: supremum.  Dots: mean over the inputs.  Lines: formula.", size=9)
    return figure
