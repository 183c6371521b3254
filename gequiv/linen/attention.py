"""Attention between tokens whose features the group acts on."""

import dataclasses

import jax
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.linen.base import LayerModule
from gequiv.linen.dropping import dropout_key


class MultiHeadAttention(LayerModule, layer=pure.MultiHeadAttention):
    """Attention between tokens whose features the group moves, as a Linen module.

    Its arguments are those of `gequiv.nn.MultiHeadAttention`, without `rngs`. It has the parameters
    of a `LENLinear` under each of `query`, `key`, `value` and `out`. With dropout, it takes
    `deterministic` and its keys as `gequiv.linen.Dropout` does.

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

    deterministic: bool | None = dataclasses.field(default=None, kw_only=True)
    """Whether dropout is switched off, or None if each call says so."""

    def __call__(
        self,
        x: ArrayLike,
        keys: ArrayLike | None = None,
        values: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        deterministic: bool | None = None,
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
            bias: Numbers that broadcast to that shape, and are added to the scores.
            deterministic: Whether to drop nothing. Give it only if the module was built without it.

        Returns:
            An array in the shape of `x`.
        """
        key = dropout_key(self, deterministic)
        return self.pure.apply(self._params, x, keys, values, mask=mask, bias=bias, dropout_key=key)
