"""Whether a map that fits could be a coincidence.

Among many columns, some two will act alike to within what the rows can show. Then other pairs just
fail to, and those near misses say how closely a map must fit to stand out.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.symmetry.images import Images
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import Element, images_under
from gequiv.symmetry.search.standing import relative_gap
from gequiv.symmetry.trial import SIGNIFICANT, Trial

FIRST_ROWS = 64
RIVALS = 40
CLEARANCE = 6.0
"""How many times smaller than the nearest miss a map's relative gap must be shown to be."""
CROWD, CROWDED_GAP, CLEARANCE_IN_A_CROWD = 3, 0.02, 100.0
"""The same, if so many misses have a relative gap below that."""
INTERLOCKED = 4.0
"""The standard errors by which a map must get worse without one of its cycles."""


def plain_moves(trial: Trial, layout: Layout) -> list[Element]:
    """The exchanges of two numbers, and changes of one's sign, that change the outputs least."""
    x, outputs = trial.x[:FIRST_ROWS], Generators.identity(1, trial.y.shape[1])
    numbers = np.flatnonzero((layout.label < 0) & ~layout.idle).tolist()
    before, scored = trial.surrogate.each(x).mean(axis=0), {}
    for (i, j), flip in itertools.product(
        itertools.combinations_with_replacement(numbers, 2), (0, 1)
    ):
        if layout.allowed[flip, i, j] and (flip or i != j):
            perm, sign = np.arange(x.shape[1]), np.ones(x.shape[1])
            perm[[i, j]], sign[[i, j]] = (j, i), 1 - 2 * flip
            after = trial.surrogate.each(x[:, perm] * sign).mean(axis=0)
            effect = sum(trial.effect([feature]).value for feature in {i, j})
            move = Generators.direct_sum([Generators.from_permutations([perm], [sign]), outputs])
            scored[move] = trial.squared(after - before).mean() / effect
    return sorted(scored, key=scored.__getitem__)[:RIVALS]


def telling_gap(trial: Trial, moves: Sequence[Element]) -> float:
    """The relative gap below which a map stands out from those `moves` that the rows refute."""
    rivals = (images_under(trial, move) for move in moves)
    misses = [relative_gap(r) for r in rivals if trial.mean(r.gaps).bound(-SIGNIFICANT) > 0]
    is_crowded = sum(miss < CROWDED_GAP for miss in misses) >= CROWD
    return min(misses, default=np.inf) / (CLEARANCE_IN_A_CROWD if is_crowded else CLEARANCE)


def could_be_chance(images: Images, telling: float) -> bool:
    """Not if its cycles hold only together, since each would need a coincidence of its own."""
    trial = images.trial
    gap = trial.mean(images.gaps)
    bound = max(gap.value, 0) + SIGNIFICANT * gap.error
    if images.are_rows or bound < telling * trial.effect(images.moved).value:
        return False
    parts = (images.holding(cycle) for cycle in images.cycles if cycle != images.moved)
    return not any(trial.mean(part.gaps - images.gaps).bound(-INTERLOCKED) > 0 for part in parts)
