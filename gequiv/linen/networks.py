"""Linear maps and networks of them."""

from typing import Any

import jax
from flax import linen
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.jax_tools.types import Params
from gequiv.linen.base import LayerModule
from gequiv.pure.network import Dense


class _Network(LayerModule):
    def risk(self, x: ArrayLike, y: ArrayLike, **options: Any) -> jax.Array:
        """Compute the mean loss plus the penalty on the path norm, as `gequiv.risk` does.

        Call it as `module.apply(variables, x, y, method="risk")`.

        Args:
            x: The inputs, of shape `(..., rep_in.dim)`.
            y: The targets, of shape `(..., rep_out.dim)`. The axis of a lone output may be left
                out, and classes may be given as integers of shape `(...)`.
            **options: `penalty`, `loss` and `plus_one`, as for `gequiv.risk`, except that the loss
                must be "mse" or "cross_entropy".

        Returns:
            The risk as a scalar array.
        """
        return self.pure.risk(self._params, x, y, **options)

    def path_norm(self, *, plus_one: bool = True) -> jax.Array:
        """Compute the path norm as a scalar array, with `plus_one` as in `gequiv.path_norm`.

        Call it as `module.apply(variables, method="path_norm")`.
        """
        return self.pure.path_norm(self._params, plus_one=plus_one)

    def to_dense(self) -> Dense:
        """Expand the weights into plain matrices, as `gequiv.to_dense` does.

        Call it as `module.apply(variables, method="to_dense")`.

        Returns:
            A list with a pair `(W, b)` for each layer, of shapes `(inputs, outputs)` and
            `(outputs,)`.
        """
        return self.pure.to_dense(self._params)


class GroupAveragedMLP(_Network, layer=pure.GroupAveragedMLP):
    """A two-layer network averaged over the group, as a Linen module.

    Its arguments are those of `gequiv.nn.GroupAveragedMLP`, without `rngs`. Its parameters are `w`
    of shape `(width, rep_in.dim)`, `b` of shape `(width,)` and `a` of shape `(width, rep_out.dim)`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> net = gq.linen.GroupAveragedMLP(gq.groups.plane_rotations(4), 8)
        >>> variables = net.init(jax.random.key(0), jnp.ones((2, 2)))
        >>> jax.tree.map(jnp.shape, variables["params"])
        {'a': (8, 1), 'b': (8,), 'w': (8, 2)}
    """


class LENLinear(_Network, layer=pure.LENLinear):
    """Any equivariant affine map between two representations, as a Linen module.

    Its arguments are those of `gequiv.nn.LENLinear`, without `rngs`. Its parameters `kernel` and
    `bias` are flat vectors of free weights. One that would have no entries is left out.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> layer = gq.linen.LENLinear(pair, pair)
        >>> variables = layer.init(jax.random.key(0), jnp.ones(2))
        >>> [(W, b)] = layer.apply(variables, method="to_dense")
        >>> bool(W[0, 0] == W[1, 1]), bool(W[0, 1] == W[1, 0])
        (True, True)
    """


class LEN(_Network, layer=pure.LEN):
    """A layer-wise equivariant network of any depth, as a Linen module.

    Its arguments are those of `gequiv.nn.LEN`, without `rngs`. Each layer has the parameters of a
    `LENLinear`, under `layers_0`, `layers_1` and so on.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> net = gq.linen.LEN(pair, [4 * pair], pair, "tanh")
        >>> variables = net.init(jax.random.key(0), jnp.ones((2, 2)))
        >>> jax.tree.map(jnp.shape, variables["params"])
        {'layers_0': {'bias': (4,), 'kernel': (8,)}, 'layers_1': {'bias': (1,), 'kernel': (8,)}}
    """

    @linen.nowrap
    def _pure_tree(self, stored: Params) -> Params:
        others = dict(stored)
        layers = [others.pop(f"layers_{i}", {}) for i in range(len(self.hidden) + 1)]
        return {"layers": layers} | others
