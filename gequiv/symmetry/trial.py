"""Rows, the surrogate that was fitted to them, and held-out errors with their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from gequiv.datasets.scaling import column_scaling
from gequiv.datasets.splitting.orbits import row_hashes
from gequiv.symmetry.surrogate.fitting import Surrogate
from gequiv.symmetry.surrogate.network import NetRecipe

MIN_ROWS = 24
SIGNIFICANT = 3.0  # standard errors
IDLE = 0.002
"""Columns hardly matter if shuffling them adds less than this share of the targets' variance."""


@dataclass(frozen=True)
class Mean:
    """A mean over rows. Its standard error treats equal rows as one observation."""

    value: float
    error: float

    @classmethod
    def of(cls, values: np.ndarray, units: np.ndarray) -> Self:
        mean, count = values.mean(), np.count_nonzero(np.bincount(units))
        spread = np.square(np.bincount(units, values - mean)).sum() * count / max(count - 1, 1)
        return cls(float(mean), float(np.sqrt(spread) / len(values)))

    def bound(self, errors: float) -> float:
        return self.value + errors * self.error

    @property
    def root(self) -> float:
        return max(self.value, 0.0) ** 0.5


@dataclass(frozen=True, eq=False)
class Trial:
    x: np.ndarray
    y: np.ndarray
    deviation: np.ndarray
    """(outputs,): errors are measured in these units."""
    units: np.ndarray
    """(rows,): shuffled numbers from 0, equal for rows with equal inputs."""
    recipes: Sequence[NetRecipe]
    """The surrogate is fitted by each, and the best is kept. Further fits take the first."""
    search: "Trial | None" = None
    """The rows in which the generators were found. Only the others can confirm them."""
    caution: float = SIGNIFICANT
    """The standard errors by which a gap is bounded."""
    _effects: dict[tuple[int, ...], Mean] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, task: str, recipes: Sequence[NetRecipe]) -> Self:
        numbers, distinct = pd.factorize(row_hashes(x))
        units = np.random.RandomState(0).permutation(len(distinct))[numbers]
        return cls(x, y, target_deviation(y, task), units, recipes)

    def part(self, share: float) -> Self:
        """The rows of that share of the units."""
        rows = self.units < share * self.distinct
        return replace(self, x=self.x[rows], y=self.y[rows], units=self.units[rows])

    @property
    def distinct(self) -> int:
        return int(self.units.max()) + 1

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.x)

    @cached_property
    def fresh(self) -> np.ndarray:
        """(rows,): whether no search has seen each."""
        return self.units >= (self.search.distinct if self.search else 0)

    @cached_property
    def surrogate(self) -> Surrogate:
        if self.search:
            return self.search.surrogate
        fits = [Surrogate.fit(self.x, self.y, self.units, recipe) for recipe in self.recipes]
        return min(fits, key=lambda fit: self.squared(fit(self.x, self.units) - self.y).mean())

    def predict(self, x: np.ndarray) -> np.ndarray:
        """For a changed copy of each row, by networks that never saw that row."""
        return self.surrogate(
            x, np.where(self.fresh, -1, self.units) if self.search else self.units
        )

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.predict(self.x)

    @cached_property
    def errors(self) -> np.ndarray:
        """(rows,): the surrogate's squared error on each row."""
        return self.squared(self.predictions - self.y)

    @cached_property
    def signal(self) -> Mean:
        """The share of the targets' variance that the surrogate explains."""
        return self.mean(self.squared(self.y - self.y.mean(axis=0)) - self.errors)

    def effect(self, features: Sequence[int]) -> Mean:
        """What the error gains when those inputs are taken from other rows."""
        if (key := tuple(features)) not in self._effects:
            x, others = self.x.copy(), np.random.RandomState(0).permutation(len(self.x))
            x[:, key] = x[:, key][others]
            self._effects[key] = self.mean(self.squared(self.predict(x) - self.y) - self.errors)
        return self._effects[key]

    def is_idle(self, features: Sequence[int]) -> bool:
        effect = self.effect(features)
        return effect.value < IDLE or effect.bound(-2) < 0

    def squared(self, differences: np.ndarray) -> np.ndarray:
        return np.square(np.clip(differences / self.deviation, -1e6, 1e6)).mean(axis=-1)

    def mean(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Mean:
        return Mean.of(values[rows], self.units[rows])


def target_deviation(y: np.ndarray, task: str) -> np.ndarray:
    """(outputs,): the units in which gaps are measured. Classes share one."""
    if task == "classification":
        return np.full(y.shape[1], np.sqrt(y.var(axis=0).mean()) or 1.0)
    return column_scaling(y)[1]


def some_rows(total: int, most: int) -> np.ndarray:
    """The numbers of a fixed random sample of rows, in order."""
    return np.sort(np.random.RandomState(0).permutation(total)[:most])
