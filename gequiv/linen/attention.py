"""Attention between tokens whose features the group acts on."""

import jax
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.linen.base import LayerModule


class MultiHeadAttention(LayerModule, layer=pure.MultiHeadAttention):
    """Attention between tokens whose features the group moves, as a Linen module.

    Its arguments are those of `gequiv.nn.MultiHeadAttention`, without `rngs`. It has the parameters
    of a `LENLinear` under each of `query`, `key`, `value` and `out`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> rep = 4 * gq.groups.symmetric(2).natural()
        >>> layer = gq.linen.MultiHeadAttention(rep, num_heads=2)
        >>> y, variables = layer.init_with_output(jax.random.key(0), jnp.ones((3, 8)))
        >>> y.shape, sorted(variables["params"])
        ((3, 8), ['key', 'out', 'query', 'value'])
    """

    def __call__(
        self,
        x: ArrayLike,
        keys: ArrayLike | None = None,
        values: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """Let each token of `x` attend to the keys, and gather their values.

        Args:
            x: The tokens that ask, of shape `(..., tokens, rep.dim)`.
            keys: The tokens that they look at, of shape `(..., others, rep.dim)`. By default they
                are `x`.
            values: The tokens whose features they take, in the shape of `keys`. By default they are
                `keys`.
            mask: Booleans that broadcast to `(..., num_heads, tokens, others)`, True where a query
                may see a key.

        Returns:
            An array in the shape of `x`.
        """
        return self.pure.apply(self._params, x, keys, values, mask=mask)
