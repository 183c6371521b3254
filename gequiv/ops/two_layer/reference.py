"""The formulas as written. They hold every hidden value at once."""

import sys

import jax

from gequiv.ops.activations import Elementwise
from gequiv.ops.averaging.actions import ElementMaps, element_table
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import TiledNet
from gequiv.ops.two_layer.neurons import Neurons, Orbits, with_ones


def build_averaged(net: Orbits, sigma: Elementwise, numerics: Numerics) -> TiledNet:
    """Moves the data by each element, where every other implementation moves the weights."""
    tables = element_table(net.rep_in), element_table(net.rep_out, "inverse")

    def forward(weights: tuple, x: jax.Array) -> jax.Array:
        w, b, a = (part.astype(numerics.dtype) for part in weights)

        def term(move: ElementMaps, back: ElementMaps) -> jax.Array:
            hidden = sigma(numerics.matmul(move.on_rows(x), w.T) + b[None])
            return back.on_rows(numerics.matmul(hidden, a) / len(w))

        return jax.vmap(term)(*tables).mean(axis=0)

    return TiledNet((net.w, net.b, net.a), forward, sys.maxsize)


def build(net: Neurons, sigma: Elementwise, numerics: Numerics) -> TiledNet:
    def forward(net: Neurons, x: jax.Array) -> jax.Array:
        return numerics.matmul(sigma(numerics.matmul(with_ones(x), net.inner)), net.outer.T)

    return TiledNet(net, forward, sys.maxsize)
