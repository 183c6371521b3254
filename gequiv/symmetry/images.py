"""The images of a trial's rows under one generator, and what the surrogate makes of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from gequiv.datasets.splitting.orbits import row_hashes
from gequiv.groups.generators import Generators
from gequiv.symmetry.surrogate.fitting import Surrogate
from gequiv.symmetry.surrogate.network import NetRecipe
from gequiv.symmetry.trial import IDLE, Trial

OVERLAP = 0.25
"""The least share of real rows, among rows and images, where an image is judged."""
EXACT = 1e-3  # of the targets' deviation
MAX_CYCLES = 64
MAX_TELLING_STEPS = 800


@dataclass(frozen=True, eq=False)
class Images:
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
    def moved(self) -> list[int]:
        """The inputs that change in some row."""
        return np.flatnonzero((self.x != self.trial.x).any(axis=0)).tolist()

    @cached_property
    def partners(self) -> np.ndarray:
        """(rows,): another row whose inputs equal each image, or -1."""
        original, moved = self.trial.hashes, row_hashes(self.x)
        keys, rows = np.unique(original, return_index=True)
        places = np.searchsorted(keys, moved) % len(keys)
        return np.where((keys[places] == moved) & (moved != original), rows[places], -1)

    @property
    def partnered(self) -> float:
        """Of the rows that move, the share whose image is a row too."""
        return (self.partners >= 0).sum() / max((self.x != self.trial.x).any(axis=1).sum(), 1)

    @property
    def are_rows(self) -> bool:
        """Whether most images are in the data, and all of those have the expected targets."""
        return self.partnered >= 0.5 and self.mismatches.mean() < EXACT**2

    @cached_property
    def mismatches(self) -> np.ndarray:
        """For each image with a partner, the squared difference of their targets."""
        paired = self.partners >= 0
        return self.trial.squared(self.trial.y[self.partners[paired]] - self.y[paired])

    @property
    def paired_gaps(self) -> np.ndarray:
        """(rows,): how much worse the surrogate does on each image than on its partner."""
        trial, partners = self.trial, self.partners
        return trial.squared(trial.predictions[partners] - self.y) - trial.errors[partners]

    @cached_property
    def gaps(self) -> np.ndarray:
        """(rows,): how much worse the surrogate does on each image than on its row."""
        return self._excess(self.trial.predict(self.x))

    @cached_property
    def realness(self) -> np.ndarray:
        """(2, rows): the chance that each row is real, and each image, by a fit to both."""
        is_real = np.repeat([[1.0], [0.0]], len(self.x), axis=0)
        recipe = NetRecipe(min(self.trial.recipes[0].steps // 2, MAX_TELLING_STEPS))
        return self._pooled(is_real, recipe)[..., 0]

    @cached_property
    def are_distinct(self) -> bool:
        """Whether that fit can tell the rows from their images at all."""
        skill = self.trial.mean(self.realness[0] - self.realness[1])
        return skill.value > max(0.01, 2 * skill.error)

    @property
    def covered(self) -> np.ndarray:
        """(rows,): whether each image lies among real rows."""
        return (self.realness[1] >= OVERLAP) | (not self.are_distinct)

    @property
    def look_real(self) -> bool:
        """Whether there are many rows, and they still cannot be told from their images.

        The surrogate then has no reason to do worse on images, other than a broken symmetry.
        """
        return len(self.x) >= 500 and not self.are_distinct

    @cached_property
    def conflicts(self) -> np.ndarray:
        """(rows,): how much worse a surrogate does when it must fit rows and images together.

        If the two contradict each other, it settles half way, and this is a quarter of the gap. If
        the gap only came from predicting outside the data, it fits both, and this is near 0.
        """
        both = np.vstack([self.trial.y, self.y])
        return self._excess(self._pooled(both, self.trial.recipes[0])[1])

    def strays(self) -> list[int]:
        """The inputs whose images are mostly outside their range."""
        x = self.trial.x
        outside = (self.x < x.min(axis=0)) | (self.x > x.max(axis=0))
        return np.flatnonzero(outside.mean(axis=0) > 0.5).tolist()

    @cached_property
    def cycles(self) -> list[list[int]]:
        """The sets of inputs that it moves among themselves, unless they are very many."""
        parts = (part.tolist() for part in Generators([self.g_in]).components())
        cycles = [part for part in parts if not set(part).isdisjoint(self.moved)]
        return cycles if len(cycles) <= MAX_CYCLES else []

    def idle_strays(self) -> list[int]:
        """Whole cycles of straying inputs that vary widely, and yet hardly affect the targets.

        Holding them still assumes that they have no effect outside their range either.
        """
        strays, idle = set(self.strays()), []
        for cycle in (cycle for cycle in self.cycles if not strays.isdisjoint(cycle)):
            values = self.trial.x[:, cycle]
            is_wide = np.abs(self.x[:, cycle] - values).mean() <= 10 * values.std(axis=0).mean()
            if is_wide and self.trial.effect(cycle).bound(2) < IDLE:
                idle += cycle
        return idle

    def holding(self, columns: list[int]) -> Self:
        """The images under a generator that leaves some whole cycles of inputs still."""
        held = sparse.diags_array(np.isin(np.arange(self.x.shape[1]), columns).astype(float))
        return replace(self, g_in=sparse.csr_array(self.g_in - held @ self.g_in + held))

    def _pooled(self, values: np.ndarray, recipe: NetRecipe) -> np.ndarray:
        x, units = np.vstack([self.trial.x, self.x]), np.tile(self.trial.units, 2)
        return Surrogate.fit(x, values, units, recipe)(x, units).reshape(2, len(self.x), -1)

    def _excess(self, predictions: np.ndarray) -> np.ndarray:
        """Errors are mapped back, or a generator that stretches the targets would inflate them."""
        factors = sparse.linalg.splu(sparse.csc_array(self.g_out, dtype=float))
        back = factors.solve((predictions - self.y).T).T
        return self.trial.squared(back) - self.trial.errors
