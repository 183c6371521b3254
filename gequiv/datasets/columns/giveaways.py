"""Inputs that are the target over again, in another form."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gequiv.datasets.columns.inference import holds_text, plain_labels
from gequiv.datasets.io.cells import read_numbers
from gequiv.datasets.io.table import Table

MOST_ROWS = 5000
LEAST_ROWS = 20
SLIPS = 0.02
"""The share of the rarer labels that may disagree, as some do by rounding."""


def giveaways(table: Table, inputs: Sequence[str], target: str) -> list[str]:
    """The inputs that rank the rows as the target does, or that cut it into bands, or it them."""
    stride = 1 + len(table.frame) // MOST_ROWS
    answers = _values(table, target)[::stride]
    telling = []
    for name in inputs:
        values = _values(table, name)[::stride]
        known = np.isfinite(values) & np.isfinite(answers)
        x, y = values[known], answers[known]
        if len(x) < LEAST_ROWS:
            continue
        is_ranked = not (holds_text(table, name) or holds_text(table, target)) and _rank_alike(x, y)
        if is_ranked or _tells(x, y) or (not _is_coarse(y) and _tells(y, x)):
            telling.append(name)
    return telling


def _values(table: Table, name: str) -> np.ndarray:
    if not holds_text(table, name):
        return read_numbers(table.frame[name], table.decimal)
    codes = plain_labels(table, name).codes
    return np.where(codes < 0, np.nan, codes)


def _is_coarse(values: np.ndarray) -> bool:
    return 5 * len(np.unique(values)) <= len(values)


def _rank_alike(x: np.ndarray, y: np.ndarray) -> bool:
    ranks = [pd.Series(values).rank().to_numpy() for values in (x, y)]
    return all(map(np.ptp, ranks)) and abs(np.corrcoef(ranks)[0, 1]) > 0.9999


def _tells(x: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each of a few labels has values of `x` to itself, or one range of them."""
    if not _is_coarse(labels):
        return False
    rows = pd.DataFrame({"x": x, "label": labels}).sort_values("x", kind="stable")
    if (others := len(x) - rows["label"].value_counts().max()) < LEAST_ROWS // 2:
        return False
    if _is_coarse(x):
        right = rows.value_counts().groupby("x").max().sum()
    else:  # the labels take their turns, in the order of their medians
        turns = rows.groupby("label")["x"].agg(["median", "size"]).sort_values("median")
        is_tied = rows["x"].map(rows.groupby("x")["label"].nunique()) > 1
        right = ((turns.index.repeat(turns["size"]) == rows["label"]) & ~is_tied).sum()
    return bool(len(x) - right <= SLIPS * others)
