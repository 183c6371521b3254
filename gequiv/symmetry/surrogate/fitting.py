"""Networks that are fitted in folds, so that each row is predicted by one that never saw it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from gequiv.chunks import chunks
from gequiv.datasets.scaling import column_scaling
from gequiv.symmetry.surrogate.features import Features
from gequiv.symmetry.surrogate.network import Examples, Layers, NetRecipe, outputs, trained

FOLDS = 3
WATCHED_EVERY = 7
CHUNK_ROWS = 256
NUDGE = 0.05
"""In deviations: the usual half distance of two points whose difference stands for a slope."""


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Rows with one number in `units` stay together, and unit u is in fold `u % FOLDS`."""

    layers: Layers
    features: Features
    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, units: np.ndarray, recipe: NetRecipe) -> Self:
        features, (shift, scale) = Features.fit(x, recipe.detailed), column_scaling(y)
        targets = ((y - shift) / scale).astype(np.float32)
        examples = Examples(features(x)[:, None], np.ones(1, np.float32), targets)
        return cls(_in_folds(examples, units, recipe), features, shift, scale)

    @classmethod
    def fit_slopes(
        cls,
        x: np.ndarray,
        along: np.ndarray,
        slopes: np.ndarray,
        units: np.ndarray,
        recipe: NetRecipe,
    ) -> Self:
        """To the derivatives `along` a direction at each row, which fix it up to a constant."""
        features = Features({}, [], *column_scaling(x))
        speed = np.sqrt(np.square(along / features.scale).mean()) or 1.0
        scale = column_scaling(slopes)[1] / speed
        step = along * (NUDGE / speed)
        examples = Examples(
            points=np.stack([features(x + step), features(x - step)], axis=1),
            weights=np.array([0.5, -0.5], np.float32) / NUDGE,
            targets=(slopes / (scale * speed)).astype(np.float32),
        )
        return cls(_in_folds(examples, units, recipe), features, 0 * scale, scale)

    def each(self, x: np.ndarray, folds: slice = slice(None)) -> np.ndarray:
        """(folds, rows, outputs): the predictions of every network."""
        layers = [layer[folds] for layer in self.layers]
        values = np.empty((len(layers[0]), len(x), len(self.shift)))
        for chunk in chunks(len(x), CHUNK_ROWS):
            values[:, chunk] = outputs(layers, self.features(x[chunk]))
        return values * self.scale + self.shift

    def __call__(self, x: np.ndarray, units: np.ndarray) -> np.ndarray:
        """By the network that never saw each row's unit. All of them predict a negative unit."""
        values = np.empty((len(x), len(self.shift)))
        folds = np.where(units < 0, FOLDS, units % FOLDS)
        for fold in np.unique(folds).tolist():
            networks = slice(fold, fold + 1) if fold < FOLDS else slice(None)
            values[folds == fold] = self.each(x[folds == fold], networks).mean(axis=0)
        return values


def one_thread() -> threadpool_limits:
    """On a busy machine, threads that wait for each other make small products 50 times slower."""
    return threadpool_limits(1, "blas")


def _in_folds(examples: Examples, units: np.ndarray, recipe: NetRecipe) -> Layers:
    is_watched = units // FOLDS % WATCHED_EVERY == 0
    others = [units % FOLDS != fold for fold in range(FOLDS)]
    rows, watched = (
        [np.flatnonzero(o & part) for o in others] for part in (~is_watched, is_watched)
    )
    return trained(examples, rows, watched, recipe)
