"""The group average of any function, a few elements at a time."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.device.profile import profile
from gequiv.groups import Rep
from gequiv.jax_tools.rep_trees import Reps, RepTree
from gequiv.jax_tools.trees import is_traced
from gequiv.jax_tools.types import PyTree
from gequiv.ops.averaging.actions import ElementMaps, element_table, moved
from gequiv.ops.averaging.reductions import REDUCTIONS, Reduction

MAX_EAGER_CHUNKS = 32
"""Outside `jit`, a `scan` compiles at every call, which takes longer than this many chunks do."""
EAGER_CPU_ROWS = 2**15
"""Outside `jit`, each chunk pays for Python's calls, which outweighs fitting in a CPU's cache."""


def group_average(
    function: Callable[[PyTree], PyTree],
    x: PyTree,
    rep_in: Reps,
    rep_out: Reps,
    chunk_size: int | None = None,
    reduction: str = "mean",
) -> PyTree:
    """The mean over g of `rep_out(g)^-1 function(g.x)`, or another of the `REDUCTIONS`.

    `function` always sees the shapes of `x`. Neither pass holds the work of more than `chunk_size`
    elements.
    """
    ins, outs = RepTree(rep_in, "rep_in"), RepTree(rep_out, "rep_out")
    reducer = REDUCTIONS[reduction]
    leaves, tree = jax.tree.flatten(x)
    moving = {i: rep for i, rep in enumerate(ins.of(x, "the input has the shapes")) if rep}
    rows = [leaves[i].shape[:-1] for i in moving]
    order = ins.group.listing.order
    numbers = _chunks(order, chunk_size or _default_chunk_size(x, max(map(math.prod, rows))))
    moves = {i: element_table(rep).take(numbers % order) for i, rep in moving.items()}
    undo = [element_table(rep, "inverse").take(numbers % order) for rep in outs.reps]
    # With a copy of `x` for each element, the gradient needs no atomic additions: see `gathers`.
    once = not profile().has_cheap_scatters and numbers.shape[1] > 1
    reps_out: list[Rep | None] = []

    def on_image(moved_leaves: dict[int, jax.Array]) -> PyTree:
        out = function(jax.tree.unflatten(tree, (dict(enumerate(leaves)) | moved_leaves).values()))
        reps_out[:] = outs.of(out, "the function returned", rows)
        return out

    def evaluated(chunk: tuple) -> tuple[list[_Total], jax.tree_util.PyTreeDef]:
        move, undo, used = chunk
        images = {i: _images(rep, once, move[i], leaves[i]) for i, rep in moving.items()}
        outputs, structure = jax.tree.flatten(jax.vmap(on_image)(images))
        backs: dict[Rep | None, ElementMaps] = dict(zip(outs.reps, undo, strict=True))
        pairs = zip(reps_out, outputs, strict=True)
        return [_total(reducer, rep, once, backs.get(rep), y, used) for rep, y in pairs], structure

    def chunk(number: int) -> tuple:
        return jax.tree.map(lambda table: table[number], chunks)

    def merged(totals: list[_Total], others: list[_Total]) -> list[_Total]:
        return list(map(partial(_merged, reducer), totals, others))

    chunks = (moves, undo, numbers < order)
    totals, structure = evaluated(chunk(0))
    if len(numbers) <= (1 if is_traced(totals) else MAX_EAGER_CHUNKS):
        for number in range(1, len(numbers)):
            totals = merged(totals, evaluated(chunk(number))[0])
    else:
        recomputed = jax.checkpoint(lambda chunk: evaluated(chunk)[0], prevent_cse=False)
        # Only the types of the first totals are used.
        empty = [_Total(reducer.empty(total.sums), jnp.zeros_like(total.like)) for total in totals]
        totals, _ = jax.lax.scan(
            lambda a, chunk: (merged(a, recomputed(chunk)), None), empty, chunks
        )
    return jax.tree.unflatten(structure, [_average(reducer, order, total) for total in totals])


def _default_chunk_size(x: PyTree, rows: int) -> int:
    # `jit` may close over `x`, but it traces any new array.
    is_eager = not is_traced((x, jax.lax.iota(np.int32, 1)))
    most_rows = max(profile().averaged_rows, EAGER_CPU_ROWS if is_eager else 0)
    return max(1, most_rows // max(1, rows))


def _chunks(order: int, size: int) -> np.ndarray:
    """(chunks, size): the elements' numbers, which run past `order` to fill the last chunk."""
    count = -(-order // size)
    return np.arange(count * -(-order // count)).reshape(count, -1)


class _Total(NamedTuple):
    """What a `Reduction` makes of one array of outputs."""

    sums: PyTree
    like: jax.Array
    """A scalar in the dtype of the terms."""


@partial(jax.jit, static_argnums=(0, 1))
def _images(rep: Rep, once: bool, elements: ElementMaps, x: jax.Array) -> jax.Array:
    move = partial(moved, rep, once=once)
    if once and elements.perms is not None:
        return jax.vmap(move)(elements, jax.lax.broadcast(x, [len(elements.perms)]))
    return jax.vmap(move, (0, None))(elements, x)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _total(
    reducer: Reduction,
    rep: Rep | None,
    once: bool,
    backs: ElementMaps | None,
    outputs: jax.Array,
    used: jax.Array,
) -> _Total:
    def term(out: jax.Array, back: ElementMaps | None) -> tuple:
        is_bare = rep is not None and out.shape[-1:] != (rep.dim,)
        parts = reducer.term(out[..., None] if is_bare else out, rep, back, once)
        return tuple(part[..., 0] if is_bare else part for part in parts)

    terms = jax.vmap(term)(outputs, backs)
    return _Total(reducer.total(terms, used), jnp.zeros((), terms[0].dtype))


@partial(jax.jit, static_argnums=0)
def _merged(reducer: Reduction, total: _Total, other: _Total) -> _Total:
    return total._replace(sums=reducer.merged(total.sums, other.sums))


@partial(jax.jit, static_argnums=(0, 1))
def _average(reducer: Reduction, order: int, total: _Total) -> jax.Array:
    return reducer.result(total.sums, order, total.like.dtype)
