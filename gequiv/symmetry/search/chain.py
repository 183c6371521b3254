"""Generators of a table's group, found along a chain of stabilisers. No group is ever listed.

At each level the earlier features stay in place, and a map is sought for each place that the
level's own feature cannot reach yet.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.symmetry.nearest import target_action
from gequiv.symmetry.search.chance import Coincidences
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import (
    Element,
    images_under,
    orbit,
    order,
    random_products,
    sides,
    size,
    stabilisers,
)
from gequiv.symmetry.search.matching import Matcher, Partial
from gequiv.symmetry.search.standing import BROKEN, NEAR, relative_gap, standing
from gequiv.symmetry.trial import Mean, Trial

MAX_WORK = 8_000_000
"""Rows that the surrogate predicts. Work is counted, not timed, so every machine finds the same."""
JUDGING_WORK = 100_000
SURE = 1.0
"""A candidate whose gap is above so many standard errors waits until the others have been taken."""
SAMPLED_ELEMENTS = 6
SMALLEST_ELEMENTS = 3
LONG_ORBIT = 4
"""So many columns do not all act alike by chance."""


class Chain:
    def __init__(self, trial: Trial, layout: Layout, names: Sequence[str]) -> None:
        self._trial, self._layout, self._names = trial, layout, names
        self._matcher, self._chance = Matcher(trial, layout), Coincidences(trial, layout)
        self.base: list[int] = self._matcher.order.tolist()
        self.generators: list[Element] = []
        self.tried: dict[Element, float] = {}
        """Every candidate, with its `relative_gap`."""
        self.is_complete = True

    def search(self) -> None:
        probe, levels = self._matcher.probe, int((~self._layout.idle).sum())
        chain: list[list[Element]] = []
        for level, feature in enumerate(self.base[:levels]):
            allowance = probe.work + max(MAX_WORK - probe.work, 0) / min(levels - level, 5)
            for start in self._matcher.starts(level):
                known = chain[level] if level < len(chain) else []
                if (start.places[-1], start.signs[-1]) in orbit(known, feature):
                    continue
                if probe.work > min(allowance, 1.5 * MAX_WORK):
                    self.is_complete = False
                    break
                if any(self._admit(candidate, SURE) for candidate in self._candidates(start)):
                    chain = stabilisers(self.generators, self.base)
        for candidate in sorted(self.tried, key=self.tried.__getitem__):
            if probe.work < 2 * MAX_WORK:
                self._admit(candidate, BROKEN)

    def _candidates(self, start: Partial) -> Iterator[Element]:
        if not (completions := self._matcher.completions(start)):
            return
        best = completions[0]
        if len(best.moves) > 2 and self.tried[self._element(best)] < 3 * NEAR:
            completions[0] = self._matcher.mended(best, len(start.sources) - 1)
        yield from map(self._element, completions[:3])

    def _element(self, whole: Partial) -> Element:
        """With the action on the targets that suits it best."""
        trial, by_place = self._trial, np.argsort(whole.places)
        perm, sign = whole.sources[by_place], whole.signs[by_place]
        targets = target_action(trial, trial.predict(trial.x[:, perm] * sign), trial.y)
        inputs = Generators.from_permutations([perm], [sign])
        element = Generators.direct_sum([inputs, Generators([targets])])
        if element not in self.tried:
            self.tried[element] = relative_gap(images_under(trial, element))
        self._matcher.probe.work += len(trial.x)
        return element

    def _admit(self, candidate: Element, errors: float) -> bool:
        """Take it, if the whole group that it makes with the others has no gap of so many errors."""
        trial, elements = self._trial, [*self.generators, candidate]
        if self.tried[candidate] > NEAR or order(elements) == order(self.generators):
            return False
        images = images_under(trial, candidate)
        inputs = sides(Generators.joined(elements), trial.x.shape[1])[0]
        if order(elements) != order([inputs]) or self._has_doubtful_part(elements):
            return False
        if self._gap(elements).bound(-errors) > 0:
            self._matcher.probe.work += JUDGING_WORK
            if errors < BROKEN or images.look_real:
                return False
        self._matcher.probe.work += JUDGING_WORK
        if standing(images, self._names).kind != "exact":
            return False
        self.generators.append(candidate)
        return True

    def _gap(self, elements: list[Element]) -> Mean:
        """Over some products that have the last element once. Their mean has less noise than it."""
        *known, new = elements
        products = {new, *random_products(known, new, SAMPLED_ELEMENTS)}
        gaps = [images_under(self._trial, product).gaps for product in products]
        return self._trial.mean(np.mean(gaps, axis=0))

    def _has_doubtful_part(self, elements: list[Element]) -> bool:
        """Judged by its smallest elements. A map that is slightly wrong brings some that are tiny."""
        trial, before = self._trial, order(self.generators)
        members = {member for level in stabilisers(elements, self.base) for member in level}
        smallest = sorted(members, key=lambda member: (size(member), member.digest))
        new = (m for m in smallest if order([*self.generators, m]) > before)
        for member, _ in zip(new, range(SMALLEST_ELEMENTS), strict=False):
            images = images_under(trial, member)
            self._matcher.probe.work += len(trial.x)
            if relative_gap(images) > NEAR:
                return True
            is_long = all(len({p for p, _ in orbit(elements, f)}) >= LONG_ORBIT for f in images.moved)
            if not is_long and self._chance.could_explain(images):
                return True
        return False
