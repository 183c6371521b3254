"""The targets whose declared sign the data speak against, even if all images lie outside them.

A model that is fitted to the rows still follows the images' targets up and down, however far off
its level is there. If it follows a target's opposite instead, that sign looks wrong. This is an
extrapolation, so it is weaker evidence than a gap among real rows.
"""

from typing import NamedTuple

import numpy as np

from gequiv.datasets.scaling import column_scaling
from gequiv.symmetry.images import Images
from gequiv.symmetry.surrogate.fitting import Surrogate
from gequiv.symmetry.surrogate.network import NetRecipe
from gequiv.symmetry.trial import SIGNIFICANT, Mean

STRETCHES = 20
"""The rows are cut into stretches in their order, since neighbours in a recording are alike."""
LEAST_FIT = 0.5
"""The correlation that the surrogate must reach on stretches that it never saw."""
LEAST_OPPOSITION = 0.3
RECIPE = NetRecipe(steps=600, lasso=3e-3)


class Suspect(NamedTuple):
    column: int
    correlation: Mean
    """Of the predictions for the images with the images' targets, by the less certain model."""


def suspects(images: Images) -> list[Suspect]:
    """Those that two fits clearly oppose: the trial's own, and one that holds out whole stretches.

    The second gets the inputs' squares too, or it would take an energy for an odd target.
    """
    trial = images.trial
    stretches = np.arange(len(trial.x)) * STRETCHES // len(trial.x)
    x, moved = (
        np.hstack([z, np.square(z / column_scaling(trial.x)[1])]) for z in (trial.x, images.x)
    )
    curved = Surrogate.fit(x, trial.y, stretches, RECIPE)
    predictions = trial.surrogate.each(images.x), curved.each(moved)
    products = [_products(networks.mean(axis=0), images.y) for networks in predictions]
    fits = _products(curved(x, stretches), trial.y).mean(axis=0)
    opposed = []
    for column in np.flatnonzero(fits > LEAST_FIT).tolist():
        means = [Mean.of(terms[:, column], stretches) for terms in products]
        if all(mean.value < -LEAST_OPPOSITION and mean.bound(SIGNIFICANT) < 0 for mean in means):
            opposed.append(Suspect(column, max(means, key=lambda mean: mean.value)))
    return opposed


def _products(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(rows, outputs), whose means are the columns' correlations."""
    first, second = ((z - z.mean(axis=0)) / column_scaling(z)[1] for z in (predictions, y))
    return first * second
