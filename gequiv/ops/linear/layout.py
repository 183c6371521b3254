"""How a flat vector of free weights is cut up, and how features are ordered inside a net."""

import math
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.groups.blocks import Block, split_blocks
from gequiv.groups.intertwiners import Basis, basis
from gequiv.ops.types import Array


class Piece(NamedTuple):
    """The weights from one block to another, stored as (basis maps, channels in, channels out)."""

    source: Block
    target: Block
    basis: Basis
    start: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.basis.size, self.source.channels, self.target.channels

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    def of(self, weights: Array) -> Array:
        return weights[self.start : self.stop].reshape(self.shape)


@lru_cache(maxsize=256)
def pieces(rep_in: Rep, rep_out: Rep) -> tuple[tuple[Piece, ...], ...]:
    """By input block, then by output block. This order is a stored format."""
    rows, start, letters = [], 0, rep_in.group.essential_generators
    for source in split_blocks(rep_in.generators):
        row = []
        for target in split_blocks(rep_out.generators):
            row.append(Piece(source, target, basis(source.action, target.action, letters), start))
            start = row[-1].stop
        rows.append(tuple(row))
    return tuple(rows)


def weight_count(rep_in: Rep, rep_out: Rep) -> int:
    return pieces(rep_in, rep_out)[-1][-1].stop


@lru_cache(maxsize=256)
def inner_order(rep: Rep) -> np.ndarray:
    """Feature positions by block, then site, then channel: the order that needs least copying."""
    return np.concatenate([block.positions.T.ravel() for block in split_blocks(rep.generators)])


def from_inner(rep: Rep, array: jax.Array, axis: int) -> jax.Array:
    return take(array, np.argsort(inner_order(rep)), axis)


def take(array: jax.Array, order: np.ndarray, axis: int) -> jax.Array:
    """Permute an axis, by a transposition if one will do, since a gather's gradient is slow."""
    size, axis = len(order), axis % array.ndim
    stride = int(order[1]) if size > 1 else 1
    if stride and size % stride == 0:
        grid = np.arange(size).reshape(-1, stride)
        if np.array_equal(order, grid.T.ravel()):
            split = array.reshape(*array.shape[:axis], *grid.shape, *array.shape[axis + 1 :])
            return split.swapaxes(axis, axis + 1).reshape(array.shape)
    return jnp.take(array, order, axis, unique_indices=True, mode="clip")
