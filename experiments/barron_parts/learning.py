"""Theorem 2: the excess risk of penalised least squares, against sample size and width."""

import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gequiv as gq
from barron_parts.common import (
    COLOURS,
    MARKERS,
    Preset,
    Results,
    gain,
    geometric_mean,
    predicted_gains,
    slope,
)
from gequiv.config.reading import read_config
from gequiv.sweep.planning.plan import plan
from gequiv.theory.barron.bounds import THEORY_PENALTY_WARNING

GROUPS = {"C4": (2, "cube"), "C6": (2, "disk"), "S3": (3, "cube")}
ACTIVATIONS = ("relu", "tanh", "silu")
NOISE = 0.3
PENALTY = 2e-5
"""Over the root of the sample size, as in Eq. 27, but with a constant that lets the net fit."""
AXES = {"samples": ("rows M", "width"), "width": ("width m", "samples")}  # label, what is held


def run(preset: Preset, sweeps: Path) -> Results:
    settings = list(itertools.product(GROUPS, ACTIVATIONS))[: preset.share]
    points = pd.concat(table for setting in settings for table in fitted(*setting, preset, sweeps))
    yield "learning_points", points
    slopes = []
    for axis in AXES:
        shown = along(points, axis)
        for key, rows in shown.groupby(["group", "activation", "kind"], sort=False):
            last = rows[rows[axis] == rows[axis].max()].excess_risk
            slopes.append(
                {
                    "against": axis,
                    **dict(zip(("group", "activation", "kind"), key, strict=True)),
                    **slope(rows, axis, "excess_risk"),
                    "last_excess_risk": geometric_mean(last),
                }
            )
        yield f"learning_{axis}", draw(shown, axis)
    yield "learning_slopes", pd.DataFrame(slopes)
    compared = (row for setting in settings for row in gains(*setting, points, preset))
    yield "learning_gains", pd.DataFrame(compared)
    print(THEORY_PENALTY_WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", re.escape(THEORY_PENALTY_WARNING))  # once is enough
        covered = pd.concat(promised(*setting, preset, sweeps) for setting in settings)
    yield "theorem_2_points", covered
    largest = along(along(covered, "samples"), "width")
    shown = ["group", "activation", "barron_norm", "penalty", "excess_risk", "bound"]
    yield "theorem_2", largest[shown]
    yield "theorem_2", draw_bounds(covered, points[points.kind == "averaged"])


def config(group: str, activation: str, preset: Preset) -> dict:
    """A random Barron target with the model's own activation, so that the theorem applies."""
    dim, domain = GROUPS[group]
    return {
        "data": {
            "target": "barron",
            "noise": NOISE,
            "options": {"dim": dim, "domain": domain, "activation": activation},
            "test_samples": preset.points // 2,
            "validation_samples": 0,
        },
        "symmetry": {"group": group},
        "model": {"activation": activation},
    }


def fitted(group: str, activation: str, preset: Preset, sweeps: Path) -> Iterator[pd.DataFrame]:
    """Every sample size at the largest width, and every width at the largest size."""
    for samples in preset.samples:
        widths = preset.widths if samples == preset.samples[-1] else preset.widths[-1:]
        train = {"optimizer": "exchange", "steps": preset.steps, "penalty": PENALTY / samples**0.5}
        grid = {"kind": preset.kinds, "width": widths, "samples": [samples]}
        tables = {"train": train, "sweep": grid | {"seed": tuple(range(2 * preset.seeds))}}
        out = sweeps / f"learning-{group}-{activation}-{samples}"
        results = gq.run_sweep(config(group, activation, preset) | tables, out, report=False)
        yield results.assign(group=group)


def gains(group: str, activation: str, points: pd.DataFrame, preset: Preset) -> Iterator[dict]:
    """Averaged over plain, with the fewest units, with the fewest rows, and with most of both."""
    target = plan(read_config(config(group, activation, preset))).dataset.target
    predicted = predicted_gains(gq.theory.delta(target, points=preset.points))
    runs = points[(points.group == group) & (points.activation == activation)]
    (narrow, *_, wide), (few, *_, many) = preset.widths, preset.samples
    for width, samples in ((narrow, many), (wide, few), (wide, many)):
        sized = runs[(runs.width == width) & (runs.samples == samples)]
        plain, averaged = sized[sized.kind == "plain"], sized[sized.kind == "averaged"]
        where = {"group": group, "activation": activation, "width": width, "samples": samples}
        yield where | gain(plain, averaged) | predicted


def promised(group: str, activation: str, preset: Preset, sweeps: Path) -> pd.DataFrame:
    """Averaged nets trained with Eq. 27's penalty: the only ones that Theorem 2 covers."""
    tables = {
        "train": {"optimizer": "exchange", "steps": preset.steps // 3, "penalty": "theory"},
        "sweep": {"width": preset.widths, "samples": preset.samples},
    }
    out = sweeps / f"theorem-2-{group}-{activation}"
    results = gq.run_sweep(config(group, activation, preset) | tables, out, report=False)
    results = pd.concat(along(results, axis) for axis in AXES).drop_duplicates("run")
    promises = [gq.theory.guarantee(gq.load(out, name)) for name in results.run]
    return results.assign(
        group=group,
        barron_norm=[promise.bounds.barron_norm for promise in promises],
        bound=[float(promise.excess_risk or np.nan) for promise in promises],
    )


def along(points: pd.DataFrame, axis: str) -> pd.DataFrame:
    """The runs in which the other size is at its largest."""
    held = points[AXES[axis][1]]
    return points[held == held.max()]


def label_sizes(ax: plt.Axes, sizes: pd.Series) -> None:
    ax.set(xscale="log", yscale="log")
    ax.set_xticks(sizes.unique(), sizes.unique())
    ax.set_xticks([], minor=True)


def draw(points: pd.DataFrame, axis: str) -> plt.Figure:
    shape = points.group.nunique(), points.activation.nunique()
    size = 2.6 * shape[1] + 1.6, 1.9 * shape[0] + 0.9
    figure, axes = plt.subplots(*shape, figsize=size, sharex=True, sharey=True, squeeze=False)
    panels = points.groupby(["group", "activation"], sort=False)
    for ax, (key, rows) in zip(axes.flat, panels, strict=True):
        for kind, curve in rows.groupby("kind", sort=False):
            risks = curve.groupby(axis).excess_risk
            means = risks.agg(geometric_mean)
            ax.plot(means, color=COLOURS[kind], marker=MARKERS[kind], ms=4, label=kind)
            band = {"color": COLOURS[kind], "alpha": 0.12, "lw": 0}
            ax.fill_between(means.index, risks.min(), risks.max(), **band)
        ax.set_title(", ".join(key), size=9)
        label_sizes(ax, rows[axis])
    label, held = AXES[axis]
    figure.supxlabel(f"{label}, at {AXES[held][0]} = {points[held].max()}", size=9)
    figure.supylabel("excess risk", size=9)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def draw_bounds(covered: pd.DataFrame, practical: pd.DataFrame) -> plt.Figure:
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.4), sharey=True)
    for ax, (axis, (label, _)) in zip(axes, AXES.items(), strict=True):
        for table, column, name, style in (
            (covered, "bound", "Theorem 2's bound", "k--"),
            (covered, "excess_risk", "measured, penalty of Eq. 27", "C3-"),
            (practical, "excess_risk", f"measured, penalty {PENALTY:g} / √M", "C0-"),
        ):
            lines = along(table, axis).pivot_table(
                column, axis, ["group", "activation"], aggfunc=geometric_mean
            )
            ax.plot(lines.index, lines.to_numpy(), style, lw=0.8)[0].set_label(name)
        ax.set_xlabel(label)
        label_sizes(ax, covered[axis])
    axes[0].set_ylabel("excess risk of the averaged net")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
