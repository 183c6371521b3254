"""Random keys among a model's state, which NumPy and checkpoints cannot hold as they are."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def is_key(leaf: object) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def plain(leaf: ArrayLike) -> jax.Array:
    """A key as its integers, and anything else as an array."""
    return jax.random.key_data(leaf) if is_key(leaf) else jnp.asarray(leaf)


def keyed(leaf: jax.Array, like: jax.Array | jax.ShapeDtypeStruct) -> jax.Array:
    """The inverse of `plain`: integers as a key of the same kind, if `like` is one."""
    if not is_key(like):
        return leaf
    return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(jnp.zeros((), like.dtype)))
