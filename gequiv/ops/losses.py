"""Losses, one value a row."""

from typing import Any

import jax
import jax.numpy as jnp

from gequiv.errors import InputError, suggest
from gequiv.ops.numerics import widened
from gequiv.ops.tiles import RowLoss


def mse(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.square(widened(outputs) - targets).mean(axis=-1)


def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    return -(jax.nn.log_softmax(widened(logits)) * targets).sum(axis=-1)


LOSSES: dict[str, RowLoss] = {"mse": mse, "cross_entropy": cross_entropy}


def row_loss(name: str) -> RowLoss:
    if name not in LOSSES:
        raise InputError(f"Unknown loss {name!r}. {suggest(name, LOSSES)}")
    return LOSSES[name]


def as_targets(y: Any, shape: tuple[int, ...], loss: str) -> jax.Array:
    """`y` in the outputs' shape. A lone output's axis may be missing, and labels may be numbers."""
    if loss == "cross_entropy" and shape[-1] < 2:
        raise InputError(
            "cross_entropy needs one output a class. Give rep_out, as in G.trivial(2)."
        )
    if y.shape == shape:
        return y
    if y.shape == shape[:-1] and shape[-1] == 1:
        return y[..., None]
    if y.shape == shape[:-1] and loss == "cross_entropy" and y.dtype.kind in "iub":
        known = (y >= 0) & (y < shape[-1])
        return jnp.where(known[..., None], y[..., None] == jnp.arange(shape[-1]), jnp.nan)
    raise InputError(
        f"The targets have shape {y.shape}, but the model's outputs {shape}. Give one target for "
        "each output" + (", or one integer label a row." if loss == "cross_entropy" else ".")
    )
