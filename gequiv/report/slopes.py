"""The exponent of a power law, from errors measured at several sizes."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.report.seeds import SeedEstimate, divide, jackknife


def fit_slope(sizes: ArrayLike, errors: ArrayLike, *, confidence: float = 0.95) -> SeedEstimate:
    """Fit the exponent of a power law to errors that were measured at several sizes.

    Use it to say how fast the error falls with the width or the number of samples. The exponent is
    the least-squares slope of log error, averaged over seeds, against log size. A slope of -1
    halves the error when the size doubles.

    One seed's runs share their rows and initial weights, so they are not independent points. The
    interval therefore comes from leaving out one whole seed at a time. With no run missing, it is
    Student's interval for the mean of the seeds' own slopes. One seed gives no interval.

    Args:
        sizes: Positive widths, sample sizes or the like, of shape (k,).
        errors: Positive errors, of shape (seeds, k), or (k,) for one seed. NaN marks a missing run.
        confidence: The interval's level, between 0 and 1. The default is 0.95.

    Returns:
        The named tuple `(value, low, high, seeds)`. It holds the slope, the ends of its interval,
        and the number of seeds. `low` and `high` are None if the seeds give no interval.

    Raises:
        InputError: If there are errors at fewer than two different sizes.

    Example:
        >>> import gequiv as gq
        >>> slope = gq.report.fit_slope([10, 100], [[1.0, 0.1], [2.0, 0.25], [1.0, 0.08]])
        >>> round(slope.value, 2), round(slope.low, 2), round(slope.high, 2)
        (-1.0, -1.24, -0.76)
    """
    try:
        x, y = np.asarray(sizes, float), np.atleast_2d(np.asarray(errors, float))
    except (TypeError, ValueError):
        raise InputError(
            "sizes and errors must be rectangular arrays of numbers. Give NaN for a missing run."
        ) from None
    if x.ndim != 1 or y.shape[1:] != x.shape:
        raise InputError(
            f"sizes must have shape (k,) and errors (seeds, k), not {x.shape} and {y.shape}."
        )
    if not (np.isfinite(x) & (x > 0)).all() or (np.isinf(y) | (y <= 0)).any():
        raise InputError(
            "A log-log slope needs positive, finite sizes and errors. Give NaN to leave a run out."
        )
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")
    slope = slope_of_logs(np.log10(x), np.log10(y), confidence)
    if slope is None:
        raise InputError("A slope needs errors at two or more different sizes.")
    return slope


def slope_of_logs(x: np.ndarray, y: np.ndarray, confidence: float = 0.95) -> SeedEstimate | None:
    """`fit_slope` for checked logarithms, (k,) and (seeds, k); None with too few sizes."""
    slope = jackknife(partial(least_squares, x), y, confidence)
    return None if np.isnan(slope.value) else slope


def least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The slope of each row of y (rows, k) against x (k,); NaN with too few points."""
    used = ~np.isnan(y) & ~np.isnan(x)
    centre = divide(np.where(used, x, 0).sum(axis=1), used.sum(axis=1))
    offsets = np.where(used, x - centre[:, None], 0)
    spread = (offsets**2).sum(axis=1)
    return divide((offsets * np.nan_to_num(y)).sum(axis=1), np.where(spread > 1e-24, spread, 0))
