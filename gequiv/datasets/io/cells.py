"""Cells as numbers, and the decimal mark that they are written with."""

import math
import re

import numpy as np
import pandas as pd

from gequiv.errors import InputError

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "?"])
TRUTH = {"true": 1.0, "false": 0.0}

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
    return TRUTH.get(text.lower(), math.nan)


def is_number(cell: object) -> bool:
    """Whether it is one under either decimal mark."""
    return any(not math.isnan(to_number(cell, mark)) for mark in ".,")


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def read_numbers(column: pd.Series, decimal: str) -> np.ndarray:
    """(rows,) float64, with NaN for a cell that is not a number."""
    if is_numeric(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    return np.array([to_number(cell, decimal) for cell in distinct.tolist()] + [np.nan])[codes]


def decimal_mark(cells: pd.DataFrame, doubted: str = "", source: str = "") -> str | None:
    """The mark that most text cells show, if any does: `0,5` and `1.234,5` do, `1,234` does not.

    If none does, a cell that has one of the `doubted` marks, and so two readings, is refused.
    """
    cells = cells.select_dtypes(exclude=["number", bool])
    votes: list[str] = []
    doubt = None
    texts = (
        c for c in cells.to_numpy(object).flat if isinstance(c, str) and ("," in c or "." in c)
    )
    for cell in dict.fromkeys(texts):
        point, comma = to_number(cell, "."), to_number(cell, ",")
        if math.isnan(point) != math.isnan(comma):
            votes.append("," if math.isnan(point) else ".")
            if len(votes) == 1000:
                break
        elif abs(point - comma) > 0 and set(cell) & set(doubted):
            doubt = doubt or (cell, point, comma)
    if doubt and not votes:
        cell, point, comma = doubt
        raise InputError(
            f"{source}, line {(cells == cell).any(axis=1).idxmax()}: {cell!r} is ambiguous. Set "
            f'data.decimal = "." to read it as {point:g}, or "," to read it as {comma:g}.'
        )
    return max(".,", key=votes.count) if votes else None
