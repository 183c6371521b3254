"""What can be asked of a whole model: its risk, its path norm and its plain matrices."""

from collections.abc import Callable
from typing import TypeGuard

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.trees import is_one_array, same_structure
from gequiv.jax_tools.types import PyTree
from gequiv.losses.named import require_known_labels
from gequiv.losses.terms import Loss, loss_terms, output_arrays
from gequiv.nn.base import NetworkModule
from gequiv.nn.conv import ConvolutionModule
from gequiv.nn.symmetrize import Symmetrize
from gequiv.nn.weighted_sum import WeightedSum
from gequiv.ops.numerics import added
from gequiv.pure.network import Dense, penalised

# NNX's transforms refuse functions with keyword-only arguments, so there are none here.


def path_norm(model: object, plus_one: bool = True) -> jax.Array:
    """Compute a network's Barron path norm, the measure of its size that `risk` penalises.

    Use it to watch a network's complexity, or in a loss of your own. For a `GroupAveragedMLP` of
    width `m`, the path norm `P` is given by::

        P^2 = 1/m sum_i (|a_i| (||w_i||_1 + |b_i| + 1))^2

    where `|a_i|` is a 2-norm. In a `LEN` with one hidden layer of `m` orbits, each orbit counts
    through its first neuron, and `a_i` is that neuron's output weights times `m` times the orbit's
    size.

    As an extension, the `P` of any other `LEN`, or of a `LENLinear`, is the sum over all paths from
    an input to an output of the products of absolute weights, with hidden biases as inputs of 1.
    Output biases never count.

    Args:
        model: A `GroupAveragedMLP`, `LEN` or `LENLinear` from `gequiv.nn`. A `Symmetrize` around it
            changes nothing. The `model` of a run of the kind "auto" serves if it has one member.
        plus_one: Whether the formula has its `+ 1`, as it does by default. Without it, a penalised
            ReLU net has a true minimiser. It does not affect the sum over paths.

    Returns:
        `P` as a real scalar array, which can be differentiated.

    Raises:
        InputError: If the model is of any other kind.

    Example:
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> pair, one = gq.groups.symmetric(2).natural(), nnx.initializers.ones
        >>> net = gq.nn.GroupAveragedMLP(pair, 1, kernel_init=one, bias_init=one, rngs=nnx.Rngs(0))
        >>> float(gq.path_norm(net)), float(gq.path_norm(net, plus_one=False))
        (4.0, 3.0)
    """
    return jnp.linalg.norm(path_terms(model, plus_one))


def path_terms(model: object, plus_one: bool) -> jax.Array:
    """A vector whose 2-norm is the path norm."""
    while isinstance(model, Symmetrize):
        model = model.module
    if isinstance(model, WeightedSum) and len(model.members) == 1:
        return model.shares[...] * path_terms(model.members[0], plus_one)
    net = _network(model, "The path norm", "Use penalty=0, with weight decay if you need it.")
    return net.pure.path_terms(net.params, float(plus_one))


def risk(
    model: Callable[[PyTree], PyTree],
    x: PyTree,
    y: PyTree,
    penalty: ArrayLike = 0.0,
    loss: Loss = "mse",
    plus_one: bool = True,
) -> jax.Array:
    """Compute a model's mean loss on a batch, plus `penalty * path_norm(model)**2`.

    Use it as the objective in a training loop of your own, with `nnx.value_and_grad(gq.risk)`;
    `gequiv.fit` runs the whole loop for you. For this package's networks and a named loss, the
    value and the gradient take one pass over tiles of rows, which is the fastest way to train them.
    All of JAX's transformations apply.

    Args:
        model: Any module or function of `x`. With a penalty, it must be one that `path_norm` takes.
        x: The inputs, of shape `(..., inputs)`, or a tree of arrays. A list of equal shapes is read
            as one array, and a tuple of arrays as a tree.
        y: The targets, of shape `(..., outputs)`, or a tree of such arrays. For a named loss, the
            axis of a lone output may be left out, and classes may be given as integers of shape
            `(...)`.
        penalty: The weight of the squared path norm, a real scalar. By default it is 0.
        loss: "mse" (the default) is the mean of `|output - y|^2` over rows and outputs.
            "cross_entropy" takes the outputs as logits, in which `-inf` rules a class out. A
            function of the outputs and `y` has its result averaged, and if that is a dict of named
            terms, their averages are summed.
        plus_one: As in `path_norm`.

    Returns:
        The risk as a scalar array.

    Raises:
        InputError: If a value is masked, the targets do not fit the outputs, or a label has no
            output. Under `jit`, where labels cannot be read, such a label makes the risk NaN.

    Example:
        This net gives 4 on both rows, and its path norm is 4.

        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> pair, one = gq.groups.symmetric(2).natural(), nnx.initializers.ones
        >>> net = gq.nn.GroupAveragedMLP(pair, 1, kernel_init=one, bias_init=one, rngs=nnx.Rngs(0))
        >>> x, y = jnp.array([[1.0, 2.0], [2.0, 1.0]]), jnp.array([3.0, 5.0])
        >>> float(gq.risk(net, x, y)), float(gq.risk(net, x, y, penalty=0.5))
        (1.0, 9.0)
    """
    if isinstance(loss, str) and is_network(model):
        return model.pure.risk(model.params, x, y, penalty=penalty, loss=loss, plus_one=plus_one)
    outputs = model(x := _as_arrays(x))
    y = jax.tree.map(as_array, y) if same_structure(outputs, y) else _as_arrays(y)
    batched = any(leaf.ndim > 1 for leaf in jax.tree.leaves(x))
    if loss == "cross_entropy" and same_structure(outputs, y):
        for logits, labels in zip(output_arrays(outputs, batched), jax.tree.leaves(y), strict=True):
            require_known_labels(labels, logits.shape)
    terms = loss_terms(loss, outputs, y, batched=batched)
    mean = added([values.mean() for values in terms.values()])
    if isinstance(penalty, int | float) and penalty == 0:
        return mean
    return penalised(mean, as_array(penalty), path_terms(model, plus_one))


def _as_arrays(tree: PyTree) -> PyTree:
    return jax.tree.map(as_array, tree, is_leaf=is_one_array)


def is_network(model: object) -> TypeGuard[NetworkModule]:
    """Whether a call of the model is that of its pure layer. A subclass's may not be."""
    return isinstance(model, NetworkModule) and type(model).__call__ is NetworkModule.__call__


def to_dense(model: object) -> Dense:
    """Expand a network's shared weights into the plain matrix and bias of each layer.

    Use it to inspect the weights, or to run the network in code that knows no symmetry. The
    matrices can be far larger than the parameters. To ship a finished run, use `gequiv.export`.

    Args:
        model: A `GroupAveragedMLP`, `LEN`, `LENLinear`, `Conv` or `ConvTranspose` from
            `gequiv.nn`.

    Returns:
        A list with a pair `(W, b)` for each layer, of shapes `(inputs, outputs)` and `(outputs,)`.
        The model is `x @ W + b` for each pair in turn, with its activation between them. For a
        convolution, the one `W` is a plain kernel of shape `(*kernel_size, inputs, outputs)`.

    Raises:
        InputError: If the model is of any other kind.

    Example:
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> net = gq.nn.GroupAveragedMLP(gq.groups.plane_rotations(4), 8, rngs=nnx.Rngs(0))
        >>> [(W.shape, b.shape) for W, b in gq.to_dense(net)]
        [((2, 32), (32,)), ((32, 1), (1,))]
    """
    if isinstance(model, ConvolutionModule):
        return [model.to_dense()]
    net = _network(model, "to_dense", "Call it on each of those, or a Conv, in the model.")
    return net.pure.to_dense(net.params)


def _network(model: object, what: str, advice: str) -> NetworkModule:
    if not isinstance(model, NetworkModule):
        raise InputError(
            f"{what} is defined for gequiv.nn's GroupAveragedMLP, LEN and LENLinear, not for "
            f"{type(model).__name__}. {advice}"
        )
    return model
