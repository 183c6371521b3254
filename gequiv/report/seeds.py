"""Means and confidence intervals in which a seed, not a run, is one independent draw."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

MAX_DECADES = 2
"""The seeds disagree if an interval's ends are more than this many factors of 10 apart."""


class SeedEstimate(NamedTuple):
    """A value and its confidence interval. `low` and `high` are None if the seeds give none."""

    value: float
    low: float | None
    high: float | None
    seeds: int


def is_wide(estimate: SeedEstimate, decades: float = 1) -> bool:
    """Whether its interval says next to nothing, if one of its units stands for `decades`."""
    _, low, high, _ = estimate
    return low is not None and high is not None and (high - low) * decades > MAX_DECADES


def extremes(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest of those that are not NaN, or else NaN."""
    return np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)


def divide(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The quotient, and NaN where a count is zero."""
    return totals / np.where(counts > 0, counts, np.nan)


def seed_mean(values: np.ndarray) -> np.ndarray:
    """(seeds, ...) to (...), over the values that are not NaN."""
    return divide(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


def jackknife(
    statistic: Callable[[np.ndarray], np.ndarray], values: np.ndarray, confidence: float = 0.95
) -> SeedEstimate:
    """A statistic of the mean over seeds, with an interval from leaving out one seed at a time.

    Args:
        statistic: Maps means (rows, k) to (rows,), with NaN where it is undefined.
        values: (seeds, k), with NaN for a missing run.
        confidence: The interval's level, under Student's t with seeds - 1 degrees of freedom.
    """
    values = values[~np.isnan(values).all(axis=1)]
    seeds = len(values)
    present, filled = ~np.isnan(values), np.nan_to_num(values)
    totals, counts = filled.sum(axis=0), present.sum(axis=0)
    means = divide(np.vstack([totals, totals - filled]), np.vstack([counts, counts - present]))
    outcomes = statistic(means)
    value, others = float(outcomes[0]), outcomes[1:]
    if seeds < 2 or np.isnan(outcomes).any():
        return SeedEstimate(value, None, None, seeds)
    quantile = scipy.special.stdtrit(seeds - 1, (1 + confidence) / 2)
    half = float(quantile * np.sqrt((seeds - 1) * others.var()))
    return SeedEstimate(value, value - half, value + half, seeds)
