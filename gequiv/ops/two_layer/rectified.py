"""The gradient of a ReLU net with one output, from one product with its mask."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from gequiv.jax_tools.types import PyTree
from gequiv.ops.numerics import Numerics
from gequiv.ops.two_layer.products import collect_change

Masked = Callable[[PyTree, jax.Array], tuple[jax.Array, jax.Array]]
"""Weights and inputs, to outputs of shape (rows, 1) and the mask of active neurons."""


def rectified(masked: Masked, numerics: Numerics) -> jax.custom_jvp:
    """The outputs, as a function of `(weights, slopes, x)`.

    The slopes are each neuron's input weights times its output weight. The net is linear in them
    once its active neurons are known, so all derivatives go through them. The outputs must equal
    `(x @ slopes) * mask`, summed over all but the rows. `x` is (..., rows, inputs) in any basis,
    and may hold several runs of the rows, end to end.
    """
    net = jax.custom_jvp(lambda weights, slopes, x: masked(weights, x)[0])

    @partial(net.defjvp, symbolic_zeros=True)
    def through_slopes(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        (weights, slopes, x), (_, slopes_dot, x_dot) = primals, tangents
        out, mask = masked(weights, x)

        def change(slopes: jax.Array, x: jax.Array) -> jax.Array:
            terms = collect_change(numerics, mask, slopes) * x.mT
            return terms.reshape(terms.size // max(1, len(out)), len(out)).sum(axis=0)[:, None]

        out_dot = jnp.zeros_like(out)
        if not isinstance(slopes_dot, SymbolicZero):
            out_dot += change(slopes_dot, x)
        if not isinstance(x_dot, SymbolicZero):
            out_dot += change(slopes, x_dot)
        return out, out_dot

    return net
