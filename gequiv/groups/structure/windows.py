"""Where a grid layer's windows lie, and on which grids the group maps them to one another.

Output cell q reads a window centred on `strides * q + drift / 2`, with both grids counted from
their centres. So the layer commutes with a matrix M if M keeps the strides, and if a grid that M
has moved gives the moved output grid and the moved drift.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import ClassVar

import numpy as np

from gequiv.errors import InputError, suggest, whole_number
from gequiv.groups.catalogue.grids import (
    Shape,
    box_moves,
    evened,
    integer_matrices,
    kept_cells,
    shape_fault,
)
from gequiv.groups.generators import Generators
from gequiv.groups.group import Rep
from gequiv.groups.limits import require_size
from gequiv.groups.orbits import inverses

Margins = tuple[tuple[int, int], ...]
"""The cells that are added before and after each axis."""
Padding = str | int | Sequence[int | Sequence[int]]


def read_padding(padding: Padding, axes: int) -> str | Margins:
    """A name, or margins from any of the forms that Flax's `Conv` takes."""
    if isinstance(padding, str):
        return padding
    padding = padding.tolist() if isinstance(padding, np.ndarray) else padding
    sides = padding if isinstance(padding, Sequence) else [padding] * axes
    pairs: list[Sequence] = [side if isinstance(side, Sequence) else (side, side) for side in sides]
    if [len(pair) for pair in pairs] != [2] * axes:
        raise InputError(
            f"padding is {padding!r}, but space has {axes} coordinate(s). Give a name, one number, "
            "or for each axis a number or a pair (before, after)."
        )
    return tuple((whole_number("padding", a, 0), whole_number("padding", b, 0)) for a, b in pairs)


@dataclass(frozen=True)
class Windows:
    """Settings that break the symmetry on every grid are refused at once."""

    PADDINGS: ClassVar[tuple[str, ...]] = "SAME", "VALID", "CIRCULAR", "REFLECT"

    space: Rep
    size: Shape
    strides: Shape
    padding: str | Margins
    mask_corners: bool = False
    dilation: Shape | int = 1
    size_name: str = "kernel_size"
    """The layer's argument that gave `size`."""

    def __post_init__(self) -> None:
        self._check()

    @lru_cache(maxsize=256)  # noqa: B019  (Linen builds a layer again at every call)
    def _check(self) -> None:
        if isinstance(self.padding, str) and self.padding not in self.PADDINGS:
            advice = suggest(self.padding, self.PADDINGS)
            raise InputError(f"Unknown padding {self.padding!r}. {advice}")
        if self.mask_corners and self._is_periodic:
            raise InputError(
                'A periodic grid has no corners. Drop mask_corners=True or padding="CIRCULAR".'
            )
        if self.padding == "REFLECT" and not self.space.is_signed_permutation:
            raise InputError(
                "This group, like a hexagonal one, does not keep the edges of an array, so "
                'reflecting at them would break the symmetry. Use padding="SAME" or "CIRCULAR".'
            )
        require_size(math.prod(self.size), len(self._matrices) * math.prod(self.size))
        if not len(self.support):
            raise InputError(
                f"The group moves every offset of a kernel of size {self.size} out of it, so the "
                f"kernel would be empty. Use an odd size, such as kernel_size={max(self.size) | 1}."
            )
        require_alike(self.space, "strides", self.strides)
        require_alike(self.space, "kernel_dilation", self.dilation)
        for axis in np.flatnonzero(self._is_reversed).tolist():
            self._check_reversed(axis)

    def _check_reversed(self, axis: int) -> None:
        stride = self.strides[axis]
        if self._is_periodic and stride > 1:
            raise InputError(
                f"strides={self.strides} would break the symmetry of a periodic grid: no choice of "
                f"cells along axis {axis} is symmetric both about cell 0 and about the centre. "
                "Use strides=1. To coarsen the grid about its centre, follow that by a Pool or a "
                "Conv whose window equals its stride, with no padding. To do so about cell 0, "
                f"slice the output with ::{stride}."
            )
        # The drift repeats as a side grows by a stride.
        if all(self._drift(self._span + extra)[axis] for extra in range(stride)):
            raise InputError(
                f"{self._settings} would break the symmetry: they shift the output by half a cell "
                f"or more along axis {axis}, which the group reverses. {self._centring}."
            )

    @property
    def _centring(self) -> str:
        """Advice for windows that lie unevenly on every grid."""
        if not isinstance(self.padding, str):
            return "Pad evenly"
        excess = np.subtract(self.size, self.strides).clip(0)
        size = tuple(
            np.where(self._is_reversed, self.strides + excess + excess % 2, self.size).tolist()
        )
        if kept_cells(self.space, size).any():
            return f"Use a size such as {size}"
        return 'Use padding="VALID", and an odd size that is at least the stride'

    @property
    def _settings(self) -> str:
        return f"{self.size_name}={self.size}, strides={self.strides} and padding={self.padding!r}"

    @property
    def _is_periodic(self) -> bool:
        return self.padding == "CIRCULAR"

    @cached_property
    def _matrices(self) -> np.ndarray:
        return integer_matrices(self.space)

    @cached_property
    def _is_reversed(self) -> np.ndarray:
        """For each axis: whether the group reverses it, or one that it is mixed with."""
        is_reversed = np.zeros(self.space.dim, bool)
        for axes in self.space.orbits():
            is_reversed[axes] = (self._matrices[:, axes] < 0).any()
        return is_reversed

    @property
    def _span(self) -> np.ndarray:
        """The cells from a window's first offset to its last."""
        return (np.array(self.size) - 1) * self.dilation + 1

    @cached_property
    def support(self) -> np.ndarray:
        """The offsets whose orbit stays in the kernel's box, numbered in C order."""
        return np.flatnonzero(kept_cells(self.space, self.size))

    @cached_property
    def offsets(self) -> Rep:
        """How the group permutes the support. Parameter layouts follow from this."""
        moves = np.searchsorted(self.support, box_moves(self.space, self.size)[:, self.support])
        return Rep(self.space.group, Generators.from_permutations(inverses(moves)))

    def margins(self, shape: Shape | np.ndarray) -> Margins:
        """Those that Flax's `Conv` adds."""
        if not isinstance(self.padding, str):
            return self.padding
        added = np.zeros_like(self._span) if self.padding == "VALID" else self._span - 1
        if self.padding == "SAME":
            added = (added - (np.array(shape) - 1) % self.strides).clip(0)
        return tuple((total // 2, total - total // 2) for total in added.tolist())

    def outputs(self, shape: np.ndarray) -> np.ndarray:
        """The shape of the output's grid."""
        return (shape + np.sum(self.margins(shape), axis=1) - self._span) // self.strides + 1

    def _drift(self, shape: np.ndarray) -> np.ndarray:
        """How much further the windows reach past the end of each axis than before its start."""
        overhang = (self.outputs(shape) - 1) * self.strides + self._span - shape
        return overhang - 2 * np.array(self.margins(shape))[:, 0]

    def require_fitting(self, shape: Shape) -> None:
        """Refuse a grid on which the layer would not be equivariant."""
        if not (self.space.is_signed_permutation or self._is_periodic or self.mask_corners):
            periodic = 'For a periodic grid, use padding="CIRCULAR". '
            raise InputError(
                "This group, like a hexagonal one, moves the corners of an array out of it, so "
                f"padding={self.padding!r} would break the symmetry. "
                f"{periodic if 'CIRCULAR' in self.PADDINGS else ''}"
                "For a hexagon stored in a box, pass mask_corners=True."
            )
        if fault := self._fault(np.array(shape)):
            advice = ", and so would ".join(self._remedies(np.array(shape)))
            raise InputError(
                f"{self._settings} cannot keep the symmetry on a grid of shape {shape}: {fault}. "
                f"{advice or 'Use equal kernel sides and equal padding'}."
            )

    def _fault(self, shape: np.ndarray) -> str | None:
        if self.outputs(shape).min() < 1:
            return "no window fits in it"
        if not self.space.is_signed_permutation:
            for grid, whose in ((shape, ""), (self.outputs(shape), ", which is the output's")):
                if fault := shape_fault(self.space, tuple(grid.tolist()), self._is_periodic):
                    return f"the group {fault}{whose}"
        for grid, (matrix, turn) in product(self._turned(shape), self._moves):
            if (self.outputs(turn @ grid) != turn @ self.outputs(grid)).any():
                return "a turned input would not have the turned shape of the output's"
            if (self._drift(turn @ grid) != matrix @ self._drift(grid)).any():
                return (
                    "the windows lie nearer one end of an axis than the other, so the group does "
                    "not map them to one another"
                )
        return None

    @property
    def _moves(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each generator's matrix, and the one by which it exchanges the sides of a grid."""
        same = np.eye(self.space.dim, dtype=int)
        return [(m, abs(m) if self.space.is_signed_permutation else same) for m in self._matrices]

    def _turned(self, shape: np.ndarray) -> list[np.ndarray]:
        """Each shape that the group turns this one into."""
        grids = [shape]
        for grid in grids:
            for _, turn in self._moves:
                if not any((turn @ grid == known).all() for known in grids):
                    grids.append(turn @ grid)
        return grids

    def _remedies(self, shape: np.ndarray) -> Iterator[str]:
        """The nearest larger grid that works, and the nearest larger window on this grid."""
        sides = shape if self.space.is_signed_permutation else np.array(evened(self.space, shape))
        for _ in range(self._span.max() + 2 * max(self.strides)):
            if not self._fault(sides):
                yield f"A grid of shape {tuple(sides.tolist())} would work"
                break
            is_short = (self.outputs(sides) < 1) | (self._is_reversed & (self._drift(sides) != 0))
            sides = sides + (is_short if is_short.any() else 1)
        else:
            return
        for extra in range(1, max(self.strides)):
            size = tuple((self.size + extra * self._is_reversed).tolist())
            with suppress(InputError):
                if not replace(self, size=size)._fault(shape):
                    yield f"{self.size_name}={size} on this one"
                    return


class TransposedWindows(Windows):
    """Those of a transposed convolution, which slide over an input that its strides spread out."""

    PADDINGS = "SAME", "VALID"

    def margins(self, shape: Shape | np.ndarray) -> Margins:
        """Those that Flax's `ConvTranspose` adds to the spread input."""
        span, strides = self._span, np.array(self.strides)
        cropped = (span - strides).clip(0) * (self.padding == "SAME")
        before = span - 1 - cropped // 2
        after = np.maximum(span, strides) - 1 - (cropped - cropped // 2)
        return tuple(zip(before.tolist(), after.tolist(), strict=True))

    def outputs(self, shape: np.ndarray) -> np.ndarray:
        return (shape - 1) * self.strides + np.sum(self.margins(shape), axis=1) + 2 - self._span

    def _drift(self, shape: np.ndarray) -> np.ndarray:
        return np.diff(self.margins(shape))[:, 0]


@lru_cache(maxsize=256)
def require_alike(space: Rep, name: str, values: Shape | int) -> None:
    """Refuse a setting that differs between axes which the group mixes."""
    given = tuple(np.broadcast_to(values, space.dim).tolist())
    if given != (alike := evened(space, given)):
        raise InputError(
            f"{name}={given} would break the symmetry: the group mixes axes, and their {name} "
            f"differ. Give them the same, as in {name}={alike}."
        )
