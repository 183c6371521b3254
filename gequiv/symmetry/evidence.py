"""Held-out errors that bear on a symmetry, with their standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gequiv.datasets.splitting.orbits import row_hashes
from gequiv.groups.generators import Generators
from gequiv.symmetry.probe import Probe

OVERLAP = 0.25  # the least share of real rows, among rows and images, where an image is judged
IDLE = 0.002  # of the targets' variance

Fitted = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From inputs and their units to predictions, each by a fit that never saw that unit."""


@dataclass(frozen=True)
class Mean:
    """A mean over rows. Its standard error treats equal rows as one observation."""

    value: float
    error: float

    @classmethod
    def of(cls, values: np.ndarray, units: np.ndarray) -> Self:
        mean, count = values.mean(), len(np.unique(units))
        spread = np.square(np.bincount(units, values - mean)).sum() * count / max(count - 1, 1)
        return cls(float(mean), float(np.sqrt(spread) / len(values)))

    def bound(self, errors: float) -> float:
        return self.value + errors * self.error

    @property
    def root(self) -> float:
        return max(self.value, 0.0) ** 0.5


@dataclass(frozen=True, eq=False)
class Trial:
    """Rows, and a network fitted to them with no knowledge of the symmetry."""

    x: np.ndarray
    y: np.ndarray
    deviation: np.ndarray
    """(outputs,): errors are measured in these units."""
    searched_inputs: ClassVar[int] = 64
    """With more inputs than this, no search is made for the ones that are at fault."""

    @cached_property
    def units(self) -> np.ndarray:
        """(rows,): shuffled numbers, equal for rows with equal inputs."""
        numbers, distinct = pd.factorize(row_hashes(self.x))
        return np.random.RandomState(0).permutation(len(distinct))[numbers]

    def fitted(self, x: np.ndarray, y: np.ndarray, units: np.ndarray, *, rough: bool) -> Fitted:
        """A network for these rows, trained with the care that the trial's own rows deserve."""
        steps = min(3000, 500 + len(self.x) // 4)
        detailed = len(self.x) >= 4000
        return Probe.fit(x, y, units, steps // 2 if rough else steps, detailed and not rough)

    @cached_property
    def probe(self) -> Fitted:
        return self.fitted(self.x, self.y, self.units, rough=False)

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.probe(self.x, self.units)

    @cached_property
    def errors(self) -> np.ndarray:
        """(rows,): the network's squared error on each row."""
        return self.squared(self.predictions - self.y)

    @cached_property
    def signal(self) -> Mean:
        """The share of the targets' variance that the network explains."""
        return self.mean(self.squared(self.y - self.y.mean(axis=0)) - self.errors)

    def squared(self, differences: np.ndarray) -> np.ndarray:
        return np.square(np.clip(differences / self.deviation, -1e6, 1e6)).mean(axis=1)

    def mean(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Mean:
        return Mean.of(values[rows], self.units[rows])


@dataclass(frozen=True, eq=False)
class Images:
    """The images of a trial's rows under one generator."""

    trial: Trial
    g_in: sparse.csr_array
    g_out: sparse.csr_array

    @cached_property
    def x(self) -> np.ndarray:
        return self.trial.x @ self.g_in.T

    @cached_property
    def y(self) -> np.ndarray:
        return self.trial.y @ self.g_out.T

    @cached_property
    def partners(self) -> np.ndarray:
        """(rows,): another row whose inputs equal each image, or -1."""
        original, moved = row_hashes(self.trial.x), row_hashes(self.x)
        keys, rows = np.unique(original, return_index=True)
        places = np.searchsorted(keys, moved) % len(keys)
        return np.where((keys[places] == moved) & (moved != original), rows[places], -1)

    @cached_property
    def mismatches(self) -> np.ndarray:
        """For each image with a partner, the squared difference of their targets."""
        paired = self.partners >= 0
        return self.trial.squared(self.trial.y[self.partners[paired]] - self.y[paired])

    @property
    def paired_gaps(self) -> np.ndarray:
        """(rows,): how much worse the network does on each image than on its partner."""
        trial, partners = self.trial, self.partners
        return trial.squared(trial.predictions[partners] - self.y) - trial.errors[partners]

    @cached_property
    def gaps(self) -> np.ndarray:
        """(rows,): how much worse the network does on each image than on its row."""
        return self._excess(self.trial.probe(self.x, self.trial.units))

    @cached_property
    def realness(self) -> np.ndarray:
        """(rows,): the chance that each image is a real row, by a network that tells them apart."""
        is_real = np.repeat([[1.0], [0.0]], len(self.x), axis=0)
        return self._pooled(is_real, rough=True)[:, 0]

    @property
    def covered(self) -> np.ndarray:
        """(rows,): whether each image lies among real rows."""
        return self.realness >= OVERLAP

    @property
    def look_real(self) -> bool:
        """Whether there are many rows, and they still cannot be told from their images.

        The network then has no reason to do worse on images, other than a broken symmetry.
        """
        return len(self.x) >= 500 and np.square(self.realness - 0.5).mean() < 0.05**2

    @cached_property
    def conflicts(self) -> np.ndarray:
        """(rows,): how much worse a network does when it must fit rows and images together.

        If the two contradict each other, it settles half way, and this is a quarter of the gap. If
        the gap only came from predicting outside the data, it fits both, and this is near 0.
        """
        return self._excess(self._pooled(np.vstack([self.trial.y, self.y]), rough=False))

    def strays(self) -> list[int]:
        """The inputs whose images are mostly outside their range."""
        x = self.trial.x
        outside = (self.x < x.min(axis=0)) | (self.x > x.max(axis=0))
        return np.flatnonzero(outside.mean(axis=0) > 0.5).tolist()

    def idle_strays(self) -> list[int]:
        """Whole cycles of straying inputs that vary widely, and yet hardly affect the targets."""
        trial = self.trial
        strays = set(self.strays())
        shuffle = np.random.RandomState(0).permutation(len(self.x))
        idle = []
        for cycle in Generators([self.g_in]).components():
            values = trial.x[:, cycle]
            if strays.isdisjoint(cycle.tolist()):
                continue
            if np.abs(self.x[:, cycle] - values).mean() > 10 * values.std(axis=0).mean():
                continue
            shuffled = trial.x.copy()
            shuffled[:, cycle] = values[shuffle]
            errors = trial.squared(trial.probe(shuffled, trial.units) - trial.y)
            if trial.mean(errors - trial.errors).bound(2) < IDLE:
                idle += cycle.tolist()
        return idle

    def holding(self, columns: list[int]) -> Self:
        """The images under a generator that leaves some whole cycles of inputs still."""
        held = sparse.diags_array(np.isin(np.arange(self.x.shape[1]), columns).astype(float))
        return replace(self, g_in=sparse.csr_array(self.g_in - held @ self.g_in + held))

    @cached_property
    def sign_repair(self) -> list[int]:
        """Features, inputs then targets, whose other sign closes the gap. A greedy search."""
        trial = self.trial
        rows = slice(600)
        dim = self.x.shape[1]
        x, y, units = self.x[rows], self.y[rows], trial.units[rows]

        def attempt(signs: np.ndarray) -> tuple[float, np.ndarray]:
            guess = trial.probe(x * signs, units)
            both = np.array([guess - y, guess + y]) / trial.deviation
            kept, flipped = np.square(both).mean(axis=1)
            return np.minimum(kept, flipped).mean(), np.append(signs < 0, flipped < kept)

        error, flips = attempt(np.ones(dim))
        enough = trial.errors[rows].mean() + self.gaps[rows].mean() / 10
        for _ in range(8 if dim <= trial.searched_inputs else 0):
            if error <= enough:
                break
            signs = np.where(self._sign_changes ^ flips[:dim], -1.0, 1.0)
            error, flips = min(map(attempt, signs), key=lambda result: result[0])
        undone = np.array_equal(np.where(flips[:dim], -x, x), trial.x[rows])
        return np.flatnonzero(flips).tolist() if error <= enough and not undone else []

    @cached_property
    def _sign_changes(self) -> np.ndarray:
        """(changes, inputs): masks of one input, or of one whole cycle."""
        dim = self.x.shape[1]
        cycles = [np.isin(range(dim), cycle) for cycle in Generators([self.g_in]).components()]
        return np.unique([*cycles, *np.eye(dim, dtype=bool)], axis=0)

    def _pooled(self, values: np.ndarray, *, rough: bool) -> np.ndarray:
        x, units = np.vstack([self.trial.x, self.x]), self.trial.units
        return self.trial.fitted(x, values, np.tile(units, 2), rough=rough)(self.x, units)

    def _excess(self, predictions: np.ndarray) -> np.ndarray:
        """Errors are mapped back, or a generator that stretches the targets would inflate them."""
        factors = sparse.linalg.splu(sparse.csc_array(self.g_out, dtype=float))
        back = factors.solve((predictions - self.y).T).T
        return self.trial.squared(back) - self.trial.errors
