"""Common groups. Each knows its order, and `G.natural()` is the action that its docstring names.

The generators and their order are fixed for good, since saved weights depend on them.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError, suggest, whole_number
from gequiv.groups.generators import Generators
from gequiv.groups.group import Group, Rep
from gequiv.groups.limits import require_size
from gequiv.groups.order import factorial


def _permuting(name: str, order: int, perms: ArrayLike, signs: ArrayLike | None = None) -> Group:
    return Group(Generators.from_permutations(perms, signs), order=order, name=name)


def _cycle(n: int, points: Sequence[int]) -> np.ndarray:
    """The permutation that moves the value at each of `points` to the next."""
    require_size(n, n)
    perm = np.arange(n)
    perm[list(points)] = np.roll(points, 1)
    return perm


def cyclic(n: int) -> Group:
    """Cn, of order n, shifting n coordinates. `plane_rotations` gives its action on the plane."""
    n = whole_number("n", n)
    return _permuting(f"C{n}", n, [_cycle(n, range(n))])


def dihedral(n: int) -> Group:
    """Dn, of order 2n, on the n >= 3 corners of a polygon: a shift, then a mirror."""
    n = whole_number("n", n, 3)
    return _permuting(f"D{n}", 2 * n, [_cycle(n, range(n)), -np.arange(n) % n])


def plane_rotations(n: int, *, reflections: bool = False) -> Rep:
    """`cyclic(n)` turning the plane by 1/n of a turn, or `dihedral(n)`, which also negates y."""
    group = dihedral(n) if reflections else cyclic(n)
    cos, sin = math.cos(2 * math.pi / n), math.sin(2 * math.pi / n)
    matrices = np.array([[[cos, -sin], [sin, cos]], [[1, 0], [0, -1]]])
    return Rep(group, Generators(matrices[: group.num_generators]))


def klein() -> Group:
    """C2 x C2 on four legs (front left, front right, hind left, hind right): two mirrors."""
    return _permuting("Klein", 4, [[1, 0, 3, 2], [2, 3, 0, 1]])


def symmetric(n: int) -> Group:
    """Sn, of order n!, on n coordinates: a swap of the first two, then a shift."""
    n = whole_number("n", n)
    perms = [_cycle(n, range(min(n, 2))), _cycle(n, range(n))]
    return _permuting(f"S{n}", factorial(n), perms[: 1 + (n > 2)])


def alternating(n: int) -> Group:
    """An, the n! / 2 even permutations of n >= 3 coordinates."""
    n = whole_number("n", n, 3)
    perms = [_cycle(n, range(3)), _cycle(n, range(1 - n % 2, n))]
    return _permuting(f"A{n}", factorial(n) // 2, perms[: 1 + (n > 3)])


def sign_flips(n: int) -> Group:
    """The 2^n sign changes of n coordinates; generator i negates coordinate i."""
    n = whole_number("n", n)
    require_size(n, n * n)
    return _permuting(f"flips{n}", 2**n, np.tile(np.arange(n), (n, 1)), 1 - 2 * np.eye(n))


def signed_permutations(n: int) -> Group:
    """Bn, of order 2^n n!: the generators of Sn, then a sign change of the first coordinate."""
    perms = np.vstack([symmetric(n).generators.perms, np.arange(n)])
    signs = np.ones(perms.shape)
    signs[-1, 0] = -1
    return _permuting(f"B{n}", 2**n * factorial(n), perms, signs)


_THIRD_TURN = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_HALF_TURN = np.diag([-1, -1, 1])


def tetrahedral(*, reflections: bool = False, inversion: bool = False) -> Group:
    """T (order 12) in space; with the tetrahedron's mirrors Td, or with -I Th (both 24)."""
    if reflections and inversion:
        raise InputError("Td with the inversion is octahedral(reflections=True). Use that.")
    extra = [np.eye(3)[[1, 0, 2]]] * reflections + [-np.eye(3)] * inversion
    name = "T" + "d" * reflections + "h" * inversion
    return Group(Generators([_THIRD_TURN, _HALF_TURN, *extra]), order=12 << len(extra), name=name)


def octahedral(*, reflections: bool = False) -> Group:
    """O, the 24 rotations of a cube, or Oh (48)."""
    quarter_turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    matrices = [_THIRD_TURN, quarter_turn] + [-np.eye(3)] * reflections
    return Group(Generators(matrices), order=24 << reflections, name="O" + "h" * reflections)


def icosahedral(*, reflections: bool = False) -> Group:
    """I, the 60 rotations of the icosahedron with a corner at (0, 1, golden ratio), or Ih (120)."""
    phi = (1 + math.sqrt(5)) / 2
    fifth_turn = np.array([[phi - 1, -phi, 1], [phi, 1, phi - 1], [-1, phi - 1, phi]]) / 2
    matrices = [_THIRD_TURN, fifth_turn] + [-np.eye(3)] * reflections
    return Group(Generators(matrices), order=60 << reflections, name="I" + "h" * reflections)


def board(rows: int, columns: int | None = None) -> Group:
    """A board's cells, row by row.

    A square has order 8: a clockwise quarter turn, then the left-right mirror. A rectangle has
    order 4: the top-bottom mirror, then the left-right one.
    """
    rows = whole_number("rows", rows, 2)
    columns = rows if columns is None else whole_number("columns", columns, 2)
    require_size(rows * columns, 2 * rows * columns)
    cells = np.arange(rows * columns).reshape(rows, columns)
    first = np.rot90(cells, -1) if rows == columns else cells[::-1]
    order = 8 if rows == columns else 4
    return _permuting(f"board{rows}x{columns}", order, [first.ravel(), cells[:, ::-1].ravel()])


def lattice(shape: Sequence[int], *, point_group: bool = False, kind: str = "square") -> Group:
    """A periodic lattice's sites in C order: one shift per axis, then any point symmetries.

    Args:
        shape: The number of sites along each axis.
        point_group: Whether to add the rotations and mirrors that keep site 0.
        kind: "square" (a chain, square or cubic lattice) or "triangular" (L x L, with axes 60
            degrees apart).
    """
    if np.ndim(shape) != 1 or not len(shape):
        raise InputError(f"shape lists the sites along each axis, as in (8, 8); got {shape!r}.")
    if kind not in ("square", "triangular"):
        raise InputError(f"Unknown lattice {kind!r}. {suggest(kind, ['square', 'triangular'])}")
    sizes = [whole_number("Each side", size, 2) for size in shape]
    if kind == "triangular" and (len(sizes) != 2 or sizes[0] != sizes[1] or sizes[0] < 3):
        raise InputError(f"A triangular lattice is L x L with L >= 3, not {tuple(sizes)}.")
    require_size(math.prod(sizes), (3 if point_group else 1) * len(sizes) * math.prod(sizes))
    sites = np.arange(math.prod(sizes)).reshape(sizes)
    moves = [np.roll(sites, 1, axis) for axis in range(sites.ndim)]
    order = sites.size
    if point_group and kind == "triangular":
        i, j = np.indices(sizes)
        moves += [sites[(i + j) % sizes[0], -i], sites.T]
        order *= 12
    elif point_group:
        for axis, size in enumerate(sizes):
            if size > 2:
                moves.append(sites.take(-np.arange(size), axis))
                order *= 2
            if size in sizes[axis + 1 :]:
                moves.append(sites.swapaxes(axis, sizes.index(size, axis + 1)))
        order *= math.prod(math.factorial(count) for count in Counter(sizes).values())
    prefix = {"square": "lattice", "triangular": "triangular"}[kind] if point_group else "torus"
    return _permuting(prefix + "x".join(map(str, sizes)), order, [move.ravel() for move in moves])
