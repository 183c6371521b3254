"""What the surrogate reads in a row."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gequiv.datasets.scaling import column_scaling

REACH = 30.0
"""In deviations. Inputs further out are clipped, to keep the outputs finite."""
WAVES = 16
MAX_DETAILED_INPUTS = 24
MAX_COMPARED_COLUMNS = 12
MAX_COMPARED_VALUES = 20


class Family(NamedTuple):
    """Columns that take the same few values, as numbers or one-hot."""

    features: np.ndarray
    """(columns, values): where each value of each column shows."""
    values: np.ndarray

    def matches(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many columns hold each value, and (rows, columns, columns): which two agree."""
        holds = (x[:, self.features] == self.values).astype(np.float32)
        return holds.sum(axis=1), holds @ holds.mT


@dataclass(frozen=True, eq=False)
class Features:
    """The standardised inputs, and then what a small net would be slow to work out from them.

    That is which columns of a family agree, and perhaps the cosines of the other inputs' ranks.
    """

    knots: dict[int, np.ndarray]
    families: list[Family]
    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, detailed: bool) -> Self:
        knots = {}
        if detailed and x.shape[1] <= MAX_DETAILED_INPUTS:
            quantiles = np.quantile(x, np.linspace(0, 1, WAVES + 1), axis=0).T
            knots = {i: row for i, row in enumerate(quantiles) if (np.diff(row) > 0).all()}
        families = _families(x)
        return cls(knots, families, *column_scaling(_compared(x, families)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        parts = [np.clip((_compared(x, self.families) - self.shift) / self.scale, -REACH, REACH)]
        waves = np.arange(1, WAVES + 1, dtype=np.float32)
        for column, knots in self.knots.items():
            rank = np.interp(x[:, column], knots, np.linspace(0, np.pi, len(knots)))
            parts.append(np.cos(np.outer(rank.astype(np.float32), waves)) * (1.5 / np.sqrt(waves)))
        return np.hstack(parts, dtype=np.float32)


def _families(x: np.ndarray) -> list[Family]:
    by_values = defaultdict(list)
    for features, values in _discrete_columns(x):
        by_values[values].append(features)
    return [
        Family(np.array(columns), np.array(values))
        for values, columns in by_values.items()
        if 1 < len(columns) <= MAX_COMPARED_COLUMNS and 2 < len(values) <= MAX_COMPARED_VALUES
    ]


def _discrete_columns(x: np.ndarray) -> Iterator[tuple[list[int], tuple[float, ...]]]:
    """A one-hot column is a run of features of which each row has exactly one."""
    run: list[int] = []
    for feature, column in enumerate(x.T):
        values = tuple(sorted(pd.unique(column)[: MAX_COMPARED_VALUES + 1].tolist()))
        if not {0, 1}.issuperset(values):
            run = []
            if len(values) <= MAX_COMPARED_VALUES:
                yield [feature] * len(values), values
            continue
        run.append(feature)
        while (totals := x[:, run].sum(axis=1)).max() > 1:
            run.pop(0)
        if totals.all():
            yield run, (1.0,) * len(run)
            run = []


def _compared(x: np.ndarray, families: list[Family]) -> np.ndarray:
    parts = [x]
    for family in families:
        counts, agreements = family.matches(x)
        pairs = agreements[:, *np.triu_indices(len(family.features), 1)]
        parts += [counts, pairs, pairs.sum(axis=1, keepdims=True)]
    return np.hstack(parts) if families else x
