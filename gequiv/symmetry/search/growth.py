"""A group that grows by candidates, and sheds what a larger view shows to be only rough."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.symmetry.search import subgroups
from gequiv.symmetry.search.chance import could_be_chance
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.search.elements import (
    Element,
    images_under,
    orbit,
    order,
    random_products,
    sides,
)
from gequiv.symmetry.search.generating import simplest_first, stabilisers
from gequiv.symmetry.search.standing import BROKEN, NEAR, relative_gap, standing
from gequiv.symmetry.search.ties import Ties
from gequiv.symmetry.trial import Trial

JUDGING_WORK = 100_000
SAMPLED_ELEMENTS = 6
SMALLEST_ELEMENTS = 3
LONG_ORBIT = 3
"""So many columns do not all act alike by chance."""


class GrowingGroup:
    def __init__(
        self,
        trial: Trial,
        layout: InputLayout,
        ties: Ties,
        base: Sequence[int],
        names: Sequence[str],
        telling: float,
    ) -> None:
        """`telling` is the `telling_gap` of the rows."""
        self._trial, self._ties, self._base, self._names = trial, ties, base, names
        self._layout, self._telling = layout, telling
        self._gaps = lru_cache(subgroups.MAX_ORDER)(self._measured_gaps)
        self._is_exact = cache(self._judged_exact)
        self.generators: list[Element] = []
        self.chain: list[list[Element]] = []
        """Its `stabilisers`."""
        self.rough: dict[Element, float] = {}
        """What it has shed, with the gaps."""
        self.work = 0

    def offer(self, candidate: Element) -> bool:
        """Whether the group changes, once the candidate is added and what is rough is taken out."""
        elements, before = [*self.generators, candidate], order(self.generators)
        inputs = sides(Generators.joined(elements), self._trial.x.shape[1])[0]
        if not before < order(elements) == order([inputs]):
            return False
        if (exact := self._exact_part(elements)) is None:
            return False
        if order(exact) == before == order([*exact, *self.generators]):
            return False
        if exact and (self._has_doubtful_part(exact) or not all(map(self._is_exact, exact))):
            return False
        self.generators, self.chain = exact, stabilisers(exact, self._base)
        return True

    def _exact_part(self, elements: list[Element]) -> list[Element] | None:
        """None if the last element is far off, or is rough in a group too large to split."""
        trial, (*known, new) = self._trial, elements
        products = [new, *random_products(known, new, SAMPLED_ELEMENTS)]
        gap = trial.mean(np.mean([self._gaps(product) for product in products], axis=0))
        if gap.value > NEAR * trial.signal.value:
            return None
        if not all(map(self._ties.are_even, elements)):
            return elements  # the surrogate may do worse on images only because they are rare
        if order(elements) > subgroups.MAX_ORDER:
            return None if gap.bound(-BROKEN) > 0 else elements
        while elements and (split := subgroups.split(trial, elements, self._gaps)):
            self.rough.setdefault(split.rough, split.gap)
            elements = split.exact
        return elements

    def _has_doubtful_part(self, elements: list[Element]) -> bool:
        """Judged by its smallest elements, since a slightly wrong map brings tiny ones."""
        before = order(self.generators)
        members = simplest_first(elements, self._base)
        new = (m for m in members if order([*self.generators, m]) > before)
        for member, _ in zip(new, range(SMALLEST_ELEMENTS), strict=False):
            images = images_under(self._trial, member)
            if relative_gap(images) > NEAR:
                return True
            reach = min(
                len({self._layout.column[place] for place, _ in orbit(elements, f)})
                for f in images.moved
            )
            if reach < LONG_ORBIT and could_be_chance(images, self._layout, self._telling):
                return True
        return False

    def _measured_gaps(self, element: Element) -> np.ndarray:
        self.work += len(self._trial.x) // 2
        return images_under(self._trial, element).gaps.astype(np.float32)

    def _judged_exact(self, element: Element) -> bool:
        self.work += JUDGING_WORK
        return standing(images_under(self._trial, element), self._names).kind == "exact"
