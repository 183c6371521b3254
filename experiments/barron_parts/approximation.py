"""Theorem 1: the error of nets whose neurons are drawn from the target's measure."""

import itertools
from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from barron_parts.common import C4, C6, MIRROR, SWAP, Preset, Results, ramp, slope
from gequiv.theory import BarronBounds, delta, sampling_error

WIDTHS = (4, 16, 64, 256, 1024)
RAMPS = {
    "reflection": (MIRROR, [1.0], -1.0, 0.0),
    "C4, square": (C4, [1.0, 1.0], -2.0, -1.0),
    "C6, disk": (C6, [1.0, 0.0], -1.0, -np.cos(np.pi / 6)),
    "swap, fixed w": (SWAP, [1.0, 1.0], -2.0, -1.0),
    "reflection, overlapping": (MIRROR, [1.0], 1.0, 2.0),
}
LOOKS = {"plain": ("#D55E00", "s", 7), "averaged": ("#0072B2", "o", 4)}
# The ratios of averaged to plain error, from exact integrals; C6's is by quadrature.
EXACT = dict(zip(RAMPS, (2 / 7, 1 / 7, 0.0832018149, 1, 1 / 5), strict=True))


def run(preset: Preset) -> Results:
    cases = list(RAMPS)[: preset.share]
    points = pd.DataFrame(row for case in cases for row in measure(case, preset))
    yield "approximation_points", points
    by_kind = points.groupby(["case", "kind"], sort=False)
    slopes = [
        {
            "case": case,
            "kind": kind,
            **slope(rows, "width", "error"),
            "error_over_bound": (rows.error / rows.bound).max(),
        }
        for (case, kind), rows in by_kind
    ]
    yield "approximation_slopes", pd.DataFrame(slopes)
    yield "approximation_ratios", pd.DataFrame(ratio(case, points, preset) for case in cases)
    yield "approximation", draw(points)


def measure(case: str, preset: Preset) -> Iterator[dict]:
    target = ramp(*RAMPS[case])
    factors = {"plain": 1.0, "averaged": delta(target).value}
    for kind, width, seed in itertools.product(factors, WIDTHS, range(preset.seeds)):
        error = sampling_error(
            target,
            width,
            averaged=kind == "averaged",
            trials=preset.trials,
            points=preset.points,
            seed=(seed, width, list(RAMPS).index(case)),
        )
        norm, dim = target.measure.norm, target.rep_in.dim
        bounds = BarronBounds("relu", norm, dim, samples=1, width=width, delta=factors[kind])
        yield {
            "case": case,
            "kind": kind,
            "width": width,
            "seed": seed,
            "error": error.value,
            "bound": bounds.approximation().total,
        }


def ratio(case: str, points: pd.DataFrame, preset: Preset) -> dict:
    """Every width and seed gives an independent pair of errors; their scatter gives the error."""
    rows = points[points.case == case].assign(scaled=lambda rows: rows.error * rows.width)
    pairs = rows.pivot_table(index=["width", "seed"], columns="kind", values="scaled")
    value = pairs.averaged.mean() / pairs.plain.mean()
    error = (pairs.averaged - value * pairs.plain).sem() / pairs.plain.mean()
    predicted = delta(ramp(*RAMPS[case]), points=8 * preset.points).error_ratio
    return {
        "case": case,
        "measured": value,
        "measured_error": error,
        "predicted": predicted.value,
        "predicted_error": predicted.error,
        "exact": EXACT[case],
    }


def draw(points: pd.DataFrame) -> plt.Figure:
    cases = points.groupby("case", sort=False)
    figure, axes = plt.subplots(1, len(cases), figsize=(2.2 * len(cases) + 0.3, 3.3), squeeze=False)
    for ax, (case, rows) in zip(axes[0], cases, strict=True):
        for kind, curve in rows.groupby("kind", sort=False):
            means = curve.groupby("width")[["error", "bound"]].mean()
            colour, marker, size = LOOKS[kind]
            ax.loglog(means.error, color=colour, marker=marker, ms=size, label=kind)
            ax.loglog(means.bound, "--", color=colour, label=f"bound, {kind}")
        ax.set(title=case, xlabel="width m")
        ax.set_xticks(WIDTHS, np.array(WIDTHS))
        ax.minorticks_off()
    axes[0, 0].set_ylabel("mean squared error")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
