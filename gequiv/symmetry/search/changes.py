"""What a feature does to the surrogate's outputs as it comes alive, while others are at rest.

Under a symmetry, a feature that comes alive in a row does the same as its image does in that row's
image. This tests a place against all the earlier ones, whatever the order of their interaction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gequiv.symmetry.nearest import pairing_costs
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.trial import Trial

NOISE = 2.5
"""Two changes match to within so many times the variance among the surrogate's networks."""
ROUGHNESS = 0.05
"""And to within this share of their own mean square, so that a rough symmetry is found too."""
LEAST_TOLERANCE = 1e-4
SHARED_NOISE = 0.8
"""The noise of the networks' mean, over their variance. It would be 0.5 if they shared no rows."""


class Change(NamedTuple):
    steps: np.ndarray
    """(..., networks, rows, outputs)"""

    @property
    def size(self) -> np.ndarray:
        return np.square(self.steps.mean(axis=-3)).mean(axis=(-2, -1))

    @property
    def tolerance(self) -> np.ndarray:
        noise = self.steps.var(axis=-3).mean(axis=(-2, -1))
        return NOISE * noise + ROUGHNESS * self.size + LEAST_TOLERANCE

    def misfit(self, own: "Change") -> np.ndarray:
        """(2, ..., outputs, outputs): against one change, for each way that the targets may move.

        The noise is taken off, or leaving a column in place would look better than its true move.
        """
        means = [change.steps.mean(axis=-3, keepdims=True) for change in (self, own)]
        spreads = [self.steps - means[0], own.steps - means[1]]
        whole, noise = (
            pairing_costs(*(side.reshape(*side.shape[:-3], -1, side.shape[-1]) for side in sides))
            for sides in (means, spreads)
        )
        return whole - SHARED_NOISE * noise


def least(misfit: np.ndarray) -> np.ndarray:
    """Each output is compared with the one that suits it best."""
    return misfit.min(axis=(0, -1)).mean(axis=-1)


def distances(sources: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(2, sources, places): between results of `Probe.pushed`, as they are and negated."""

    def as_outputs(pushes: np.ndarray) -> Change:
        return Change(pushes.reshape(*pushes.shape[:2], -1).transpose(1, 2, 0))

    signed = places, places[:, :, ::-1]
    return np.array([as_outputs(sources).misfit(as_outputs(side))[0] for side in signed])


class Probe:
    """The surrogate, on rows in which only some features are alive."""

    def __init__(self, trial: Trial, layout: InputLayout) -> None:
        self._trial, self._layout, self._random = trial, layout, np.random.RandomState(0)
        surprise = (trial.predictions - trial.surrogate.shift) / trial.surrogate.scale
        self._weights = 1 + np.square(surprise).mean(axis=1)
        self.work = 0
        """How many rows it has predicted."""

    def rows(self, count: int) -> np.ndarray:
        """A sample that favours rare classes, on which a column's whole effect may rest."""
        shares = self._weights / self._weights.sum()
        return self._trial.x[self._random.choice(len(shares), count, p=shares)]

    def outputs(
        self, x: np.ndarray, sources: np.ndarray, places: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """(maps, networks, rows, outputs), for partial maps whose arrays are (maps, features)."""
        images = np.tile(self._layout.rest, (len(places), len(x), 1))
        images[np.arange(len(places))[:, None], :, places] = x.T[sources] * signs[..., None]
        return self._predicted(images)

    def unmoved(self, x: np.ndarray, alive: Sequence[Sequence[int] | np.ndarray]) -> np.ndarray:
        """The same, for sets of equally many features that stay in place."""
        features = np.array(alive, int)
        return self.outputs(x, features, features, np.ones(features.shape))

    def pushed(self, x: np.ndarray, features: np.ndarray) -> np.ndarray:
        """(features, networks, 2, rows, outputs): the change as each rises from rest, and falls."""
        push = np.outer(self._layout.spread[features], np.linspace(0.5, 2, len(x)))
        values = self._layout.rest[features, None] + np.multiply.outer([0, 1, -1], push)
        tables = np.tile(x, (3, len(features), 1, 1))
        tables[:, np.arange(len(features)), :, features] = values.swapaxes(0, 1)
        still, up, down = map(self._predicted, tables)
        return np.stack([up - still, down - still], axis=2)

    def _predicted(self, tables: np.ndarray) -> np.ndarray:
        self.work += len(tables) * tables.shape[1]
        values = self._trial.surrogate.each(np.concatenate(tables)) / self._trial.deviation
        return values.reshape(len(values), *tables.shape[:2], -1).swapaxes(0, 1)
