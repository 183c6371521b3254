"""The running average of a run's weights."""

import jax
import jax.numpy as jnp

from gequiv.jax_tools.types import Array
from gequiv.store.checkpoints.state import Weights


def first_average(weights: Weights) -> Weights:
    """In at least 32 bits, since a shorter float would round each step's small share away."""

    def wide(leaf: jax.Array) -> jax.Array:
        is_short = jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.dtype.itemsize < 4
        return leaf.astype(jnp.float32) if is_short else leaf

    return jax.tree.map(wide, weights)


def next_average(average: Weights, weights: Weights, rate: Array, steps: Array) -> Weights:
    """The mean of the weights after each of `steps` steps, each 1 - `rate` times the next in share.

    The first weights have no part in it. Batch statistics are averaged alike, so that they go with
    the parameters. Counters and random keys are the latest.
    """
    share = rate / -jnp.expm1(steps.astype(rate.dtype) * jnp.log1p(-rate))

    def moved(mean: jax.Array, new: jax.Array) -> jax.Array:
        if not jnp.issubdtype(mean.dtype, jnp.inexact):
            return new
        new = new.astype(mean.dtype)
        between = mean + share.astype(mean.dtype) * (new - mean)
        return jnp.where(jnp.isfinite(mean), between, new)  # a mask may hold infinities

    return jax.tree.map(moved, average, weights)
