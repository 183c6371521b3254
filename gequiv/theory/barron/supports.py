"""When the images of a neuron do not overlap, so that delta is 1 over their number."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.domains import Domain, domain_for
from gequiv.errors import InputError, whole_number
from gequiv.groups.group import Rep, require_real
from gequiv.theory.barron.estimates import as_rows


def disjoint_bias(w: ArrayLike, rep: Rep, domain: Domain | str | None = None) -> float:
    """The largest b for which no two distinct images of `relu(w . x + b)` overlap in the domain.

    Use it to build neurons that gain the most from a symmetry: up to this bias, delta is 1 over the
    number of distinct images of `w`. It is 0 for a reflection, `-||w||_2 cos(pi / n)` for Cn on the
    disk, and `-||w||_2^2 / ||w||_1` for C4 on the square, where the paper's `-||w||_inf` is enough
    but not needed.

    Args:
        w: (dim,) input weights of the neuron.
        rep: The action on the inputs.
        domain: A cube or a ball that the group preserves, as a `Domain` or its name. Default: the
            cube for signed permutations, and the ball for other orthogonal matrices.

    Returns:
        The bias, which is infinite if the group fixes `w`.

    Example:
        >>> import gequiv as gq
        >>> gq.theory.disjoint_bias([3.0, 1.0], gq.groups.plane_rotations(4), "cube")
        -2.5
    """
    require_real(rep)
    (weights,) = as_rows("w", [w], rep.dim)
    shape = domain_for(rep, domain).name
    if shape not in ("cube", "positive_cube", "ball", "disk"):
        raise InputError(f"Supports are compared on a cube or a ball, not on a {shape} domain.")
    images = rep.dual().orbit(weights)
    images = images[np.abs(images - weights).max(axis=1) > 1e-9 * np.abs(weights).max()]
    # By the minimax theorem, max over x of min(w . x, v . x) is the least, over the segment from
    # w to v, of the domain's support function. That is at the middle for a ball; for a cube, it
    # is at an end or where a coordinate changes sign.
    if shape in ("ball", "disk"):
        overlaps = np.linalg.norm(images + weights, axis=1) / 2
    else:
        steps = images - weights
        crossings = np.divide(-weights, steps, out=np.zeros(steps.shape), where=steps != 0)
        overlaps = np.full(len(images), np.inf)
        for along in (0, *np.clip(crossings, 0, 1).T[..., None]):
            mixed = weights + along * steps
            support = np.abs(mixed) if shape == "cube" else np.maximum(mixed, 0)
            overlaps = np.minimum(overlaps, support.sum(axis=1))
    return 0.0 - float(overlaps.max(initial=-np.inf))


def subcube_images(cell: Sequence[int]) -> int:
    """How many subcubes of a grid the permutations of the coordinates move one subcube to.

    Under the symmetric group, a bump that fills that subcube has a delta of 1 over this count. A
    neuron depends on `w . x` alone, so it is such a bump only in a corner. For `sigma >= 0`, its
    supremum is at least `1 / binomial(d, floor(d / 2))`.

    Args:
        cell: (d,) positions of the subcube, one along each axis, counted from 0.

    Returns:
        The count, which is d! over the product of the factorials of how often each position occurs.

    Example:
        >>> import gequiv as gq
        >>> [gq.theory.subcube_images(cell) for cell in ([0, 1, 2, 3], [0, 0, 1, 1], [2, 2, 2, 2])]
        [24, 6, 1]
    """
    if np.ndim(cell) != 1:
        raise InputError(f"cell lists a position along each axis, as in [0, 0, 2]; got {cell!r}.")
    repeats = Counter(whole_number("Each position", position, 0) for position in cell)
    return math.factorial(len(cell)) // math.prod(map(math.factorial, repeats.values()))
