"""Cells as the names of categories. A label is the text that was written: `01` is not `1`."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd

from gequiv.datasets.io.cells import TRUTH, is_numeric, to_number
from gequiv.datasets.io.table import Table


def to_label(cell: object) -> str:
    """Text stays as it is. A number has no spelling of its own, and takes the shortest."""
    if isinstance(cell, float | np.floating):
        return str(int(cell)) if float(cell).is_integer() else repr(float(cell))
    return unicodedata.normalize("NFC", str(cell)).strip()


def by_value(label: str, marks: str = ".,") -> str:
    """One spelling for all that are the same number, or the same truth value."""
    if label.lower() in TRUTH:
        return label.capitalize()
    values = (to_number(label, mark) for mark in marks)
    return next((to_label(value) for value in values if math.isfinite(value)), label)


def _as_resaved(label: str) -> str:
    """One spelling for those that saving a file again turns into each other: 1 and 1.0, 1,5 and
    1.5, true and TRUE. It leaves 01, 1.10 and 1.000 alone."""
    if label.lower() in TRUTH or re.fullmatch(r"-?\d+[.,](?!000$)\d*(e\+\d+|(?<=[.,]0)0*)", label):
        return by_value(label)
    return label.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", label) else label


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, then texts by code point."""

    def rank(label: str) -> tuple[float, str]:
        value = to_number(by_value(label))
        return (math.inf if math.isnan(value) else value), label

    return tuple(sorted(set(labels), key=rank))


def respelled(labels: Iterable[str], known: Collection[str], numbers: bool = False) -> list[str]:
    """Each label, or the one `known` label that it is another spelling of.

    Labels that come from `numbers` match by value, since their spelling is lost.
    """
    twins: dict[str, list[str]] = {}
    key = by_value if numbers else _as_resaved
    for label in known:
        twins.setdefault(key(label), []).append(label)

    def spelling(label: str) -> str:
        alike = twins.get(key(label), [])
        return alike[0] if len(alike) == 1 and label not in known else label

    return [spelling(label) for label in labels]


def read_labels(
    table: Table, name: str, known: Collection[str] = (), numbers: bool = False
) -> pd.Categorical:
    """A column's labels, spelled as the `known` ones are, with NaN for an empty cell."""
    codes, distinct = pd.factorize(cells := table.frame[name])
    labels = [to_label(cell) for cell in distinct.tolist()]
    if known:
        labels = respelled(labels, set(known), numbers=numbers or is_numeric(cells))
    return pd.Categorical(np.array([*(label or None for label in labels), None], object))[codes]


def lookalikes(labels: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Two labels with one key, if there are any."""
    first: dict[str, str] = {}
    for label in labels:
        if (other := first.setdefault(key(label), label)) != label:
            return [other, label]
    return []
