"""Layers without parameters that make a grid coarser or finer."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.nn.base import declared_by, forwarded


class ResamplingModule(nnx.Module):
    pure: pure.Pool | pure.Upsample
    """The layer from `gequiv.pure` that does the work."""
    space = forwarded("space")
    rep = forwarded("rep")

    def __call__(self, x: ArrayLike) -> jax.Array:
        """Map `x` of shape `(..., *grid, rep.dim)` to `(..., *new_grid, rep.dim)`."""
        return self.pure.apply(x)


class Pool(ResamplingModule):
    """The maximum or the mean of each window of a grid.

    Use it in place of `nnx.max_pool` and `nnx.avg_pool`. It computes the same, but refuses a grid
    on which the windows do not lie evenly, as those of side 2 do not on an odd side. To pool over
    the features of a cell instead, use `InvariantPool`. There are no parameters.

    Args:
        space: The group's action on the grid's coordinates, as `gequiv.groups.grid` gives it. It
            may only exchange and reverse the axes, so it cannot be hexagonal.
        rep: The group's action on the features of a cell.
        window: The window's box, as one side for all axes or one for each.
        strides: The step between windows, as one for all axes or one for each. By default it is
            the window's side, and not 1 as in Flax.
        reduction: "max" (the default) for a permutation representation, or "mean" for any. Where
            overlapping windows hold equal maxima, the gradient may favour one of them.
        padding: "VALID" (the default), or any other that `Conv` takes. Added cells that would be
            zeros there count as zeros in a mean, and never win a maximum.

    Raises:
        InputError: If the window, a stride, the reduction or, in a call, the size of the grid would
            break the symmetry.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> gq.nn.Pool(space, space.group.regular(), 2)(jnp.ones((5, 6, 4, 8))).shape
        (5, 3, 2, 8)
    """

    window = forwarded("window")
    strides = forwarded("strides")
    padding = forwarded("padding")

    @declared_by(pure.Pool)
    def __init__(self, layer: pure.Pool) -> None:
        self.pure = layer


class Upsample(ResamplingModule):
    """Make a grid finer by a whole factor.

    Use it in place of `jax.image.resize`, whose nearest cells can break the symmetry at other
    ratios. For learnt weights, use `ConvTranspose`. There are no parameters.

    Args:
        space: The group's action on the grid's coordinates, as `gequiv.groups.grid` gives it. It
            may only exchange and reverse the axes, so it cannot be hexagonal.
        rep: The group's action on the features of a cell, which may be any.
        factor: What each side is multiplied by, as one number for all axes or one for each.
        method: "nearest" (the default) repeats each cell. "linear" interpolates between the cells'
            centres, and keeps the outermost values past them.

    Raises:
        InputError: If axes that the group mixes have different factors.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> gq.nn.Upsample(space, space, 2, "linear")(jnp.ones((5, 3, 4, 2))).shape
        (5, 6, 8, 2)
    """

    factor = forwarded("factor")

    @declared_by(pure.Upsample)
    def __init__(self, layer: pure.Upsample) -> None:
        self.pure = layer
