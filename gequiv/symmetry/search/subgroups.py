"""The exact part of a small group, some of whose elements may hold only roughly.

One element's gap can drown in noise. The exact elements make a subgroup, though, and the mean error
on its images against that on all the others has far less.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gequiv.groups import Group
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import orbit_labels
from gequiv.symmetry.images import EXACT
from gequiv.symmetry.search.elements import Element, members_of, size
from gequiv.symmetry.trial import Mean, Trial

MAX_ORDER = 600
CLEAR = 3.5
"""In standard errors, which come out too small: each fold is fitted on the others' rows."""
CHOICES = 12
"""A subgroup grows by one of so many elements, those of the least error."""


class ExactPart(NamedTuple):
    exact: list[Element]
    """Generators of the subgroup."""
    rough: Element
    """The simplest element outside it."""
    gap: float


def split(
    trial: Trial, elements: Sequence[Element], gaps: Callable[[Element], np.ndarray]
) -> ExactPart | None:
    """The clearest one, if the rows show any. The bar rises with the number of subgroups."""
    members, table = members_of(elements), Group(Generators.joined(elements)).multiplication_table()
    errors = np.array([gaps(member) for member in members])
    ranked = np.argsort(errors.mean(axis=1), kind="stable")

    def clarity(inside: np.ndarray, outside: np.ndarray) -> float:
        gap = between(inside, outside)
        return gap.value / (gap.error + EXACT**2)

    def between(inside: np.ndarray, outside: np.ndarray) -> Mean:
        return trial.mean(np.float32(outside / outside.sum() - inside / inside.sum()) @ errors)

    def closure(spanning: list[int]) -> np.ndarray:
        return orbit_labels(table[[0, *spanning]]) == 0

    spanning: list[int] = []
    path = [closure([])]
    while True:
        choices = {new: closure([*spanning, new]) for new in ranked[~path[-1][ranked]][:CHOICES]}
        if not (proper := [new for new, inside in choices.items() if not inside.all()]):
            break
        spanning.append(max(proper, key=lambda new: clarity(choices[new], ~choices[new])))
        path.append(choices[spanning[-1]])
    at = int(np.argmax([clarity(inside, ~inside) for inside in path]))
    if clarity(path[at], ~path[at]) < CLEAR + np.log2(len(members) / 2) / 5:
        return None
    while at + 1 < len(path) and clarity(path[at], path[at + 1] & ~path[at]) < CLEAR:
        at += 1
    outside = (members[number] for number in ranked if not path[at][number])
    exact = [members[number] for number in spanning[:at]]
    return ExactPart(exact, min(outside, key=size), between(path[at], ~path[at]).root)
