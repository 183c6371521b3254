"""A linear layer on sets of any size."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.nn.base import LayerModule, declared_by, first_parameters, forwarded
from gequiv.pure import sets


class SetLinear(LayerModule):
    """An affine map on sets of any size, which commutes with reordering their elements.

    Use it where the sizes of the sets vary. For one fixed size, `LENLinear` also takes features of
    pairs and invariant features. With `m` the mean of a set's real elements, an element `x`
    becomes::

        (x - m) @ kernel[0] + m @ kernel[1] + bias

    A call maps `(..., n, features_in)` to `(..., n, features_out)` for any `n`. The parameters are
    `kernel`, of shape `(2, features_in, features_out)`, and `bias`, of shape `(features_out,)`. The
    initial weights keep the variance, whether the elements are independent or all alike.

    Args:
        features_in: The number of features of each element.
        features_out: The number of features of each element of the result.
        use_bias: Whether to add one learnt vector to every element, as it does by default.
        dtype, param_dtype, precision, kernel_init, bias_init, rngs: As for every layer; see
            `gequiv.nn`.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> layer = gq.nn.SetLinear(3, 8, rngs=nnx.Rngs(0))
        >>> real = jnp.array([[True, True, True], [True, False, False]])  # sets of three and of one
        >>> y = layer(jnp.ones((2, 3, 3)), real)
        >>> y.shape, y.any(axis=-1).tolist()
        ((2, 3, 8), [[True, True, True], [True, False, False]])
    """

    _names = ("kernel", "bias")
    pure: sets.SetLinear
    """The layer from `gequiv.pure` that does the work, and whose methods take `params`."""
    kernel: nnx.Param
    """The two matrices, of shape `(2, features_in, features_out)`."""
    bias: nnx.Param | None
    """The bias, of shape `(features_out,)`, or None under `use_bias=False`."""
    features_in = forwarded("features_in")
    features_out = forwarded("features_out")

    @declared_by(sets.SetLinear)
    def __init__(self, layer: sets.SetLinear, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """Apply the layer to each set in a batch.

        Args:
            x: The sets, of shape `(..., n, features_in)`.
            mask: Booleans of shape `(..., n)`, True at the real elements. The others may hold
                anything, even NaN, and come out as zeros. By default all are real.

        Returns:
            An array of shape `(..., n, features_out)`.
        """
        return self.pure.apply(self.params, x, mask)
