"""What a step draws, from the seed and its number alone. Stored runs rely on these streams."""

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.jax_tools.types import Array

SHUFFLING_ROUNDS = 24
"""Two rows keep their distance through them all with a chance of about 2^-24."""

_EPOCHS, _AUGMENTATION = np.uint32(2**31), np.uint32(2**31 + 1)
"""No step has such a number, so these streams are apart from those of `draw`."""


def draw(seed: Array, step: Array, size: int, rows: Array | int, order: int = 1) -> jax.Array:
    """(2, size): a step's row numbers, drawn with replacement, and its group elements."""
    limits = jnp.array([[rows], [order]], jnp.int32)
    return jax.random.randint(_key(seed, step), (2, size), 0, limits, jnp.int32)


def augmentation_key(seed: Array, step: Array) -> jax.Array:
    return jax.random.fold_in(_key(seed, _AUGMENTATION), step)


def epoch_steps(rows: Array | int, size: int) -> Array | int:
    return -(-rows // size)


def rows_left(step: Array, size: int, rows: Array | int) -> jax.Array | None:
    """How many of the rows that `deal` gives are new to the epoch. None if all always are."""
    if isinstance(rows, int) and rows % size == 0:
        return None
    return jnp.minimum(rows - step % epoch_steps(rows, size) * size, size)


def deal(seed: Array, step: Array, size: int, rows: Array | int) -> jax.Array:
    """(size,): the next row numbers in the epoch's order. Its first rows fill up its last batch."""
    if isinstance(rows, int) and rows == 1:  # XLA fails to simplify the shuffle of one row
        return jnp.zeros(size, jnp.int32)
    epoch, batch = jnp.divmod(step, epoch_steps(rows, size))
    count = jnp.asarray(rows, jnp.uint32)
    places = (batch.astype(jnp.uint32) * size + jnp.arange(size, dtype=jnp.uint32)) % count
    key = jax.random.fold_in(_key(seed, _EPOCHS), epoch)
    return _shuffled(key, places, count).astype(jnp.int32)


def _key(seed: Array, number: Array | np.uint32) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), number)


def _shuffled(key: jax.Array, places: jax.Array, count: jax.Array) -> jax.Array:
    """Where a random permutation of `count` rows sends these places, at no cost for the others.

    It is the swap-or-not shuffle. Each round pairs off the places about a random pivot, and tosses
    a coin for each pair. That suits any count, with no loop of unknown length.
    """
    pivots, salts = jax.random.bits(key, (2, SHUFFLING_ROUNDS), jnp.uint32)
    for pivot, salt in zip(pivots % count, salts, strict=True):
        partners = jnp.where(places > pivot, pivot + count, pivot) - places
        coins = (jnp.maximum(places, partners) ^ salt) * np.uint32(0x85EBCA6B)
        coins = (coins ^ (coins >> 15)) * np.uint32(0xC2B2AE35)
        places = jnp.where(coins >> 31 == 1, partners, places)
    return places
