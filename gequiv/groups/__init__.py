"""Groups and representations, on the host in NumPy."""

from gequiv.groups.catalogue import (
    alternating,
    board,
    cyclic,
    dihedral,
    icosahedral,
    klein,
    lattice,
    octahedral,
    plane_rotations,
    sign_flips,
    signed_permutations,
    symmetric,
    tetrahedral,
)
from gequiv.groups.group import Group, ProductGroup, Subgroup, direct_product
from gequiv.groups.intertwiners import intertwiner_dim
from gequiv.groups.names import named, named_action
from gequiv.groups.rep import Rep

__all__ = [
    "Group",
    "ProductGroup",
    "Rep",
    "Subgroup",
    "alternating",
    "board",
    "cyclic",
    "dihedral",
    "direct_product",
    "icosahedral",
    "intertwiner_dim",
    "klein",
    "lattice",
    "named",
    "named_action",
    "octahedral",
    "plane_rotations",
    "sign_flips",
    "signed_permutations",
    "symmetric",
    "tetrahedral",
]
