"""Statistics of each orbit of features. Orbits are numbered as in `Rep.orbits`."""

from collections.abc import Callable
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Group, Rep
from gequiv.groups.bases.averages import fixed_vectors, invariant_metric, orbit_numbers
from gequiv.groups.blocks import Block, block_order, split_blocks
from gequiv.groups.generators import Generators
from gequiv.ops.indexing.memory_order import stored
from gequiv.ops.indexing.reorder import joined, take
from gequiv.ops.numerics import exact


def _by_block(rep: Rep, x: jax.Array) -> list[tuple[Block, jax.Array]]:
    """Each block with its (..., channels, sites) features."""
    blocks = split_blocks(rep.generators)
    ends = np.cumsum([block.positions.size for block in blocks[:-1]], dtype=int)
    parts = jnp.split(take(x, block_order(blocks), -1), ends, axis=-1)
    return [
        (block, part.reshape(*x.shape[:-1], *block.positions.shape))
        for block, part in zip(blocks, parts, strict=True)
    ]


def per_orbit(rep: Rep, x: jax.Array, reduce: Callable[[Block, jax.Array], jax.Array]) -> jax.Array:
    """(..., dim) -> (..., orbits), with `reduce` taking away a block's last axis."""
    pairs = _by_block(rep, x)
    firsts = np.concatenate([block.positions.min(axis=1) for block, _ in pairs])
    reduced = jnp.concatenate([reduce(block, part) for block, part in pairs], axis=-1)
    return take(reduced, np.argsort(firsts), -1)


def orbit_count(rep: Rep) -> int:
    return sum(block.channels for block in split_blocks(rep.generators))


def on_features(rep: Rep, values: jax.Array) -> jax.Array:
    """(..., orbits) -> (..., dim): each orbit's value, on all of its features."""
    labels, size = orbit_numbers(rep), rep.dim // values.shape[-1]
    if not np.array_equal(labels, np.arange(values.shape[-1]).repeat(size)):
        return stored(values)[..., labels]
    runs = jnp.broadcast_to(stored(values)[..., None], (*values.shape, size))
    return jax.lax.collapse(stored(runs), -2)


def mean_squares(rep: Rep, x: jax.Array) -> jax.Array:
    """(..., orbits): the mean square of an orbit's features, over all images of `x`."""

    def reduce(block: Block, part: jax.Array) -> jax.Array:
        if not block.action.is_orthogonal:
            part = exact(part).matmul(part, _whitening(rep.group, block.action))
        return jnp.square(part).mean(axis=-1)

    return per_orbit(rep, x, reduce)


@lru_cache(maxsize=64)
def _whitening(group: Group, action: Generators) -> np.ndarray:
    return np.linalg.cholesky(invariant_metric(Rep(group, action)))


def invariant_part(rep: Rep, x: jax.Array) -> jax.Array:
    """The mean of `g.x` over the group: `groups.averages.group_mean` for traced arrays."""
    parts = []
    for block, part in _by_block(rep, x):
        vectors, functionals = fixed_vectors(block.action)
        mean = exact(x).matmul(exact(x).matmul(part, functionals.T), vectors)
        parts.append(mean.reshape(*x.shape[:-1], block.positions.size))
    order = block_order(split_blocks(rep.generators))
    return take(joined(parts, -1), np.argsort(order), -1)
