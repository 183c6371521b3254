"""Candidates for a table's generators, sought along a chain of stabilisers.

At each level the earlier features stay in place, and a map is sought for each place that the
level's own feature cannot reach yet. So the permutations are never listed.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.symmetry.nearest import target_action
from gequiv.symmetry.search.chance import plain_moves, telling_gap
from gequiv.symmetry.search.changes import Probe
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.search.elements import Element, images_under, orbit
from gequiv.symmetry.search.growth import GrowingGroup
from gequiv.symmetry.search.matching import Matcher, Partial
from gequiv.symmetry.search.mending import reassigned, with_more_partners
from gequiv.symmetry.search.standing import NEAR, relative_gap
from gequiv.symmetry.search.ties import Ties
from gequiv.symmetry.trial import Trial

LEAST_WORK, MOST_WORK, WORK_PER_ROW = 8_000_000, 24_000_000, 1400
"""Rows that the surrogate predicts. Work is counted, so a busy machine finds the same."""
LEVELS_AHEAD = 4
"""A level may take one part in so many of the work that is left."""
OFFERS = 3
PLAIN_CANDIDATES = 8
DENSE, NEARLY = 0.2, 0.88
"""If that share of some map's images are rows too, a symmetry has nearly the best share."""


class _Score(NamedTuple):
    gap: float
    """As `relative_gap` gives it."""
    partnered: float


class ChainSearch:
    def __init__(self, trial: Trial, layout: InputLayout, names: Sequence[str]) -> None:
        self.trial, self.layout = trial, layout
        self._ties, self._probe = Ties(trial, self.layout), Probe(trial, self.layout)
        self._matcher = Matcher(self._probe, self.layout, self._ties)
        self._plain = plain_moves(trial, self.layout)
        self._budget = np.clip(WORK_PER_ROW * len(trial.x), LEAST_WORK, MOST_WORK)
        self._leading: list[Element] = []
        self.base: list[int] = self._matcher.order.tolist()
        telling = telling_gap(trial, layout, list(filter(self._ties.are_even, self._plain)))
        self.group = GrowingGroup(trial, layout, self._ties, self.base, names, telling)
        self.tried: dict[Element, _Score] = {}
        self.is_complete = True

    def run(self) -> Self:
        """A map that changes how the inputs are related is taken only if there is no other."""
        for move in filter(
            self.layout.renames, self._plain
        ):  # their effect may be too slight to trace
            self._take([self._scored(move)])
        levels = (~self.layout.idle).sum()
        for level in range(levels):
            share = max(self._budget - self._work, 0) / min(levels - level, LEVELS_AHEAD)
            self._search_level(level, self._work + share)
        self._leading += map(self._scored, self._plain[:PLAIN_CANDIDATES])
        is_bare, last = not self.group.generators, self._work + self._budget / 8
        for candidate in self.near:
            if self._work < last and (is_bare or self._ties.are_kept(candidate)):
                self.group.offer(candidate)
        return self

    @property
    def near(self) -> list[Element]:
        """The best candidate from each start, if it nearly holds. The nearest comes first."""
        near = [g for g in dict.fromkeys(self._leading) if self.tried[g].gap <= NEAR]
        if (most := self._most_partnered) < DENSE:
            return sorted(near, key=lambda g: self.tried[g].gap)
        near.sort(key=lambda g: -self.tried[g].partnered)
        return [g for g in near if self.tried[g].partnered >= NEARLY * most]

    @property
    def _most_partnered(self) -> float:
        return max((score.partnered for score in self.tried.values()), default=0.0)

    @property
    def _work(self) -> int:
        return self._probe.work + self.group.work + len(self.tried) * len(self.trial.x)

    def _search_level(self, level: int, allowance: float) -> None:
        for start in self._matcher.starts(level):
            known = self.group.chain[level] if level < len(self.group.chain) else []
            if (start.places[-1], start.signs[-1]) in orbit(known, self.base[level]):
                continue
            if self._work >= allowance:
                self.is_complete = False
                return
            self._take(self._candidates(start))

    def _take(self, candidates: list[Element]) -> None:
        """Offer some alternatives to the group, until it changes."""
        if self._most_partnered >= DENSE:  # all wait, until the best share is known
            self._leading += candidates
            return
        self._leading += candidates[:1]
        for candidate in filter(self._ties.are_kept, candidates):
            if self.tried[candidate].gap <= NEAR and self.group.offer(candidate):
                return

    def _candidates(self, start: Partial) -> list[Element]:
        """The best completions, after a mended one if that holds."""
        completions = self._matcher.completions(start)[:OFFERS]
        elements = [self._with_targets(*whole.as_map()) for whole in completions]
        if not elements or self.tried[elements[0]].gap > 3 * NEAR:
            return elements
        mended = completions[0].as_map()
        if self.tried[elements[0]].partnered >= DENSE:
            mended = with_more_partners(self.trial.x, self.layout, *mended)
        elif self.layout.renames(elements[0]):
            mended = self.layout.unrenamed(mended[0]), mended[1]
        elif len(completions[0].moves) > 2:
            mended = reassigned(self._probe, self.layout, elements[0])
        better = self._with_targets(*mended)
        return list(
            dict.fromkeys([better, *elements] if self.tried[better].gap <= NEAR else elements)
        )

    def _with_targets(self, perm: np.ndarray, sign: np.ndarray) -> Element:
        """A map of the inputs, with the action on the targets that suits it best."""
        trial = self.trial
        targets = target_action(trial, trial.predict(trial.x[:, perm] * sign), trial.y)
        inputs = Generators.from_permutations([perm], [sign])
        return self._scored(Generators.direct_sum([inputs, Generators([targets])]))

    def _scored(self, element: Element) -> Element:
        if element not in self.tried:
            images = images_under(self.trial, element)
            self.tried[element] = _Score(relative_gap(images), images.partnered)
        return element
