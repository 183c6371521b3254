"""Complete the start of a signed permutation, one feature at a time, along a few best choices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gequiv.symmetry.search.changes import Change, Probe, least
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.ties import Ties
from gequiv.symmetry.trial import Trial

ROWS = 96
BEAM = 8
MARGIN = 1.0
"""In tolerances: how much worse than the best a partial map may be."""
PROMISING = 6
"""A map that has moved so many features is completed even past a misfit, and then mended."""


@dataclass(frozen=True, eq=False)
class Partial:
    """Where some features go. The others rest at their means."""

    sources: np.ndarray
    places: np.ndarray
    signs: np.ndarray
    outputs: np.ndarray
    misfit: np.ndarray
    """Summed over the features, as `Change.misfit` gives it."""
    penalty: float = 0.0

    @property
    def cost(self) -> float:
        return float(least(self.misfit)) + self.penalty

    def as_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The `perm` and the `sign`, once every feature has its place."""
        by_place = np.argsort(self.places)
        return self.sources[by_place], self.signs[by_place]

    @property
    def moves(self) -> frozenset[tuple[int, int, int]]:
        """Each source that does not stay, with its place and sign."""
        entries = zip(self.sources.tolist(), self.places.tolist(), self.signs.tolist(), strict=True)
        return frozenset(entry for entry in entries if entry[1:] != (entry[0], 1))


class Step(NamedTuple):
    """The next feature to place, and what it does in the rows `x`."""

    x: np.ndarray
    feature: int
    own: Change


class Matcher:
    def __init__(self, trial: Trial, layout: Layout, ties: Ties) -> None:
        self.probe, self._layout, self._ties = Probe(trial), layout, ties
        self._x, self._random = self.probe.rows(ROWS), np.random.RandomState(0)
        self.order = self._ordered()
        """The features, each the one that adds most to those before it. Idle ones come last."""
        self._steps = self._path(self._x, self.order, 0)
        self._plausible = np.stack([self._alike(f) for f in range(len(self.order))], axis=1)

    def starts(self, level: int) -> list[Partial]:
        """The maps that keep the features before `level` and move that one, the best first."""
        kept = self.order[:level]
        extended = self._extended(
            self._begun(self._x, kept, kept, np.ones(level, int)), self._steps[level]
        )
        return sorted((partial for partial in extended if partial.moves), key=lambda p: p.cost)

    def completions(self, start: Partial) -> list[Partial]:
        """The best few that differ in a column that matters, the best first."""
        beam = [start]
        for step in self._steps[len(start.sources) :]:
            extended = [new for partial in beam for new in self._extended(partial, step)]
            if not extended and len(beam[0].moves) >= PROMISING:
                extended = [new for p in beam for new in self._extended(p, step, strict=False)]
            if not (beam := _best(extended)):
                break
        distinct: dict[frozenset, Partial] = {}
        for partial in beam:
            live = frozenset(move for move in partial.moves if not self._layout.idle[move[0]])
            distinct.setdefault(live, partial)
        return list(distinct.values())

    def _ordered(self) -> np.ndarray:
        order: list[int] = []
        for is_idle in (False, True):
            free = np.flatnonzero(self._layout.idle == is_idle).tolist()
            while free:
                before = self.probe.unmoved(self._x, [order])
                change = Change(self.probe.unmoved(self._x, [[*order, f] for f in free]) - before)
                order.append(free.pop(int(change.size.argmax())))
        return np.array(order)

    def _path(self, x: np.ndarray, order: np.ndarray, first: int) -> list[Step]:
        outputs = [self.probe.unmoved(x, [order[:n]])[0] for n in range(first, len(order) + 1)]
        steps = zip(order[first:].tolist(), np.diff(outputs, axis=0), strict=True)
        return [Step(x, feature, Change(step)) for feature, step in steps]

    def _alike(self, feature: int) -> np.ndarray:
        """(2, places): a feature can only go where it does the same on its own."""
        if self._layout.idle[feature]:
            return self._layout.allowed[:, feature]
        none, (step,) = np.zeros(0, int), self._path(self._x, np.array([feature]), 0)
        alike = np.zeros((2, len(self.order)), bool)
        root = self._begun(self._x, none, none, none)
        for partial in self._extended(root, step, allowed=self._layout.allowed, slack=2):
            alike[int(partial.signs[0] < 0), partial.places[0]] = True
        return alike

    def _begun(
        self, x: np.ndarray, sources: np.ndarray, places: np.ndarray, signs: np.ndarray
    ) -> Partial:
        """Its misfit says how the targets move."""
        outputs = self.probe.outputs(x, sources[None], places[None], signs[None])[0]
        rest, own = self.probe.unmoved(x, [[]])[0], self.probe.unmoved(x, [sources])[0]
        misfit = Change(outputs - rest).misfit(Change(own - rest))
        return Partial(sources, places, signs, outputs, misfit)

    def _extended(
        self, partial: Partial, step: Step, strict: bool = True, allowed=None, slack=1
    ) -> list[Partial]:
        """With each place for the next feature. If `strict`, the surrogate may rule some out."""
        if allowed is None:
            allowed = self._plausible if strict else self._layout.allowed
        flips, targets = np.nonzero(
            allowed[:, step.feature]
            & self._layout.vacant(partial.sources, partial.places, step.feature)
        )
        if not len(targets):
            return []
        sources = np.append(partial.sources, step.feature)
        places = np.c_[np.tile(partial.places, (len(targets), 1)), targets]
        signs = np.c_[np.tile(partial.signs, (len(targets), 1)), 1 - 2 * flips]
        outputs = self.probe.outputs(step.x, sources, places, signs)
        change = Change(outputs - partial.outputs)
        misfits = partial.misfit[:, None] + change.misfit(step.own) * (
            not self._layout.idle[step.feature]
        )
        limits = least(partial.misfit) + slack * (1 + change.tolerance / step.own.tolerance)
        kept = np.flatnonzero((least(misfits) <= limits) | (not strict))
        penalties = partial.penalty + self._ties.costs(sources, places[kept], signs[kept])
        return [
            Partial(sources, places[i], signs[i], outputs[i], misfits[:, i], penalty)
            for i, penalty in zip(kept, penalties, strict=True)
        ]


def _best(partials: Sequence[Partial]) -> list[Partial]:
    beam = sorted(partials, key=lambda partial: partial.cost)[:BEAM]
    return [partial for partial in beam if partial.cost <= beam[0].cost + MARGIN]
