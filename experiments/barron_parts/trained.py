"""Trained nets beside the sampled ones, at equal width and at an equal number of neurons."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import gequiv as gq
from barron_parts.common import (
    COLOURS,
    MARKERS,
    RAMPS,
    Preset,
    Results,
    gain,
    geometric_mean,
    predicted_gains,
    ramp,
    slope,
)

CASES = ("C4, square", "C6, disk", "reflection")
KINKS = 96
"""Far more than the widest net has units, so that none can copy the target."""


def run(preset: Preset, sweeps: Path) -> Results:
    points, errors, slopes, gains = [], [], [], []
    figure, axes = plt.subplots(1, len(CASES), figsize=(9.6, 3.8))
    for number, case in enumerate(CASES[: preset.share]):
        target = ramp(*RAMPS[case], KINKS)
        order = target.rep_in.group.order
        nets = fitted(target, preset, sweeps / f"trained-{number}")
        factor = gq.theory.delta(target, points=8 * preset.points)
        sampled = {
            "plain": factor.plain_error.value,
            "averaged": factor.averaged_error.value,
            "plain_equal_neurons": factor.plain_error.value / order,
        }
        rows = pd.DataFrame({"case": case, "width": preset.trained_widths})
        for name, runs in nets.items():
            points.append(runs.assign(case=case, net=name))
            rows[f"sampled_{name}"] = sampled[name] / rows.width
            rows[f"trained_{name}"] = runs.groupby("m").excess_risk.agg(geometric_mean).to_numpy()
            slopes.append({"case": case, "net": name, **slope(runs, "m", "excess_risk")})
        for name, predicted in (("plain", predicted_gains(factor)), ("plain_equal_neurons", {})):
            for width in preset.trained_widths:
                pair = (nets[net][nets[net].m == width] for net in (name, "averaged"))
                where = {"case": case, "over": name, "width": width}
                gains.append(where | gain(*pair) | predicted)
        errors.append(rows)
        draw(axes[number], rows, case)
    axes[0].set_ylabel("mean squared error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    yield "trained_points", pd.concat(points)
    yield "trained", pd.concat(errors)
    yield "trained_slopes", pd.DataFrame(slopes)
    yield "trained_gains", pd.DataFrame(gains)
    yield "trained", figure


def fitted(target: gq.Target, preset: Preset, out: Path) -> dict[str, pd.DataFrame]:
    """The runs of each net. `m` is the width of the averaged net that a run is compared with."""

    def swept(kind: str, widths: list[int]) -> pd.DataFrame:
        config = {
            "data": {"samples": preset.points, "validation_samples": 0},
            "model": {"kind": kind},
            "train": {"optimizer": "exchange", "steps": 2 * preset.steps},
            "sweep": {"width": widths, "seed": list(range(2 * preset.seeds))},
        }
        return gq.run_sweep(config, f"{out}-{kind}", data=target, report=False)

    def part(runs: pd.DataFrame, factor: int) -> pd.DataFrame:
        chosen = runs[runs.width.isin([factor * width for width in preset.trained_widths])]
        return chosen.assign(m=chosen.width // factor)

    order = target.rep_in.group.order
    widths = list(preset.trained_widths)
    plain = swept("plain", sorted({*widths, *(order * width for width in widths)}))
    return {
        "plain": part(plain, 1),
        "averaged": part(swept("averaged", widths), 1),
        "plain_equal_neurons": part(plain, order),
    }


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
    ax.set_xticks(rows.width, rows.width)
    ax.minorticks_off()
