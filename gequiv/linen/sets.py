"""Layers on sets of any size."""

import jax
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.linen.base import LayerModule


class SetLinear(LayerModule, layer=pure.SetLinear):
    """An affine map on sets of any size, as a Linen module.

    Its arguments are those of `gequiv.nn.SetLinear`, without `rngs`. Its parameters are `kernel`,
    of shape `(2, features_in, features_out)`, and `bias`, of shape `(features_out,)`, which
    `use_bias=False` leaves out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> layer = gq.linen.SetLinear(3, 8)
        >>> variables = layer.init(jax.random.key(0), jnp.ones((2, 3)))
        >>> layer.apply(variables, jnp.ones((7, 3))).shape  # a set of another size
        (7, 8)
    """

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """Apply the layer to each set in a batch.

        Args:
            x: The sets, of shape `(..., n, features_in)`.
            mask: Booleans of shape `(..., n)`, True at the real elements. The others may hold
                anything, and come out as zeros. By default all are real.

        Returns:
            An array of shape `(..., n, features_out)`.
        """
        return self.pure.apply(self._params, x, mask)
