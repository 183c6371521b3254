"""Whether a map that fits could be a coincidence.

Among many columns, some two will act alike to within what the rows can show. Then other pairs just
fail to, and those near misses say how closely a map must fit to stand out.
"""

from collections.abc import Sequence

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.symmetry.images import Images
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.search.elements import Element, images_under
from gequiv.symmetry.trial import IDLE, SIGNIFICANT, Trial

FIRST_ROWS = 64
RIVALS = 40
CLEARANCE = 6.0
"""How many times smaller than the nearest miss a map's relative gap must be shown to be."""
CROWD, CROWDED_GAP, CLEARANCE_IN_A_CROWD = 3, 0.02, 100.0
"""The same, if so many misses have a relative gap below that."""
INTERLOCKED = 4.0
"""The standard errors by which a map must get worse without one of its cycles."""


def plain_moves(trial: Trial, layout: InputLayout) -> list[Element]:
    """Those of the layout's `plain_maps` that change the outputs least."""
    x, outputs = trial.x[:FIRST_ROWS], Generators.identity(1, trial.y.shape[1])
    before, scored = trial.surrogate.each(x).mean(axis=0), {}
    for perm, sign in layout.plain_maps():
        after = trial.surrogate.each(x[:, perm] * sign).mean(axis=0)
        columns = np.unique(layout.column[(perm != np.arange(len(perm))) | (sign < 0)])
        effects = (trial.effect(np.flatnonzero(layout.column == c).tolist()) for c in columns)
        move = Generators.direct_sum([Generators.from_permutations([perm], [sign]), outputs])
        scored[move] = trial.squared(after - before).mean() / max(
            sum(e.value for e in effects), IDLE
        )
    return sorted(scored, key=scored.__getitem__)[:RIVALS]


def telling_gap(trial: Trial, layout: InputLayout, moves: Sequence[Element]) -> float:
    """The relative gap below which a map stands out from those `moves` that the rows refute."""
    misses = []
    for rival in (images_under(trial, move) for move in moves):
        if (gap := trial.mean(rival.gaps)).bound(-SIGNIFICANT) > 0:
            misses.append(gap.value / _effect(rival, layout))
    is_crowded = sum(miss < CROWDED_GAP for miss in misses) >= CROWD
    return min(misses, default=np.inf) / (CLEARANCE_IN_A_CROWD if is_crowded else CLEARANCE)


def could_be_chance(images: Images, layout: InputLayout, telling: float) -> bool:
    """Not if its cycles hold only together, since each would need a coincidence of its own."""
    trial = images.trial
    gap = trial.mean(images.gaps)
    bound = max(gap.value, 0) + SIGNIFICANT * gap.error
    if images.are_rows or bound < telling * _effect(images, layout):
        return False
    parts = (images.holding(cycle) for cycle in images.cycles if cycle != images.moved)
    return not any(trial.mean(part.gaps - images.gaps).bound(-INTERLOCKED) > 0 for part in parts)


def _effect(images: Images, layout: InputLayout) -> float:
    """Of the whole columns that it changes."""
    features = np.flatnonzero(np.isin(layout.column, layout.column[images.moved]))
    return max(images.trial.effect(features.tolist()).value, IDLE)
