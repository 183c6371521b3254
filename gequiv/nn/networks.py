"""The averaged net, and layer-wise equivariant networks."""

from typing import cast

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import pure
from gequiv.jax_tools.types import Params
from gequiv.nn.base import NetworkModule, declared_by, first_parameters, forwarded
from gequiv.pure.base import arguments


class GroupAveragedMLP(NetworkModule):
    """A two-layer network, made equivariant by averaging it over the group.

    It takes any activation and any representations, but its cost grows with the group's order. For
    more layers, or for a group that is too large to list, use `LEN`. With `m` the width and `sigma`
    the activation, it computes::

        f(x) = 1/(m |G|) sum_i sum_g rep_out(g)^-1 a_i sigma(w_i . g x + b_i)

    A call maps `(..., rep_in.dim)` to `(..., rep_out.dim)`, and works through the rows in tiles so
    that it need not hold the `m |G|` hidden values of every row at once. The parameters are the
    formula's `w` of shape `(m, rep_in.dim)`, `b` of shape `(m,)` and `a` of shape
    `(m, rep_out.dim)`. In that scaling one learning rate suits every width, and it is a large one:
    about 0.1 for plain Adam.

    Args:
        rep_in: The group's action on the inputs.
        width: The number `m` of orbits of hidden units. Each has one unit for each element of the
            group.
        rep_out: The group's action on the outputs. By default there is one invariant output.
        activation: The name of an activation, by default "relu", or any elementwise function.
        kernel_init: One initialiser for both `w.T` and `a`, or a pair with one for each.
        bias_init: The initialiser for `b`.
        implementation: "auto", "tiled", "parity", "spectral", "xla", "pallas" or "reference". On a
            GPU, "tiled" needs less memory than "xla" for the second derivatives of a net with few
            inputs, as in a loss on forces.
        dtype, param_dtype, precision, rngs: As for every layer; see `gequiv.nn`.

    Raises:
        LimitError: If the group is too large to list.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> plane = gq.groups.plane_rotations(4)
        >>> net = gq.nn.GroupAveragedMLP(plane, 8, rngs=nnx.Rngs(0))
        >>> y = net(jnp.array([[1.0, 2.0], [-2.0, 1.0]]))  # a point, and its quarter turn
        >>> y.shape, net.neurons, bool(jnp.allclose(y[0], y[1], atol=1e-5))
        ((2, 1), 32, True)
    """

    _names = ("w", "b", "a")
    w: nnx.Param
    """The hidden units' input weights, of shape `(width, rep_in.dim)`."""
    b: nnx.Param
    """The hidden units' biases, of shape `(width,)`."""
    a: nnx.Param
    """The hidden units' output weights, of shape `(width, rep_out.dim)`."""
    width = forwarded("width")
    neurons = forwarded("neurons")
    activation = forwarded("activation")

    @declared_by(pure.GroupAveragedMLP)
    def __init__(self, layer: pure.GroupAveragedMLP, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))


class LENLinear(NetworkModule):
    """Any equivariant affine map between two representations of a group.

    Use it where you would use `nnx.Linear`. It needs only the group's generators, so the group may
    be far too large to list. For a local map on a grid use `Conv`, and for sets whose size varies
    use `SetLinear`.

    A call maps `(..., rep_in.dim)` to `(..., rep_out.dim)`. The parameters `kernel` and `bias` are
    flat vectors of the weights that the symmetry leaves free, and `to_dense` expands them. The
    initial kernel keeps the variance of independent inputs, and the initial bias is zero.

    Args:
        rep_in: The group's action on the inputs.
        rep_out: Its action on the outputs.
        use_bias: Whether to add a learnt invariant vector, as it does by default.
        mask: Booleans of shape `(rep_in.dim, rep_out.dim)`, True where the matrix may have a
            weight. It must be the same on all images of a pair of features. By default every weight
            is allowed.
        implementation: "auto", "dense", "fourier", "lattice" or "pooling". "fourier" hands over to
            "lattice" where that is cheaper.
        dtype, param_dtype, precision, kernel_init, bias_init, rngs: As for every layer; see
            `gequiv.nn`.

    Raises:
        InputError: If the representations belong to different groups, or the mask is not symmetric
            or hides every weight.
        LimitError: If the kernel would have more than `2**29` free weights.

    Example:
        A map that commutes with every permutation of 100 nodes has two weights for each pair of
        channels, one for the node itself and one for the others.

        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> nodes = gq.groups.symmetric(100).natural()
        >>> layer = gq.nn.LENLinear(nodes, 8 * nodes, rngs=nnx.Rngs(0))
        >>> layer(jnp.ones((5, 100))).shape, layer.kernel.shape, layer.bias.shape
        ((5, 800), (16,), (8,))
    """

    _names = ("kernel", "bias")
    kernel: nnx.Param | None
    """The matrix's free weights as a flat vector, or None if the symmetry leaves none."""
    bias: nnx.Param | None
    """The bias's free weights as a flat vector, or None if there are none."""
    mask = forwarded("mask")

    @declared_by(pure.LENLinear)
    def __init__(self, layer: pure.LENLinear, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, first_parameters(layer, rngs))

    def to_dense(self) -> tuple[jax.Array, jax.Array]:
        """Expand the free weights into a plain matrix and bias.

        Returns:
            The pair `(W, b)` for which the layer is `x @ W + b`, with shapes
            `(rep_in.dim, rep_out.dim)` and `(rep_out.dim,)`.
        """
        return self.pure.to_dense(self.params)[0]

    def set_dense(
        self, matrix: ArrayLike, bias: ArrayLike | None = None, *, project: bool = False
    ) -> None:
        """Set the parameters, in place, so that the layer computes `x @ matrix + bias`.

        Args:
            matrix: An equivariant matrix of shape `(rep_in.dim, rep_out.dim)`.
            bias: An invariant vector of shape `(rep_out.dim,)`. By default it is zero.
            project: Whether to take the nearest matrix and bias that the layer can hold, in place
                of refusing others. That converts pretrained weights.

        Raises:
            InputError: If the layer has no bias and is given one or, unless `project` is True, if
                the map is not equivariant or has a weight that the mask removes.
        """
        layer = cast(pure.LENLinear, self.pure)
        for name, value in layer.from_dense(matrix, bias, project=project).items():
            getattr(self, name)[...] = value


class LEN(NetworkModule):
    """A layer-wise equivariant network: `LENLinear` layers with an activation between them.

    Use it where you would use a multilayer perceptron. Unlike `GroupAveragedMLP` it may have any
    depth and never needs the group listed, but its activation must commute with the hidden
    representations. Every elementwise function does if the group only permutes the hidden features.

    A call maps `(..., rep_in.dim)` to `(..., rep_out.dim)`, with no activation after the last
    layer. The parameters are those of the `len(hidden) + 1` modules in `layers`.

    Args:
        rep_in: The group's action on the inputs.
        hidden: A list with one representation for each hidden layer, such as `64 * G.regular()` or
            any sum of `G.cosets(H)`.
        rep_out: The group's action on the outputs. By default there is one invariant output.
        activation: The name of an activation, by default "relu", or any elementwise function. On
            permuted hidden features, it may also be the function `jax.nn.softmax`.
        use_bias: Whether the layers have biases, as they do by default.
        mask: A list with one entry for each layer, which is a mask as `LENLinear` takes it, or
            None. By default no layer is masked.
        implementation: "auto", or one of those of `LENLinear`. With one hidden layer it may also be
            "tiled", "xla", "pallas" or "reference".
        kernel_init, bias_init: One initialiser for all layers, or a list with one for each, in
            which None stands for the default.
        dtype, param_dtype, precision, rngs: As for every layer; see `gequiv.nn`.

    Raises:
        InputError: If the activation does not commute with a hidden representation, or the symmetry
            leaves a layer or an output without weights.

    Example:
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> net = gq.nn.LEN(pair, [4 * pair], pair, "tanh", rngs=nnx.Rngs(0))
        >>> y = net(jnp.array([[1.0, 2.0], [2.0, 1.0]]))  # swapping the inputs swaps the outputs
        >>> len(net.layers), bool(jnp.allclose(y[0], y[1, ::-1], atol=1e-5))
        (2, True)
    """

    layers: "nnx.List[LENLinear]"
    """The `LENLinear` modules, in order from the input to the output."""
    hidden = forwarded("hidden")
    neurons = forwarded("neurons")
    activation = forwarded("activation")

    @declared_by(pure.LEN)
    def __init__(self, layer: pure.LEN, *, rngs: nnx.Rngs) -> None:
        super().__init__(layer, {})
        self.layers = nnx.List([LENLinear(**arguments(part), rngs=rngs) for part in layer.layers])

    @property
    def params(self) -> Params:
        """The parameters as plain arrays, with a list of each layer's under the key "layers"."""
        return {"layers": [layer.params for layer in self.layers]}
