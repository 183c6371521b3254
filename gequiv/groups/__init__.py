"""Finite groups and their representations, on the host in NumPy.

A `gq.Group` is what an ordered list of generators generates, and a `gq.Rep` says how each generator
acts on a vector of features. Layers take representations. This module holds the common groups:

- Permutations and signs: `cyclic`, `dihedral`, `klein`, `symmetric`, `alternating`, `sign_flips`
  and `signed_permutations`.
- Rotations and mirrors: `plane_rotations`, `tetrahedral`, `octahedral` and `icosahedral`.
- Boards, lattices and grids: `board`, `lattice`, `grid` and `grid_cells`.
- By the names that a config uses: `named` and `named_action`.
- From other groups: `direct_product`, which gives a `ProductGroup`, and `Subgroup`.

`plane_rotations`, `grid`, `grid_cells` and `named_action` return a representation. The other
functions return a group, whose `natural()` is the action that their docstrings describe. The
generators and their order never change between releases, since saved weights depend on them. For a
symmetry that is not here, start from `gq.Rep.from_permutations` or `gq.Rep.from_matrices`.

Example:
    >>> import gequiv as gq
    >>> G = gq.groups.dihedral(4)
    >>> G.natural()
    Rep(dim=4, group=Group(D4))
    >>> (G.natural() + 2 * G.regular() + G.trivial()).dim
    21
"""

from gequiv.groups.bases.intertwiners import intertwiner_dim as intertwiner_dim
from gequiv.groups.catalogue.families import (
    alternating,
    board,
    cyclic,
    dihedral,
    direct_product,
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
from gequiv.groups.catalogue.grids import grid, grid_cells
from gequiv.groups.catalogue.names import named, named_action
from gequiv.groups.field import Field as Field
from gequiv.groups.group import Group as Group
from gequiv.groups.group import ProductGroup, Subgroup
from gequiv.groups.group import Rep as Rep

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
