"""Correct a map that is mostly right. Its first places were chosen on little evidence."""

import itertools

import numpy as np
import scipy

from gequiv.symmetry.search.changes import Probe, distances
from gequiv.symmetry.search.columns import InputLayout
from gequiv.symmetry.search.elements import Element, sides

ROWS = 512
ROUNDS = 6


def reassigned(
    probe: Probe, layout: InputLayout, element: Element
) -> tuple[np.ndarray, np.ndarray]:
    """A `perm` and a `sign` for the inputs, whose numbers are assigned anew until they settle.

    With all the other features in place, what a number does to the outputs, row by row, is a
    signature that only its true place shares.
    """
    inputs, targets = sides(element, len(layout.column))
    perm, sign = inputs.perms[0].copy(), inputs.signs[0].copy()
    is_free = ~layout.discrete & ~layout.idle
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


def with_more_partners(
    x: np.ndarray, layout: InputLayout, perm: np.ndarray, sign: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Exchange two columns at a time, for as long as more images are then other rows of `x`."""
    salts = np.random.RandomState(0).normal(size=x.shape[1])
    keys = (x @ salts).round(9)

    def partners(places: np.ndarray) -> int:
        images = (x[:ROWS, perm[places]] @ (sign[places] * salts)).round(9)
        return int((np.isin(images, keys) & (images != keys[:ROWS])).sum())

    columns = [np.flatnonzero(layout.column == column) for column in np.unique(layout.column)]
    for _ in range(ROUNDS):
        options = [np.arange(len(perm))]
        for first, second in itertools.combinations(columns, 2):
            if layout.allowed[0, first[0], second[0]]:
                options.append(np.arange(len(perm)))
                options[-1][first], options[-1][second] = second, first
        if (best := max(options, key=partners)) is options[0]:
            break
        perm, sign = perm[best], sign[best]
    return perm, sign
