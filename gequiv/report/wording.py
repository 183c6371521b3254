"""Numbers and names as short text."""

import textwrap
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from gequiv.report.seeds import SeedEstimate

Value = TypeVar("Value")
ABSENT = "-"


def number(value: float) -> str:
    """Three significant digits, and whole numbers in full.

    >>> [number(value) for value in (0.012345, 1234.5, 3e-7, 2.0, float("nan"))]
    ['0.0123', '1,234', '3e-07', '2', '-']
    """
    if pd.isna(value):
        return ABSENT
    return f"{value:,.0f}" if 999 < abs(value) < 1e10 else f"{value:.3g}"


def power(log: float) -> str:
    """10**log, even past the range of a float."""
    return f"1e{log:+.0f}" if abs(log) > 308 else number(10.0**log)


def whole(log: float) -> str:
    """10**log, as a count."""
    return power(log) if np.isnan(log) or log > 10 else f"{10.0**log:,.0f}"


def exponent(slope: float) -> str:
    return f"{slope:z.2f}"


def interval(estimate: SeedEstimate, show: Callable[[float], str] = power, unit: str = "") -> str:
    text = show(estimate.value) + unit
    if estimate.low is None or estimate.high is None:
        return text
    return f"{text} [{show(estimate.low)}, {show(estimate.high)}]"


def setting(value: object) -> str:
    if pd.isna(value):
        return "default"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def clip(text: str, length: int) -> str:
    """One line of at most `length` characters, with no control codes. It keeps both ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    head = length * 2 // 3
    return text if len(text) <= length else f"{text[:head]}...{text[head + 3 - length :]}"


def wrap_list(text: str, length: int) -> list[str]:
    """Lines of at most `length` characters, broken after commas where that is enough.

    >>> wrap_list("width 1,024, 10,000 samples", 25)
    ['width 1,024,', '10,000 samples']
    """
    parts = (part if len(part) >= length else part.replace(" ", "\0") for part in text.split(", "))
    lines = textwrap.wrap(", ".join(parts), length, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def spread(values: Sequence[Value], most: int) -> list[Value]:
    """At most `most` evenly spaced values, always with the last.

    >>> spread(range(9), 3), spread(range(9), 1)
    ([0, 4, 8], [8])
    """
    places = np.linspace(len(values) - 1, 0, min(most, len(values)))
    return [values[round(place)] for place in places[::-1]]
