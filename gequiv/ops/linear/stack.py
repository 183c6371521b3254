"""Linear layers in a row, each through its own back end."""

from collections.abc import Sequence

import jax

from gequiv.ops.activations import Elementwise
from gequiv.ops.linear.backends import Map
from gequiv.ops.numerics import Numerics, per_feature
from gequiv.ops.tiles import Kernel, tile_rows
from gequiv.ops.types import PyTree


def stack_kernel(
    layers: Sequence[Map], features: int, sigma: Elementwise | None, numerics: Numerics
) -> Kernel:
    """Layers with `sigma` between them, which put out `features` values a row in all.

    Hidden features stay in whatever layout is fastest.
    """
    products = [layer.multiply for layer in layers]

    def forward(weights: list[tuple], x: PyTree) -> jax.Array:
        for number, (multiply, (matrix, bias)) in enumerate(zip(products, weights, strict=True)):
            x = multiply(matrix, jax.tree.map(sigma, x) if sigma and number else x, numerics)
            if bias is not None:
                x = jax.tree.map(lambda part, shift: part + per_feature(shift, part), x, bias)
        return x

    weights = [(layer.matrix, layer.bias) for layer in layers]
    return Kernel(weights, forward, max(1024, tile_rows(features)))
