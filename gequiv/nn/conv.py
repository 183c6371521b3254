"""Group convolutions."""

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv.nn.base import LayerModule, declared_by, first_parameters, forwarded
from gequiv.pure.conv import Conv as PureConv


class Conv(LayerModule):
    """An equivariant convolution of `(..., *grid, features)`, in one to three dimensions.

    The group acts as `(g.x)[M p] = rep(g) x[p]`, with `p` counted from the centre of the grid or,
    under "CIRCULAR", from cell 0 as well. The kernel's support is those offsets of its box whose
    whole orbit stays in the box. A stride or a grid that would break the symmetry is refused.
    `kernel` and `bias` are vectors of free weights, or None if the symmetry leaves none. The first
    values keep the variance of independent inputs.

    Args:
        space: The group's action on the grid's coordinates, by integer matrices M that need not be
            orthogonal. `gequiv.groups.grid` gives the usual ones.
        rep_in: Its action on the features of an input cell.
        rep_out: Its action on those of an output cell.
        kernel_size: The kernel's box: one side, or one for each axis.
        strides: One step between windows, or one for each axis.
        padding: "SAME", "VALID" or "CIRCULAR", as for `flax.nnx.Conv`.
        use_bias: Whether to add an invariant vector to each cell.
        mask_corners: Whether the cells whose orbit leaves the array are read and written as zero,
            as a hexagon that is stored in a box needs.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> space = gq.groups.grid("square")
    >>> G = space.group
    >>> conv = gq.nn.Conv(space, G.trivial(3), 4 * G.regular(), 3, rngs=nnx.Rngs(0))
    >>> conv(jnp.ones((5, 9, 9, 3))).shape, conv.kernel.shape, conv.to_dense()[0].shape
    ((5, 9, 9, 32), (108,), (3, 3, 3, 32))
    """

    _names = ("kernel", "bias")
    pure: PureConv
    kernel: nnx.Param | None
    bias: nnx.Param | None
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
        """The kernel (*kernel_size, inputs, outputs) and bias (outputs,) of a `flax.nnx.Conv`."""
        return self.pure.to_dense(self.params)[0]

    def set_dense(self, kernel: ArrayLike, bias: ArrayLike | None = None) -> None:
        """Make the layer that plain convolution. One that is not equivariant is refused."""
        for name, value in self.pure.from_dense(kernel, bias).items():
            getattr(self, name)[...] = value
