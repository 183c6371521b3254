"""Each head's weighted mean of the values, by the formula or by a fused kernel."""

import jax
import jax.numpy as jnp

from gequiv.ops.attention import fused
from gequiv.ops.numerics import Numerics, widened


def attend(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    allowed: jax.Array | None,
    bias: jax.Array | None,
    *,
    numerics: Numerics,
    dropout_rate: float,
    dropout_key: jax.Array | None,
) -> jax.Array:
    """All three have shape (..., tokens, heads, features). A query that sees no key gets zeros.

    `allowed` and the finite `bias` have the rank of (..., heads, queries, keys), and broadcast to
    it. Weights are dropped only if there is a `dropout_key`.
    """
    query, key, value = (part.astype(numerics.dtype) for part in (query, key, value))
    if dropout_key is None and fused.fits(query, key):
        return fused.attend(query, key, value, allowed, bias)
    query = query * query.shape[-1] ** -0.5
    query, key, value = (part.swapaxes(-2, -3) for part in (query, key, value))
    scores = widened(numerics.matmul(query, key.mT).real)
    if bias is not None:
        scores += bias.astype(scores.dtype)
    weights = jax.nn.softmax(scores, where=allowed)
    if dropout_key is not None:
        kept = jax.random.bernoulli(dropout_key, 1 - dropout_rate, weights.shape)
        weights = jnp.where(kept, weights / (1 - dropout_rate or 1), 0)
    return numerics.matmul(weights, value).swapaxes(-2, -3)
