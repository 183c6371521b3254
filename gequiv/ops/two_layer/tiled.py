"""Tiles of rows in plain XLA: cache-sized for a CPU, or large for an accelerator."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from gequiv.ops.activations import Elementwise
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import Kernel, tile_rows
from gequiv.ops.two_layer.neurons import Neurons, with_ones

CPU_UNROLLED_INPUTS = 3
ACCELERATOR_UNROLLED_INPUTS = 8
MASK_FORM_INPUTS = 24


def kernel(net: Neurons, sigma: Elementwise, numerics: Numerics, *, cache_sized: bool) -> Kernel:
    (inputs, neurons), outputs = net.inner.shape, len(net.outer)
    tile = tile_rows(neurons, cache_sized=cache_sized)
    unrolled = inputs <= (CPU_UNROLLED_INPUTS if cache_sized else ACCELERATOR_UNROLLED_INPUTS)
    product = partial(_sum_of_outer_products if unrolled else Numerics.matmul, numerics)

    if sigma is jax.nn.relu and outputs == 1 and cache_sized:
        slopes = net.inner * net.outer
        rectified = _rectified(product, numerics)
        return Kernel((net, slopes), lambda w, x: rectified(*w, with_ones(x)), tile)

    def forward(net: Neurons, x: jax.Array) -> jax.Array:
        x = with_ones(x)
        hidden = sigma(product(x, net.inner))
        if outputs == 1 and not cache_sized:  # a reduction fuses with what feeds it
            return (hidden * net.outer.astype(numerics.dtype)).sum(axis=1, keepdims=True)
        return numerics.matmul(hidden, net.outer.T)

    return Kernel(net, forward, tile)


def _sum_of_outer_products(numerics: Numerics, x: jax.Array, inner: jax.Array) -> jax.Array:
    """`x @ inner` as elementwise work, which XLA fuses into whatever reads it."""
    inner = inner.astype(numerics.dtype)
    terms = [x[:, i, None] * inner[i] for i in range(len(inner))]
    return sum(terms[1:], terms[0])


def _rectified(product: partial, numerics: Numerics) -> jax.custom_jvp:
    """A ReLU net with one output, given `slopes = inner * outer` as well.

    It is linear in the slopes once its active neurons are known, so all derivatives go through
    them, and one product with the mask gives the gradient of every weight.
    """

    def gradient(active: jax.Array, slopes: jax.Array) -> jax.Array:
        return numerics.einsum("in,tn->it", slopes, active)

    def evaluate(net: Neurons, slopes: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        z = product(x, net.inner)
        active = (z > 0).astype(z.dtype)
        if x.shape[1] <= MASK_FORM_INPUTS:
            return (gradient(active, slopes) * x.T).sum(axis=0)[:, None], active
        return numerics.matmul(jax.nn.relu(z), net.outer.T), active

    rectified = jax.custom_jvp(lambda *arguments: evaluate(*arguments)[0])

    @partial(rectified.defjvp, symbolic_zeros=True)
    def through_slopes(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        (_, slopes, x), (_, slopes_dot, x_dot) = primals, tangents
        out, active = evaluate(*primals)
        terms = [
            # The barrier's transpose keeps the backward product's small operand in row order.
            jax.lax.optimization_barrier(gradient(active, weights)) * inputs.T
            for weights, inputs in ((slopes_dot, x), (slopes, x_dot))
            if not isinstance(weights, SymbolicZero) and not isinstance(inputs, SymbolicZero)
        ]
        return out, sum((term.sum(axis=0)[:, None] for term in terms), jnp.zeros_like(out))

    return rectified
