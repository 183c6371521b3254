"""Matrix products on tiles of rows, whose hidden values fit in the device's cache."""

from functools import partial

import jax
import jax.numpy as jnp

from gequiv.ops.activations import Elementwise
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import TiledNet
from gequiv.ops.two_layer import reference
from gequiv.ops.two_layer.neurons import Neurons, with_ones
from gequiv.ops.two_layer.rectified import rectified

UNROLLED_INPUTS = 4
FOLDS = 8


def build(net: Neurons, sigma: Elementwise, numerics: Numerics, tile: int) -> TiledNet:
    if sigma is jax.nn.relu and len(net.outer) == 1:
        fast = rectified(partial(_masked, numerics), numerics)
        weights = net, net.inner * net.outer
        stored = 2 if len(net.inner) - 1 > UNROLLED_INPUTS else 1  # with few, only the mask
        return TiledNet(weights, lambda w, x: fast(*w, with_ones(x)), tile, stored)
    # On a CPU, the gradient of an unrolled product is slower than that of a plain one.
    return reference.build(net, sigma, numerics)._replace(tile=tile)


def _affine(numerics: Numerics, x: jax.Array, inner: jax.Array) -> jax.Array:
    """`x @ inner`, where `x` ends in ones. For few inputs, XLA fuses it into what reads it."""
    if (inputs := x.shape[1] - 1) > UNROLLED_INPUTS:
        return numerics.matmul(x, inner)
    inner = inner.astype(numerics.dtype)
    return sum((x[:, i, None] * inner[i, None] for i in range(inputs)), inner[-1:])


def _masked(numerics: Numerics, net: Neurons, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    affine = partial(_affine, numerics, x)
    neurons = net.inner.shape[1]
    z = affine(net.inner)
    mask = (z > 0).astype(x.dtype)
    if x.shape[1] - 1 > UNROLLED_INPUTS or neurons % FOLDS or neurons < 16 * FOLDS:
        return numerics.matmul(jax.nn.relu(z), net.outer.T), mask
    # Adding slices of the neurons first is one fused loop, which writes an eighth as much.
    parts = (jnp.split(part.astype(numerics.dtype), FOLDS, axis=1) for part in net)
    terms = [jax.nn.relu(affine(inner)) * outer for inner, outer in zip(*parts, strict=True)]
    folded = jax.lax.optimization_barrier(sum(terms[1:], terms[0]))
    return numerics.matmul(folded, jnp.ones((neurons // FOLDS, 1))), mask
