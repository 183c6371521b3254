"""The presets, and what several parts share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import gequiv as gq
from gequiv.report.seeds import jackknife
from gequiv.report.slopes import fit_slope
from gequiv.theory import BarronMeasure, BarronTarget

Results = Iterator[tuple[str, pd.DataFrame | Figure]]

COLOURS = {"plain": "#D55E00", "augmented": "#CC79A7", "averaged": "#0072B2", "len": "#009E73"}
MARKERS = {"plain": "s", "augmented": "v", "averaged": "o", "len": "D"}


@dataclass(frozen=True)
class Preset:
    """How much work to do. `share` keeps that many entries of each list of cases; None, all."""

    share: int | None
    seeds: int
    points: int
    trials: int
    draws: int
    steps: int
    widths: tuple[int, ...]
    samples: tuple[int, ...]
    kinds: tuple[str, ...] = tuple(COLOURS)
    trained_widths: tuple[int, ...] = (1, 2, 4, 8, 16)


PRESETS = {
    "quick": Preset(1, 2, 2048, 32, 4, 30, (4, 8), (32, 64), ("plain", "averaged"), (1, 4)),
    "full": Preset(None, 4, 8192, 256, 32, 300, (2, 4, 8, 16, 32), (32, 100, 320, 1000)),
    "large": Preset(None, 16, 32768, 1024, 256, 2000, (2, 8, 32, 128), (64, 512, 4096, 32768)),
}

MIRROR = gq.groups.sign_flips(1).natural()
SWAP = gq.groups.symmetric(2).natural()
C4, C6 = gq.groups.plane_rotations(4), gq.groups.plane_rotations(6)


def ramp(rep: gq.Rep, w: list[float], low: float, high: float, kinks: int = 24) -> BarronTarget:
    """The mean of relu(w . g x + b) over the group and over b uniform between two ends."""
    nodes, weights = np.polynomial.legendre.leggauss(kinks)
    measure = BarronMeasure(1.0, w, low + (high - low) * (nodes + 1) / 2, weights)
    return BarronTarget(measure.symmetrized(rep))


RAMPS = {
    "reflection": (MIRROR, [1.0], -1.0, 0.0),
    "C4, square": (C4, [1.0, 1.0], -2.0, -1.0),
    "C6, disk": (C6, [1.0, 0.0], -1.0, -np.cos(np.pi / 6)),
    "swap, fixed w": (SWAP, [1.0, 1.0], -2.0, -1.0),
    "reflection, overlapping": (MIRROR, [1.0], 1.0, 2.0),
}


def slope(points: pd.DataFrame, size: str, value: str) -> dict[str, float | None]:
    """The exponent of `value` against `size`, with its 95 % interval over the seeds."""
    grid = points.pivot_table(index="seed", columns=size, values=value)
    fitted = fit_slope(grid.columns, grid.to_numpy())
    return {"slope": fitted.value, "low": fitted.low, "high": fitted.high}


def gain(baseline: pd.DataFrame, averaged: pd.DataFrame) -> dict[str, float]:
    """The ratio of the excess risks' geometric means, with its 95 % interval over the seeds."""
    logs = [np.log(runs.excess_risk).groupby(runs.seed).mean() for runs in (baseline, averaged)]
    interval = jackknife(lambda means: means[:, 0], (logs[0] - logs[1]).to_numpy()[:, None])
    return dict(zip(("gain", "low", "high"), np.exp(interval[:3]), strict=True))


def predicted_gains(factor: gq.theory.Delta) -> dict[str, float]:
    """What Theorem 1's bound gains, with the supremum and with the mean, and what sampling does."""
    return {
        "1/delta": 1 / factor.value,
        "1/mean_delta": 1 / factor.mean.value,
        "1/error_ratio": 1 / factor.error_ratio.value,
    }


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
