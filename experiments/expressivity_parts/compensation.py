"""Theorem 6.3: what averaging over the group does to the risk, with and without symmetric data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import gequiv as gq
from expressivity_parts.example import COLORS, KLEIN, target

ACTIONS = {
    "Klein": KLEIN,
    "D5": gq.groups.plane_rotations(5, reflections=True),
    "S3": gq.groups.symmetric(3).natural(),
    "C3, skewed": gq.Rep.from_matrices([[[0, -1], [1, -1]]]),
}


def run(quick: bool) -> tuple[pd.DataFrame, Figure]:
    rng = np.random.RandomState(0)
    rows = [
        (name, *row)
        for name, rep in ACTIONS.items()
        for _ in range(3 if quick else 100)
        for row in _trial(rep, rng)
    ]
    x, net = np.ones((1, 2)), gq.theory.ReluNet([[1, 0]], [1])
    rows.append(("Klein", "the point (1, 1)", *_risks(net, KLEIN, x, target(x))))
    trials = pd.DataFrame(rows, columns=["group", "data", "before", "after"])
    trials["change"] = trials.after - trials.before
    table = trials.groupby(["data", "group"], sort=False).agg(
        nets=("change", "size"),
        risk_rose=("change", lambda change: (change > 1e-12).sum()),
        largest_change=("change", "max"),
        median_before=("before", "median"),
        median_after=("after", "median"),
    )
    return table.reset_index().sort_values("data", kind="stable"), _draw(trials)


def _trial(rep: gq.Rep, rng: np.random.RandomState) -> list[tuple[str, float, float]]:
    """Fit a small GN to a random invariant target on a cloud of points off the origin.

    The risk is taken on that cloud, and on the cloud with all its images.
    """
    teacher = gq.theory.ReluNet(rng.randn(3, rep.dim), rng.randn(3), rng.randn(3))
    teacher = gq.theory.lift(teacher, rep)
    cloud = rng.randn(40, rep.dim) + 1.5 * rng.randn(rep.dim)
    plain = gq.groups.cyclic(1).trivial(rep.dim)
    rows = []
    for name, x in [("symmetric", rep.orbit(cloud).reshape(-1, rep.dim)), ("asymmetric", cloud)]:
        y = teacher(x)
        fit = gq.theory.search_len(x, y, plain, 2, use_bias=True, restarts=4, steps=30)[0]
        rows.append((name, *_risks(fit.net, rep, x, y)))
    return rows


def _risks(net: gq.theory.ReluNet, rep: gq.Rep, x: np.ndarray, y: np.ndarray) -> list[float]:
    return [np.square(function(x) - y).mean() for function in (net, gq.theory.lift(net, rep))]


def _draw(trials: pd.DataFrame) -> Figure:
    figure, panels = plt.subplots(1, 2, figsize=(8, 4), sharex=True, sharey=True)
    for axes, data in zip(panels, ["symmetric", "asymmetric"], strict=True):
        rows = trials.loc[trials.data == data, ["before", "after"]].clip(lower=1e-7)
        axes.scatter(rows.before, rows.after, s=9, color=COLORS["LEN"], alpha=0.6, lw=0)
        axes.set(xscale="log", yscale="log", xlim=(1e-7, 100), ylim=(1e-7, 100))
        axes.plot([1e-7, 100], [1e-7, 100], color="gray", lw=1, label="No change")
        axes.set(xlabel="Risk of the fitted GN", title=f"{data.capitalize()} data")
    panels[0].set_ylabel("Risk of its lift")
    panels[0].legend()
    return figure
