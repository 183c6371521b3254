"""Group convolutions."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.nn.base import LayerModule, declared_by, first_parameters, forwarded
from gequiv.pure.conv import Conv as PureConv


class Conv(LayerModule):
    """An equivariant convolution on a grid of one to three dimensions.

    Use it where you would use `nnx.Conv`, on images, boards or lattices that the group turns and
    mirrors. An element `g` moves the cells by its matrix `M` and the features of each cell by
    `rep(g)`::

        (g.x)[M p] = rep(g) x[p]

    The position `p` is counted from the centre of the grid or, under "CIRCULAR" padding, from cell
    0 as well. The kernel's support is those offsets of its box whose whole orbit stays in the box.

    A call maps `(..., *grid, rep_in.dim)` to `(..., *new_grid, rep_out.dim)`, where the strides and
    the padding decide the new grid as they do for any convolution. The parameters `kernel` and
    `bias` are flat vectors of the weights that the symmetry leaves free, and `to_dense` expands
    them. The initial kernel keeps the variance of independent inputs.

    Args:
        space: The group's action on the grid's coordinates, by integer matrices `M` that need not
            be orthogonal. `gequiv.groups.grid` gives the usual ones.
        rep_in: The group's action on the features of an input cell.
        rep_out: Its action on those of an output cell.
        kernel_size: The kernel's box, as one side for all axes or one for each.
        strides: The step between windows, as one for all axes or one for each. By default it is 1.
        padding: "SAME" (the default), "VALID" or "CIRCULAR", as for `nnx.Conv`.
        use_bias: Whether to add a learnt invariant vector to each cell, as it does by default.
        mask_corners: Whether the cells whose orbit leaves the array are read and written as zero,
            as a hexagon that is stored in a box needs. By default they are not.
        dtype, param_dtype, precision, kernel_init, bias_init, rngs: As for every layer; see
            `gequiv.nn`.

    Raises:
        InputError: If a stride, or in a call the size of the grid, would break the symmetry.

    Example:
        Under the symmetries of a square, a 3x3 kernel has one weight for its centre, one for its
        edges and one for its corners.

        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> plane = space.group.trivial()
        >>> conv = gq.nn.Conv(space, plane, plane, 3, rngs=nnx.Rngs(0))
        >>> conv(jnp.ones((5, 9, 9, 1))).shape, conv.kernel.shape, conv.to_dense()[0].shape
        ((5, 9, 9, 1), (3,), (3, 3, 1, 1))
    """

    _names = ("kernel", "bias")
    pure: PureConv
    """The layer from `gequiv.pure` that does the work, and whose methods take `params`."""
    kernel: nnx.Param | None
    """The kernel's free weights as a flat vector, or None if the symmetry leaves none."""
    bias: nnx.Param | None
    """The bias's free weights as a flat vector, or None if there are none."""
    space = forwarded("space")
    rep_in = forwarded("rep_in")
    rep_out = forwarded("rep_out")
    kernel_size = forwarded("kernel_size")
    strides = forwarded("strides")
    padding = forwarded("padding")

    @declared_by(PureConv)
    def __init__(self, layer: PureConv, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))

    def to_dense(self) -> tuple[jax.Array, jax.Array]:
        """Expand the free weights into the kernel and bias of a plain `nnx.Conv`.

        Returns:
            The kernel, of shape `(*kernel_size, rep_in.dim, rep_out.dim)`, and the bias, of shape
            `(rep_out.dim,)`. They do not include the mask of `mask_corners`.
        """
        return self.pure.to_dense(self.params)[0]

    def set_dense(self, kernel: ArrayLike, bias: ArrayLike | None = None) -> None:
        """Set the parameters, in place, so that the layer computes a given plain convolution.

        Args:
            kernel: An equivariant kernel of shape `(*kernel_size, rep_in.dim, rep_out.dim)`.
            bias: An invariant vector of shape `(rep_out.dim,)`. By default it is zero.

        Raises:
            InputError: If the convolution is not equivariant.
        """
        for name, value in self.pure.from_dense(kernel, bias).items():
            getattr(self, name)[...] = value
