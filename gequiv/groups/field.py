"""A group's action on features that sit on the cells of a grid of any size."""

import hashlib
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

import numpy as np

from gequiv.errors import InputError
from gequiv.groups.action import Features
from gequiv.groups.catalogue.grids import Shape, grid_cells, integer_matrices
from gequiv.groups.generators import Generators, Word
from gequiv.groups.group import Group, Rep, require_same_group


@dataclass(frozen=True)
class Field:
    """A representation on each cell of a grid, for arrays of shape `(..., *grid, features)`.

    Use it in place of a `Rep` to describe an image, a volume or a board to `equivariance_error`,
    `assert_equivariant` or `Symmetrize`. An element `g` moves the cells by its matrix `M`, about
    the centre of the grid, and the features of each cell by `rep(g)`::

        (g.x)[M p] = rep(g) x[p]

    The grid may have any size, and a quarter turn takes one of 24x32 to one of 32x24. The
    coordinates of `p` are in the order of the array's axes. So are the components of a vector, in
    `Field(space, space)`: the first points towards later rows, and the second towards later
    columns. Fields are immutable, hashable and picklable.

    Args:
        space: The group's action on the grid's one to three coordinates, as `gequiv.groups.grid`
            gives it. The corners of a box that holds a hexagon stay where they are.
        rep: The group's action on the features of one cell.
        periodic: Whether the group acts about cell 0, modulo the sides, and not about the centre.
            Default: False.

    Example:
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> image = gq.Field(space, space.group.trivial())
        >>> image.act([[[1], [2], [3]], [[4], [5], [6]]], generator=0)[..., 0].tolist()
        [[4, 1], [5, 2], [6, 3]]
    """

    space: Rep
    rep: Rep
    _: KW_ONLY
    periodic: bool = False

    def __post_init__(self) -> None:
        require_same_group(self.space, self.rep)
        integer_matrices(self.space)  # refuses what is no action on a grid

    @property
    def group(self) -> Group:
        """The `Group` that acts."""
        return self.rep.group

    @property
    def is_trivial(self) -> bool:
        """Whether every element leaves all the cells and their features unchanged."""
        return self.space.is_trivial and self.rep.is_trivial

    @property
    def fingerprint(self) -> str:
        """A digest of the action, the same on every machine and in every release."""
        text = f"{self.space.fingerprint} {self.rep.fingerprint} {bool(self.periodic)}"
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def act(self, x: Features, generator: int) -> Features:
        """Apply one generator to the cells and their features.

        Args:
            x: An array of shape `(..., *grid, rep.dim)`. A JAX array stays one, and may be traced.
            generator: The generator's number, counted from 0.

        Returns:
            The moved array. Where the generator exchanges axes, it exchanges their sides too.
        """
        return moved_cells(self, self.rep.act(x, generator), (generator,))


def feature_rep(rep: Rep | Field) -> Rep:
    """The action on the last axis."""
    return rep.rep if isinstance(rep, Field) else rep


def grid_axes(rep: Rep | Field) -> int:
    return rep.space.dim if isinstance(rep, Field) else 0


def grid_shape(field: Field, shape: Shape) -> Shape:
    """The sides of the grid in an array of this shape."""
    if len(shape) <= field.space.dim:
        raise InputError(
            f"The array has shape {shape}, but this Field's grid has {field.space.dim} axes. Give "
            f"shape (..., {'side, ' * field.space.dim}{field.rep.dim})."
        )
    return shape[-field.space.dim - 1 : -1]


def moved_cells(field: Field, x: Features, word: Word, *, inverse: bool = False) -> Features:
    """`x` with its cells moved by a product of generators, and their features left as they are."""
    grid = grid_shape(field, x.shape)
    first = x.ndim - 1 - len(grid)
    if not field.space.is_signed_permutation:
        sources = _cells(field.space, grid, field.periodic).evaluate([word]).perms[0]
        cells = x.reshape(*x.shape[:first], len(sources), x.shape[-1])
        sources = np.argsort(sources) if inverse else sources
        return cells.take(sources, axis=first, mode="clip").reshape(x.shape)
    element = field.space.generators.evaluate([word])
    order = [*range(first), *(first + element.perms[0]).tolist(), x.ndim - 1]
    axes = tuple((first + np.flatnonzero(element.flips[0])).tolist())
    if inverse:
        return _reversed(x, axes, field.periodic).transpose(np.argsort(order).tolist())
    return _reversed(x.transpose(order), axes, field.periodic)


def _reversed(x: Features, axes: tuple[int, ...], periodic: bool) -> Features:
    if not axes:
        return x
    xp = x.__array_namespace__()
    return xp.roll(xp.flip(x, axes), (1,) * len(axes), axes) if periodic else xp.flip(x, axes)


@lru_cache(maxsize=16)
def _cells(space: Rep, shape: Shape, periodic: bool) -> Generators:
    return grid_cells(space, shape, periodic=periodic).generators
