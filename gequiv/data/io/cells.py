"""What a cell holds: a number, a category, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "?"])

_TRUTH = {"true": 1.0, "false": 0.0}
_SPACES = " '\u2019\u00a0\u202f\u2009"
_NUMBER = {
    point: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{mark}{_SPACES}]\d{{3}})+)(?:[{point}]\d*)?"
        rf"|[{point}]\d+)(?:[eEdD][+-]\d+|[eE]\d+)?|[+-]?(?i:inf|infinity)",
        re.ASCII,
    )
    for point, mark in (".,", ",.")
}
_TO_PYTHON = {
    point: str.maketrans(f"{point}dD", ".ee", mark + _SPACES) for point, mark in (".,", ",.")
}


def to_number(cell: object, decimal: str = ".") -> float:
    """The cell as a float, or NaN if it is not a number. True and false count as 1 and 0.

    >>> to_number(" 1.234,5 ", decimal=","), to_number("1.0D-03"), to_number("1,5")
    (1234.5, 0.001, nan)
    """
    if isinstance(cell, float | np.floating):
        return float(cell)
    text = str(cell).strip().replace("\u2212", "-")
    if _NUMBER[decimal].fullmatch(text):
        return float(text.translate(_TO_PYTHON[decimal]))
    return _TRUTH.get(text.lower(), math.nan)


def to_label(cell: object, decimal: str = ".") -> str | None:
    """The cell as a category's name, or None if it is missing. 1, 1.0 and "1" are one category."""
    text = unicodedata.normalize("NFC", str(cell)).strip()
    if text.lower() in _TRUTH:
        return text.capitalize()
    value = to_number(cell, decimal)
    if math.isfinite(value):
        return str(int(value)) if value.is_integer() else repr(value)
    return None if text in MISSING else text


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, then texts by code point."""

    def rank(label: str) -> tuple[float, str]:
        value = to_number(label)
        return (math.inf if math.isnan(value) else value), label

    return tuple(sorted(set(labels), key=rank))


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def read_numbers(column: pd.Series, decimal: str) -> np.ndarray:
    """(rows,) float64, with NaN for a cell that is not a number."""
    if is_numeric(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    return np.array([to_number(cell, decimal) for cell in distinct.tolist()] + [np.nan])[codes]


def read_labels(column: pd.Series, decimal: str) -> pd.Categorical:
    """The column's categories, with NaN for a missing cell."""
    codes, distinct = pd.factorize(column)
    labels = [to_label(cell, decimal) for cell in distinct.tolist()]
    return pd.Categorical(np.array([*labels, None], object))[codes]
