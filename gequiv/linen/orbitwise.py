"""Dropout and pooling over orbits of features."""

import dataclasses

import jax
from flax import linen
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.linen.base import DeclaredModule
from gequiv.pure.base import features


class Dropout(DeclaredModule, layer=pure.Dropout):
    """Dropout of whole orbits of features, as a Linen module.

    Its arguments are those of `gequiv.nn.Dropout`, without `rngs`. As for Linen's own,
    `deterministic` defaults to None, and must be given either here or in the call. It has no
    parameters, and draws its masks from the "dropout" stream of the `rngs` given to `apply`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> layer = gq.linen.Dropout(8 * gq.groups.symmetric(2).natural(), 0.5, deterministic=False)
        >>> y = layer.apply({}, jnp.ones(16), rngs={"dropout": jax.random.key(0)})
        >>> sorted(set(map(tuple, y.reshape(8, 2).tolist())))  # pairs stay together
        [(0.0, 0.0), (2.0, 2.0)]
    """

    deterministic: bool | None = dataclasses.field(default=None, kw_only=True)
    """Whether the layer is switched off, or None if each call says so."""

    def __call__(self, x: ArrayLike, deterministic: bool | None = None) -> jax.Array:
        """Drop random orbits from each row.

        Args:
            x: The rows, of shape `(..., rep.dim)`.
            deterministic: Whether to return `x` as it is. Give it only if the module was built
                without it.

        Returns:
            An array in the shape of `x`.
        """
        if linen.merge_param("deterministic", self.deterministic, deterministic) or not self.rate:
            return features(x, self.rep)
        return self.pure.apply(self.make_rng("dropout"), x)


class InvariantPool(DeclaredModule, layer=pure.InvariantPool):
    """Pooling of each orbit of features to one invariant number, as a Linen module.

    Its arguments are those of `gequiv.nn.InvariantPool`. It has no parameters or state.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pool = gq.linen.InvariantPool(2 * gq.groups.symmetric(3).natural(), "max")
        >>> pool.apply({}, jnp.arange(6.0)).tolist()
        [2.0, 5.0]
    """

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Pool `x` of shape `(..., rep_in.dim)`, giving `(..., orbits)`."""
        return self.pure.apply(x)
