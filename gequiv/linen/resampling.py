"""Layers without parameters that make a grid coarser or finer."""

import jax
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.linen.base import DeclaredModule


class ResamplingModule(DeclaredModule):
    def __call__(self, x: ArrayLike) -> jax.Array:
        """Map `x` of shape `(..., *grid, rep.dim)` to `(..., *new_grid, rep.dim)`."""
        return self.pure.apply(x)


class Pool(ResamplingModule, layer=pure.Pool):
    """The maximum or the mean of each window of a grid, as a Linen module.

    Its arguments are those of `gequiv.nn.Pool`. It has no parameters or state.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> gq.linen.Pool(space, space, 2, reduction="mean").apply({}, jnp.ones((4, 6, 2))).shape
        (2, 3, 2)
    """


class Upsample(ResamplingModule, layer=pure.Upsample):
    """A grid that is finer by a whole factor, as a Linen module.

    Its arguments are those of `gequiv.nn.Upsample`. It has no parameters or state.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> gq.linen.Upsample(space, space, 2).apply({}, jnp.ones((2, 3, 2))).shape
        (4, 6, 2)
    """
