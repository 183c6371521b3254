"""The targets whose declared sign the data speak against, even if all images lie outside them.

A model that is fitted to the rows still follows the images' targets up and down, however far off
its level is there. If it follows a target's opposite instead, that sign looks wrong. This is an
extrapolation, so it is weaker evidence than a gap among real rows.
"""

from typing import NamedTuple

import numpy as np

from gequiv.data.scaling import column_scaling
from gequiv.symmetry.evidence import Images, Mean

STRETCHES = 20
"""The rows are cut into so many in their order, since neighbours in a recording are alike."""
PENALTIES = (1e-2, 1.0)
"""A loose and a stiff fit. Inputs that move together in a gait may part ways in its image."""
LEAST_FIT = 0.3
"""The correlation that a fit must reach on stretches that it never saw."""
LEAST_OPPOSITION = 0.3
SIGNIFICANT = 3.0  # standard errors


class Suspect(NamedTuple):
    column: int
    correlation: Mean
    """Of the predictions for the images with the images' targets."""


def suspects(images: Images) -> list[Suspect]:
    """Those that every model opposes: two linear fits clearly, and the trial's network as well."""
    trial = images.trial
    stretches = np.arange(len(trial.x)) * STRETCHES // len(trial.x)
    curved = _products(trial.probe(images.x, trial.units), images.y).mean(axis=0)
    fits = [_held_out(trial.x, trial.y, images.x, stretches, own) for own in PENALTIES]
    # A target's image is predicted by the fit of the column that it lands in.
    quality = np.max([_products(own, trial.y).mean(axis=0) for own, _ in fits], axis=0)
    products = [_products(moved, images.y) for _, moved in fits]
    found = []
    for column in np.flatnonzero((quality > LEAST_FIT) & (curved < 0)).tolist():
        weakest = max(
            (Mean.of(own[:, column], stretches) for own in products), key=lambda m: m.value
        )
        if weakest.value < -LEAST_OPPOSITION and weakest.bound(SIGNIFICANT) < 0:
            found.append(Suspect(column, weakest))
    return found


def _held_out(
    x: np.ndarray, y: np.ndarray, images: np.ndarray, stretches: np.ndarray, penalty: float
) -> np.ndarray:
    """(2, rows, outputs): a ridge's predictions for each row and its image, fitted without them."""
    shift, scale = column_scaling(x)
    both, y = (np.array([x, images]) - shift) / scale, y - y.mean(axis=0)
    both[..., np.ptp(x, axis=0) == 0] = 0
    found = np.empty((2, *y.shape))
    for fold in range(4):
        z, rest, held = both[0, (kept := stretches % 4 != fold)], y[kept], ~kept
        gram = z.T @ z + penalty * len(z) * np.eye(z.shape[1])
        found[:, held] = both[:, held] @ np.linalg.solve(gram, z.T @ rest)
    return found


def _products(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(rows, outputs), whose means are the columns' correlations."""
    first, second = ((own - own.mean(axis=0)) / column_scaling(own)[1] for own in (one, other))
    return first * second
