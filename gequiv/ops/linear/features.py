"""How a route holds a representation's features, and how they pass from one route to the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.ops.numerics import Numerics
from gequiv.ops.reorder import GAP, take, undone
from gequiv.ops.types import PyTree

Features = list[jax.Array]
"""One (..., rows, channels) array for each part of an `Arrangement`."""


@dataclass(frozen=True)
class Arrangement:
    """Features in a few arrays. The rows come between a part's sites and its channels."""

    rep: Rep
    name: str
    parts: tuple[np.ndarray, ...] = field(compare=False, repr=False)
    """Each (..., channels): the features' positions in the user's order, or a `GAP`."""

    @cached_property
    def order(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self.parts])

    @cached_property
    def flat(self) -> "Arrangement":
        """The same order, in one (rows, features) array."""
        is_flat = len(self.parts) == self.parts[0].ndim == 1
        return self if is_flat else Arrangement(self.rep, f"flat {self.name}", (self.order,))

    def order_in(self, other: "Arrangement") -> np.ndarray:
        """Where another arrangement's flat array has each of this one's entries."""
        return np.where(self.order == GAP, GAP, undone(other.order, self.rep.dim)[self.order])

    def split(self, flat: jax.Array) -> Features:
        ends = np.cumsum([part.size for part in self.parts[:-1]], dtype=int)
        pairs = zip(self.parts, jnp.split(flat, ends, axis=1), strict=True)
        return [jnp.moveaxis(own.reshape(len(flat), *part.shape), 0, -2) for part, own in pairs]


def join(features: Features) -> jax.Array:
    """The inverse of `Arrangement.split`."""
    moved = (jnp.moveaxis(part, -2, 0) for part in features)
    return jnp.hstack([part.reshape(len(part), math.prod(part.shape[1:])) for part in moved])


def rearranged(features: Features, source: Arrangement, target: Arrangement) -> Features:
    if source == target:
        return features
    flat = join(features)
    is_in_order = source.flat == target.flat
    return target.split(flat if is_in_order else take(flat, target.order_in(source), 1))


@lru_cache(maxsize=256)
def as_given(rep: Rep) -> Arrangement:
    """The user's own."""
    return Arrangement(rep, "given", (np.arange(rep.dim),))


@lru_cache(maxsize=256)
def by_block(rep: Rep) -> Arrangement:
    """A (sites, rows, channels) array for each block. Weights expand in this order."""
    return Arrangement(rep, "blocks", tuple(b.positions.T for b in split_blocks(rep.generators)))


class Map(NamedTuple):
    """A layer, split into the work done once a call and the work done for each tile."""

    weights: PyTree
    apply: Callable[[PyTree, Features, Numerics], Features]
    """Takes `weights` and the input. It closes over no traced value."""
