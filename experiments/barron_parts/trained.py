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
    figure, axes = plt.subplots(1, len(CASES), figsize=(9.6, 3.6))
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
                "train": {"steps": 2 * preset.steps, "batch_size": 256},
                "sweep": {"width": list(widths), "seed": list(range(2 * preset.seeds))},
            }
            out = sweeps / f"trained-{number}-{kind}"
            tables.append(gq.run_sweep(config, out, data=target, report=False))
        runs = pd.concat(tables).assign(case=case)
        points.append(runs)
        medians = runs.groupby(["kind", "width"]).excess_risk.median()
        predicted = gq.theory.delta(target, points=8 * preset.points)
        rows = pd.DataFrame(
            {
                "case": case,
                "width": width,
                "sampled_plain": predicted.plain_error.value / width,
                "sampled_averaged": predicted.averaged_error.value / width,
                "trained_plain": medians["plain", width],
                "trained_averaged": medians["averaged", width],
                "trained_plain_equal_neurons": medians["plain", order * width],
            }
            for width in WIDTHS
        )
        summary.append(rows)
        draw(axes[number], rows, case)
    axes[0].set_ylabel("mean squared error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    yield "trained_points", pd.concat(points)
    yield "trained", pd.concat(summary)
    yield "trained", figure


def draw(ax: plt.Axes, rows: pd.DataFrame, case: str) -> None:
    for kind in ("plain", "averaged"):
        look = {"color": COLOURS[kind], "ms": 4}
        ax.loglog(rows.width, rows[f"sampled_{kind}"], ":", label=f"sampled, {kind}", **look)
        label = f"trained, {kind}"
        ax.loglog(rows.width, rows[f"trained_{kind}"], marker=MARKERS[kind], label=label, **look)
    label = "trained, plain of width m |G|"
    ax.loglog(rows.width, rows.trained_plain_equal_neurons, "k^-", ms=4, label=label)
    ax.set(title=case, xlabel="width m")
    ax.set_xticks(WIDTHS, WIDTHS)
    ax.minorticks_off()
