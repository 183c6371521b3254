"""The catalogue by name, as configs use it."""

import re
from collections.abc import Callable

from gequiv.errors import InputError
from gequiv.groups.catalogue import families
from gequiv.groups.generators import Generators
from gequiv.groups.group import Group, ProductGroup, Rep

_FIXED: dict[str, Callable[[], Group]] = {
    "klein": families.klein,
    "d2": families.klein,
    "t": families.tetrahedral,
    "td": lambda: families.tetrahedral(reflections=True),
    "th": lambda: families.tetrahedral(inversion=True),
    "o": families.octahedral,
    "oh": lambda: families.octahedral(reflections=True),
    "i": families.icosahedral,
    "ih": lambda: families.icosahedral(reflections=True),
}
_SIZED: dict[str, Callable[[int], Group]] = {
    "c": families.cyclic,
    "z": families.cyclic,
    "d": families.dihedral,
    "s": families.symmetric,
    "a": families.alternating,
    "b": families.signed_permutations,
    "flips": families.sign_flips,
    "board": families.board,
}
_SHAPED: dict[str, Callable[[list[int]], Group]] = {
    "torus": families.lattice,
    "lattice": lambda shape: families.lattice(shape, point_group=True),
    "triangular": lambda shape: families.lattice(shape, point_group=True, kind="triangular"),
}


def named(name: str) -> Group:
    """A group of the catalogue, by the name that a config uses for it.

    Use it where the group comes from text, such as a command-line flag.

    Args:
        name: A name such as C8, D4, Klein, S5, A5, flips3, B3, T, Td, Th, O, Oh, I, Ih, board3x3,
            torus8x8, lattice8x8 or triangular6x6, in any letter case. A torus has only the shifts
            of a `lattice`. An "x" between names, as in "S5 x S4", is the direct product.

    Returns:
        The group, which is a `ProductGroup` if there are several names.

    Example:
        >>> import gequiv as gq
        >>> [gq.groups.named(name).order for name in ("C8", "Oh", "lattice4x4", "S5 x S4")]
        [8, 48, 128, 2880]
    """
    parts = re.split(r"x(?=[a-z])", str(name).lower().replace(" ", ""))
    factors = [_factor(part, name) for part in parts]
    return factors[0] if len(factors) == 1 else ProductGroup(factors)


def _factor(part: str, name: str) -> Group:
    if part in _FIXED:
        return _FIXED[part]()
    if match := re.fullmatch(r"([a-z]+)(\d+(?:x\d+)*)", part):
        family = match[1]
        shape = [int(size) for size in match[2].split("x")]
        if family in _SHAPED:
            return _SHAPED[family](shape)
        if family == "board" and len(shape) == 2:
            return families.board(*shape)
        if family in _SIZED and len(shape) == 1:
            return _SIZED[family](shape[0])
    raise InputError(
        f"Unknown group {name!r}. Names look like C8, D4, Klein, S5, A5, flips3, B3, T, Td, Th, O, "
        "Oh, I, Ih, board3x3, torus8x8, lattice8x8, triangular6x6 or S5 x S4."
    )


def named_action(name: str, dim: int) -> Rep:
    """A catalogue group's action on a given number of features.

    Use it to get the representation that a config's `group = "..."` stands for. That is the group's
    natural action if the sizes agree. Otherwise Cn and Dn turn a plane
    (C2 swaps its two coordinates), a permutation group moves equal runs of consecutive features,
    and any other group, such as one in space, acts on consecutive vectors.

    Args:
        name: A name that `named` takes.
        dim: The number of features. It is a multiple of the natural action's, or 2 for Cn and Dn. A
            direct product takes only the size of its natural action.

    Returns:
        A representation on `dim` features.

    Example:
        >>> import gequiv as gq
        >>> gq.groups.named_action("C8", 2) == gq.groups.plane_rotations(8)
        True
        >>> gq.groups.named_action("S2", 4).act([1, 2, 3, 4], generator=0).tolist()
        [3, 4, 1, 2]
    """
    group = named(name)
    natural = group.natural()
    if dim == natural.dim:
        return natural
    if dim == 2 and (match := re.fullmatch(r"([cdz])(\d+)", name.strip().lower())):
        if group == families.klein():
            return Rep(group, Generators.from_permutations([[0, 1]] * 2, [[-1, -1], [1, -1]]))
        return families.plane_rotations(int(match[2]), reflections=match[1] == "d")
    if dim % natural.dim == 0 and not isinstance(group, ProductGroup):
        copies = dim // natural.dim
        return natural.tensor(group.trivial(copies)) if natural.is_permutation else copies * natural
    raise InputError(
        f"{name} acts on {natural.dim} features, and there are {dim}. Choose another group, or "
        "declare its generators."
    )
