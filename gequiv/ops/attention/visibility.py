"""Which keys each query may see, and which outputs a NaN may therefore reach.

A weight of 0 would not stop a NaN, so a layer replaces what is not finite by zeros. It then puts
the NaN back in the outputs that the mask lets it reach.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.jax_tools.conversion import as_array
from gequiv.ops.numerics import floating
from gequiv.ops.statistics.padding import CallMask, read_mask


class Visibility(NamedTuple):
    """A call's mask and bias. Each has the rank of (..., heads, queries, keys)."""

    mask: CallMask
    bias: jax.Array | None

    @property
    def allowed(self) -> jax.Array:
        """A bias of -inf hides a key, as the mask does."""
        return self.mask.where if self.bias is None else self.mask.where & (self.bias != -jnp.inf)

    @property
    def finite_bias(self) -> jax.Array | None:
        return None if self.bias is None else jnp.where(jnp.isfinite(self.bias), self.bias, 0)

    @property
    def asks(self) -> jax.Array:
        """(..., queries): whether it sees any key."""
        return self.allowed.any(axis=(-3, -1))

    @property
    def is_seen(self) -> jax.Array:
        """(..., keys): whether any query sees it."""
        return self.allowed.any(axis=(-3, -2))

    def reached(self, queries: jax.Array, keys: jax.Array, is_real: jax.Array) -> jax.Array:
        """(..., queries): the outputs that are spoilt, given the `queries` and `keys` that are.

        A query that is not real is padding, so neither it nor its bias spoils its output.
        """
        if self.bias is not None:
            queries |= (self.allowed & ~jnp.isfinite(self.bias)).any(axis=(-3, -1))
        return (self.allowed.any(axis=-3) & keys[..., None, :]).any(axis=-1) | (is_real & queries)

    def marked(self, y: jax.Array, is_spoilt: jax.Array) -> jax.Array:
        """(..., queries, features), with NaN where it `is_spoilt`, or all over for a bad mask."""
        return self.mask.vouched(y + jnp.where(is_spoilt, jnp.nan, 0.0)[..., None].astype(y.dtype))


def read_visibility(
    mask: ArrayLike | None, bias: ArrayLike | None, scores: tuple[int, ...]
) -> Visibility | None:
    """Check a call's arguments against the shape of its `scores`. None if it has neither."""
    if mask is None and bias is None:
        return None
    if mask is None:
        shown = CallMask(jnp.ones((1,) * len(scores), bool), None)
    else:
        mask = _fitting("mask", mask, scores, "For padding, give real[..., None, None, :].")
        shown = read_mask(mask, "a query may see a key", len(scores))
    if bias is None:
        return Visibility(shown, None)
    bias = _fitting("bias", bias, scores, "For one that all heads share, give b[..., None, :, :].")
    if bias.dtype == bool or jnp.iscomplexobj(bias):
        raise InputError(
            f"The bias is added to real scores, and has dtype {bias.dtype}. Give real numbers, and "
            "pass booleans as mask=."
        )
    return Visibility(shown, jax.lax.broadcast_to_rank(floating(bias), len(scores)))


def by_sequence(array: jax.Array, batch: tuple[int, ...]) -> jax.Array:
    """With one axis for the leading ones, which broadcast to `batch`. It is 1 long if all are."""
    leading, rest = array.shape[: len(batch)], array.shape[len(batch) :]
    if math.prod(leading) == 1:
        return array.reshape(1, *rest)
    return jnp.broadcast_to(array, (*batch, *rest)).reshape(math.prod(batch), *rest)


def _fitting(name: str, given: ArrayLike, scores: tuple[int, ...], advice: str) -> jax.Array:
    array = as_array(given)
    sizes = zip(array.shape[::-1], scores[::-1], strict=False)
    if array.ndim > len(scores) or any(length not in (1, size) for length, size in sizes):
        raise InputError(
            f"The {name} has shape {array.shape}, and must broadcast to "
            f"(..., heads, queries, keys), here {scores}. {advice}"
        )
    return array
