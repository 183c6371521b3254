"""Walk a batch in tiles of rows, so that only one tile's hidden features exist at a time."""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.sharding import PartitionSpec

from gequiv.device.profile import profile
from gequiv.jax_tools.types import DType, PyTree

RowLoss = Callable[[jax.Array, jax.Array], jax.Array]
"""Outputs and targets, each (rows, outputs), to one loss a row."""


class TiledNet(NamedTuple):
    """A network, split into the work done once a call and the work done for each tile."""

    weights: PyTree
    """Derived from the parameters."""
    forward: Callable[[PyTree, jax.Array], jax.Array]
    """(weights, (rows, inputs)) -> (rows, outputs). It closes over no traced value."""
    tile: int
    """The most rows to give `forward` at once."""
    stored: float = 2
    """How many arrays as large as a tile's hidden values its gradient holds at a time."""


def tile_rows(hidden: int) -> int:
    """The tile for `hidden` features a row: small on a CPU, large on an accelerator."""
    rows = profile().tile_entries // hidden
    if not profile().tiles_fit_cache:
        return max(128, rows)
    # Narrow nets get few rows too, so that a sweep's short runs can skip most of their padding.
    most = 512 if hidden > 1024 else max(256, 2**15 // hidden)
    return max(min(most, rows), min(64, 2**23 // hidden), 8)


def shallow_tile_rows(hidden: int, dtype: DType) -> int:
    """`tile_rows` for a net with one hidden layer, which gains nothing from a larger tile."""
    if (size := profile().shallow_tile_bytes) is None:
        return tile_rows(hidden)
    return max(128, size // (hidden * jnp.dtype(dtype).itemsize) // 128 * 128)


def map_rows(net: TiledNet, x: jax.Array) -> jax.Array:
    """The outputs for (..., inputs). A backward pass recomputes each tile instead of storing it."""
    if is_explicitly_sharded(x):
        sharding = jax.typeof(x).sharding
        spec = PartitionSpec(*sharding.spec[:-1], None)
        return jax.shard_map(
            lambda weights, shard: map_rows(net._replace(weights=weights), shard),
            mesh=sharding.mesh,
            in_specs=(PartitionSpec(), spec),
            out_specs=spec,
        )(net.weights, jax.sharding.reshard(x, sharding.update(spec=spec)))
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) <= net.tile:
        out = net.forward(net.weights, rows)
    else:
        forward = jax.checkpoint(net.forward, prevent_cse=False)
        out = jax.lax.map(partial(forward, net.weights), _split(rows, net.tile, True))
        out = out.swapaxes(0, 1).reshape(-1, out.shape[-1])[: len(rows)]
    return out.reshape(*x.shape[:-1], out.shape[-1])


def whole_batch(net: TiledNet, x: jax.Array) -> jax.Array:
    """`map_rows` with a single tile, for nets whose features are cheaper to store than to redo."""
    return map_rows(net._replace(tile=sys.maxsize), x)


def is_explicitly_sharded(x: jax.Array) -> bool:
    return any(jax.typeof(x).sharding.spec)


def replicated(x: jax.Array) -> jax.Array:
    """`x`, whole on every device along the explicit axes of its mesh."""
    if not is_explicitly_sharded(x):
        return x
    return jax.sharding.reshard(x, jax.typeof(x).sharding.update(spec=PartitionSpec()))


def sum_rows(
    net: TiledNet,
    loss: RowLoss,
    x: jax.Array,
    y: jax.Array,
    count: jax.Array | None = None,
) -> jax.Array:
    """The sum of `loss` over the first `count` rows; by default, over all of them.

    A tile's share of the gradient is known as soon as its loss is, so differentiation takes a
    single pass and recomputes nothing. A CPU skips the tiles past `count`, and then offers first
    derivatives alone.
    """

    def tile_loss(weights: PyTree, x: jax.Array, y: jax.Array, used: jax.Array) -> jax.Array:
        return jnp.where(used, loss(net.forward(weights, x), y), 0).sum()

    skips = count is not None and profile().skips_tiles
    count = jnp.asarray(len(x) if count is None else count, int)
    if len(x) <= net.tile:
        return tile_loss(net.weights, x, y, jnp.arange(len(x)) < count)

    x_tiles, y_tiles = (_split(array, net.tile, not skips) for array in (x, y))
    tiles, size = x_tiles.shape[:2]

    def walk(f: Callable, weights: PyTree, x: jax.Array, y: jax.Array, count: jax.Array) -> PyTree:
        def visit(i: jax.Array) -> PyTree:
            numbers = i * size + jnp.arange(size) if skips else i + tiles * jnp.arange(size)
            return f(weights, x[i], y[i], numbers < count)

        def add(i: jax.Array, total: PyTree) -> PyTree:
            return jax.tree.map(jnp.add, total, visit(i))

        zero = _varying_zero((weights, x, y, count))
        start = jax.tree.map(lambda s: jnp.full(s.shape, zero, s.dtype), jax.eval_shape(visit, 0))
        return jax.lax.fori_loop(0, (count + size - 1) // size if skips else tiles, add, start)

    total = jax.custom_jvp(lambda *arguments: walk(tile_loss, *arguments))

    @partial(total.defjvp, symbolic_zeros=True)
    def one_pass(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        if all(isinstance(tangent, SymbolicZero) for tangent in tangents[1:]):
            value, grads = walk(jax.value_and_grad(tile_loss), *primals)
            pairs = zip(jax.tree.leaves(grads), jax.tree.leaves(tangents[0]), strict=True)
            # A real loss of complex weights changes by the real part of these products.
            products = [(g * t).real for g, t in pairs if isinstance(t, jax.Array)]
            terms = [product.sum(dtype=value.dtype) for product in products]
            return value, sum(terms, jnp.zeros_like(value))
        # The data move too, and their gradient does not fit in a running sum.
        filled = jax.tree.map(
            lambda p, t: t if isinstance(t, jax.Array) else jnp.zeros_like(p),
            primals[:3],
            tangents[:3],
        )
        recomputed = partial(walk, jax.checkpoint(tile_loss, prevent_cse=False), count=primals[3])
        return jax.jvp(recomputed, primals[:3], filled)

    # Under shard_map, weights must vary like the data, or every tile would do an all-reduce.
    zero = _varying_zero((net.weights, x, y))
    weights = jax.tree.map(lambda w: w + zero.astype(w.dtype), net.weights)
    return total(weights, x_tiles, y_tiles, count)


def _varying_zero(tree: PyTree) -> jax.Array:
    """A zero that, under shard_map, varies over every mesh axis that some leaf varies over."""
    zeros = [jnp.zeros_like(leaf.ravel()[0], jnp.float32) for leaf in jax.tree.leaves(tree)]
    return sum(zeros[1:], zeros[0])


def _split(rows: jax.Array, tile: int, interleaved: bool) -> jax.Array:
    """(tiles, size, features), padded with copies of the last row.

    Interleaved tiles draw on the whole batch, so a batch sharded over devices keeps them all busy.
    """
    tiles = -(-len(rows) // tile)
    size = -(-len(rows) // (tiles * 8)) * 8
    filler = jnp.broadcast_to(rows[-1], (tiles * size - len(rows), rows.shape[1]))
    padded = jnp.concatenate([rows, filler])
    if interleaved:
        return padded.reshape(size, tiles, -1).swapaxes(0, 1)
    return padded.reshape(tiles, size, -1)
