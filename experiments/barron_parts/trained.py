"""Trained nets beside the sampled ones, at equal width and at an equal number of neurons."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import gequiv as gq
from barron_parts.common import COLOURS, MARKERS, RAMPS, Preset, Results, ramp

WIDTHS = (1, 2, 4, 8, 16)
CASES = ("C4, square", "C6, disk", "reflection")


def run(preset: Preset, sweeps: Path) -> Results:
    points, summary = [], []
    figure, axes = plt.subplots(1, len(CASES), figsize=(9.6, 3.8))
    for number, case in enumerate(CASES[: preset.share]):
        target = ramp(*RAMPS[case])
        order = target.rep_in.group.order
        tables = []
        for kind, widths in (
            ("averaged", WIDTHS),
            ("plain", sorted({*WIDTHS, *(order * width for width in WIDTHS)})),
        ):
            config = {
                "data": {"samples": 8192, "validation_samples": 0, "scale": "standard"},
                "model": {"kind": kind},
                "train": {"steps": preset.steps, "batch_size": 256, "learning_rate": 0.1},
                "sweep": {"width": list(widths), "seed": list(range(2 * preset.seeds))},
            }
            out = sweeps / f"trained-{number}-{kind}"
            tables.append(gq.run_sweep(config, out, data=target, report=False))
        runs = pd.concat(tables).assign(case=case)
        points.append(runs)
        # Approximation is about the best net, so keep the seed with the least training error.
        best = runs.sort_values("train_mse").groupby(["kind", "width"]).excess_risk.first()
        predicted = gq.theory.delta(target, points=8 * preset.points)
        rows = pd.DataFrame(
            {
                "case": case,
                "width": width,
                "sampled_plain": predicted.plain_error.value / width,
                "sampled_averaged": predicted.averaged_error.value / width,
                "sampled_plain_equal_neurons": predicted.plain_error.value / (order * width),
                "trained_plain": best["plain", width],
                "trained_averaged": best["averaged", width],
                "trained_plain_equal_neurons": best["plain", order * width],
            }
            for width in WIDTHS
        )
        summary.append(rows)
        draw(axes[number], rows, case)
    axes[0].set_ylabel("mean squared error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    yield "trained_points", pd.concat(points)
    yield "trained", pd.concat(summary)
    yield "trained", figure


def draw(ax: plt.Axes, rows: pd.DataFrame, case: str) -> None:
    for kind, name in (
        ("plain", "plain"),
        ("averaged", "averaged"),
        ("plain_equal_neurons", "plain of width m |G|"),
    ):
        colour, look = COLOURS.get(kind, "k"), f"{MARKERS.get(kind, '^')}-"
        for how, style in (("sampled", ":"), ("trained", look)):
            ax.loglog(
                rows.width, rows[f"{how}_{kind}"], style, color=colour, ms=4, label=f"{how}, {name}"
            )
    ax.set(title=case, xlabel="width m")
    ax.set_xticks(WIDTHS, WIDTHS)
    ax.minorticks_off()
