"""Generators of a table's group, found along a chain of stabilisers. No group is ever listed.

At each level, from the last feature to the first, the earlier features stay in place. One map is
sought for each place that the level's feature cannot reach yet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.symmetry.nearest import target_action
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import Element, images_under, orbit, order, product, sides
from gequiv.symmetry.search.matching import Matcher, Partial
from gequiv.symmetry.search.standing import BROKEN, NEAR, relative_gap, standing
from gequiv.symmetry.trial import Trial

MAX_WORK = 12_000_000
"""Rows that the surrogate predicts. Work is counted, not timed, so every machine finds the same."""
JUDGING_WORK = 100_000
SAMPLED_ELEMENTS = 4


@dataclass(eq=False)
class Chain:
    trial: Trial
    layout: Layout
    names: Sequence[str]
    generators: list[Element] = field(default_factory=list)
    others: dict[Element, float] = field(default_factory=dict)
    """Every candidate that was tried and not taken, with its `relative_gap`."""
    is_complete: bool = True

    def search(self) -> None:
        matcher = Matcher(self.trial, self.layout)
        for level in reversed(range((~self.layout.idle).sum())):
            feature, below = matcher.order[level], order(self.generators)
            allowance = matcher.work + (MAX_WORK - matcher.work) / min(level + 1, 8)
            for start in matcher.starts(level):
                if (start.places[-1], start.signs[-1]) in orbit(self.generators, feature):
                    continue
                if matcher.work > allowance:
                    self.is_complete = False
                    break
                self._complete(matcher, start, feature, below)

    def _complete(self, matcher: Matcher, start: Partial, feature: int, below: int) -> None:
        for perm, sign in matcher.completions(start):
            candidate = self._with_targets(perm, sign)
            images = images_under(self.trial, candidate)
            matcher.work += len(images.x)
            self.others[candidate] = relative_gap(images)
            if self.others[candidate] > NEAR or not self._fits(candidate, feature, below):
                continue
            if not self._holds_throughout(candidate) and images.look_real:
                continue
            matcher.work += JUDGING_WORK
            if standing(images, self.names).kind == "exact":
                self.generators.append(candidate)
                del self.others[candidate]
                return

    def _with_targets(self, perm: np.ndarray, sign: np.ndarray) -> Element:
        trial = self.trial
        targets = target_action(trial, trial.predict(trial.x[:, perm] * sign), trial.y)
        inputs = Generators.from_permutations([perm], [sign])
        return Generators.direct_sum([inputs, Generators([targets])])

    def _fits(self, candidate: Element, feature: int, below: int) -> bool:
        """Whether it brings no element that the levels below did not find, or that moves no input.

        A map that is slightly wrong would bring very many.
        """
        elements = [*self.generators, candidate]
        on_inputs = sides(Generators.joined(elements), len(self.layout.column))[0]
        return order(elements) == below * len(orbit(elements, feature)) == order([on_inputs])

    def _holds_throughout(self, candidate: Element) -> bool:
        """Its products with known elements have its gap too, and their mean has less noise."""
        random, known = np.random.RandomState(0), self.generators
        words = random.randint(len(known) or 1, size=(SAMPLED_ELEMENTS, 2, 8)) if known else []
        products = [
            product([*(known[i] for i in before), candidate, *(known[i] for i in after)])
            for before, after in words
        ]
        gaps = np.mean([images_under(self.trial, g).gaps for g in [candidate, *products]], axis=0)
        return self.trial.mean(gaps).bound(-BROKEN) <= 0
