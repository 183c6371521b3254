"""Limits and labels for axes, most of which hold base-10 logarithms.

Plotting the logarithms lets errors span any range, and plain-text labels spare Matplotlib's
formula parser, which would take most of the report's time.
"""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from gequiv.report.wording import number

Ticks = tuple[list[float], list[str]]
LETTERS_ACROSS = 22
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Scale(NamedTuple):
    """One axis of a panel."""

    label: str
    limits: tuple[float, float]
    places: list[float]
    texts: list[str]
    offset: str = ""
    """A factor and a shift that the texts leave out."""
    upright: bool = False
    """Whether the texts of an x axis are turned to read upwards."""


def linear_scale(label: str, values: np.ndarray) -> Scale:
    """One for plain values, however small their spread.

    >>> scale = linear_scale("energy", np.array([97200.0, 97200.9]))
    >>> scale.texts, scale.offset
    (['0.0', '0.2', '0.4', '0.6', '0.8'], '+9.72e4')
    """
    locator = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])
    formatter = ScalarFormatter(useOffset=True, useMathText=False)
    low, high = locator.nonsingular(*limits(values, least=0))
    places = [place for place in locator.tick_values(low, high) if low <= place <= high]
    formatter.set_powerlimits((-2, 4))
    formatter.create_dummy_axis()
    formatter.axis.set_view_interval(low, high)  # type: ignore[union-attr]
    return Scale(label, (low, high), places, formatter.format_ticks(places), formatter.get_offset())


def limits(values: np.ndarray, least: float, margin: float = 0.07) -> tuple[float, float]:
    """A padded range, of length at least `least`, that holds those values that are not NaN."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    pad = max(margin * (high - low), (least - high + low) / 2)
    return low - pad, high + pad


def log_ticks(low: float, high: float, most: int) -> Ticks:
    """Up to `most` round values between 10**low and 10**high.

    >>> log_ticks(-2.1, -0.9, 5)[1], log_ticks(-9, 0.5, 4)[1]
    (['0.01', '0.02', '0.05', '0.1'], ['10⁻⁹', '10⁻⁶', '10⁻³', '10⁰'])
    """
    decades = range(math.floor(low), math.floor(high) + 1)
    options = [(1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3)]
    for digits in options:
        marks = [(d, e) for e in decades for d in digits if low <= e + math.log10(d) <= high]
        if len(marks) <= most:
            break
    else:
        inside = [e for e in decades if e >= low]
        step = math.ceil(len(inside) / max(most, 1))
        marks = [(1, e) for e in inside if e % step == 0]
    if all(-3 <= e <= 3 for _, e in marks):
        labels = [number(d * 10.0**e) for d, e in marks]
    else:
        labels = [_scientific(d, e) for d, e in marks]
    return [e + math.log10(d) for d, e in marks], labels


def _scientific(digits: float, exponent: int) -> str:
    power = "10" + str(exponent).translate(_RAISED)
    return power if digits == 1 else f"{digits:g}\N{MULTIPLICATION SIGN}{power}"


def size_ticks(logs: np.ndarray, low: float, high: float) -> Ticks:
    """The sizes that were trained if they fit along the axis, and round values otherwise."""
    sizes = np.unique(logs.round(9))
    labels = [number(10**size) for size in sizes]
    longest_label = (high - low) * max(map(len, labels)) / LETTERS_ACROSS
    if sizes[0] >= 0 and np.diff(sizes).min(initial=np.inf) > longest_label:
        return list(sizes), labels
    return log_ticks(low, high, min(4, int(high - low) + 2))


def step_ticks(low: float, high: float) -> Ticks:
    steps = MaxNLocator(4, steps=[1, 2, 5, 10], integer=True).tick_values(max(low, 0), high)
    inside = [float(step) for step in steps if low <= step <= high]
    return inside, [number(step) for step in inside]
