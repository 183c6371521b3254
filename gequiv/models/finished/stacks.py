"""A built-in net, or a weighted sum of some, as one stack of plain matrices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy

from gequiv.errors import InputError
from gequiv.jax_tools.types import Params
from gequiv.models.architectures.base import Architecture
from gequiv.ops.activations import resolve
from gequiv.ops.numerics import Numerics, per_feature
from gequiv.pure.deep_averaged import DeepAveraged

Layers = list[list[np.ndarray]]
"""A matrix and a bias for each, in float64."""


class Stack(NamedTuple):
    layers: Layers
    activation: str
    moves: dict[str, np.ndarray]
    """For a deep averaged net, the matrices that move its inputs and move back its outputs."""

    def apply(self, x: jax.Array, dtype: str) -> jax.Array:
        """(rows, inputs) -> (rows, outputs), with no tiles."""
        sigma, numerics = resolve(self.activation), Numerics(dtype, "highest")
        moves = {name: matrices.astype(dtype) for name, matrices in self.moves.items()}
        if moves:
            x = numerics.einsum("gij,nj->gni", moves["moves_in"], x)
        for number, (matrix, bias) in enumerate(self.layers):
            x = numerics.matmul(sigma(x) if number else x, matrix.astype(dtype))
            x += per_feature(bias.astype(dtype), x)
        if moves:
            x = numerics.einsum("gij,gnj->ni", moves["moves_out"], x) / len(moves["moves_out"])
        return x


def stack_of(architecture: Architecture, params: Params) -> Stack:
    net: Any = architecture.model.network
    moves = {}
    if isinstance(net, DeepAveraged):
        moves["moves_in"] = net.rep_in.matrices()
        moves["moves_out"] = np.linalg.inv(net.rep_out.matrices())
        net = net.plain
    with jax.enable_x64():
        params = jax.tree.map(lambda leaf: leaf.astype(np.float64), net.as_parameter_tree(params))
        layers = [list(map(np.array, layer)) for layer in net.to_dense(params)]
    return Stack(layers, net.activation, moves)


def summed(stacks: Sequence[Stack], shares: np.ndarray, shift: np.ndarray) -> Stack:
    """The nets side by side. They have one activation, and only a lone one may have moves."""
    depth = max(len(stack.layers) for stack in stacks)
    first, *inner, last = zip(*(_deepened(stack, depth) for stack in stacks), strict=True)
    layers = [[np.hstack(parts) for parts in zip(*first, strict=True)]]
    for matrices, biases in (zip(*layer, strict=True) for layer in inner):
        layers.append([scipy.linalg.block_diag(*matrices), np.hstack(biases)])
    matrices, biases = zip(*last, strict=True)
    weighted = [share * matrix for share, matrix in zip(shares, matrices, strict=True)]
    layers.append([np.vstack(weighted), shares @ np.array(biases) + shift])
    return stacks[0]._replace(layers=layers)


def _deepened(stack: Stack, depth: int) -> Layers:
    """The same function in more layers, which pass its outputs on as `sigma(y) - sigma(-y)`."""
    layers = list(stack.layers)
    while len(layers) < depth:
        matrix, bias = layers.pop()
        back = np.eye(len(bias)) / _odd_slope(stack.activation)
        layers.append([np.hstack([matrix, -matrix]), np.hstack([bias, -bias])])
        layers.append([np.vstack([back, -back]), np.zeros_like(bias)])
    return layers


def _odd_slope(activation: str) -> float:
    """The c for which `sigma(y) - sigma(-y) = c y`. SiLU, ReLU, GELU and softplus have 1."""
    y = np.array([0.25, 1.0, 4.0])
    with jax.enable_x64():
        slopes = np.subtract(*np.asarray(resolve(activation)(jax.numpy.stack([y, -y])))) / y
    if not slopes[0] or not np.allclose(slopes, slopes[0], rtol=1e-9, atol=0):
        raise InputError(
            f"Nets of different depths under {activation} make no single stack of plain matrices. "
            "Export this run to a .jax or .onnx file."
        )
    return float(slopes[0])
