"""The targets whose declared sign the data speak against, even if all images lie outside them.

A model that is fitted to the rows still follows the images' targets up and down, however far off
its level is there. If it follows a target's opposite instead, that sign looks wrong. This is an
extrapolation, so it is weaker evidence than a gap among real rows.
"""

from typing import NamedTuple

import numpy as np

from gequiv.datasets.scaling import column_scaling
from gequiv.symmetry import probe
from gequiv.symmetry.evidence import Images, Mean

STRETCHES = 20
"""The rows are cut into stretches in their order, since neighbours in a recording are alike."""
FOLDS = 4
PENALTY = 0.01
SQUARES_GAIN = 0.25
"""The share of a line's squared error below which a fit with squares takes its place."""
LEAST_FIT = 0.5
"""The correlation that the ridge must reach on stretches that it never saw."""
LEAST_OPPOSITION = 0.3
SIGNIFICANT = 3.0  # standard errors


class Suspect(NamedTuple):
    column: int
    correlation: Mean
    """Of the predictions for the images with the images' targets, by the less certain model."""


def suspects(images: Images) -> list[Suspect]:
    """Those that both a ridge and the trial's network clearly oppose."""
    trial = images.trial
    stretches = np.arange(len(trial.x)) * STRETCHES // len(trial.x)
    on_rows, on_images = _ridge(trial.x, trial.y, images.x, stretches % FOLDS)
    # Far from the rows each fold's fit has a level of its own, so all folds predict each image.
    curved = np.mean([trial.probe(images.x, trial.units + fold) for fold in range(probe.FOLDS)], 0)
    products = [_products(predictions, images.y) for predictions in (on_images, curved)]
    opposed = []
    for column in np.flatnonzero(_products(on_rows, trial.y).mean(axis=0) > LEAST_FIT).tolist():
        means = [Mean.of(terms[:, column], stretches) for terms in products]
        if all(mean.value < -LEAST_OPPOSITION and mean.bound(SIGNIFICANT) < 0 for mean in means):
            opposed.append(Suspect(column, max(means, key=lambda mean: mean.value)))
    return opposed


def _ridge(x: np.ndarray, y: np.ndarray, images: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(2, rows, outputs): predictions for rows that it never saw, and for images.

    A target such as an energy gets the inputs' squares too, since a line takes it for an odd one.
    """
    both = _standard(np.array([x, images]))
    y = y - y.mean(axis=0)
    straight = _held_out(both, y, folds)
    bent = _held_out(np.concatenate([both, _standard(both**2)], axis=2), y, folds)
    errors = [np.square(on_rows - y).mean(axis=0) for on_rows, _ in (straight, bent)]
    return np.where(errors[1] < SQUARES_GAIN * errors[0], bent, straight)


def _standard(both: np.ndarray) -> np.ndarray:
    shift, scale = column_scaling(both[0])
    return (both - shift) / scale


def _held_out(both: np.ndarray, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    predictions = np.empty((2, *y.shape))
    weights = []
    for fold in range(FOLDS):
        z = both[0, folds != fold]
        gram = z.T @ z + PENALTY * len(z) * np.eye(z.shape[1])
        weights.append(np.linalg.solve(gram, z.T @ y[folds != fold]))
        predictions[0, folds == fold] = both[0, folds == fold] @ weights[-1]
    predictions[1] = both[1] @ np.mean(weights, axis=0)
    return predictions


def _products(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(rows, outputs), whose means are the columns' correlations."""
    first, second = ((z - z.mean(axis=0)) / column_scaling(z)[1] for z in (predictions, y))
    return first * second
