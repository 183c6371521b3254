"""A group's action on the coordinates of a grid, and on the cells of a box of it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError, suggest, whole_number
from gequiv.groups.catalogue.families import octahedral
from gequiv.groups.generators import Generators
from gequiv.groups.group import Group, Rep, require_real, require_same_group
from gequiv.groups.limits import require_size
from gequiv.groups.orbits import inverses

Shape = tuple[int, ...]

_GRIDS: dict[str, ArrayLike] = {
    "chain": [[[-1]]],
    "rectangle": [[[-1, 0], [0, 1]], [[1, 0], [0, -1]]],
    "square": [[[0, 1], [-1, 0]], [[1, 0], [0, -1]]],
    **dict.fromkeys(("hexagonal", "triangular"), np.array([[[0, -1], [1, 1]], [[0, 1], [1, 0]]])),
    "cubic": octahedral(reflections=True).generators.dense(),
}
"""The generators and their order are fixed for good, since saved weights depend on them."""


def grid(kind: str, *, group: Group | None = None) -> Rep:
    """A grid's rotations and mirrors, acting on its coordinates.

    Use it as the `space` of a `Conv`. `grid_cells` turns it into the action on the cells. For any
    other action, use `Rep.from_matrices(matrices, group=G)`, with the identity for a generator that
    moves no cell, such as an exchange of two colours.

    Args:
        kind: "chain" (a mirror); "rectangle" or "square" (the generators of `board`, on row and
            column); "hexagonal" (axes 60 degrees apart: a sixth of a turn, then their exchange); or
            "cubic" (the generators of `octahedral(reflections=True)`). The centres of hexagonal
            cells form a triangular lattice, so "triangular" names that grid too.
        group: A group whose generators are those moves, in order, such as `board(19)`. Default: the
            group that they generate.

    Returns:
        A representation by integer matrices, with one feature for each of the grid's axes.

    Example:
        >>> import gequiv as gq
        >>> [gq.groups.grid(kind).group.order for kind in ("square", "hexagonal", "cubic")]
        [8, 12, 48]
    """
    if not isinstance(kind, str) or kind not in _GRIDS:
        raise InputError(f"Unknown grid {kind!r}. {suggest(kind, _GRIDS)}")
    return Rep.from_matrices(_GRIDS[kind], group=group)


def grid_cells(space: Rep, shape: int | Sequence[int], *, periodic: bool = False) -> Rep:
    """The representation in which a grid's symmetries permute its cells, listed in C order.

    Use it to test a convolution: `grid_cells(space, shape).tensor(rep)` acts on a flattened
    `(*shape, features)` array, as `equivariance_error` needs. The corners of a box that holds a
    hexagon stay where they are.

    Args:
        space: The group's action on the one to three coordinates, as `grid` gives it.
        shape: The number of cells along each axis, or one number for all the axes.
        periodic: Whether the group acts about cell 0, modulo `shape`, and not about the centre.
            Default: False.

    Returns:
        A permutation representation of `space.group`, with one feature for each cell.

    Raises:
        InputError: If the shape lacks the symmetry, as a rectangle lacks a quarter turn.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.board(5)
        >>> gq.groups.grid_cells(gq.groups.grid("square", group=G), (5, 5)) == G.natural()
        True
    """
    require_same_group(space)
    matrices = integer_matrices(space)
    shape = per_axis("shape", shape, space.dim)
    require_size(math.prod(shape), len(matrices) * math.prod(shape))
    if fault := shape_fault(space, shape, periodic):
        odd = not (periodic or space.is_signed_permutation)
        raise InputError(
            f"The group {fault}. Make those sides equal, and odd for a hexagon, as in "
            f"{tuple(side | odd for side in evened(space, shape))}."
        )
    if periodic:
        images = matrices @ np.indices(shape).reshape(space.dim, -1)
        moves = np.array([np.ravel_multi_index(tuple(image), shape, "wrap") for image in images])
    else:
        moves = box_moves(space, shape)
        moves = np.where(moves < 0, np.arange(math.prod(shape)), moves)
    return Rep(space.group, Generators.from_permutations(inverses(moves)))


@lru_cache(maxsize=64)
def integer_matrices(space: Rep) -> np.ndarray:
    """(generators, axes, axes), if `space` is an action on a grid's coordinates."""
    require_real(space)
    advice = 'gequiv.groups.grid gives the usual ones, as in grid("square") or grid("hexagonal").'
    if space.dim > 3:
        raise InputError(
            f"space acts on the one to three coordinates of a grid, not on its cells, and this one "
            f"has {space.dim}. {advice}"
        )
    matrices = space.generator_matrices()
    if np.abs(matrices - matrices.round()).max() > 1e-9:
        raise InputError(
            "space must take grid points to grid points, but its matrices are not integers. Write "
            f"them in the basis of the grid's own axes. {advice}"
        )
    return matrices.round().astype(int)


def per_axis(name: str, value: object, axes: int) -> Shape:
    """One positive integer for each axis, from that or from one for all."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    values = value if isinstance(value, tuple | list) else [value] * axes
    if len(values) != axes:
        raise InputError(
            f"{name} is {value!r}, but space has {axes} coordinate(s). Give one number, or one "
            "for each."
        )
    return tuple(whole_number(name, size) for size in values)


def evened(space: Rep, sides: ArrayLike) -> Shape:
    """Each axis gets the largest value among the axes that the group mixes it with."""
    values = np.array(sides)
    for axes in space.orbits():
        values[axes] = values[axes].max()
    return tuple(values.tolist())


def box_moves(space: Rep, shape: Shape) -> np.ndarray:
    """(generators, cells): where each goes about the box's centre, or -1 if its orbit leaves."""
    last = np.array(shape)[:, None] - 1
    # Twice the coordinates, since the centre of an even side lies between two cells.
    doubled = integer_matrices(space) @ (2 * np.indices(shape).reshape(space.dim, -1) - last) + last
    lands = ((doubled % 2 == 0) & (doubled >= 0) & (doubled <= 2 * last)).all(axis=1)
    moves = np.array([np.ravel_multi_index(tuple(image), shape, "clip") for image in doubled // 2])
    kept = lands.all(axis=0)
    while (fewer := kept & kept[moves].all(axis=0)).sum() < kept.sum():
        kept = fewer
    return np.where(kept, moves, -1)


def kept_cells(space: Rep, shape: Shape) -> np.ndarray:
    """Booleans of that shape: the cells whose whole orbit stays in the box."""
    return box_moves(space, shape)[0].reshape(shape) >= 0


def shape_fault(space: Rep, shape: Shape, periodic: bool) -> str | None:
    """Why the group does not act on a grid of this shape, if it does not."""
    if periodic or space.is_signed_permutation:
        sides = np.array(shape)
        if (integer_matrices(space) * sides % sides[:, None]).any():
            return f"mixes axes whose sides differ in a grid of shape {shape}"
    elif not kept_cells(space, shape).any():
        return f"moves every cell of a grid of shape {shape} off it"
    return None
