"""Common groups. Each knows its order, and `G.natural()` is the action that its docstring names.

The generators and their order are fixed for good, since saved weights depend on them.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError, suggest, whole_number
from gequiv.groups.enumerating.order import factorial
from gequiv.groups.generators import Generators
from gequiv.groups.group import Group, ProductGroup, Rep
from gequiv.groups.limits import require_size


def _permuting(name: str, order: int, perms: ArrayLike, signs: ArrayLike | None = None) -> Group:
    return Group(Generators.from_permutations(perms, signs), order=order, name=name)


def _cycle(n: int, points: Sequence[int]) -> np.ndarray:
    """The permutation that moves the value at each of `points` to the next."""
    require_size(n, n)
    perm = np.arange(n)
    perm[list(points)] = np.roll(points, 1)
    return perm


def cyclic(n: int) -> Group:
    """The cyclic group Cn, of order n, which shifts n features round a ring.

    Use it for periodic signals. `plane_rotations` gives its action on the plane.

    Args:
        n: The number of features, at least 1.

    Returns:
        A group with one generator, which moves each value to the next position.

    Example:
        >>> import gequiv as gq
        >>> gq.groups.cyclic(4).natural().act([10, 11, 12, 13], generator=0).tolist()
        [13, 10, 11, 12]
    """
    n = whole_number("n", n)
    return _permuting(f"C{n}", n, [_cycle(n, range(n))])


def dihedral(n: int) -> Group:
    """The dihedral group Dn, of order 2n, which turns and mirrors the n corners of a polygon.

    Use it for a ring that has no preferred direction. `plane_rotations` gives its action on the
    plane, and `klein` stands in for D2.

    Args:
        n: The number of corners, at least 3.

    Returns:
        A group whose generators are the shift of `cyclic`, then the mirror that keeps corner 0.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.dihedral(4)
        >>> G.order, G.natural().act([10, 11, 12, 13], generator=1).tolist()
        (8, [10, 13, 12, 11])
    """
    n = whole_number("n", n, 3)
    return _permuting(f"D{n}", 2 * n, [_cycle(n, range(n)), -np.arange(n) % n])


def plane_rotations(n: int, *, reflections: bool = False) -> Rep:
    """The action of `cyclic(n)` or `dihedral(n)` on the plane.

    Use it for features that are the coordinates (x, y) of a point or a vector.

    Args:
        n: The number of rotations. With reflections, it must be at least 3.
        reflections: Whether the group is `dihedral(n)`, whose second generator negates y.
            Default: False.

    Returns:
        A representation on 2 features. Generator 0 turns them anticlockwise by 1/n of a turn.

    Example:
        >>> import gequiv as gq
        >>> plane = gq.groups.plane_rotations(4, reflections=True)
        >>> plane.group, [plane.act([2, 1], generator=s).tolist() for s in (0, 1)]
        (Group(D4), [[-1, 2], [2, -1]])
    """
    group = dihedral(n) if reflections else cyclic(n)
    cos, sin = math.cos(2 * math.pi / n), math.sin(2 * math.pi / n)
    matrices = np.array([[[cos, -sin], [sin, cos]], [[1, 0], [0, -1]]])
    return Rep(group, Generators(matrices[: group.num_generators]))


def klein() -> Group:
    """The Klein group C2 x C2, of order 4, as two mirrors on four legs.

    Use it for a body or a rectangle with two mirror planes. The features are in the order front
    left, front right, hind left, hind right.

    Returns:
        A group whose generators are the left-right mirror, then the front-hind one.

    Example:
        >>> import gequiv as gq
        >>> legs = gq.groups.klein().natural()
        >>> [legs.act([10, 11, 12, 13], generator=s).tolist() for s in (0, 1)]
        [[11, 10, 13, 12], [12, 13, 10, 11]]
    """
    return _permuting("Klein", 4, [[1, 0, 3, 2], [2, 3, 0, 1]])


def symmetric(n: int) -> Group:
    """The symmetric group Sn, of all n! permutations of n features.

    Use it for sets, and for other items whose order means nothing. Layers between its permutation
    representations need only the generators, so n may be large.

    Args:
        n: The number of features, at least 1.

    Returns:
        A group whose generators are a swap of the first two features, then a shift. Below n = 3, it
        has only the first.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.symmetric(4)
        >>> G.order, [G.natural().act([10, 11, 12, 13], generator=s).tolist() for s in (0, 1)]
        (24, [[11, 10, 12, 13], [13, 10, 11, 12]])
    """
    n = whole_number("n", n)
    perms = [_cycle(n, range(min(n, 2))), _cycle(n, range(n))]
    return _permuting(f"S{n}", factorial(n), perms if n > 2 else perms[:1])


def alternating(n: int) -> Group:
    """The alternating group An, of the n! / 2 even permutations of n features.

    Use it where a single swap changes the answer, as it changes a molecule's handedness.

    Args:
        n: The number of features, at least 3.

    Returns:
        A group whose generators are a cycle of the first three features, then, above n = 3, a cycle
        of all of them. For even n, that cycle leaves out feature 0.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.alternating(4)
        >>> G.order, G.natural().determinant().is_trivial
        (12, True)
    """
    n = whole_number("n", n, 3)
    perms = [_cycle(n, range(3)), _cycle(n, range(1 - n % 2, n))]
    return _permuting(f"A{n}", factorial(n) // 2, perms if n > 3 else perms[:1])


def sign_flips(n: int) -> Group:
    """The group of all 2^n changes of sign of n features.

    Use it for a function that is even, or odd, in each input separately.

    Args:
        n: The number of features, at least 1.

    Returns:
        A group with n generators, of which generator i negates feature i.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.sign_flips(3)
        >>> G.order, G.natural().act([1, 2, 3], generator=1).tolist()
        (8, [1, -2, 3])
    """
    n = whole_number("n", n)
    require_size(n, n * n)
    return _permuting(f"flips{n}", 2**n, np.tile(np.arange(n), (n, 1)), 1 - 2 * np.eye(n))


def signed_permutations(n: int) -> Group:
    """The group Bn, of order 2^n n!, which permutes n features and negates any of them.

    These are all the symmetries of a cube in n dimensions. Use it where neither the order of the
    features nor their signs matter.

    Args:
        n: The number of features, at least 1.

    Returns:
        A group with the generators of `symmetric(n)`, then one that negates the first feature.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.signed_permutations(3)
        >>> G.order, G.natural().act([1, 2, 3], generator=2).tolist()
        (48, [-1, 2, 3])
    """
    perms = np.vstack([symmetric(n).generators.perms, np.arange(n)])
    signs = np.ones(perms.shape)
    signs[-1, 0] = -1
    return _permuting(f"B{n}", 2**n * factorial(n), perms, signs)


_THIRD_TURN = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_HALF_TURN = np.diag([-1, -1, 1])


def _solid(name: str, order: int, turns: list[np.ndarray], inversion: bool) -> Group:
    """A solid's rotations, and with `inversion` also their products with the map from x to -x."""
    if inversion:
        return Group(Generators([*turns, -np.eye(3)]), order=2 * order, name=f"{name}h")
    return Group(Generators(turns), order=order, name=name)


def tetrahedral(*, reflections: bool = False, inversion: bool = False) -> Group:
    """The group T of a tetrahedron's 12 rotations, or its extension Td or Th, of order 24.

    Use it for vectors in space round a tetrahedron with a corner at (1, 1, 1), such as methane.

    Args:
        reflections: Whether to add the tetrahedron's mirrors, which gives Td. Default: False.
        inversion: Whether to add the map from x to -x, which gives Th. Default: False.

    Returns:
        A group on 3 features. Its generators are a third of a turn about (1, 1, 1), a half turn
        about z, and then the swap of x and y for Td, or the inversion for Th.

    Raises:
        InputError: If both options are set. That group is `octahedral(reflections=True)`.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.tetrahedral(reflections=True)
        >>> G, G.order, gq.groups.tetrahedral().order
        (Group(Td), 24, 12)
    """
    if reflections and inversion:
        raise InputError("Td with the inversion is octahedral(reflections=True). Use that.")
    turns = [_THIRD_TURN, _HALF_TURN]
    if reflections:
        return Group(Generators([*turns, np.eye(3)[[1, 0, 2]]]), order=24, name="Td")
    return _solid("T", 12, turns, inversion)


def octahedral(*, reflections: bool = False) -> Group:
    """The group O of a cube's 24 rotations, or Oh, of order 48, which has its mirrors too.

    Use it for vectors in space with the symmetry of a cube whose edges lie along the axes.

    Args:
        reflections: Whether to add the mirrors, which gives Oh. Default: False.

    Returns:
        A group on 3 features. Its generators are a third of a turn about (1, 1, 1), a quarter turn
        about z, and then, for Oh, the map from x to -x.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.octahedral()
        >>> G.order, G.natural().act([1, 2, 3], generator=1).tolist()
        (24, [-2, 1, 3])
    """
    quarter_turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    return _solid("O", 24, [_THIRD_TURN, quarter_turn], reflections)


def icosahedral(*, reflections: bool = False) -> Group:
    """The group I of an icosahedron's 60 rotations, or Ih, of order 120, with its mirrors too.

    Use it for vectors in space round an icosahedron with a corner at (0, 1, golden ratio).

    Args:
        reflections: Whether to add the mirrors, which gives Ih. Default: False.

    Returns:
        A group on 3 features. Its generators are a third of a turn about (1, 1, 1), a fifth of a
        turn, and then, for Ih, the map from x to -x.

    Example:
        >>> import gequiv as gq
        >>> images = gq.groups.icosahedral().natural().orbit([0, 1, (1 + 5**0.5) / 2])
        >>> len(images), len({tuple(corner) for corner in images.round(6)})
        (60, 12)
    """
    phi = (1 + math.sqrt(5)) / 2
    fifth_turn = np.array([[phi - 1, -phi, 1], [phi, 1, phi - 1], [-1, phi - 1, phi]]) / 2
    return _solid("I", 60, [_THIRD_TURN, fifth_turn], reflections)


def board(rows: int, columns: int | None = None) -> Group:
    """The rotations and mirrors of a board, acting on its cells, which are listed row by row.

    Use it for board games and for small images that are flattened to a vector.

    Args:
        rows: The number of rows, at least 2.
        columns: The number of columns, at least 2. Default: the same as `rows`.

    Returns:
        A group on `rows * columns` features. A square has order 8, and its generators are a
        clockwise quarter turn, then the left-right mirror. A rectangle has order 4, and its
        generators are the top-bottom mirror, then the left-right one.

    Example:
        >>> import gequiv as gq
        >>> cells = gq.groups.board(3).natural()
        >>> [orbit.tolist() for orbit in cells.orbits()]  # corners, edges and centre
        [[0, 2, 6, 8], [1, 3, 5, 7], [4]]
    """
    rows = whole_number("rows", rows, 2)
    columns = rows if columns is None else whole_number("columns", columns, 2)
    require_size(rows * columns, 2 * rows * columns)
    cells = np.arange(rows * columns).reshape(rows, columns)
    first = np.rot90(cells, -1) if rows == columns else cells[::-1]
    order = 8 if rows == columns else 4
    return _permuting(f"board{rows}x{columns}", order, [first.ravel(), cells[:, ::-1].ravel()])


def lattice(shape: Sequence[int], *, point_group: bool = False, kind: str = "square") -> Group:
    """The symmetries of a periodic lattice, acting on its sites, which are listed in C order.

    Use it for spin systems and other fields with periodic boundaries.

    Args:
        shape: The number of sites along each axis, as in (8, 8). Each is at least 2.
        point_group: Whether to add the rotations and mirrors that keep site 0. Default: False.
        kind: "square" (a chain, square or cubic lattice) or "triangular" (L x L with L at least 3,
            and axes 60 degrees apart). Default: "square".

    Returns:
        A group with one feature for each site. Its generators are one shift for each axis, then any
        point symmetries.

    Example:
        >>> import gequiv as gq
        >>> gq.groups.lattice((4, 4)).order, gq.groups.lattice((4, 4), point_group=True).order
        (16, 128)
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


def direct_product(*factors: Group) -> ProductGroup:
    """The direct product of any number of groups.

    Use it for symmetries that act independently. For two groups, it is the same as `G * H`.

    Args:
        *factors: One or more groups.

    Returns:
        A `ProductGroup`, whose generators are those of the factors, in order.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.direct_product(*[gq.groups.cyclic(n) for n in (2, 3, 4)])
        >>> G, G.order, G.natural().dim
        (Group(C2 x C3 x C4), 24, 9)
    """
    if not factors or not all(isinstance(factor, Group) for factor in factors):
        raise InputError("direct_product takes one or more groups, as in direct_product(G, H).")
    return ProductGroup(factors)
