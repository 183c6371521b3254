"""Where a convolution's windows lie, and on which grids the group maps them to one another.

Output cell q reads a window centred on `strides * q + drift`, with both grids counted from their
centres. So the layer commutes with a matrix M if M keeps both grids, the strides and the drift.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from gequiv.errors import InputError, suggest
from gequiv.groups.catalogue.grids import (
    Shape,
    box_moves,
    integer_matrices,
    kept_cells,
    shape_fault,
)
from gequiv.groups.generators import Generators
from gequiv.groups.group import Rep
from gequiv.groups.limits import require_size
from gequiv.groups.orbits import inverses

PADDINGS = "SAME", "VALID", "CIRCULAR"


@dataclass(frozen=True)
class Windows:
    """Settings that break the symmetry on every grid are refused at once."""

    space: Rep
    size: Shape
    strides: Shape
    padding: str
    mask_corners: bool

    def __post_init__(self) -> None:
        if self.padding not in PADDINGS:
            raise InputError(f"Unknown padding {self.padding!r}. {suggest(self.padding, PADDINGS)}")
        if self.mask_corners and self._is_periodic:
            raise InputError(
                'A periodic grid has no corners. Drop mask_corners=True or padding="CIRCULAR".'
            )
        require_size(math.prod(self.size), len(self._matrices) * math.prod(self.size))
        if not len(self.support):
            raise InputError(
                f"The group moves every offset of a kernel of size {self.size} out of it, so the "
                f"kernel would be empty. Use an odd size, such as kernel_size={max(self.size) | 1}."
            )
        for axes in self.space.orbits():
            self._check_axes(axes)

    def _check_axes(self, axes: np.ndarray) -> None:
        """For one set of axes that the group mixes."""
        stride, *others = {self.strides[axis] for axis in axes}
        if others:
            raise InputError(
                f"strides={self.strides} would break the symmetry: the group mixes axes "
                f"{axes.tolist()}, and their strides differ. Give them the same one."
            )
        if (self._matrices[:, axes] >= 0).all():
            return
        if self._is_periodic and stride > 1:
            raise InputError(
                f"strides={self.strides} would break the symmetry of a periodic grid: no choice of "
                f"cells along axis {axes[0]} is symmetric both about cell 0 and about the centre. "
                f"Use strides=1. If {stride} divides the side, slicing the output with ::{stride} "
                "keeps the symmetry about cell 0 alone."
            )
        if self.padding != "VALID" and stride == 1 and any(self.size[a] % 2 == 0 for a in axes):
            raise InputError(
                f"kernel_size={self.size} would break the symmetry: under {self.padding} padding, "
                f"an even kernel shifts the output by half a cell along axis {axes[0]}, which the "
                f"group reverses. Use an odd size, such as {max(self.size) | 1}, or VALID padding."
            )

    @property
    def _is_periodic(self) -> bool:
        return self.padding == "CIRCULAR"

    @cached_property
    def _matrices(self) -> np.ndarray:
        return integer_matrices(self.space)

    @cached_property
    def support(self) -> np.ndarray:
        """The offsets whose orbit stays in the kernel's box, numbered in C order."""
        return np.flatnonzero(kept_cells(self.space, self.size))

    @cached_property
    def offsets(self) -> Rep:
        """How the group permutes the support. Parameter layouts follow from this."""
        moves = np.searchsorted(self.support, box_moves(self.space, self.size)[:, self.support])
        return Rep(self.space.group, Generators.from_permutations(inverses(moves)))

    def outputs(self, shape: Shape) -> Shape:
        """The shape of the output's grid."""
        reach = self.size if self.padding == "VALID" else (1,) * len(shape)
        return tuple(((np.subtract(shape, reach) // self.strides) + 1).tolist())

    def margins(self, shape: Shape) -> list[tuple[int, int]]:
        """The cells added before and after each axis, which are those that Flax's `Conv` adds."""
        added = np.array(self.size) - 1 if self._is_periodic else self._overhang(shape).clip(0)
        return [(total // 2, total - total // 2) for total in added.tolist()]

    def _overhang(self, shape: Shape) -> np.ndarray:
        """The length that the windows span, less the grid's."""
        return (np.array(self.outputs(shape)) - 1) * self.strides + self.size - shape

    def require_fitting(self, shape: Shape) -> None:
        """Refuse a grid on which the layer would not be equivariant."""
        if not (self.space.is_signed_permutation or self._is_periodic or self.mask_corners):
            raise InputError(
                "This group, like a hexagonal one, moves the corners of an array out of it, so "
                f"{self.padding} padding would break the symmetry. For a periodic grid, use "
                'padding="CIRCULAR". For a hexagon stored in a box, pass mask_corners=True.'
            )
        if fault := self._fault(shape):
            fitting = next((grid for grid in self._larger(shape) if not self._fault(grid)), None)
            advice = (
                f"A grid of shape {fitting} would work" if fitting else "Use equal kernel sides"
            )
            raise InputError(
                f"A Conv with kernel_size={self.size}, strides={self.strides} and {self.padding} "
                f"padding cannot keep the symmetry on a grid of shape {shape}: {fault}. {advice}."
            )

    def _fault(self, shape: Shape) -> str | None:
        if min(outputs := self.outputs(shape)) < 1:
            return "no window fits in it"
        for grid, whose in ((shape, ""), (outputs, ", which is the output's")):
            if fault := shape_fault(self.space, grid, self._is_periodic):
                return f"the group {fault}{whose}"
        drift = self._overhang(shape) - 2 * np.array(self.margins(shape))[:, 0]
        if (moved := (self._matrices @ drift != drift).any(axis=0)).any():
            return (
                f"the windows lie nearer one end of axis {moved.argmax()} than the other, so the "
                "group does not map them to one another"
            )
        return None

    def _larger(self, shape: Shape) -> list[Shape]:
        """Shapes with equal sides on the axes that the group mixes, the nearest first."""
        orbits = self.space.orbits()
        shapes = []
        least = [max(max(shape[a], self.size[a]) for a in axes) for axes in orbits]
        for extras in product(*(range(2 * self.strides[axes[0]]) for axes in orbits)):
            sides = np.empty(len(shape), int)
            for axes, side, extra in zip(orbits, least, extras, strict=True):
                sides[axes] = side + extra
            shapes.append(tuple(sides.tolist()))
        return sorted(shapes, key=sum)
