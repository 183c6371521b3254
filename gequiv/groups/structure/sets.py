"""Sets whose points a group permutes freely, recognised from its generators.

Random elements only find the evidence. Whatever is returned has been proved.
"""

import itertools
import math
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from gequiv.groups.enumerating.order import JORDAN_DEGREE, has_jordan_cycle, unlisted_order
from gequiv.groups.enumerating.sampling import mixed_elements
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import walk

MAX_REPEATS = 3
"""Axes of one block that may index the same large set. A_n is 6-transitive for n >= 8."""


def free_set(perms: np.ndarray) -> tuple[Generators, np.ndarray] | None:
    """A transitive action in a standard numbering, and each point's number, if it may be free.

    Actions that differ only in their labels come out equal, because the numbering starts from the
    only fixed point of an element. A large set is returned only if the group holds all its even
    permutations. `are_independent` is the judge of small ones.
    """
    size = perms.shape[1]
    points = np.arange(size)
    base = 0 if size == 2 else None
    is_proved = size < JORDAN_DEGREE
    for element in itertools.islice(mixed_elements(perms), 30 * size.bit_length()):
        if base is None and len(fixed := np.flatnonzero(element == points)) == 1:
            base = int(fixed[0])
        is_proved = is_proved or has_jordan_cycle(element)
        if is_proved and base is not None:
            order = np.array(list(walk(perms, base)))
            return Generators.from_permutations(perms).on(order), np.argsort(order)
    return None


def are_independent(sets: Collection[Generators]) -> bool:
    """Whether the group permutes each of some results of `free_set` with no tie to the others.

    Large sets never have one: A_n is simple, and for n > 6 its automorphisms only relabel the
    points, which would have made two sets equal. Small ones are few points, so they are counted.
    """
    return _have_full_order(frozenset(action for action in sets if action.dim < JORDAN_DEGREE))


@lru_cache(maxsize=256)
def _have_full_order(small: frozenset[Generators]) -> bool:
    full = math.prod(math.factorial(action.dim) for action in small)
    return not small or unlisted_order(Generators.direct_sum(list(small))) == full
