"""Attention through cuDNN's kernel, which stores no scores and has only a reverse-mode gradient.

`jax.nn.dot_product_attention` takes it only if it is named. That function's other form is the plain
formula, but fails in float16 on a CPU, and has no gradient under strict promotion.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap

from gequiv.device.platform import is_ampere_or_later
from gequiv.device.profile import profile
from gequiv.ops.attention.visibility import by_sequence

MIN_TOKENS = 256
"""Shorter sequences keep forward mode and higher derivatives."""
MAX_HEAD = 128
HIDING_BIAS = -(2.0**15)
"""It is finite in float16, so that a query that sees no key has a gradient."""


def fits(query: jax.Array, key: jax.Array) -> bool:
    """Whether a call is within the limits that the kernel and its gradient have on every card."""
    features = query.shape[-1]
    return (
        profile().has_fused_attention
        and is_ampere_or_later()
        and query.dtype in (jnp.bfloat16, jnp.float16)
        and query.size > 0
        and min(query.shape[-3], key.shape[-3]) >= MIN_TOKENS
        and features <= MAX_HEAD
        and features % 8 == 0
    )


def attend(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    allowed: jax.Array | None,
    bias: jax.Array | None,
) -> jax.Array:
    """As `heads.attend`, without dropout. A `bias` comes only together with `allowed`."""
    flattened = partial(by_sequence, batch=query.shape[:-3])
    if allowed is None:
        if query.shape[-3] % 2 == key.shape[-3] % 2 == 0:
            return _kernel(*map(flattened, (query, key, value))).reshape(query.shape)
        allowed = jnp.ones((1,) * query.ndim, bool)
    # No visible key may sink as low as a hidden one.
    shown = 0 if bias is None else jnp.clip(bias, HIDING_BIAS / 2, -HIDING_BIAS / 2)
    bias = jnp.where(allowed, shown, HIDING_BIAS).astype(query.dtype)
    bias = jnp.broadcast_to(bias, (*bias.shape[:-2], query.shape[-3], key.shape[-3]))
    tokens = (_even(flattened(part), (1,), 0) for part in (query, key, value))
    mixed = _kernel(*tokens, _even(flattened(bias), (2, 3), HIDING_BIAS))[:, : query.shape[-3]]
    return jnp.where(allowed.any(axis=-1).mT[..., None], mixed.reshape(query.shape), 0)


def _even(array: jax.Array, axes: tuple[int, ...], filler: float) -> jax.Array:
    """JAX takes the kernel's gradient only for even numbers of tokens."""
    margins = [(0, size % 2 if axis in axes else 0) for axis, size in enumerate(array.shape)]
    return jnp.pad(array, margins, constant_values=filler)


def _cudnn(*arrays: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(*arrays, implementation="cudnn")  # type: ignore[call-overload]


@jax.custom_vjp
def _kernel(*arrays: jax.Array) -> jax.Array:
    """`vmap` takes its members in turn, since JAX's rule fails on an operand that they share."""
    return sequential_vmap(_cudnn)(*arrays)


def _forward(*arrays: jax.Array) -> tuple[jax.Array, Callable]:
    """`sequential_vmap` gets only leaves, since two traces never give equal pullbacks."""
    both = partial(jax.vjp, _cudnn)
    leaves = sequential_vmap(lambda *arrays: jax.tree.leaves(both(*arrays)))(*arrays)
    return jax.tree.unflatten(jax.tree.structure(jax.eval_shape(both, *arrays)), leaves)


_kernel.defvjp(_forward, sequential_vmap(lambda pull_back, cotangent: pull_back(cotangent)))
