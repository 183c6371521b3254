"""The losses that have a name, and the targets that they take."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError, suggest
from gequiv.jax_tools.conversion import host_array
from gequiv.jax_tools.types import Array
from gequiv.ops.numerics import common_dtype, mended, squared
from gequiv.ops.tiles import RowLoss


class NamedLoss(NamedTuple):
    per_row: RowLoss
    averages: Callable[[tuple[int, ...]], int]
    """How many values its mean runs over, for outputs of this shape."""
    root: Callable[[jax.Array, jax.Array], jax.Array]
    """From outputs (..., k) and their Jacobian (..., k, p) to F, of the Jacobian's shape, such
    that F.T @ F over all leading axes is the Gauss-Newton matrix of the sum of those values."""
    residuals: Callable[[jax.Array, jax.Array], jax.Array]
    """From outputs and targets to r, of their shape, such that F.T @ r is that sum's gradient."""


def mse(outputs: Array, targets: Array) -> jax.Array:
    return squared(jnp.subtract(*_alike(outputs, targets))).mean(axis=-1)


def cross_entropy(logits: Array, targets: Array) -> jax.Array:
    """A logit of -inf rules its class out, and costs nothing unless the target has weight there."""
    logits, targets = _alike(logits, targets)
    if jnp.iscomplexobj(logits):
        raise InputError(
            "cross_entropy is for real logits and targets, and these are complex. Take their real "
            "part or their modulus, or use the loss 'mse'."
        )
    shifted = _below_the_top(logits)
    log_p = shifted - jnp.log(jnp.exp(shifted).sum(axis=-1, keepdims=True))
    is_free = jnp.isneginf(log_p) & (targets == 0)
    return -(mended(log_p, jnp.where(is_free, 0, log_p)) * targets).sum(axis=-1)


def _below_the_top(logits: jax.Array) -> jax.Array:
    """The logits less their largest, which may be +inf."""
    shifted = logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True))
    return mended(shifted, jnp.where(jnp.isposinf(logits), 0, shifted))


def _alike(outputs: Array, targets: Array) -> tuple[jax.Array, jax.Array]:
    dtype = common_dtype(outputs, targets, jnp.float32)
    return jnp.asarray(outputs, dtype), jnp.asarray(targets, dtype)


def _softmax_root(logits: jax.Array, jacobian: jax.Array) -> jax.Array:
    p = _chances(logits)[..., None]
    return jnp.sqrt(p) * (jacobian - (p * jacobian).sum(axis=-2, keepdims=True))


def _softmax_residuals(logits: jax.Array, targets: jax.Array) -> jax.Array:
    p = _chances(logits)
    return (p * targets.sum(axis=-1, keepdims=True) - targets) / jnp.sqrt(p)


def _chances(logits: jax.Array) -> jax.Array:
    """Never 0, so that a class that is wrongly ruled out keeps its gradient."""
    return jnp.maximum(jax.nn.softmax(_below_the_top(logits)), jnp.finfo(logits.dtype).tiny ** 0.5)


LOSSES = {
    "mse": NamedLoss(
        mse,
        math.prod,
        lambda outputs, jacobian: 2**0.5 * jacobian,
        lambda outputs, targets: 2**0.5 * (outputs - targets),
    ),
    "cross_entropy": NamedLoss(
        cross_entropy, lambda shape: math.prod(shape[:-1]), _softmax_root, _softmax_residuals
    ),
}


def named_loss(name: str) -> NamedLoss:
    if name not in LOSSES:
        raise InputError(f"Unknown loss {name!r}. {suggest(name, LOSSES)}")
    return LOSSES[name]


def require_known_labels(y: ArrayLike, outputs: tuple[int, ...]) -> None:
    """Refuse a class that has no output. Traced labels cannot be read, and give NaN instead."""
    is_hidden = any(
        isinstance(leaf, jax.core.Tracer) or not getattr(leaf, "is_fully_addressable", True)
        for leaf in jax.tree.leaves(y)
    )
    if is_hidden or np.shape(y) != outputs[:-1] or outputs[-1] < 2:
        return
    labels = host_array(y)
    if labels.dtype.kind in "iuO" and (unknown := (labels < 0) | (labels >= outputs[-1])).any():
        raise InputError(
            f"The labels must run from 0 to {outputs[-1] - 1}, one for each output, and one is "
            f"{labels[unknown][0]}. Renumber the classes, or leave out the rows that have none."
        )


def as_targets(y: Array, shape: tuple[int, ...], loss: str) -> Array:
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
        labels = jnp.asarray(y, int)
        known = (labels >= 0) & (labels < shape[-1])
        return jnp.where(known[..., None], jax.nn.one_hot(labels, shape[-1]), jnp.nan)
    labels_too = ", or one integer label a row" if loss == "cross_entropy" else ""
    raise InputError(
        f"The targets have shape {y.shape}, but the model's outputs {shape}. Give one target for "
        f"each output{labels_too}."
    )
