"""Complete the start of a signed permutation, one feature at a time.

Let the features that are not yet placed rest at their means. Under a symmetry, the surrogate then
changes alike when a feature comes alive in a row and when its image comes alive in that row's
image. That tests each new place against all the earlier ones, whatever the order of their
interaction, so a few partial maps are enough to follow.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gequiv.symmetry.nearest import pairing_costs
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.trial import Trial

ROWS = 96
BEAM = 4
NOISE = 4.0
"""Two changes match to within so many times the variance among the surrogate's networks."""
ROUGHNESS = 0.05
"""And to within this share of their own mean square, so that a rough symmetry is found too."""
RELUCTANCE = 1e-4
"""The cost of any move, so that what need not move stays."""
LINK_WEIGHT = 0.1
SIGNS = np.array([1, -1])


class Change(NamedTuple):
    """What each of some features does to the outputs as it comes alive."""

    outputs: np.ndarray
    """(features, networks, rows, outputs), with it alive."""
    step: np.ndarray
    """(features, rows, outputs)"""
    tolerance: np.ndarray
    """(features,)"""


@dataclass(frozen=True, eq=False)
class Partial:
    """Where the first features of the order go."""

    places: tuple[int, ...]
    signs: tuple[int, ...]
    x: np.ndarray
    outputs: np.ndarray
    misfit: np.ndarray
    """(2, outputs, outputs): summed over the steps, for each way in which the targets may move."""
    penalty: float = 0.0

    @property
    def cost(self) -> float:
        return float(_least(self.misfit)) + self.penalty


class Matcher:
    def __init__(self, trial: Trial, layout: Layout) -> None:
        self._trial, self._layout = trial, layout
        self.work = 0
        """How many rows the surrogate has predicted."""
        self._x = trial.x[_telling_rows(trial)]
        rest = np.tile(trial.x.mean(axis=0), (len(self._x), 1))
        outputs = len(trial.deviation)
        root = Partial((), (), rest, self._outputs(rest[None])[0], np.zeros((2, outputs, outputs)))
        self.order: list[int] = []
        """The features, each the one that adds most to those before it. Idle ones come last."""
        self._changes: list[Change] = []
        self._fixed = [root]
        self._allowed = layout.allowed.copy()
        for feature in np.flatnonzero(~layout.idle).tolist():
            self._keep_plausible(root, feature)
        while len(self.order) < len(layout.column):
            self._fix_next()

    def starts(self, level: int) -> list[Partial]:
        """The maps that keep the features before `level` and move that one, the best first."""
        stays = (*self.order[: level + 1],), (1,) * (level + 1)
        extended = self._extended(self._fixed[level])
        return sorted((p for p in extended if (p.places, p.signs) != stays), key=lambda p: p.cost)

    def completions(self, start: Partial) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each is the `perm` and the `sign` of a map of all the inputs. The best comes first."""
        beam = [start]
        for level in range(len(start.places), len(self.order)):
            beam = sorted((q for p in beam for q in self._extended(p)), key=lambda p: p.cost)[:BEAM]
            margin = self._changes[level].tolerance[0] + 2 * RELUCTANCE
            beam = [partial for partial in beam if partial.cost <= 1.5 * beam[0].cost + margin]
        for partial in beam:
            by_place = np.argsort(partial.places)
            yield np.array(self.order)[by_place], np.array(partial.signs)[by_place]

    def _keep_plausible(self, root: Partial, feature: int) -> None:
        """A feature can only go where it does the same on its own."""
        flips, places = np.nonzero(self._allowed[:, feature])
        own = self._change(root, [feature], [feature], [1])
        other = self._change(root, [feature] * len(places), places, SIGNS[flips])
        misfits = _least(pairing_costs(other.step, own.step[0]))
        self._allowed[flips, feature, places] = misfits <= 2 * (own.tolerance + other.tolerance)

    def _fix_next(self) -> None:
        fixed, idle = self._fixed[-1], self._layout.idle
        free = np.setdiff1d(np.arange(len(idle)), self.order)
        free = free if idle[free].all() else free[~idle[free]]
        change = self._change(fixed, free, free, np.ones(len(free)))
        best = int(np.square(change.step).sum(axis=(1, 2)).argmax())
        self.order.append(feature := int(free[best]))
        self._changes.append(Change._make(part[best, None] for part in change))
        misfit = pairing_costs(change.step[best], change.step[best])
        self._fixed.append(self._placed(fixed, feature, 1, change.outputs[best], misfit, 0))

    def _extended(self, partial: Partial) -> list[Partial]:
        """With each place for the next feature that the surrogate does not rule out."""
        level = len(partial.places)
        feature, own = self.order[level], self._changes[level]
        flips, places = np.nonzero(self._allowed[:, feature] & self._free_places(partial))
        if not len(places):
            return []
        signs = SIGNS[flips]
        change = self._change(partial, [feature] * len(places), places, signs)
        misfits = pairing_costs(change.step, own.step[0]) * (not self._layout.idle[feature])
        gains = _least(partial.misfit[:, None] + misfits) - _least(partial.misfit)
        penalties = self._penalties(partial, places, signs)
        return [
            self._placed(partial, places[i], signs[i], change.outputs[i], misfits[:, i], penalties[i])
            for i in np.flatnonzero(gains <= own.tolerance + change.tolerance)
        ]

    def _free_places(self, partial: Partial) -> np.ndarray:
        """The categories of a column go to one column."""
        column, level = self._layout.column, len(partial.places)
        taken = column[list(partial.places)]
        homes = taken[column[self.order[:level]] == column[self.order[level]]]
        free = column == homes[0] if len(homes) else ~np.isin(column, taken)
        free[list(partial.places)] = False
        return free

    def _penalties(self, partial: Partial, places: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """For moving, for renaming a category unlike the other columns, and for broken links."""
        layout, level = self._layout, len(partial.places)
        feature, earlier, taken = self.order[level], self.order[:level], list(partial.places)
        label = layout.label[feature]
        renamed = layout.label[taken][layout.label[earlier] == label]
        moves = (layout.column[places] != layout.column[feature]) | (signs < 0)
        renames = layout.label[places] != (renamed[0] if len(renamed) else label)
        links = layout.links[:, places][:, :, taken]
        links[0] *= np.outer(signs, partial.signs)
        broken = np.square(links - layout.links[:, feature, None, earlier][:, None].reshape(2, 1, -1)) - 20 / len(self._trial.x)
        return RELUCTANCE * (1.0 * moves + renames) + LINK_WEIGHT * broken.clip(0).sum(axis=(0, 2))

    def _placed(
        self,
        partial: Partial,
        place: int,
        sign: int,
        outputs: np.ndarray,
        misfit: np.ndarray,
        penalty: float,
    ) -> Partial:
        x = partial.x.copy()
        x[:, place] = sign * self._x[:, self.order[len(partial.places)]]
        return Partial(
            places=(*partial.places, int(place)),
            signs=(*partial.signs, int(sign)),
            x=x,
            outputs=outputs,
            misfit=partial.misfit + misfit,
            penalty=partial.penalty + penalty,
        )

    def _change(self, partial: Partial, sources, places, signs) -> Change:
        x = np.tile(partial.x, (len(places), 1, 1))
        x[np.arange(len(places)), :, places] = (self._x[:, sources] * signs).T
        outputs = self._outputs(x)
        steps = outputs - partial.outputs
        step = steps.mean(axis=1)
        noise, size = steps.var(axis=1).mean(axis=(1, 2)), np.square(step).mean(axis=(1, 2))
        return Change(outputs, step, NOISE * noise + ROUGHNESS * size + RELUCTANCE)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        """(tables, networks, rows, outputs), from (tables, rows, inputs)."""
        self.work += len(x) * x.shape[1]
        values = self._trial.surrogate.each(np.vstack(x)) / self._trial.deviation
        return values.reshape(len(values), *x.shape[:2], -1).swapaxes(0, 1)


def _least(misfit: np.ndarray) -> np.ndarray:
    """Each output is compared with the one that suits it best."""
    return misfit.min(axis=(0, -1)).mean(axis=-1)


def _telling_rows(trial: Trial) -> np.ndarray:
    """A sample that favours rare classes, on which a column's whole effect may rest."""
    shift, scale = trial.surrogate.shift, trial.surrogate.scale
    weights = 1 + np.square((trial.predictions - shift) / scale).mean(axis=1)
    count = min(ROWS, len(weights))
    return np.random.RandomState(0).choice(len(weights), count, False, weights / weights.sum())
