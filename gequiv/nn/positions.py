"""A learnt value for each cell of a grid."""

from flax import nnx

from gequiv import pure
from gequiv.nn.base import LayerModule, declared_by, first_parameters, forwarded


class PositionEmbedding(LayerModule):
    """Add a learnt value to each cell of a grid, such that the values move with the cells.

    Use it to tell attention where each patch of an image lies, before the cells are flattened into
    tokens. A free value for each cell would break the symmetry as soon as it was trained. On a grid
    of one cell it adds an invariant vector, which serves as a class token.

    A call maps `(..., *shape, rep.dim)` to the same shape, so a call on zeros gives the values. The
    one parameter, `embedding`, is a flat vector of the weights that the symmetry leaves free. They
    start as normal values with a deviation of 0.02.

    Args:
        space: The group's action on the grid's coordinates, as `gequiv.groups.grid` gives it.
        shape: The number of cells along each axis, or one number for all the axes.
        rep: The group's action on the features of a cell. With invariant features, cells that are
            images of one another get the same value, so prefer copies of `G.regular()`.
        periodic: Whether the group acts about cell 0, modulo `shape`, as a hexagonal group does on
            a periodic grid. By default it acts about the centre.
        dtype, param_dtype, rngs: As for every layer; see `gequiv.nn`.

    Raises:
        InputError: If the shape lacks the symmetry, as a rectangle lacks a quarter turn.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> layer = gq.nn.PositionEmbedding(space, 4, space.group.regular(), rngs=nnx.Rngs(0))
        >>> layer(jnp.ones((5, 4, 4, 8))).shape, layer.embedding.shape
        ((5, 4, 4, 8), (16,))
    """

    _names = ("embedding",)
    embedding: nnx.Param | None
    """The free weights as a flat vector, or None if the symmetry leaves none."""
    space = forwarded("space")
    shape = forwarded("shape")
    rep = forwarded("rep")

    @declared_by(pure.PositionEmbedding)
    def __init__(self, layer: pure.PositionEmbedding, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))
