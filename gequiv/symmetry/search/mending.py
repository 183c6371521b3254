"""Correct a map that is mostly right. Its first places were chosen on little evidence.

With all the other features in place, what a number does to the outputs, row by row, is a signature
that only its true place shares. So the numbers are assigned anew, all at once, until they settle.
"""

import numpy as np
import scipy

from gequiv.symmetry.search.changes import Change, Probe
from gequiv.symmetry.search.columns import Layout
from gequiv.symmetry.search.elements import Element, sides

ROWS = 512
ROUNDS = 6


def mended(
    probe: Probe, layout: Layout, element: Element, settled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A `perm` and a `sign` for the inputs. The `settled` features keep their places."""
    inputs, targets = sides(element, len(layout.column))
    perm, sign = inputs.perms[0].copy(), inputs.signs[0].copy()
    is_free = (layout.label < 0) & ~layout.idle
    is_free[settled] = False
    sources, places = np.flatnonzero(is_free), np.flatnonzero(is_free[perm])
    if len(sources) < 2:
        return perm, sign
    x = probe.rows(ROWS)
    own = probe.pushed(x, sources)[..., targets.perms[0]] * targets.signs[0]
    barred = np.where(layout.allowed[:, sources][:, :, places], 0, np.inf)
    for _ in range(ROUNDS):
        pushed = probe.pushed(x[:, perm] * sign, places)
        costs = barred + [_distances(own, pushed), _distances(own, pushed[:, :, ::-1])]
        rows, columns = scipy.optimize.linear_sum_assignment(costs.min(axis=0))
        before = perm * sign + sign
        perm[places[columns]], sign[places[columns]] = (
            sources,
            1 - 2 * costs.argmin(axis=0)[rows, columns],
        )
        if (perm * sign + sign == before).all():
            break
    return perm, sign


def _distances(own: np.ndarray, pushed: np.ndarray) -> np.ndarray:
    """(sources, places), from signatures that are (features, networks, ...)."""
    # Each feature is given the place of an output, to which all its values belong.
    first, second = (
        Change(side.reshape(*side.shape[:2], -1).transpose(1, 2, 0)) for side in (own, pushed)
    )
    return first.misfit(second)[0]
