"""Correct a map that is mostly right. Its first places were chosen on little evidence.

With all the other features in place, what a number does to the outputs, row by row, is a signature
that only its true place shares. So the numbers are assigned anew, all at once, until they settle.
"""

import numpy as np
import scipy

from gequiv.symmetry.search.changes import Probe, distances
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import Element, sides

ROWS = 512
ROUNDS = 6


def mended(probe: Probe, layout: Layout, element: Element) -> tuple[np.ndarray, np.ndarray]:
    """A `perm` and a `sign` for the inputs."""
    inputs, targets = sides(element, len(layout.column))
    perm, sign = inputs.perms[0].copy(), inputs.signs[0].copy()
    is_free = (layout.label < 0) & ~layout.idle
    sources, places = np.flatnonzero(is_free), np.flatnonzero(is_free[perm])
    if len(sources) < 2:
        return perm, sign
    x = probe.rows(ROWS)
    own = probe.pushed(x, sources)[..., targets.perms[0]] * targets.signs[0]
    barred = np.where(layout.allowed[:, sources][:, :, places], 0, np.inf)
    for _ in range(ROUNDS):
        costs = barred + distances(own, probe.pushed(x[:, perm] * sign, places))
        rows, chosen = scipy.optimize.linear_sum_assignment(costs.min(axis=0))
        before = np.array([perm, sign])
        perm[places[chosen]] = sources
        sign[places[chosen]] = 1 - 2 * costs.argmin(axis=0)[rows, chosen]
        if (before == [perm, sign]).all():
            break
    return perm, sign
