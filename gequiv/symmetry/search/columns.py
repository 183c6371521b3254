"""Where each feature may go, by what the inputs alone say."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from gequiv.datasets.columns.coding import Column
from gequiv.groups.generators import Generators
from gequiv.symmetry.trial import Trial

MAX_VALUES = 20
SPREAD_RATIO = 2.5
APART, APART_IF_NEGATED = 8.0, 1.5
"""How far a number's mean may lie from its source's, in the larger of their spreads."""
POOLED = 1.5
"""In the same unit: numbers whose means are as near as this rest at one value."""


@dataclass(frozen=True, eq=False)
class InputLayout:
    """The features of the inputs. A number is one, and so is each category of a column."""

    column: np.ndarray
    label: np.ndarray
    """For a category, its feature in the first column that has the same ones. A number has -1."""
    allowed: np.ndarray
    """(2, sources, places): whether a feature may go to a place as it is, and negated."""
    idle: np.ndarray
    """Whether a feature's column hardly matters."""
    discrete: np.ndarray
    """Whether it takes only a few values."""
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
        discrete = np.array([len(pd.unique(values)) <= MAX_VALUES for values in trial.x.T])
        rest = _pooled(mean, apart <= POOLED)
        return cls(column, label, allowed, np.array(idle)[column], discrete, rest, spread)

    def plain_maps(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `perm` and `sign` of each exchange of two numbers, or negation of one.

        An exchange of two categories counts too, in all the columns that have them.
        """
        features = np.arange(len(self.label))
        firsts = np.flatnonzero(np.where(self.label < 0, ~self.idle, self.label == features))
        for i, j in itertools.combinations_with_replacement(firsts, 2):
            if (is_category := self.label[i] >= 0) and self.column[i] != self.column[j]:
                continue
            first, second = (features[self.label == k] if is_category else [k] for k in (i, j))
            for flip in np.flatnonzero(self.allowed[:, i, j] & [i != j, True]):
                perm, sign = features.copy(), np.ones(len(features))
                perm[first], perm[second] = second, first
                sign[first] = sign[second] = 1 - 2 * flip
                yield perm, sign

    def renames(self, element: Generators) -> list[int]:
        """The features whose category it changes."""
        return np.flatnonzero(
            self.label[element.perms[0, : len(self.label)]] != self.label
        ).tolist()

    def unrenamed(self, perm: np.ndarray) -> np.ndarray:
        """It moves the same columns, whose categories keep their names."""
        firsts = np.searchsorted(self.column, self.column)
        return firsts[perm] + np.arange(len(perm)) - firsts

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
