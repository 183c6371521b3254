"""What can be asked of a whole model: its risk, its path norm and its plain matrices."""

from collections.abc import Callable
from typing import TypeGuard

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.nn.base import NetworkModule
from gequiv.nn.conv import Conv
from gequiv.nn.symmetrize import Symmetrize
from gequiv.ops.arrays import as_array
from gequiv.ops.losses import Loss, loss_terms, output_arrays, require_known_labels
from gequiv.ops.numerics import added
from gequiv.ops.trees import same_structure, stacked_shape
from gequiv.ops.types import PyTree
from gequiv.pure.network import Dense, penalised

# NNX's transforms refuse functions with keyword-only arguments, so there are none here.


def path_norm(model: object, plus_one: bool = True) -> jax.Array:
    """The Barron path norm P, with `P^2 = 1/m sum_i (|a_i| (||w_i||_1 + |b_i| + 1))^2`.

    `|a_i|` is a 2-norm. `plus_one=False` drops the 1, without which a penalised ReLU net has a true
    minimiser. In a LEN with one hidden layer of m orbits, each orbit counts through its first
    neuron, with `a_i` = m x the orbit's size x that neuron's output weights. As an extension, a
    deeper LEN's P is the sum over paths of the products of absolute weights, with hidden biases as
    inputs of 1. Output biases never count, and `Symmetrize` changes nothing.
    """
    return jnp.linalg.norm(path_terms(model, plus_one))


def path_terms(model: object, plus_one: bool) -> jax.Array:
    """A vector whose 2-norm is the path norm."""
    while isinstance(model, Symmetrize):
        model = model.module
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
    """The mean loss plus `penalty * path_norm(model)**2`.

    For this package's nets and a named loss, the value and gradient take one pass over tiles of
    rows, which is the fastest route. All of JAX's transformations apply.

    Args:
        model: Any function of `x`, unless there is a penalty.
        x: (..., inputs), or a tree of arrays. A list or tuple of equal shapes is one array.
        y: (..., outputs), or a tree of such arrays. For a named loss, a lone output's axis
            may be left out, and classes may be integers.
        loss: "mse", the mean of `|output - y|^2` over rows and outputs; "cross_entropy", of logits,
            in which -inf rules a class out; or a function of the outputs and `y`, whose result is
            averaged. If that is a dict of named terms, their averages are summed.
        plus_one: As in `path_norm`.

    >>> import gequiv as gq
    >>> from flax import nnx
    >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 16, rngs=nnx.Rngs(0))
    >>> x, y = jnp.ones((8, 3)), jnp.zeros(8)
    >>> value, grads = nnx.value_and_grad(gq.risk)(net, x, y, penalty=1e-5)
    >>> grads["w"].shape
    (16, 3)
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
    return jax.tree.map(as_array, tree, is_leaf=lambda node: stacked_shape(node) is not None)


def is_network(model: object) -> TypeGuard[NetworkModule]:
    """Whether a call of the model is that of its pure layer. A subclass's may not be."""
    return isinstance(model, NetworkModule) and type(model).__call__ is NetworkModule.__call__


def to_dense(model: object) -> Dense:
    """Plain `(W, b)` for each layer of a `GroupAveragedMLP`, `LEN` or `LENLinear`.

    The model is `x @ W + b` for each in turn, with its activation between them. For a `Conv`, the
    one `W` is a plain kernel, (*kernel_size, inputs, outputs).
    """
    if isinstance(model, Conv):
        return [model.to_dense()]
    net = _network(model, "to_dense", "Call it on each of the model's layers.")
    return net.pure.to_dense(net.params)


def _network(model: object, what: str, advice: str) -> NetworkModule:
    if not isinstance(model, NetworkModule):
        raise InputError(
            f"{what} is defined for gequiv.nn's GroupAveragedMLP, LEN and LENLinear, not for "
            f"{type(model).__name__}. {advice}"
        )
    return model
