"""A stack of transformer blocks, on tokens whose features the group acts on."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.jax_tools.types import Params
from gequiv.nn.base import LayerModule, declared_by, first_parameters, forwarded
from gequiv.nn.dropping import DroppingModule
from gequiv.pure import transformer


class Transformer(LayerModule, DroppingModule):
    """A stack of pre-norm transformer blocks, on tokens whose features the group moves.

    The group acts on the features of all tokens at once, by any representation. With `LayerNorm`
    as the norms and a `LEN` of one hidden layer as the MLP, each block computes::

        x = x + attention(attention_norm(x))
        x = x + mlp_out(activation(mlp_in(mlp_norm(x))))

    A call maps `(..., tokens, rep.dim)` to the same shape, and no norm follows the last block. The
    parameters are those of the five layers above, in a dict for each. Every array has a first axis
    for the blocks, so a stack of any depth compiles one block. An optimiser's mask such as
    `ndim > 1` therefore takes the biases and scales for matrices, except under `gequiv.fit` or
    `gequiv.with_matrices`.

    Args:
        rep: The group's action on each token, in the input and in the output.
        depth: The number of blocks.
        num_heads: The number of heads.
        mlp_ratio: The MLP's hidden width, as a whole multiple of `rep.dim`.
        activation: The name of an activation, by default "gelu", or any elementwise function.
        use_bias: Whether the maps and the norms add invariant vectors, as they do by default.
        head: The group's action on one head's features, as `MultiHeadAttention` takes it.
        mlp_hidden: The group's action on the MLP's hidden features. By default it is
            `mlp_ratio * rep` if the activation commutes with `rep`, and otherwise as many copies of
            the regular representation as fit in that width.
        dropout_rate: The probability that an attention weight is dropped in training, and that an
            orbit of a branch's output is. The masks come from the "dropout" stream of `rngs`.
        deterministic: Whether dropout starts switched off, as after `eval()`.
        implementation: That of all linear maps, as `LENLinear` takes it.
        dtype, param_dtype, precision, kernel_init, bias_init, rngs: As for every layer; see
            `gequiv.nn`.

    Raises:
        InputError: If `head` is left out and the heads cannot share `rep` equally, or if
            `mlp_hidden` is left out and its default does not exist.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> vectors = 4 * gq.groups.plane_rotations(4)
        >>> model = gq.nn.Transformer(vectors, depth=2, num_heads=2, rngs=nnx.Rngs(0))
        >>> model(jnp.ones((5, 8))).shape, model.mlp_hidden == 8 * vectors.group.regular()
        ((5, 8), True)
    """

    pure: transformer.Transformer
    """The layer from `gequiv.pure` that does the work, and whose methods take `params`."""
    rep = forwarded("rep")
    depth = forwarded("depth")
    num_heads = forwarded("num_heads")
    head = forwarded("head")
    mlp_hidden = forwarded("mlp_hidden")
    activation = forwarded("activation")
    dropout_rate = forwarded("dropout_rate")

    @declared_by(transformer.Transformer)
    def __init__(
        self, layer: transformer.Transformer, *, deterministic: bool = False, rngs: nnx.Rngs
    ) -> None:
        super().__init__(layer, {})
        for name, part in first_parameters(layer, rngs).items():
            setattr(self, name, nnx.data(jax.tree.map(nnx.Param, part)))
        self.deterministic = deterministic
        self.rngs = rngs["dropout"].fork() if layer.dropout_rate else None

    @property
    def params(self) -> Params:
        """The parameters as plain arrays, each with a first axis for the blocks."""
        specs = self.pure.parameter_specs()
        held = {name: getattr(self, name) for name in specs}
        return jax.tree.map(lambda _, variable: variable[...], specs, held)

    def __call__(
        self,
        x: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        deterministic: bool | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> jax.Array:
        """Pass the tokens through all blocks.

        Args:
            x: The tokens, of shape `(..., tokens, rep.dim)`.
            mask: Booleans, True where a query may see a key. As in Flax, it broadcasts to
                `(..., num_heads, tokens, tokens)`.
            bias: Numbers that broadcast to that shape, and are added to the scores in every block.
                They must not move with the group. An entry of `-inf` hides a key, as the mask does.
            deterministic: Whether to drop nothing. By default the attribute of that name decides.
            rngs: An `nnx.Rngs` whose "dropout" stream serves in place of the layer's own.

        Returns:
            An array in the shape of `x`.
        """
        key = self._dropout_key(self.dropout_rate, deterministic, rngs)
        return self.pure.apply(self.params, x, mask=mask, bias=bias, dropout_key=key)
