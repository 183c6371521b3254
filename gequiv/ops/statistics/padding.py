"""Masks that are given with a call, and the padding that they hide."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.errors import InputError


class CallMask(NamedTuple):
    """A mask as booleans, and whether the array that was given is a mask at all."""

    where: jax.Array
    is_valid: jax.Array | None
    """None if that has been checked already."""

    def vouched(self, values: jax.Array) -> jax.Array:
        """`values`, or NaN in their place and in their derivatives if the mask is not valid."""
        if self.is_valid is None:
            return values
        return values * jnp.where(self.is_valid, 1.0, jnp.nan).astype(values.dtype)


def read_mask(mask: jax.Array, meaning: str, rank: int, axis_name: str | None = None) -> CallMask:
    """Read a mask of 0 and 1 that shows something, on any member of the mapped `axis_name`.

    An additive mask would be read as its opposite, and has other values or only zeros. It is
    refused, unless it is traced and so has no values yet. The result has `rank` axes.
    """
    where = jax.lax.broadcast_to_rank(mask.astype(bool), rank)
    if not mask.size:
        return CallMask(where, None)
    if not isinstance(mask, jax.core.Tracer):
        values = np.asarray(mask)
        advice = f"Give True where {meaning}, such as `mask == 0` for an additive one."
        if mask.dtype != bool and not np.isin(values, (0, 1)).all():
            raise InputError(f"The mask has values other than 0 and 1. {advice}")
        if values.any():
            return CallMask(where, None)
        if axis_name is None:
            raise InputError(f"The mask hides everything. {advice}")
    shows = where.any().astype(jnp.int32)
    shows = _over_batch(shows if axis_name is None else jax.lax.psum(shows, axis_name))
    return CallMask(where, (shows > 0) & (mask == mask.astype(bool).astype(mask.dtype)).all())


def is_finite(rows: jax.Array) -> jax.Array:
    """(..., features) -> (...)."""
    return jnp.isfinite(rows).all(axis=-1)


def only(kept: jax.Array, rows: jax.Array) -> jax.Array:
    """(..., features) with zeros in the rows that are not `kept`, which may hold anything."""
    return jnp.where(kept[..., None], rows, jnp.zeros((), rows.dtype))


@jax.custom_batching.custom_vmap
def _over_batch(counts: jax.Array) -> jax.Array:
    """The sum over the axes of `vmap`, so that one empty member is as welcome as in a batch."""
    return counts


@_over_batch.def_vmap
def _summed(size: int, is_mapped: list[bool], counts: jax.Array) -> tuple[jax.Array, bool]:
    return _over_batch(counts.sum(axis=0, dtype=counts.dtype) if is_mapped[0] else counts), False
