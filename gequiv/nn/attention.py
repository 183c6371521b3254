"""Attention between tokens whose features the group acts on."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.jax_tools.types import Params
from gequiv.nn.base import LayerModule, declared_by, forwarded
from gequiv.nn.dropping import DroppingModule
from gequiv.nn.networks import LENLinear
from gequiv.pure import attention
from gequiv.pure.base import arguments


class MultiHeadAttention(LayerModule, DroppingModule):
    """Dot-product attention between tokens whose features the group moves.

    Use it where you would use `nnx.MultiHeadAttention`, such as over a window of observations. The
    group acts on the features of all tokens at once, and the attention weights are invariant. With
    complex numbers, a score is the real part of the product.

    A call maps `(..., tokens, rep.dim)` to the same shape. The parameters are those of the four
    `LENLinear` modules `query`, `key`, `value` and `out`.

    On a recent NVIDIA GPU, a call in half precision with at least 256 queries and keys may take
    cuDNN's fused kernel. That has no `jvp` or `hessian`, and clips a finite bias to a size of
    16,384. It stores no scores, but a mask, a bias or an odd number of tokens still takes an array
    of queries by keys.

    Args:
        rep: The group's action on each token, in the input and in the output.
        num_heads: The number of heads.
        use_bias: Whether the maps add invariant vectors, as they do by default. The `key` map never
            does, since that would not change the attention weights.
        head: The group's action on one head's features. By default a head gets an equal share of
            the copies of each kind of orbit in `rep`. With "rounded", that share is rounded up.
        dropout_rate: The probability that an attention weight is dropped in training. Each
            sequence and head gets its own mask, from the "dropout" stream of `rngs`.
        deterministic: Whether dropout starts switched off, as after `eval()`.
        implementation: That of the four maps, as `LENLinear` takes it.
        dtype, param_dtype, precision, kernel_init, bias_init, rngs: As for every layer; see
            `gequiv.nn`.

    Raises:
        InputError: If `head` is left out, and `num_heads` does not divide those copies.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> rep = 4 * gq.groups.symmetric(2).natural()
        >>> layer = gq.nn.MultiHeadAttention(rep, num_heads=2, rngs=nnx.Rngs(0))
        >>> causal = jnp.tri(3, dtype=bool)
        >>> layer(jnp.ones((3, 8)), mask=causal).shape, layer.head.dim
        ((3, 8), 4)
    """

    pure: attention.MultiHeadAttention
    """The layer from `gequiv.pure` that does the work, and whose methods take `params`."""
    query: LENLinear
    """The map from a token to its queries in all heads."""
    key: LENLinear
    """The map from a token to its keys in all heads. It has no bias."""
    value: LENLinear
    """The map from a token to its values in all heads."""
    out: LENLinear
    """The map from the results of all heads to a token of the output."""
    rep = forwarded("rep")
    num_heads = forwarded("num_heads")
    head = forwarded("head")
    dropout_rate = forwarded("dropout_rate")

    @declared_by(attention.MultiHeadAttention)
    def __init__(
        self, layer: attention.MultiHeadAttention, *, deterministic: bool = False, rngs: nnx.Rngs
    ) -> None:
        super().__init__(layer, {})
        for name, part in layer.parts.items():
            setattr(self, name, LENLinear(**arguments(part), rngs=rngs))
        self.deterministic = deterministic
        self.rngs = rngs["dropout"].fork() if layer.dropout_rate else None

    @property
    def params(self) -> Params:
        """The parameters as plain arrays, under the keys "query", "key", "value" and "out"."""
        return {name: getattr(self, name).params for name in self.pure.parts}

    def __call__(
        self,
        x: ArrayLike,
        keys: ArrayLike | None = None,
        values: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        deterministic: bool | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> jax.Array:
        """Let each token of `x` attend to the keys, and gather their values.

        Args:
            x: The tokens that ask, of shape `(..., tokens, rep.dim)`.
            keys: The tokens that they look at, of shape `(..., others, rep.dim)` with the same
                leading axes. By default they are `x`.
            values: The tokens whose features they take, in the shape of `keys`. By default they are
                `keys`.
            mask: Booleans, True where a query may see a key. As in Flax, it broadcasts to
                `(..., num_heads, tokens, others)`. A query that sees no key gets the output bias
                alone.
            bias: Numbers that broadcast to that shape, and are added to the scores. They must not
                move with the group. An entry of `-inf` hides a key, as the mask does.
            deterministic: Whether to drop nothing. By default the attribute of that name decides.
            rngs: An `nnx.Rngs` whose "dropout" stream serves in place of the layer's own.

        Returns:
            An array in the shape of `x`.
        """
        key = self._dropout_key(self.dropout_rate, deterministic, rngs)
        return self.pure.apply(self.params, x, keys, values, mask=mask, bias=bias, dropout_key=key)
