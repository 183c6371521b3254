"""The presets, and what several parts share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import gequiv as gq
from gequiv.report.slopes import fit_slope
from gequiv.theory import BarronMeasure, BarronTarget

Results = Iterator[tuple[str, pd.DataFrame | Figure]]


@dataclass(frozen=True)
class Preset:
    """How much work to do. `share` keeps that many entries of each list of cases; None, all."""

    share: int | None
    seeds: int
    points: int
    trials: int
    draws: int
    samples: tuple[int, ...]


QUICK = Preset(share=1, seeds=2, points=2048, trials=32, draws=4, samples=(32, 64))
FULL = Preset(share=None, seeds=4, points=8192, trials=256, draws=32, samples=(32, 100, 320, 1000))

MIRROR = gq.groups.sign_flips(1).natural()
SWAP = gq.groups.symmetric(2).natural()
C4, C6 = gq.groups.plane_rotations(4), gq.groups.plane_rotations(6)


def ramp(rep: gq.Rep, w: list[float], low: float, high: float) -> BarronTarget:
    """The mean of relu(w . g x + b) over the group and over b uniform between two ends."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    measure = BarronMeasure(1.0, w, low + (high - low) * (nodes + 1) / 2, weights)
    return BarronTarget(measure.symmetrized(rep))


def slope(points: pd.DataFrame, size: str, value: str) -> dict[str, float | None]:
    """The exponent of `value` against `size`, with its 95 % interval over the seeds."""
    grid = points.pivot_table(index="seed", columns=size, values=value)
    fitted = fit_slope(grid.columns, grid.to_numpy())
    return {"slope": fitted.value, "low": fitted.low, "high": fitted.high}
