"""Proposition 1: the Rademacher complexity of the nets of path norm up to 1.

An invariant class still holds the constants, so a larger group soon lowers it no further.
"""

import itertools
from collections.abc import Iterator

import matplotlib.pyplot as plt
import pandas as pd

import gequiv as gq
from barron_parts.common import Preset, Results, slope

# An activation, a domain with its dimension, and the groups to compare with no symmetry.
SETTINGS = [
    ("relu", "disk", 2, ("C4", "C16")),
    ("tanh", "disk", 2, ("C3", "C4")),
    ("silu", "cube", 4, ("S4",)),
]
LOOKS = [
    {"marker": "s", "ms": 4},
    {"marker": "o", "ms": 8, "mfc": "none"},
    {"marker": "^", "ms": 3},
]


def run(preset: Preset) -> Results:
    points = pd.DataFrame(measure(preset))
    plain = points[points.group == "none"].groupby(["setting", "samples"]).lower.mean()
    yield "complexity_points", points
    summary = []
    for (setting, group), rows in points.groupby(["setting", "group"], sort=False):
        ratios = rows.groupby("samples").lower.mean() / plain[setting]
        summary.append(
            {
                "setting": setting,
                "group": group,
                **slope(rows, "samples", "lower"),
                "most_over_bound": (rows.lower / rows.bound).max(),
                "least_over_plain": ratios.min(),
                "most_over_plain": ratios.max(),
            }
        )
    yield "complexity_slopes", pd.DataFrame(summary)
    yield "complexity", draw(points)


def measure(preset: Preset) -> Iterator[dict]:
    for activation, domain, dim, groups in SETTINGS[: preset.share]:
        names = ("none", *groups[: preset.share])
        for group, samples, seed in itertools.product(names, preset.samples, range(preset.seeds)):
            rep = None if group == "none" else gq.groups.named_action(group, dim)
            x = gq.theory.Domain(domain, dim).sample(samples, (seed, samples))
            complexity = gq.theory.rademacher_complexity(
                x, rep, activation, draws=preset.draws, seed=(seed, samples)
            )
            yield {
                "setting": f"{activation}, {domain} in {dim} dimensions",
                "group": group,
                "samples": samples,
                "seed": seed,
                "lower": complexity.lower.value,
                "error": complexity.lower.error,
                "bound": complexity.bound,
            }


def draw(points: pd.DataFrame) -> plt.Figure:
    settings = points.groupby("setting", sort=False)
    count = len(settings)
    figure, axes = plt.subplots(1, count, figsize=(3.2 * count, 3.6), squeeze=False, sharey=True)
    for ax, (setting, rows) in zip(axes[0], settings, strict=True):
        ax.loglog(rows.groupby("samples").bound.mean(), "k--", label="Proposition 1")
        for (group, curve), look in zip(rows.groupby("group", sort=False), LOOKS, strict=False):
            lower = curve.groupby("samples").lower
            label = "no symmetry" if group == "none" else group
            ax.errorbar(lower.mean().index, lower.mean(), lower.sem(), label=label, **look)
        ax.set(title=setting, xlabel="rows M")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    axes[0, 0].set_ylabel("complexity (lower estimate)")
    return figure
