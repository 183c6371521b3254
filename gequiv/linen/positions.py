"""A learnt value for each cell of a grid."""

from gequiv import pure
from gequiv.linen.base import LayerModule


class PositionEmbedding(LayerModule, layer=pure.PositionEmbedding):
    """A learnt value that is added to each cell of a grid, as a Linen module.

    Its arguments are those of `gequiv.nn.PositionEmbedding`, without `rngs`. Its one parameter is
    `embedding`, a flat vector of free weights, which is left out if it would have no entries.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> layer = gq.linen.PositionEmbedding(space, 3, space.group.trivial())
        >>> variables = layer.init(jax.random.key(0), jnp.ones((3, 3, 1)))
        >>> variables["params"]["embedding"].shape  # the centre, the edges and the corners
        (3,)
    """
