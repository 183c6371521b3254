"""Between plain arrays and the trainable layers."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from gequiv import nn, pure
from gequiv.errors import InputError, suggest
from gequiv.groups.group import Rep
from gequiv.groups.rebuilding import rebuilding
from gequiv.jax_tools.types import DType
from gequiv.ops.activations import Activation, canonical
from gequiv.theory.expressivity.geometry.frame import OrthogonalFrame, fitting_output
from gequiv.theory.expressivity.lifts import lift
from gequiv.theory.expressivity.mlps import read_mlp
from gequiv.theory.expressivity.net import ReluNet, require_net
from gequiv.theory.expressivity.neurons import PermutedNeurons


def to_relu_net(model: object, *, tolerance: float | None = None) -> ReluNet:
    """A trained two-layer ReLU model as a `ReluNet` with the same function.

    Use it to hand a model to `classify_net` and the other tools that read weights.

    Args:
        model: A `gequiv.nn.GroupAveragedMLP` or `LEN`; an `nnx.Sequential` of a linear layer, ReLU
            and a linear layer; or a list of the two linear layers, each an `nnx.Linear`, a Linen
            `Dense`'s parameters, or a pair (W, b) for `x @ W + b`.
        tolerance: As in `ReluNet`. The default follows the precision of the model's weights.

    Returns:
        A `ReluNet`. An averaged net gives one neuron for each unit and each element of its group.

    Raises:
        InputError: If the model has another depth or another activation.

    Example:
        >>> import gequiv as gq
        >>> import numpy as np
        >>> layers = [(np.eye(3), np.zeros(3)), (np.ones((3, 1)), None)]
        >>> net = gq.theory.to_relu_net(layers)
        >>> net, gq.theory.classify_net(net, gq.groups.symmetric(3).natural()).kind
        (ReluNet(inputs=3, width=3, outputs=1), 'LEN')
    """
    mlp = read_mlp(model)
    if len(mlp.layers) != 2:
        raise InputError(
            f"A ReluNet has two linear layers, and this model has {len(mlp.layers)}. Of these "
            "tools, only lift_mlp takes other depths."
        )
    if mlp.activation not in (None, "relu"):
        name = getattr(mlp.activation, "__name__", mlp.activation)
        raise InputError(
            f"The model's activation is {name}, and a ReluNet's is relu. Of these tools, only "
            "lift_mlp takes other activations."
        )
    (first, bias), (second, output_bias) = mlp.layers
    tolerance = mlp.tolerance if tolerance is None else tolerance
    return ReluNet(first.T, second, bias, output_bias, tolerance=tolerance)


def to_model(
    net: ReluNet,
    rep_in: Rep,
    rep_out: Rep | None = None,
    *,
    kind: str = "len",
    param_dtype: DType = jnp.float32,
) -> nn.LEN | nn.GroupAveragedMLP:
    """A `ReluNet` that is a LEN, as a trainable model with the same function.

    Use it to go on training a net that the other tools built. Each neuron is rescaled so that its
    input and output weights are equally long.

    Args:
        net: The net.
        rep_in: The action on its inputs.
        rep_out: The action on its outputs. Default: they are invariant.
        kind: "len" gives a `gequiv.nn.LEN` with the same neurons. "averaged" gives a
            `GroupAveragedMLP` with a unit for each orbit, and one more for an output bias.
            Default: "len".
        param_dtype: The parameters' type. Default: `jnp.float32`.

    Returns:
        A `gequiv.nn.LEN` or a `gequiv.nn.GroupAveragedMLP`, as `kind` says.

    Raises:
        InputError: If the net is not a LEN. Any other net becomes one through `to_len`,
            `merge_orbits` or `lift`.

    Example:
        >>> import gequiv as gq
        >>> swap = gq.Rep.from_permutations([[1, 0]])
        >>> model = gq.theory.to_model(gq.theory.ReluNet([[1, 0], [0, 1]], [1, 1]), swap)
        >>> type(model).__name__, model.neurons
        ('LEN', 2)
    """
    if kind not in ("len", "averaged"):
        raise InputError(f"Unknown kind {kind!r}. {suggest(kind, ['len', 'averaged'])}")
    require_net(net)
    if not net.width:  # a layer cannot be empty
        alpha, beta = (np.zeros((1, array.shape[1])) for array in (net.alpha, net.beta))
        net = ReluNet(alpha, beta, None, net.output_bias, tolerance=net.tolerance)
    frame = OrthogonalFrame(net, rep_in, rep_out)
    neurons = PermutedNeurons(frame)
    neurons.require_len()
    net = neurons.symmetric(neurons.sizes**0.5)
    hidden = Rep.from_permutations(neurons.perms, group=rep_in.group, check=False)
    options = {"param_dtype": param_dtype, "rngs": nnx.Rngs(0)}
    if kind == "averaged":
        return _averaged(net, rep_in, hidden, frame.rep_out, options)
    with rebuilding():  # the given net may well be 0
        model = nn.LEN(rep_in, [hidden], frame.rep_out, "relu", **options)
    model.layers[0].set_dense(net.alpha.T, net.bias)
    model.layers[1].set_dense(net.beta, net.output_bias)
    return model


def _averaged(
    net: ReluNet, rep_in: Rep, hidden: Rep, rep_out: Rep, options: dict[str, Any]
) -> nn.GroupAveragedMLP:
    units = [(net.alpha[o[0]], net.bias[o[0]], len(o) * net.beta[o[0]]) for o in hidden.orbits()]
    if net.output_bias.any():
        units.append((np.zeros(rep_in.dim), 1.0, net.output_bias))
    w, b, a = (np.array(column) for column in zip(*units, strict=True))
    model = nn.GroupAveragedMLP(rep_in, len(units), rep_out, "relu", **options)
    for parameter, value in [(model.w, w), (model.b, b), (model.a, a * len(units))]:
        parameter[...] = jnp.asarray(value, parameter.dtype)
    return model


def lift_mlp(
    model: object,
    rep_in: Rep,
    rep_out: Rep | None = None,
    activation: Activation | None = None,
    *,
    param_dtype: DType = jnp.float32,
) -> nn.LEN:
    """A trainable LEN that computes the group average of an MLP of any depth (Appendix E).

    Use it to start an equivariant model from a trained plain one. The average is that of `lift`,
    and training the result can go on to mix the `|G|` copies, which `gequiv.nn.Symmetrize` cannot.

    Args:
        model: The MLP, in any of the forms that `to_relu_net` takes.
        rep_in: The action on its inputs.
        rep_out: The action on its outputs. Default: they are invariant.
        activation: What lies between its layers. Default: the model's own, or ReLU for a list.
        param_dtype: The parameters' type. Default: `jnp.float32`.

    Returns:
        A `gequiv.nn.LEN`, in which a hidden layer of m neurons has become `m * G.regular()`.

    Example:
        >>> import gequiv as gq
        >>> import numpy as np
        >>> layers = [(np.ones((3, 4)), None), (np.ones((4, 1)), None)]
        >>> gq.theory.lift_mlp(layers, gq.groups.symmetric(3).natural()).neurons
        24
    """
    layers, built_in, _ = read_mlp(model)
    if len(layers) < 2:
        raise InputError("An MLP has at least two linear layers. For one, use gequiv.nn.LENLinear.")
    if built_in and activation and canonical(activation) != built_in:
        raise InputError(
            f"The model's activation is {built_in}, not {activation}. Leave out activation=."
        )
    (first, first_bias), *middle, (last, last_bias) = layers
    rep_out = fitting_output(len(first), len(last_bias), rep_in, rep_out)
    regular = rep_in.group.regular()
    hidden = [len(bias) * regular for _, bias in layers[:-1]]
    activation = activation or built_in or "relu"
    result = nn.LEN(rep_in, hidden, rep_out, activation, param_dtype=param_dtype, rngs=nnx.Rngs(0))

    # The ends are those of the two-layer lift.
    start = lift(ReluNet(first.T, np.zeros(len(first_bias)), first_bias), rep_in)
    end = lift(ReluNet(np.zeros((len(last), rep_in.dim)), last, None, last_bias), rep_in, rep_out)
    result.layers[0].set_dense(start.alpha.T, start.bias)
    result.layers[-1].set_dense(end.beta, end.output_bias)
    # A middle layer is kron(W, I). Its parameters are laid out as (maps, inputs, outputs), so they
    # follow from those of I, and the matrix with |G|^2 times the entries is never formed.
    if middle:
        block = pure.LENLinear(regular, regular, param_dtype=param_dtype)
        identity = block.from_dense(np.eye(regular.dim), np.ones(regular.dim))
        for layer, (matrix, bias) in zip(list(result.layers)[1:-1], middle, strict=True):
            for name, values in [("kernel", matrix), ("bias", bias)]:
                spread = np.kron(np.asarray(identity[name], float), values.ravel())
                getattr(layer, name)[...] = jnp.asarray(spread, identity[name].dtype)
    return result
