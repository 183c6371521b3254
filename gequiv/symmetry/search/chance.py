"""Whether a map that fits could be a coincidence.

Among many columns, some two will act alike to within what the rows can show. Then other pairs just
fail to, and those near misses say how closely a map must fit to stand out.
"""

import itertools
from functools import cached_property

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.symmetry.images import Images
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import images_under
from gequiv.symmetry.search.standing import relative_gap
from gequiv.symmetry.trial import SIGNIFICANT, Trial

CLEARANCE = 6.0
"""How many times smaller than the nearest miss a squared gap must be shown to be."""
FIRST_ROWS = 64
RIVALS = 40


class Coincidences:
    def __init__(self, trial: Trial, layout: Layout) -> None:
        self._trial, self._layout = trial, layout

    def could_explain(self, images: Images) -> bool:
        """Not if its cycles hold only together, since each would need a coincidence of its own."""
        trial = self._trial
        if trial.is_idle(images.moved):
            return True
        gap = trial.mean(images.gaps)
        bound = (max(gap.value, 0) + SIGNIFICANT * gap.error) / trial.effect(images.moved).value
        if CLEARANCE * bound < self._nearest_miss:
            return False
        parts = (images.holding(cycle) for cycle in images.cycles if cycle != images.moved)
        return not any(trial.mean(part.gaps - images.gaps).bound(-4) > 0 for part in parts)

    @cached_property
    def _nearest_miss(self) -> float:
        """The least relative gap of a refuted exchange of two numbers, or change of one's sign."""
        trial, layout = self._trial, self._layout
        x, dim = trial.x[:FIRST_ROWS], len(layout.column) + trial.y.shape[1]
        numbers = np.flatnonzero((layout.label < 0) & ~layout.idle).tolist()
        before, scored = trial.surrogate.each(x).mean(axis=0), []
        for (i, j), sign in itertools.product(
            itertools.combinations_with_replacement(numbers, 2), (1, -1)
        ):
            if layout.allowed[int(sign < 0), i, j] and (i, sign) != (j, 1):
                perm, signs = np.arange(dim), np.ones(dim)
                perm[[i, j]], signs[[i, j]] = (j, i), sign
                after = trial.surrogate.each(x[:, perm[: x.shape[1]]] * signs[: x.shape[1]]).mean(
                    axis=0
                )
                effect = sum(trial.effect([k]).value for k in {i, j})
                scored.append((trial.squared(after - before).mean() / effect, perm, signs))
        nearest = np.inf
        for _, perm, signs in sorted(scored, key=lambda entry: entry[0])[:RIVALS]:
            images = images_under(trial, Generators.from_permutations([perm], [signs]))
            if trial.mean(images.gaps).bound(-SIGNIFICANT) > 0:
                nearest = min(nearest, relative_gap(images))
        return nearest
