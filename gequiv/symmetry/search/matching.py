"""Complete the start of a signed permutation, one feature at a time, along a few best choices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gequiv.symmetry.search.changes import Change, Probe, distances, least
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.search.ties import Ties

ROWS = 96
BEAM = 8
MARGIN = 1.0
"""In tolerances: how much worse than the best a partial map may be."""
PROMISING = 6
"""A map that has moved so many features is completed even past a misfit, since it can be mended."""
SIZE_WEIGHT = 0.003
"""Among features that are equally easy to mistake for another, the larger comes first."""


@dataclass(frozen=True, eq=False)
class Partial:
    """Where some features go. The others are at rest."""

    sources: np.ndarray
    places: np.ndarray
    signs: np.ndarray
    outputs: np.ndarray
    misfit: np.ndarray
    """As `Change.misfit` gives it, in tolerances, and summed over the features."""
    penalty: float = 0.0

    @property
    def cost(self) -> float:
        return float(least(self.misfit)) + self.penalty

    @property
    def moves(self) -> frozenset[tuple[int, int, int]]:
        """Each source that does not stay, with its place and sign."""
        entries = zip(self.sources.tolist(), self.places.tolist(), self.signs.tolist(), strict=True)
        return frozenset(entry for entry in entries if entry[1:] != (entry[0], 1))

    def as_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The `perm` and the `sign`, once every feature has its place."""
        by_place = np.argsort(self.places)
        return self.sources[by_place], self.signs[by_place]


class _Arrival(NamedTuple):
    """The next feature to place, and what it does where it is."""

    feature: int
    own: Change


class Matcher:
    def __init__(self, probe: Probe, layout: InputLayout, ties: Ties) -> None:
        self._probe, self._layout, self._ties = probe, layout, ties
        self._x = probe.rows(ROWS)
        self.order = self._ordered()
        self._arrivals = self._arriving(self.order)
        self._plausible = np.stack([self._alike(f) for f in range(len(self.order))], axis=1)

    def starts(self, level: int) -> list[Partial]:
        """The maps that keep the features before `level` and move that one, the best first."""
        extended = self._extended(self._keeping(level), self._arrivals[level], self._plausible, 1)
        return sorted((partial for partial in extended if partial.moves), key=lambda p: p.cost)

    def completions(self, start: Partial) -> list[Partial]:
        """The best few that differ in a column that matters, the best first."""
        beam = [start]
        for arrival in self._arrivals[len(start.sources) :]:
            extended = [q for p in beam for q in self._extended(p, arrival, self._plausible, 1)]
            if not extended and len(beam[0].moves) >= PROMISING:
                extended = self._extended(beam[0], arrival, self._layout.allowed, np.inf)
            if not (beam := _best(extended)):
                break
        distinct: dict[frozenset, Partial] = {}
        for partial in beam:
            live = frozenset(move for move in partial.moves if not self._layout.idle[move[0]])
            distinct.setdefault(live, partial)
        return list(distinct.values())

    def _ordered(self) -> np.ndarray:
        """Each next feature is the one that those before it tell best from the rest.

        So a place is seldom a guess. Idle features come last.
        """
        layout, probe = self._layout, self._probe
        order: list[int] = []
        while len(free := np.setdiff1d(np.flatnonzero(~layout.idle), order)):
            x = np.where(np.isin(range(len(layout.rest)), order), self._x, layout.rest)
            pushed = probe.pushed(x[: ROWS // 2], free)
            rivals = layout.allowed[:, free][:, :, free]
            rivals[0] &= ~np.eye(len(free), dtype=bool)
            alive = probe.unmoved(self._x, [[*order, feature] for feature in free])
            size = Change(alive - probe.unmoved(self._x, [order])).size
            margins = np.where(rivals, distances(pushed, pushed), np.inf).min(axis=(0, 2))
            order.append(int(free[np.argmax(margins.clip(0, size) + SIZE_WEIGHT * size)]))
        return np.array([*order, *np.flatnonzero(layout.idle)])

    def _arriving(self, order: np.ndarray) -> list[_Arrival]:
        outputs = [self._probe.unmoved(self._x, [order[:n]])[0] for n in range(len(order) + 1)]
        steps = zip(order.tolist(), np.diff(outputs, axis=0), strict=True)
        return [_Arrival(feature, Change(step)) for feature, step in steps]

    def _alike(self, feature: int) -> np.ndarray:
        """(2, places): a feature can only go where it does much the same on its own."""
        (arrival,) = self._arriving(np.array([feature]))
        alike = np.zeros((2, len(self.order)), bool)
        for partial in self._extended(self._keeping(0), arrival, self._layout.allowed, 2):
            alike[int(partial.signs[0] < 0), partial.places[0]] = True
        return alike

    def _keeping(self, level: int) -> Partial:
        """Its misfit holds the targets that those features already tell apart."""
        kept = self.order[:level]
        rest, outputs = (self._probe.unmoved(self._x, [alive])[0] for alive in (kept[:0], kept))
        own = Change(outputs - rest)
        return Partial(kept, kept, np.ones(level, int), outputs, own.misfit(own) / own.tolerance)

    def _extended(
        self, partial: Partial, arrival: _Arrival, allowed: np.ndarray, tolerances: float
    ) -> list[Partial]:
        """With each allowed place for the next feature that fits to so many `tolerances`."""
        feature, own = arrival
        vacant = self._layout.vacant(partial.sources, partial.places, feature)
        flips, targets = np.nonzero(allowed[:, feature] & vacant)
        if not len(targets):
            return []
        sources = np.append(partial.sources, feature)
        places = np.c_[np.tile(partial.places, (len(targets), 1)), targets]
        signs = np.c_[np.tile(partial.signs, (len(targets), 1)), 1 - 2 * flips]
        outputs = self._probe.outputs(self._x, sources, places, signs)
        change = Change(outputs - partial.outputs)
        weight = 0 if self._layout.idle[feature] else 1 / own.tolerance
        misfits = partial.misfit[:, None] + weight * change.misfit(own)
        limits = least(partial.misfit) + tolerances * (1 + change.tolerance / own.tolerance)
        kept = np.flatnonzero(least(misfits) <= limits)
        penalties = partial.penalty + self._ties.costs(sources, places[kept], signs[kept])
        return [
            Partial(sources, places[i], signs[i], outputs[i], misfits[:, i], penalty)
            for i, penalty in zip(kept, penalties, strict=True)
        ]


def _best(partials: Sequence[Partial]) -> list[Partial]:
    beam = sorted(partials, key=lambda partial: partial.cost)[:BEAM]
    return [partial for partial in beam if partial.cost <= beam[0].cost + MARGIN]
