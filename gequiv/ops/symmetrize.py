"""The group average of any function, a few elements at a time."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.ops.actions import Table, element_table
from gequiv.ops.numerics import common_dtype, mended, per_feature, widened
from gequiv.ops.platform import platform
from gequiv.ops.types import PyTree

CPU_ROWS = 4096
ACCELERATOR_ROWS = 2**17


def group_average(
    function: Callable[[jax.Array], PyTree],
    x: jax.Array,
    rep_in: Rep,
    rep_out: Rep | None,
    chunk_size: int | None = None,
) -> PyTree:
    """The mean over g of `rep_out(g)^-1 function(g.x)`.

    `function` always sees the shape of `x`. Without `rep_out` it may return any pytree. Neither
    pass holds the work of more than `chunk_size` elements.
    """
    order = rep_in.group.listing.order
    if chunk_size is None:
        budget = CPU_ROWS if platform() == "cpu" else ACCELERATOR_ROWS
        chunk_size = max(1, budget // max(1, math.prod(x.shape[:-1])))
    chunks = -(-order // chunk_size)
    numbers = np.arange(chunks * -(-order // chunks)).reshape(chunks, -1)
    moves = element_table(rep_in).take(numbers % order)
    undo = None if rep_out is None else element_table(rep_out, "inverse").take(numbers % order)
    # With a copy of `x` for each element, the gradient needs no atomic additions: see `gathers`.
    once = platform() != "cpu" and numbers.shape[1] > 1

    def term(x: jax.Array, move: Table, back: Table | None) -> PyTree:
        out = function(_moved(rep_in, move, x, once))
        if rep_out is None or back is None:
            return out
        if getattr(out, "shape", ())[-1:] != (rep_out.dim,):
            raise InputError(
                f"rep_out has {rep_out.dim} features, but the function returned "
                f"{jax.tree.map(jnp.shape, out)}. Return one array with them in its last axis."
            )
        return _moved(rep_out, back, out, once)

    def each_term(move: Table, back: Table | None) -> PyTree:
        if move.perms is None or not once:
            return jax.vmap(term, (None, 0, 0))(x, move, back)
        return jax.vmap(term)(jax.lax.broadcast(x, move.perms.shape[:1]), move, back)

    def partial_sum(chunk: tuple) -> PyTree:
        move, back, used = chunk

        def add(terms: jax.Array) -> jax.Array:
            return jnp.where(used.reshape(-1, *[1] * (terms.ndim - 1)), widened(terms), 0).sum(0)

        return jax.tree.map(add, each_term(move, back))

    every = (moves, undo, numbers < order)
    total = partial_sum(first := jax.tree.map(lambda table: table[0], every))
    if chunks > 1:
        recomputed = jax.checkpoint(partial_sum, prevent_cse=False)
        total, _ = jax.lax.scan(
            lambda total, chunk: (jax.tree.map(jnp.add, total, recomputed(chunk)), None),
            jax.tree.map(jnp.zeros_like, total),  # only the types of the first sum are used
            every,
        )
    types = jax.eval_shape(each_term, *first[:2])
    return jax.tree.map(
        lambda t, like: (t / order).astype(common_dtype(like.dtype, 1.0)), total, types
    )


def _moved(rep: Rep, element: Table, x: jax.Array, once: bool) -> jax.Array:
    """`element.on_rows(x)`, with features that are only permuted kept out of any matrix product.

    They may be masked logits, and the product would spread 0 * inf over the whole row.
    """
    if element.matrices is None:
        return element.on_rows(x, once=once)
    permuted = np.zeros(rep.dim, bool)
    for block in split_blocks(rep.generators):
        permuted[block.positions] = block.action.is_signed_permutation
    if not permuted.any():
        return element.on_rows(x)
    mask = jax.lax.broadcast_to_rank(permuted, x.ndim)
    mixed = element.on_rows(jnp.where(mask, jnp.zeros_like(x), x))
    sources = jnp.abs(element.matrices).argmax(axis=1)
    signs = per_feature(element.matrices.sum(axis=1), mixed)
    picked = jnp.asarray(x, mixed.dtype)[..., sources] * signs
    return mended(element.on_rows(x), jnp.where(mask, picked, mixed))
