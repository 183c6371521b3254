"""The moves of a grid's cells by some of a group's elements, in compiled code."""

from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Field, Rep
from gequiv.groups.catalogue.grids import Shape
from gequiv.groups.field import grid_shape, moved_cells
from gequiv.jax_tools.types import Array

MAX_WRITTEN_OUT = 48
"""The most elements whose moves are written out one by one. A loop takes any more."""


def image_shapes(field: Field, shape: Shape, *, inverse: bool = False) -> np.ndarray:
    """(order, axes of the array): the shape to which each element takes an array of this one."""
    grid = grid_shape(field, shape)
    shapes = np.tile(shape, (field.group.listing.order, 1))
    if field.space.is_signed_permutation:
        exchanges = np.abs(_matrices(field.space))
        shapes[:, -len(grid) - 1 : -1] = grid @ exchanges if inverse else exchanges @ grid
    return shapes


def alike_elements(order: int, grids: list[tuple[Field, Shape]]) -> list[np.ndarray]:
    """The elements' numbers, split by the shapes to which they take these arrays."""
    if not grids:
        return [np.arange(order)]
    shapes = np.hstack([image_shapes(field, shape) for field, shape in grids])
    _, firsts, kinds = np.unique(shapes, axis=0, return_index=True, return_inverse=True)
    return [np.flatnonzero(kinds.ravel() == kind) for kind in np.argsort(firsts)]


def on_cells(
    field: Field, x: jax.Array, elements: Array, among: np.ndarray, *, inverse: bool = False
) -> jax.Array:
    """Move the cells of each `x[i]` by `elements[i]`, or of `x[0]` by all if there is no other.

    The elements' numbers may be traced. They are `among` some whose results have one shape.
    """
    if isinstance(elements, np.ndarray) and len(elements) <= MAX_WRITTEN_OUT:
        return _written_out(field, tuple(elements.tolist()), inverse, x)
    _, firsts, kinds = np.unique(
        _matrices(field.space)[among], axis=0, return_index=True, return_inverse=True
    )
    moves = [partial(_moved, field, element, inverse) for element in among[firsts]]
    kind_of = np.zeros(field.group.listing.order, np.int32)
    kind_of[among] = kinds.ravel()
    chosen = jnp.asarray(kind_of)[elements]
    if len(x) == 1:
        return jax.lax.map(lambda kind: jax.lax.switch(kind, moves, x[0]), chosen)
    return jax.lax.map(lambda pair: jax.lax.switch(pair[0], moves, pair[1]), (chosen, x))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _written_out(field: Field, elements: tuple[int, ...], inverse: bool, x: jax.Array) -> jax.Array:
    arrays = jnp.unstack(x) * (len(elements) // len(x))
    pairs = zip(elements, arrays, strict=True)
    return jnp.stack([_moved(field, element, inverse, array) for element, array in pairs])


def _moved(field: Field, element: int, inverse: bool, x: jax.Array) -> jax.Array:
    return moved_cells(field, x, field.group.listing.word(element), inverse=inverse)


@lru_cache(maxsize=16)
def _matrices(space: Rep) -> np.ndarray:
    return space.matrices().round().astype(int)
