"""Read a user's multilayer perceptron as plain matrices."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike

from gequiv import nn
from gequiv.errors import InputError
from gequiv.nn.measures import is_network
from gequiv.ops.activations import Activation, canonical
from gequiv.theory.expressivity.net import default_tolerance, real_array


class DenseMLP(NamedTuple):
    layers: list[tuple[np.ndarray, np.ndarray]]
    """Each layer is `x @ W + b`, in float64."""
    activation: Activation | None
    """None if the model does not say."""
    tolerance: float


def read_mlp(model: object) -> DenseMLP:
    """The layers of one of gequiv's nets, of an `nnx.Sequential`, or of a list."""
    given: Sequence[tuple[ArrayLike, ArrayLike | None]]
    if is_network(model):
        # Expanding in float64 keeps orbits exact, even those that training left near underflow.
        params = jax.tree.map(partial(real_array, "Each parameter"), model.params)
        with jax.enable_x64():
            given = model.pure.to_dense(params)
        layers = [_checked(number, *layer) for number, layer in enumerate(given)]
        tolerance = default_tolerance(np.zeros(0, model.pure.param_dtype))
        return DenseMLP(layers, getattr(model, "activation", None), tolerance)
    activation = None
    if isinstance(model, nnx.Sequential):
        parts = list(model.layers)
        between = {canonical(part) for part in parts[1::2] if not isinstance(part, nnx.Module)}
        has_modules = any(isinstance(part, nnx.Module) for part in parts[1::2])
        if len(parts) % 2 == 0 or has_modules or len(between) > 1:
            raise InputError(
                "A Sequential must alternate linear layers with one activation function, and end "
                "with a linear layer. Otherwise give a list of its linear layers."
            )
        given = [_affine(part) for part in parts[::2]]
        activation = next(iter(between), None)
    elif isinstance(model, Sequence | nnx.List) and len(model):
        given = [_affine(part) for part in model]
    else:
        raise InputError(
            f"Cannot read the layers of a {type(model).__name__}. Give a gequiv.nn.LEN or "
            "GroupAveragedMLP, an nnx.Sequential, or a list of linear layers or (W, b) pairs."
        )
    layers = [_checked(number, *layer) for number, layer in enumerate(given)]
    for number, ((before, _), (after, _)) in enumerate(pairwise(layers)):
        if before.shape[1] != len(after):
            raise InputError(
                f"Layer {number} has {before.shape[1]} outputs, but layer {number + 1} has "
                f"{len(after)} inputs. A layer is x @ W + b: is a matrix transposed?"
            )
    return DenseMLP(layers, activation, default_tolerance(*(matrix for matrix, _ in given)))


def _affine(layer: object) -> tuple[ArrayLike, ArrayLike | None]:
    if isinstance(layer, nn.LENLinear):
        return layer.to_dense()
    if isinstance(layer, nnx.Linear):
        return layer.kernel[...], None if layer.bias is None else layer.bias[...]
    if isinstance(layer, Mapping) and "kernel" in layer:
        if unknown := [name for name in layer if name not in ("kernel", "bias")]:
            raise InputError(
                f"A linear layer has a 'kernel' and may have a 'bias', and this one has "
                f"{unknown[0]!r} too. Rename or remove it."
            )
        return layer["kernel"], layer.get("bias")
    if isinstance(layer, tuple | list) and len(layer) == 2:
        return layer[0], layer[1]
    raise InputError(
        f"A {type(layer).__name__} is not a linear layer. Give an nnx.Linear, a Linen Dense's "
        "parameters, or a pair (W, b), in which b may be None."
    )


def _checked(
    number: int, matrix: ArrayLike, bias: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    matrix = real_array(f"Layer {number}'s matrix", matrix)
    bias = (
        np.zeros(matrix.shape[1:]) if bias is None else real_array(f"Layer {number}'s bias", bias)
    )
    if matrix.ndim != 2 or not matrix.size or bias.shape != matrix.shape[1:]:
        raise InputError(
            f"Layer {number} must have W of shape (inputs, outputs) and b of shape (outputs,); got "
            f"{matrix.shape} and {bias.shape}."
        )
    return matrix, bias
