"""A stack of transformer blocks, on tokens whose features the group acts on."""

import dataclasses

import jax
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.linen.base import LayerModule
from gequiv.linen.dropping import dropout_key


class Transformer(LayerModule, layer=pure.Transformer):
    """A stack of pre-norm transformer blocks, as a Linen module.

    Its arguments are those of `gequiv.nn.Transformer`, without `rngs`, and so are its parameters.
    With dropout, it takes `deterministic` and its keys as `gequiv.linen.Dropout` does.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> model = gq.linen.Transformer(4 * gq.groups.symmetric(2).natural(), 3, num_heads=2)
        >>> y, variables = model.init_with_output(jax.random.key(0), jnp.ones((5, 8)))
        >>> y.shape, sorted(variables["params"])
        ((5, 8), ['attention', 'attention_norm', 'mlp_in', 'mlp_norm', 'mlp_out'])
    """

    deterministic: bool | None = dataclasses.field(default=None, kw_only=True)
    """Whether dropout is switched off, or None if each call says so."""

    def __call__(
        self,
        x: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        deterministic: bool | None = None,
    ) -> jax.Array:
        """Pass the tokens through all blocks.

        Args:
            x: The tokens, of shape `(..., tokens, rep.dim)`.
            mask: Booleans that broadcast to `(..., num_heads, tokens, tokens)`, True where a query
                may see a key.
            bias: Numbers that broadcast to that shape, and are added to the scores in every block.
            deterministic: Whether to drop nothing. Give it only if the module was built without it.

        Returns:
            An array in the shape of `x`.
        """
        key = dropout_key(self, deterministic)
        return self.pure.apply(self._params, x, mask=mask, bias=bias, dropout_key=key)
