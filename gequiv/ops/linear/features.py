"""How an implementation holds a representation's features, and how they pass to the next one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.jax_tools.types import PyTree
from gequiv.ops.indexing.memory_order import stored
from gequiv.ops.indexing.reorder import GAP, joined, take, undone
from gequiv.ops.numerics import Numerics

Features = list[jax.Array]
"""One array for each part of an `Arrangement`: its shape, with an axis for the rows."""


@dataclass(frozen=True)
class Arrangement:
    """A representation's features, in a few arrays."""

    rep: Rep
    name: str
    parts: tuple[np.ndarray, ...] = field(compare=False, repr=False)
    """Each (..., channels): the features' positions in the user's order, or a `GAP`."""
    rows_axis: int = 0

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
        return [
            stored(jnp.moveaxis(columns.reshape(len(flat), *part.shape), 0, self.rows_axis))
            for part, columns in pairs
        ]

    def join(self, features: Features) -> jax.Array:
        """The inverse of `split`."""
        moved = (jnp.moveaxis(stored(part), self.rows_axis, 0) for part in features)
        return joined([jax.lax.collapse(part, 1) for part in moved], 1)


def rearranged(features: Features, source: Arrangement, target: Arrangement) -> Features:
    if source == target:
        return features
    flat = source.join(features)
    is_in_order = source.flat == target.flat
    return target.split(flat if is_in_order else take(flat, target.order_in(source), 1))


@lru_cache(maxsize=256)
def as_given(rep: Rep) -> Arrangement:
    """The user's own."""
    return Arrangement(rep, "given", (np.arange(rep.dim),))


@lru_cache(maxsize=256)
def by_block(rep: Rep) -> Arrangement:
    """A (sites, rows, channels) array for each block. Weights expand in this order."""
    parts = tuple(block.positions.T for block in split_blocks(rep.generators))
    return Arrangement(rep, "blocks", parts, rows_axis=1)


class LinearMap(NamedTuple):
    """A layer, split into the work done once a call and the work done for each tile."""

    weights: PyTree
    apply: Callable[[PyTree, Features, Numerics], Features]
    """Takes `weights` and the input. It closes over no traced value."""
