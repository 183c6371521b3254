"""Hidden weights as they act on standardised inputs, where one step size suits all data."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from gequiv.jax_tools.types import Array
from gequiv.ops.numerics import magnitude

SLOPES = 0.5, 6.0
"""The range of a new unit's steepness, in standard deviations of the inputs."""
VARIATIONS = 0.03, 0.5
"""The range of a varied unit's distance from its parent, relative to the parent's size."""
REPAYMENT = 100
"""An input is standardised in full if its variance is this many times the penalty."""


class StandardFrame(NamedTuple):
    """All weights are (units, inputs + 1)."""

    mean: jax.Array
    deviation: jax.Array

    @classmethod
    def of(cls, mean: jax.Array, deviation: jax.Array, penalty: Array, rounding: float) -> Self:
        """An input that is constant, up to the model's `rounding`, counts as one more bias.

        One that varies too little to repay the penalty on its weights gets weights no larger than
        the other inputs'.
        """
        constant = deviation <= max(4 * rounding, 1e-12) * jnp.abs(mean)
        floor = jnp.minimum(REPAYMENT * penalty / deviation, deviation.max())
        varying = jnp.maximum(deviation, floor)
        return cls(mean, jnp.where(constant, jnp.maximum(jnp.abs(mean), 1), varying))

    def standard(self, inner: jax.Array) -> jax.Array:
        w, b = inner[:, :-1], inner[:, -1]
        return jnp.column_stack([w * self.deviation[None], b + w @ self.mean])

    def natural(self, standard: jax.Array) -> jax.Array:
        """The inverse of `standard`."""
        w = standard[:, :-1] / self.deviation[None]
        return jnp.column_stack([w, standard[:, -1] - w @ self.mean])

    def slope(self, gradient: jax.Array) -> jax.Array:
        """The gradient in the standard weights, from that in the natural ones."""
        return jax.linear_transpose(self.natural, gradient)(gradient)[0]

    def sizes(self, inner: jax.Array) -> jax.Array:
        """(units, 1)."""
        return jnp.linalg.norm(self.standard(inner), axis=1, keepdims=True)

    def reach(self, inner: jax.Array) -> jax.Array:
        """(units,): the size of the terms that add up to a unit's argument."""
        return magnitude(inner) @ jnp.append(jnp.abs(self.mean), 1)

    def fresh(self, normal: jax.Array, uniform: jax.Array) -> jax.Array:
        """Weights in random directions, from standard normal ones and (units,) uniform numbers."""
        lengths = jnp.linalg.norm(normal[:, :-1], axis=1)
        return self.natural(normal * (log_between(*SLOPES, uniform) / lengths)[:, None])

    def varied(self, inner: jax.Array, normal: jax.Array, uniform: jax.Array) -> jax.Array:
        """Weights near `inner`, from the same random numbers."""
        distance = log_between(*VARIATIONS, uniform)[:, None] * self.sizes(inner)
        return inner + self.natural(normal * distance / inner.shape[1] ** 0.5)


def log_between(low: float, high: float, share: jax.Array) -> jax.Array:
    return low * (high / low) ** share
