"""Attention between tokens whose features the group acts on."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.nn.base import LayerModule, declared_by, forwarded
from gequiv.nn.networks import LENLinear
from gequiv.ops.types import Params
from gequiv.pure import attention
from gequiv.pure.base import arguments


class MultiHeadAttention(LayerModule):
    """Dot-product attention on `(..., tokens, features)`, such as a window of observations.

    The group acts on the features of all tokens at once. The maps `query`, `key`, `value` and `out`
    are `LENLinear`s, and the attention weights are invariant. With complex numbers, a score is the
    real part of the product.

    Args:
        rep: The group's action on each token, in and out.
        num_heads: The number of heads.
        use_bias: Whether the maps add invariant vectors.
        head: The action on one head's features. Default: an equal share, rounded up, of the copies
            of each orbit in `rep`.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> rep = 8 * gq.groups.dihedral(4).regular()
    >>> layer = gq.nn.MultiHeadAttention(rep, 4, rngs=nnx.Rngs(0))
    >>> layer(jnp.ones((5, 10, 64)), mask=jnp.tri(10)).shape, layer.head.dim
    ((5, 10, 64), 16)
    """

    pure: attention.MultiHeadAttention
    rep = forwarded("rep")
    num_heads = forwarded("num_heads")
    head = forwarded("head")

    @declared_by(attention.MultiHeadAttention)
    def __init__(self, layer: attention.MultiHeadAttention, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, {})
        for name, part in layer.parts.items():
            setattr(self, name, LENLinear(**arguments(part), rngs=rngs))

    @property
    def params(self) -> Params:
        return {name: getattr(self, name).params for name in self.pure.parts}

    def __call__(
        self,
        x: ArrayLike,
        keys: ArrayLike | None = None,
        values: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """(..., tokens, dim) -> (..., tokens, dim).

        Args:
            x: The tokens that ask.
            keys: (..., others, dim), the tokens that they look at. Default: `x`.
            values: Those whose features they take. Default: `keys`.
            mask: True where a query may see a key. As in Flax, it broadcasts to
                (..., heads, tokens, others). A query that sees no key gets the output bias alone.
        """
        return self.pure.apply(self.params, x, keys, values, mask)
