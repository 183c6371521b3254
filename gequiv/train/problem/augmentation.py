"""A user's own random change to each training batch."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gequiv.errors import InputError
from gequiv.jax_tools.trees import described, same_structure
from gequiv.jax_tools.types import Array, PyTree
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.problem import blaming
from gequiv.train.problem.streams import augmentation_key

Augment = Callable[[jax.Array, PyTree, PyTree], tuple[PyTree, PyTree]]
"""From a random key, x and y to another x and y."""


def augmented(augment: Augment, batch: Batch, seed: Array, step: Array) -> Batch:
    """It must keep the rows' form, since the model and the loss get validation rows unchanged."""
    given = batch.x, batch.y
    with blaming("augment cannot take a key, x and y", given):
        # New containers, which it may change in place.
        made = augment(augmentation_key(seed, step), *jax.tree.map(jnp.asarray, given))
    made = tuple(made) if isinstance(made, list) else made
    if not same_structure(made, given) or described(made) != described(given):
        raise InputError(
            f"augment was given x and y of shapes {described(given)}, and returned "
            f"{described(made)}. Return the pair (x, y), in the same structure and shapes."
        )
    x, y = jax.tree.map(_in_dtype_of, given, made)
    return batch._replace(x=x, y=y)


def _in_dtype_of(old: Array, new: Array) -> jax.Array:
    kinds = jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating
    if any(jnp.issubdtype(old.dtype, kind) != jnp.issubdtype(new.dtype, kind) for kind in kinds):
        raise InputError(
            f"augment turned an array of {old.dtype} into {new.dtype}. Keep its kind of number, or "
            "convert the data first. To mix labels, give y as one-hot floats."
        )
    return jnp.asarray(new, old.dtype)
