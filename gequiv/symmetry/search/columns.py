"""Where each feature may go, by what the inputs alone say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gequiv.datasets.columns.coding import Column
from gequiv.symmetry.trial import Trial

SPREAD_RATIO = 2.5
APART = np.array([8.0, 2.0])
"""How far a column's mean may lie from that of its source, and from the opposite of that. The unit
is the larger of their mean absolute deviations."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The features of the inputs. A number is one, and so is each category of a column."""

    column: np.ndarray
    label: np.ndarray
    """A number for each category, which columns share if they have the same ones. Others have -1."""
    allowed: np.ndarray
    """(2, sources, places): whether a feature may go to a place as it is, and negated."""
    idle: np.ndarray
    """Whether a feature's column hardly matters."""

    @classmethod
    def of(cls, trial: Trial, columns: Sequence[Column]) -> Self:
        column = np.repeat(np.arange(len(columns)), [len(c.features) for c in columns])
        kinds = [c.categories for c in columns]
        kind = np.array([kinds.index(categories) for categories in kinds])[column]
        is_number = np.array([categories is None for categories in kinds])[column]
        offset = np.arange(len(column)) - np.searchsorted(column, column)
        label = np.where(is_number, -1, np.searchsorted(column, kind) + offset)
        alike = kind[:, None] == kind
        allowed = np.where(is_number[:, None], _similar(trial.x), [[[True]], [[False]]]) & alike
        allowed[0] |= np.eye(len(column), dtype=bool)
        idle = [trial.is_idle(np.flatnonzero(column == c).tolist()) for c in range(len(columns))]
        return cls(column, label, allowed, np.array(idle)[column])

    def vacant(self, sources: np.ndarray, places: np.ndarray, feature: int) -> np.ndarray:
        """Where a feature can go after those others. The categories of a column go to one column."""
        taken = self.column[places]
        homes = taken[self.column[sources] == self.column[feature]]
        is_vacant = self.column == homes[0] if len(homes) else ~np.isin(self.column, taken)
        is_vacant[places] = False
        return is_vacant


def _similar(x: np.ndarray) -> np.ndarray:
    mean = x.mean(axis=0)
    spread = np.abs(x - mean).mean(axis=0) * (np.ptp(x, axis=0) > 0)
    larger, smaller = np.maximum.outer(spread, spread), np.minimum.outer(spread, spread)
    distances = np.abs([mean[:, None] - mean, mean[:, None] + mean])
    return (larger < SPREAD_RATIO * smaller) & (distances <= APART[:, None, None] * larger)
