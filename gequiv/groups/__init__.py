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
from gequiv.groups.grids import grid, grid_cells
from gequiv.groups.group import Group as Group
from gequiv.groups.group import ProductGroup, Subgroup, direct_product
from gequiv.groups.group import Rep as Rep
from gequiv.groups.intertwiners import intertwiner_dim as intertwiner_dim
from gequiv.groups.names import named, named_action

__all__ = [
    "ProductGroup",
    "Subgroup",
    "alternating",
    "board",
    "cyclic",
    "dihedral",
    "direct_product",
    "grid",
    "grid_cells",
    "icosahedral",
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
