"""What the inputs' own distribution says about a place: a cost, where the targets leave a choice.

It ties a column that hardly matters to those that it goes with, as a card's suit to its rank.
It never rules a place out, since a symmetric function may be sampled unevenly.
"""

import numpy as np
import pandas as pd

from gequiv.datasets.scaling import column_scaling
from gequiv.groups.generators import Generators
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.trial import Trial, some_rows

PATTERN_ROWS = 1500
LINK_WEIGHT = 50.0
PATTERN_WEIGHT = 0.1
RELUCTANCE = 0.5
"""The cost of moving an idle column, and of renaming a category unlike the other columns do."""


class Ties:
    def __init__(self, trial: Trial, layout: InputLayout) -> None:
        self._layout, self._chance = layout, 25 / len(trial.x)
        self._moments = column_scaling(trial.x)
        self._links = _links(trial, layout.column)
        self._x = trial.x[some_rows(len(trial.x), PATTERN_ROWS)]
        self._salts = np.random.RandomState(0).normal(size=len(layout.column))

    def costs(self, sources: np.ndarray, places: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """(maps,): for the last of some `sources`, from the (maps, sources) places and signs."""
        layout, feature, earlier = self._layout, sources[-1], sources[:-1]
        place, taken = places[:, -1], places[:, :-1]
        moves = (layout.column[place] != layout.column[feature]) | (signs[:, -1] < 0)
        label = layout.label[feature]
        renamed = layout.label[taken[:1, layout.label[earlier] == label]]
        renames = layout.label[place] != np.append(renamed, label)[0]
        links = self._links[:, place[:, None], taken]
        links[0] *= signs[:, -1:] * signs[:, :-1]
        broken = LINK_WEIGHT * (
            np.square(links - self._links[:, [feature]][..., earlier]) - self._chance
        )
        return (
            RELUCTANCE * (moves * (1 if layout.idle[feature] else 0.01) + renames)
            + broken.clip(0, 1).sum(axis=(0, 2))
            + PATTERN_WEIGHT * self._strangeness(sources, places, signs)
        )

    def are_kept(self, element: Generators) -> bool:
        """Whether no two inputs are clearly related otherwise than their sources are."""
        perm, sign = (part[0, : len(self._salts)] for part in (element.perms, element.signs))
        links = self._links[:, perm[:, None], perm]
        links[0] *= np.outer(sign, sign)
        return bool(np.square(links - self._links).max() < 2 * self._chance)

    def are_even(self, element: Generators) -> bool:
        """Whether each input's mean and spread are its source's too."""
        perm, sign = (part[0, : len(self._salts)] for part in (element.perms, element.signs))
        mean, spread = self._moments
        changes = np.array([mean[perm] * sign - mean, spread[perm] - spread]) / spread
        return self.are_kept(element) and bool(np.square(changes).max() < 2 * self._chance)

    def _strangeness(
        self, sources: np.ndarray, places: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """How much less often the images match other rows than rows do, in the discrete columns."""
        if not self._layout.discrete[sources[-1]]:
            return np.zeros(len(places))
        salts = self._salts[: len(sources)] * self._layout.discrete[sources]
        scores = []
        for place, sign in zip(places, signs, strict=True):
            keys = np.array([self._x[:, sources] @ (salts * sign), self._x[:, place] @ salts])
            images, rows = pd.factorize(keys.round(9).ravel())[0].reshape(2, -1)
            a, b = (np.bincount(side, minlength=2 * len(rows)) for side in (images, rows))
            within, across = (a @ a + b @ b) / 2 - len(rows), a @ b - (images == rows).sum()
            scores.append((within - across) / np.sqrt(within + across + 1))
        return np.array(scores)


def _links(trial: Trial, column: np.ndarray) -> np.ndarray:
    """(2, features, features): the correlations of the values, and of something without a sign.

    That is their size, or in a family how many other columns agree with each.
    """
    odd = _standard(trial.x)
    even = np.abs(odd)
    for family in trial.surrogate.features.families:
        agreements = family.matches(trial.x)[1].sum(axis=2)
        for features, counts in zip(family.features, agreements.T, strict=True):
            even[:, column == column[features[0]]] = counts[:, None]
    return np.array([z.T @ z / len(z) for z in (odd, _standard(even))])


def _standard(x: np.ndarray) -> np.ndarray:
    shift, scale = column_scaling(x)
    return (x - shift) / scale
