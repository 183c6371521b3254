"""Matrix products on tiles of rows, whose hidden values fit in the device's cache."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from gequiv.ops.activations import Elementwise
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import Kernel
from gequiv.ops.two_layer.neurons import Neurons, with_ones

UNROLLED_INPUTS = 4
FOLDS = 8


def kernel(net: Neurons, sigma: Elementwise, numerics: Numerics, tile: int) -> Kernel:
    if sigma is jax.nn.relu and len(net.outer) == 1:
        rectified = _rectified(numerics)
        return Kernel((net, net.inner * net.outer), lambda w, x: rectified(*w, x), tile)

    def forward(net: Neurons, x: jax.Array) -> jax.Array:
        # On a CPU, the gradient of an unrolled product is slower than that of a plain one.
        return numerics.matmul(sigma(numerics.matmul(with_ones(x), net.inner)), net.outer.T)

    return Kernel(net, forward, tile)


def _affine(numerics: Numerics, x: jax.Array, inner: jax.Array) -> jax.Array:
    """`[x, 1] @ inner`. For few inputs it is elementwise, so XLA fuses it into what reads it."""
    if x.shape[1] > UNROLLED_INPUTS:
        return numerics.matmul(with_ones(x), inner)
    inner = inner.astype(numerics.dtype)
    return sum((x[:, i, None] * inner[i, None] for i in range(x.shape[1])), inner[-1:])


def _rectified(numerics: Numerics) -> jax.custom_jvp:
    """A ReLU net with one output, given `slopes = inner * outer` as well.

    It is linear in the slopes once its active neurons are known, so all derivatives go through
    them, and one product with the mask gives the gradient of every weight.
    """
    affine = partial(_affine, numerics)

    def evaluate(net: Neurons, slopes: jax.Array, x: jax.Array) -> jax.Array:
        neurons = net.inner.shape[1]
        if x.shape[1] > UNROLLED_INPUTS or neurons % FOLDS or neurons < 16 * FOLDS:
            return numerics.matmul(jax.nn.relu(affine(x, net.inner)), net.outer.T)
        # Adding slices of the neurons first is one fused loop, which writes an eighth as much.
        parts = (jnp.split(part.astype(numerics.dtype), FOLDS, axis=1) for part in net)
        terms = [jax.nn.relu(affine(x, inner)) * outer for inner, outer in zip(*parts, strict=True)]
        folded = jax.lax.optimization_barrier(sum(terms[1:], terms[0]))
        return numerics.matmul(folded, jnp.ones((neurons // FOLDS, 1)))

    rectified = jax.custom_jvp(evaluate)

    @partial(rectified.defjvp, symbolic_zeros=True)
    def through_slopes(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        (net, slopes, x), (_, slopes_dot, x_dot) = primals, tangents
        out, active = evaluate(*primals), (affine(x, net.inner) > 0).astype(x.dtype)

        def change(weights: jax.Array, inputs: jax.Array) -> jax.Array:
            # The barrier's transpose keeps the backward product's small operand in row order.
            gradient = jax.lax.optimization_barrier(numerics.einsum("in,tn->it", weights, active))
            return (gradient * inputs.T).sum(axis=0)[:, None]

        out_dot = jnp.zeros_like(out)
        if not isinstance(slopes_dot, SymbolicZero):
            out_dot += change(slopes_dot, with_ones(x))
        if not isinstance(x_dot, SymbolicZero):
            out_dot += change(slopes[:-1], x_dot)
        return out, out_dot

    return rectified
