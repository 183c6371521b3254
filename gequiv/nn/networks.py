"""The averaged net, and layer-wise equivariant networks."""

from typing import cast

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.nn.base import NetworkModule, declared_by, first_parameters, forwarded
from gequiv.ops.types import Params
from gequiv.pure.base import arguments


class GroupAveragedMLP(NetworkModule):
    """A two-layer net, averaged over the group.

    `f(x) = 1/(m |G|) sum_i sum_g rep_out(g)^-1 a_i sigma(w_i . g x + b_i)`. The parameters `w`
    (m, inputs), `b` (m,) and `a` (m, outputs) are stored in that scaling, in which one learning
    rate suits every width: about 0.1 for plain Adam. The rows x (m |G|) hidden values are never
    held at once.

    Args:
        rep_in: The group's action on the inputs.
        width: m, the number of orbits.
        rep_out: Its action on the outputs. Default: one invariant output.
        activation: A name, or any elementwise function.
        implementation: "auto", "tiled", "parity", "spectral", "xla", "pallas" or "reference".
        kernel_init: One initialiser for `w.T` and `a`, or a pair. `bias_init` is for `b`.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> plane = gq.groups.plane_rotations(8)
    >>> net = gq.nn.GroupAveragedMLP(plane, 256, rngs=nnx.Rngs(0))
    >>> net(jnp.ones((5, 2))).shape, net.neurons, gq.equivariance_error(net, plane) < 1e-5
    ((5, 1), 2048, True)
    """

    _names = ("w", "b", "a")
    w: nnx.Param
    b: nnx.Param
    a: nnx.Param
    width = forwarded("width")
    neurons = forwarded("neurons")
    activation = forwarded("activation")

    @declared_by(pure.GroupAveragedMLP)
    def __init__(self, layer: pure.GroupAveragedMLP, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))


class LENLinear(NetworkModule):
    """Any equivariant affine map between two representations of a group.

    `kernel` and `bias` are vectors of free weights, or None if the symmetry leaves none. The first
    values keep the variance of independent inputs. Only the generators are needed, so the group
    may be far too large to list.

    Args:
        rep_in: The group's action on the inputs.
        rep_out: Its action on the outputs.
        use_bias: Whether to add an invariant vector.
        mask: (inputs, outputs) booleans, True where the matrix may have a weight. It must be the
            same on all images of a pair of features.
        implementation: "auto", "dense", "fourier", "lattice" or "pooling".

    >>> import gequiv as gq, jax.numpy as jnp
    >>> nodes = gq.groups.symmetric(100).natural()
    >>> layer = gq.nn.LENLinear(nodes, 8 * nodes, rngs=nnx.Rngs(0))
    >>> layer(jnp.ones((5, 100))).shape, layer.kernel.shape, layer.bias.shape
    ((5, 800), (16,), (8,))
    """

    _names = ("kernel", "bias")
    kernel: nnx.Param | None
    bias: nnx.Param | None
    mask = forwarded("mask")

    @declared_by(pure.LENLinear)
    def __init__(self, layer: pure.LENLinear, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))

    def to_dense(self) -> tuple[jax.Array, jax.Array]:
        """`W` (inputs, outputs) and `b` (outputs,) such that the layer is `x @ W + b`."""
        return self.pure.to_dense(self.params)[0]

    def set_dense(self, matrix: ArrayLike, bias: ArrayLike | None = None) -> None:
        """Make the layer `x @ matrix + bias`. A map that is not equivariant is refused."""
        for name, value in cast(pure.LENLinear, self.pure).from_dense(matrix, bias).items():
            getattr(self, name)[...] = value


class LEN(NetworkModule):
    """A layer-wise equivariant network: `LENLinear` layers with an activation between them.

    Args:
        rep_in: The group's action on the inputs.
        hidden: One representation for each hidden layer, such as `64 * G.regular()` or any sum of
            `G.cosets(H)`. The activation must commute with them.
        rep_out: The action on the outputs. Default: one invariant output.
        activation: A name, or any elementwise function.
        use_bias: Whether the layers have biases.
        mask: A list with a `LENLinear`'s mask, or None, for each layer.
        implementation: "auto", or one of `LENLinear`'s; with one hidden layer also "tiled", "xla",
            "pallas" or "reference".
        kernel_init: One initialiser, or a list with one for each layer, in which None is the
            default. `bias_init` is alike.

    >>> import gequiv as gq, jax.numpy as jnp
    >>> G = gq.groups.board(3)
    >>> cells = G.natural()
    >>> net = gq.nn.LEN(cells, [16 * G.regular()] * 2, cells, "silu", rngs=nnx.Rngs(0))
    >>> net(jnp.ones((5, 9))).shape, len(net.layers)
    ((5, 9), 3)
    """

    hidden = forwarded("hidden")
    neurons = forwarded("neurons")
    activation = forwarded("activation")

    @declared_by(pure.LEN)
    def __init__(self, layer: pure.LEN, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, {})
        self.layers = nnx.List([LENLinear(**arguments(own), rngs=rngs) for own in layer.layers])

    @property
    def params(self) -> Params:
        return {"layers": [layer.params for layer in self.layers]}
