"""A linear layer on sets of any size."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.nn.base import LayerModule, declared_by, first_parameters, forwarded
from gequiv.pure import sets


class SetLinear(LayerModule):
    """An affine map on sets that commutes with reordering them, for any number of elements.

    With `m` the mean of a set's real elements, element x becomes
    `(x - m) @ kernel[0] + m @ kernel[1] + bias`. The first weights keep the variance, whether the
    elements are independent or all alike. Use it where sizes vary; for one fixed size,
    `LENLinear` also takes pairs and invariant features.

    Args:
        features_in: The features of each element.
        features_out: Those of each element of the result.
        use_bias: Whether to add a vector to every element.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> layer = gq.nn.SetLinear(3, 8, rngs=nnx.Rngs(0))
    >>> real = jnp.arange(5)[None] < jnp.array([[5], [2]])  # a set of five, and one of two
    >>> layer(jnp.ones((2, 5, 3)), real).any(axis=-1).sum(axis=-1).tolist()
    [5, 2]
    """

    _names = ("kernel", "bias")
    pure: sets.SetLinear
    kernel: nnx.Param
    bias: nnx.Param | None
    features_in = forwarded("features_in")
    features_out = forwarded("features_out")

    @declared_by(sets.SetLinear)
    def __init__(self, layer: sets.SetLinear, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        """(..., n, features_in) -> (..., n, features_out).

        `mask` is (..., n), and True at the real elements. The others may hold anything, even NaN,
        and come out as zeros.
        """
        return self.pure.apply(self.params, x, mask)
