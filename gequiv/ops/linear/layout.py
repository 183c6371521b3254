"""How a flat vector of free weights is cut up."""

import math
from functools import lru_cache
from typing import NamedTuple

import jax

from gequiv.groups import Rep
from gequiv.groups.bases.intertwiners import Basis, basis
from gequiv.groups.bases.pairs import OrbitBasis
from gequiv.groups.blocks import Block, split_blocks
from gequiv.jax_tools.types import Array


class Affine(NamedTuple):
    """A layer's free weights."""

    rep_in: Rep
    rep_out: Rep
    kernel: jax.Array
    bias: jax.Array | None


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

    @property
    def orbits(self) -> OrbitBasis:
        """The basis, where both blocks are known to be signed permutations."""
        assert isinstance(self.basis, OrbitBasis)
        return self.basis

    def of(self, weights: Array) -> Array:
        return weights[self.start : self.stop].reshape(self.shape)


Grid = tuple[tuple[Piece, ...], ...]


@lru_cache(maxsize=256)
def pieces(rep_in: Rep, rep_out: Rep) -> Grid:
    """By input block, then by output block. This order is a stored format."""
    letters = rep_in.group.essential_generators
    rows, start = [], 0
    for source in split_blocks(rep_in.generators):
        row = []
        for target in split_blocks(rep_out.generators):
            row.append(Piece(source, target, basis(source.action, target.action, letters), start))
            start = row[-1].stop
        rows.append(tuple(row))
    return tuple(rows)


def all_pieces(rep_in: Rep, rep_out: Rep) -> list[Piece]:
    """`pieces`, in one list."""
    return [piece for row in pieces(rep_in, rep_out) for piece in row]


def weight_count(rep_in: Rep, rep_out: Rep) -> int:
    return pieces(rep_in, rep_out)[-1][-1].stop
