"""A net with few inputs and outputs, as sums that a GPU takes without storing the hidden layer.

XLA stores any large array that two operations read. So each sum here works on an array of shape
(results, summed, kept), and computes its own copy of the hidden layer for every result.

The kept axis is innermost, so a thread holds its own operands in registers and its warp shares one
load of the rest. Left to itself, XLA would sum along the innermost, and load all for every term.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from gequiv.device.profile import profile
from gequiv.ops.activations import Elementwise
from gequiv.ops.indexing.memory_order import row_major
from gequiv.ops.numerics import Numerics, added, common_dtype
from gequiv.ops.tiles import TiledNet
from gequiv.ops.two_layer.neurons import Neurons, with_ones

ACTIVATION_OPERATIONS = 8
TILE_ENTRIES = 2**29
"""Forward mode and second derivatives do store these arrays, so their size has a bound."""
CHUNK = 256
"""Long sums are taken in chunks. XLA would not fuse one that gave most of the cores no work."""

ROWS_FIRST, NEURONS_FIRST = (1, 2), (2, 1)
Axes = tuple[int, int]
"""Where the rows and the neurons lie in an array of shape (results, summed, kept)."""


def pays(inputs: int, outputs: int) -> bool:
    """Whether recomputing the hidden layer for each result costs less than storing it."""
    copies = inputs + 1 + 2 * outputs
    return copies * (inputs + outputs + ACTIVATION_OPERATIONS) <= profile().max_fused_operations


def build(net: Neurons, sigma: Elementwise, numerics: Numerics) -> TiledNet:
    """It computes in float32 at least, since nothing that it stores would get smaller."""
    dtype = common_dtype(numerics.dtype, jnp.float32)
    evaluate = jax.custom_jvp(partial(_outputs, sigma))

    @partial(evaluate.defjvp, symbolic_zeros=True)
    def one_sum_each(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        x, inner, outer = primals
        rules = zip((_along_x, _along_inner, _along_outer), tangents, strict=True)
        changes = [f(sigma, x, inner, outer, t) for f, t in rules if type(t) is not SymbolicZero]
        return evaluate(*primals), added(changes)

    def forward(net: Neurons, x: jax.Array) -> jax.Array:
        parts = (x.T, "edge"), (net.inner, "edge"), (net.outer, "constant")
        operands = (_in_whole_chunks(part.astype(dtype), mode) for part, mode in parts)
        out = jax.checkpoint(evaluate, prevent_cse=False)(*operands)
        return out.T[: len(x)].astype(numerics.dtype)

    results = max(map(len, net))
    tile = max(128, TILE_ENTRIES // (results * net.inner.shape[1]))
    return TiledNet(net, forward, tile, stored=sum(map(len, net)) / CHUNK)


def _outputs(sigma: Elementwise, x: jax.Array, inner: jax.Array, outer: jax.Array) -> jax.Array:
    """(outputs, rows), from `x` of shape (inputs, rows)."""
    x, inner, outer = jax.lax.optimization_barrier((x, inner, outer))
    hidden = sigma(_before_activation(x, inner, len(outer), NEURONS_FIRST))
    return _summed(hidden * outer[:, :, None])


def _along_outer(
    sigma: Elementwise, x: jax.Array, inner: jax.Array, outer: jax.Array, change: jax.Array
) -> jax.Array:
    x, inner = jax.lax.optimization_barrier((x, inner))
    hidden = sigma(_before_activation(x, inner, len(change), ROWS_FIRST))
    return (hidden * _spread(change, hidden.shape)).sum(axis=2)


def _along_inner(
    sigma: Elementwise, x: jax.Array, inner: jax.Array, outer: jax.Array, change: jax.Array
) -> jax.Array:
    # The barriers take different operands, so that XLA cannot merge what is computed after them.
    x, inner, outer, factor = jax.lax.optimization_barrier((x, inner, outer, with_ones(x.T).T))
    return _through_activation(sigma, x, inner, outer, factor, change, ROWS_FIRST)


def _along_x(
    sigma: Elementwise, x: jax.Array, inner: jax.Array, outer: jax.Array, change: jax.Array
) -> jax.Array:
    x, inner, outer, factor = jax.lax.optimization_barrier((x, inner, outer, inner[:-1]))
    return _through_activation(sigma, x, inner, outer, factor, change, NEURONS_FIRST)


def _through_activation(
    sigma: Elementwise,
    x: jax.Array,
    inner: jax.Array,
    outer: jax.Array,
    factor: jax.Array,
    change: jax.Array,
    axes: Axes,
) -> jax.Array:
    """The outputs' change, if the activation's argument gains `factor.T @ change`."""
    z = _before_activation(x, inner, len(change), axes)
    _, moved = jax.jvp(sigma, (z,), (factor[:, :, None] * _spread(change, z.shape),))
    terms = (moved * jax.lax.broadcast_in_dim(row, z.shape, axes[1:]) for row in outer)
    return jnp.stack([term.sum(axis=(0, axes[1])) for term in terms])


def _before_activation(x: jax.Array, inner: jax.Array, results: int, axes: Axes) -> jax.Array:
    sizes = x.shape[1], inner.shape[1]
    shape = (results, *(sizes if axes == ROWS_FIRST else sizes[::-1]))
    inputs, weights = (
        [jax.lax.broadcast_in_dim(row, shape, (axis,)) for row in part]
        for part, axis in zip((x, inner), axes, strict=True)
    )
    return sum(map(jnp.multiply, inputs, weights), weights[-1])


def _summed(terms: jax.Array) -> jax.Array:
    results, summed, kept = terms.shape
    chunks = _chunks(summed)
    sums = row_major(terms.reshape(results * chunks, summed // chunks, kept)).sum(axis=1)
    return jax.lax.optimization_barrier(sums.reshape(results, chunks, kept)).sum(axis=1)


def _spread(change: jax.Array, shape: Sequence[int]) -> jax.Array:
    """Repeat (results, kept) along the summed axis, so that the gradient is `_summed`."""
    results, summed, kept = shape
    chunks = _chunks(summed)
    parts = jax.lax.optimization_barrier(jnp.broadcast_to(change[:, None], (results, chunks, kept)))
    parts = parts.reshape(results * chunks, 1, kept)
    return row_major(jnp.broadcast_to(parts, (len(parts), summed // chunks, kept))).reshape(shape)


def _chunks(length: int) -> int:
    return max(1, -(-length // CHUNK))


def _in_whole_chunks(array: jax.Array, mode: str) -> jax.Array:
    extra = -array.shape[1] % _chunks(array.shape[1])
    return jnp.pad(array, ((0, 0), (0, extra)), mode) if extra else array
