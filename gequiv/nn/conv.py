"""Group convolutions."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.nn.base import LayerModule, declared_by, first_parameters, forwarded
from gequiv.pure import conv


class ConvolutionModule(LayerModule):
    _names = ("kernel", "bias")
    pure: conv.Convolution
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

    def to_dense(self) -> tuple[jax.Array, jax.Array]:
        """Expand the free weights into the kernel and bias of Flax's layer of the same name.

        Returns:
            The kernel, of shape `(*kernel_size, rep_in.dim, rep_out.dim)`, and the bias, of shape
            `(rep_out.dim,)`. A depthwise kernel has 1 for `rep_in.dim`. They do not include the
            mask of `mask_corners`.
        """
        return self.pure.to_dense(self.params)[0]

    def set_dense(
        self, kernel: ArrayLike, bias: ArrayLike | None = None, *, project: bool = False
    ) -> None:
        """Set the parameters, in place, so that the layer computes a given plain convolution.

        Args:
            kernel: An equivariant kernel, in the shape that `to_dense` gives.
            bias: An invariant vector of shape `(rep_out.dim,)`. By default it is zero.
            project: Whether to take the nearest equivariant kernel and bias, in place of refusing
                others. That converts pretrained weights.

        Raises:
            InputError: If the convolution is not equivariant, and `project` is False.
        """
        for name, value in self.pure.from_dense(kernel, bias, project=project).items():
            getattr(self, name)[...] = value


class Conv(ConvolutionModule):
    """An equivariant convolution on a grid of one to three dimensions.

    Use it where you would use `nnx.Conv`, on images, boards or lattices that the group turns and
    mirrors. An element `g` moves the cells by its matrix `M` and the features of each cell by
    `rep(g)`::

        (g.x)[M p] = rep(g) x[p]

    The position `p` is counted from the centre of the grid or, under "CIRCULAR" padding, from cell
    0 as well. A hexagonal group acts on a periodic grid about cell 0 alone. The sides of the grid
    may differ, and a quarter turn then exchanges them. The kernel's support is those offsets of its
    box whose whole orbit stays in the box.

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
        padding: "SAME" (the default), "VALID", "CIRCULAR" or "REFLECT", or the number of zeros to
            add at each end. As for `nnx.Conv`, each axis may have its own number or pair. An axis
            that the group leaves alone takes any, such as `(2, 0)` in place of "CAUSAL".
        use_bias: Whether to add a learnt invariant vector to each cell, as it does by default.
        mask_corners: Whether the cells whose orbit leaves the array are read and written as zero,
            as a hexagon that is stored in a box needs. By default they are not.
        kernel_dilation: The step between the kernel's offsets, as one for all axes or one for
            each. By default it is 1.
        depthwise: Whether each feature is filtered alone, as under Flax's
            `feature_group_count=rep_in.dim`. Then `rep_in` and `rep_out` must be the same
            permutation representation. By default every output reads every input.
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

    kernel_dilation = forwarded("kernel_dilation")

    @declared_by(conv.Conv)
    def __init__(self, layer: conv.Conv, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))


class ConvTranspose(ConvolutionModule):
    """An equivariant transposed convolution, which makes a grid finer by learnt weights.

    Use it where you would use `nnx.ConvTranspose`, as in the rising half of a U-Net. The group acts
    as it does for `Conv`, and the parameters are those of a `Conv` with the same kernel.

    A call maps `(..., *grid, rep_in.dim)` to `(..., *new_grid, rep_out.dim)`. Under "SAME" padding,
    each side is multiplied by its stride.

    Args:
        space: The group's action on the grid's coordinates, as `gequiv.groups.grid` gives it.
        rep_in: The group's action on the features of an input cell.
        rep_out: Its action on those of an output cell.
        kernel_size: The kernel's box, as one side for all axes or one for each. Along an axis that
            the group reverses, it must be at least the stride. Under "SAME" padding it must also
            differ from the stride by an even number, as 2 and 4 do from 2.
        strides: How far the input's cells are spread, as one step for all axes or one for each.
        padding: "SAME" (the default) or "VALID", as for `nnx.ConvTranspose`.
        use_bias, mask_corners: As for `Conv`.
        dtype, param_dtype, precision, kernel_init, bias_init, rngs: As for every layer; see
            `gequiv.nn`.

    Raises:
        InputError: If the kernel's size or a stride would break the symmetry.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> up = gq.nn.ConvTranspose(space, space.group.regular(), space, 4, 2, rngs=nnx.Rngs(0))
        >>> up(jnp.ones((5, 6, 8, 8))).shape
        (5, 12, 16, 2)
    """

    @declared_by(conv.ConvTranspose)
    def __init__(self, layer: conv.ConvTranspose, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))
