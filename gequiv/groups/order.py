"""The order of a permutation group that is too large to list."""

import math

from gequiv.errors import LimitError
from gequiv.groups.generators import Generators

MAX_ORDER_DEGREE = 256


def unlisted_order(generators: Generators) -> int:
    from sympy.combinatorics import Permutation, PermutationGroup

    points = generators.signed_points()
    perms = [Permutation(perm) for perm in points.tolist()]
    group = PermutationGroup(perms)
    degree = points.shape[1]
    # A positive answer is a proof, and spares the minutes that Schreier-Sims takes on S100.
    if group.is_alt_sym(eps=1e-9):
        return math.factorial(degree) // (2 if all(perm.is_even for perm in perms) else 1)
    if degree > MAX_ORDER_DEGREE:
        raise LimitError(
            f"The order of a group too large to list is computed for up to {MAX_ORDER_DEGREE} "
            f"points, and this one moves {degree}. Leave out order=: layers do not need it."
        )
    return int(group.order())
