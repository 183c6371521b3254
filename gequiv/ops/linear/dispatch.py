"""Choose between the dense and Fourier routes, and run a stack of layers through them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.ops.activations import Elementwise
from gequiv.ops.linear import dense, fourier
from gequiv.ops.linear.layout import from_inner
from gequiv.ops.numerics import Numerics
from gequiv.ops.platform import platform
from gequiv.ops.tiles import Kernel, tile_rows

IMPLEMENTATIONS = ("dense", "fourier")

MAX_AUTO_ORDER = 512
MAX_AUTO_BLOCK_PAIRS = 16
# What the Fourier route's extra copies cost for each feature, in multiplications.
COPY_COST = {"cpu": 150, "gpu": 200, "tpu": 600}


class Affine(NamedTuple):
    """One layer: its free weights and biases (None if it has none), and its route."""

    rep_in: Rep
    rep_out: Rep
    kernel: jax.Array
    bias: jax.Array | None
    route: str


def choose(rep_in: Rep, rep_out: Rep) -> str:
    """What "auto" means."""
    copies = COPY_COST.get(platform(), 600) * (rep_in.dim + rep_out.dim)
    budget = rep_in.dim * rep_out.dim - copies
    pairs = len(split_blocks(rep_in.generators)) * len(split_blocks(rep_out.generators))
    if budget <= 0 or pairs > MAX_AUTO_BLOCK_PAIRS or not rep_in.group.has_at_most(MAX_AUTO_ORDER):
        return "dense"
    return "fourier" if fourier.operations(rep_in, rep_out) < budget else "dense"


def inner_bias(rep: Rep, bias: jax.Array) -> jax.Array:
    """(1, dim), in inner order."""
    return dense.inner_matrix(rep.group.trivial(), rep, bias)


def stack_kernel(layers: Sequence[Affine], sigma: Elementwise | None, numerics: Numerics) -> Kernel:
    """Layers with `sigma` between them. Hidden features stay in whatever layout is fastest."""
    last = len(layers) - 1
    weights = [derive(layer, i == 0, i == last) for i, layer in enumerate(layers)]
    steps = [(layer.rep_in, layer.rep_out, layer.route) for layer in layers]

    def forward(weights: list, x: Any) -> jax.Array:
        for i, ((rep_in, rep_out, route), (matrix, bias)) in enumerate(
            zip(steps, weights, strict=True)
        ):
            if route == "fourier":
                x = x if isinstance(x, list) or i == 0 else fourier.split(rep_in, x)
                x = fourier.apply(rep_in, rep_out, matrix, x, numerics, last=i == last)
            else:
                x = fourier.join(x) if isinstance(x, list) else x
                x = numerics.matmul(x, matrix)
            if bias is not None:
                x = jax.tree.map(lambda part, shift: part + shift.astype(part.dtype), x, bias)
            if i < last and sigma is not None:
                x = jax.tree.map(sigma, x)
        return x

    hidden = sum(layer.rep_out.dim for layer in layers)
    return Kernel(weights, forward, max(1024, tile_rows(hidden)))


def derive(layer: Affine, first: bool, last: bool) -> tuple[Any, Any]:
    """The matrix and bias that a route needs. Only the outer ends leave inner order."""
    rep_in, rep_out = layer.rep_in, layer.rep_out
    bias: Any = None if layer.bias is None else inner_bias(rep_out, layer.bias)
    if bias is not None and last:
        bias = from_inner(rep_out, bias, 1)
    elif bias is not None and layer.route == "fourier":
        bias = fourier.split(rep_out, bias)
    if layer.route == "fourier":
        return fourier.blocks(rep_in, rep_out, layer.kernel), bias
    matrix = dense.inner_matrix(rep_in, rep_out, layer.kernel)
    matrix = from_inner(rep_in, matrix, 0) if first else matrix
    return from_inner(rep_out, matrix, 1) if last else matrix, bias
