"""Group convolutions."""

from gequiv import pure
from gequiv.linen.base import LayerModule
from gequiv.pure.network import Dense


class ConvolutionModule(LayerModule):
    def to_dense(self) -> Dense:
        """Expand the free weights into the kernel and bias of a plain convolution.

        Call it as `module.apply(variables, method="to_dense")`.

        Returns:
            A list of one pair, the kernel of shape `(*kernel_size, rep_in.dim, rep_out.dim)` and
            the bias of shape `(rep_out.dim,)`. A depthwise kernel has 1 for `rep_in.dim`.
        """
        return self.pure.to_dense(self._params)


class Conv(ConvolutionModule, layer=pure.Conv):
    """An equivariant convolution on a grid, as a Linen module.

    Its arguments are those of `gequiv.nn.Conv`, without `rngs`. A call maps
    `(..., *grid, rep_in.dim)` to `(..., *new_grid, rep_out.dim)`. Its parameters `kernel` and
    `bias` are flat vectors of free weights. One that would have no entries is left out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> plane = space.group.trivial()
        >>> conv = gq.linen.Conv(space, plane, plane, 3, padding="VALID")
        >>> y, variables = conv.init_with_output(jax.random.key(0), jnp.ones((9, 9, 1)))
        >>> y.shape, variables["params"]["kernel"].shape
        ((7, 7, 1), (3,))
    """


class ConvTranspose(ConvolutionModule, layer=pure.ConvTranspose):
    """An equivariant transposed convolution, which makes a grid finer, as a Linen module.

    Its arguments are those of `gequiv.nn.ConvTranspose`, without `rngs`. Its parameters are those
    of a `Conv` with the same kernel.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> space = gq.groups.grid("square")
        >>> up = gq.linen.ConvTranspose(space, space, space, 2, 2)
        >>> up.init_with_output(jax.random.key(0), jnp.ones((3, 4, 2)))[0].shape
        (6, 8, 2)
    """
