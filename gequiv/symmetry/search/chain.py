"""Candidates for a table's generators, sought along a chain of stabilisers.

At each level the earlier features stay in place, and a map is sought for each place that the
level's own feature cannot reach yet. So the permutations are never listed.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gequiv.datasets.columns.coding import Column
from gequiv.groups.generators import Generators
from gequiv.symmetry.nearest import target_action
from gequiv.symmetry.search.chance import plain_moves, telling_gap
from gequiv.symmetry.search.changes import Probe
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import Element, images_under, orbit
from gequiv.symmetry.search.growth import GrowingGroup
from gequiv.symmetry.search.matching import Matcher, Partial
from gequiv.symmetry.search.mending import mended
from gequiv.symmetry.search.standing import NEAR, relative_gap
from gequiv.symmetry.search.ties import Ties
from gequiv.symmetry.trial import Trial

MAX_WORK = 9_000_000
"""Rows that the surrogate predicts. Work is counted, not timed, so every machine finds the same."""
LEVELS_AHEAD = 4
"""A level may take one part in so many of the work that is left."""
OFFERED_AGAIN = 8


class Search:
    def __init__(self, trial: Trial, columns: Sequence[Column], names: Sequence[str]) -> None:
        layout = Layout.of(trial, columns)
        self.trial, self.layout, self._ties = trial, layout, Ties(trial, layout)
        self._probe = Probe(trial, layout)
        self._matcher = Matcher(self._probe, layout, self._ties)
        self.base: list[int] = self._matcher.order.tolist()
        self._plain = plain_moves(trial, layout)
        self.group = GrowingGroup(
            trial,
            self._ties,
            self.base,
            names,
            telling_gap(trial, list(filter(self._ties.are_even, self._plain))),
        )
        self.tried: dict[Element, float] = {}
        """Every candidate, with its `relative_gap`."""
        self._leading: list[Element] = []
        self.is_complete = True

    def run(self) -> None:
        """A map that changes how the inputs are related is taken only if there is no other."""
        levels = (~self.layout.idle).sum()
        for level, feature in enumerate(self.base[:levels]):
            share = max(MAX_WORK - self._work, 0) / min(levels - level, LEVELS_AHEAD)
            allowance = self._work + share
            for start in self._matcher.starts(level):
                known = self.group.chain[level] if level < len(self.group.chain) else []
                if (start.places[-1], start.signs[-1]) in orbit(known, feature):
                    continue
                if self._work > min(allowance, MAX_WORK):
                    self.is_complete = False
                    break
                for candidate in self._candidates(start):
                    if self._ties.are_kept(candidate) and self.group.offer(candidate):
                        break
        for move in self._plain[:OFFERED_AGAIN]:  # for those that uneven rows have hidden
            self.tried[move] = relative_gap(images_under(self.trial, move))
            self._leading.append(move)
        is_bare = not self.group.generators
        for candidate in self.near[:OFFERED_AGAIN]:
            if is_bare or self._ties.are_kept(candidate):
                self.group.offer(candidate)

    @property
    def near(self) -> list[Element]:
        """The best candidate from each start, if it nearly holds. The nearest comes first."""
        return sorted(
            (g for g in dict.fromkeys(self._leading) if self.tried[g] <= NEAR),
            key=self.tried.__getitem__,
        )

    @property
    def _work(self) -> int:
        return self._probe.work + self.group.work + len(self.tried) * len(self.trial.x)

    def _candidates(self, start: Partial) -> Iterator[Element]:
        if not (completions := self._matcher.completions(start)):
            return
        elements = [self._element(*whole.as_map()) for whole in completions[:3]]
        if len(completions[0].moves) > 2 and self.tried[elements[0]] < 3 * NEAR:
            better = self._element(*mended(self._probe, self.layout, elements[0]))
            if self.tried[better] <= NEAR:
                elements.insert(0, better)
        self._leading.append(elements[0])
        yield from (element for element in dict.fromkeys(elements) if self.tried[element] <= NEAR)

    def _element(self, perm: np.ndarray, sign: np.ndarray) -> Element:
        """With the action on the targets that suits it best."""
        trial = self.trial
        targets = target_action(trial, trial.predict(trial.x[:, perm] * sign), trial.y)
        inputs = Generators.from_permutations([perm], [sign])
        element = Generators.direct_sum([inputs, Generators([targets])])
        if element not in self.tried:
            self.tried[element] = relative_gap(images_under(trial, element))
        return element
