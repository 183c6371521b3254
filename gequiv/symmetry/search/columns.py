"""Where each feature may go, by what the inputs alone say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from gequiv.datasets.columns.coding import Column
from gequiv.symmetry.trial import Trial

SPREAD_RATIO = 2.5
APART, APART_IF_NEGATED = 8.0, 1.5
"""How far a number's mean may lie from its source's, in the larger of their spreads."""
POOLED = 1.5
"""In the same unit: numbers whose means are as near as this rest at one value."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The features of the inputs. A number is one, and so is each category of a column."""

    column: np.ndarray
    label: np.ndarray
    """A number for each category, shared by columns that have the same ones. A number has -1."""
    allowed: np.ndarray
    """(2, sources, places): whether a feature may go to a place as it is, and negated."""
    idle: np.ndarray
    """Whether a feature's column hardly matters."""
    rest: np.ndarray
    """A central row, which a symmetry keeps even if the rows lean to one side."""
    spread: np.ndarray
    """The mean absolute deviation."""

    @classmethod
    def of(cls, trial: Trial, columns: Sequence[Column]) -> Self:
        column = np.repeat(np.arange(len(columns)), [len(c.features) for c in columns])
        kinds = [c.categories for c in columns]
        kind = np.array([kinds.index(categories) for categories in kinds])[column]
        is_number = np.array([categories is None for categories in kinds])[column]
        offset = np.arange(len(column)) - np.searchsorted(column, column)
        label = np.where(is_number, -1, np.searchsorted(column, kind) + offset)
        mean = trial.x.mean(axis=0)
        spread = np.abs(trial.x - mean).mean(axis=0) * (np.ptp(trial.x, axis=0) > 0)
        apart = np.where(np.outer(is_number, is_number), _distances(mean, spread), np.inf)
        allowed = np.array([apart[0] <= APART, apart[1] <= APART_IF_NEGATED])
        allowed[0] |= (~is_number & (kind[:, None] == kind)) | np.eye(len(column), dtype=bool)
        idle = [trial.is_idle(np.flatnonzero(column == c).tolist()) for c in range(len(columns))]
        rest = _pooled(mean, apart <= POOLED)
        return cls(column, label, allowed, np.array(idle)[column], rest, spread)

    def keeping_names(self, label: int) -> Self:
        """With no renaming among the categories of the columns that have this one."""
        is_kept = np.isin(self.column, self.column[self.label == label])
        return replace(
            self, allowed=self.allowed & (~is_kept | (self.label[:, None] == self.label))
        )

    def vacant(self, sources: np.ndarray, places: np.ndarray, feature: int) -> np.ndarray:
        """Where a feature can go after those others. A column's categories go to one column."""
        taken = self.column[places]
        homes = taken[self.column[sources] == self.column[feature]]
        is_vacant = self.column == homes[0] if len(homes) else ~np.isin(self.column, taken)
        is_vacant[places] = False
        return is_vacant


def _distances(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(2, features, features): of the means, and with one negated. Unlike spreads give infinity."""
    larger, smaller = np.maximum.outer(spread, spread), np.minimum.outer(spread, spread)
    gaps = np.abs([mean[:, None] - mean, mean[:, None] + mean])
    return np.divide(gaps, larger, out=gaps + np.inf, where=larger < SPREAD_RATIO * smaller)


def _pooled(mean: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The mean of the means that are linked by being `near`, as they are or negated."""
    links = np.block([[near[0], near[1]], [near[1], near[0]]])
    pools = sparse.csgraph.connected_components(links, directed=False)[1]
    return (np.bincount(pools, np.append(mean, -mean)) / np.bincount(pools))[pools[: len(mean)]]
