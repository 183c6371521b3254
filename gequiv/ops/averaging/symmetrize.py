"""The group average of any function, a few elements at a time."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.device.profile import profile
from gequiv.groups import Rep
from gequiv.jax_tools.rep_trees import Reps, RepTree
from gequiv.jax_tools.types import PyTree
from gequiv.ops.averaging.actions import ElementMaps, element_table, moved
from gequiv.ops.averaging.reductions import REDUCTIONS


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
    arrays = {i: leaves[i] for i in moving}
    rows = [array.shape[:-1] for array in arrays.values()]
    order = ins.group.listing.order
    numbers = _chunks(order, chunk_size, max(map(math.prod, rows)))
    moves = {i: element_table(rep).take(numbers % order) for i, rep in moving.items()}
    undo = [element_table(rep, "inverse").take(numbers % order) for rep in outs.reps]
    # With a copy of `x` for each element, the gradient needs no atomic additions: see `gathers`.
    once = not profile().has_cheap_scatters and numbers.shape[1] > 1
    copied = {i: once and table.perms is not None for i, table in moves.items()}

    def term(
        arrays: dict[int, jax.Array], move: dict[int, ElementMaps], undo: list[ElementMaps]
    ) -> PyTree:
        images = {i: moved(rep, move[i], arrays[i], once) for i, rep in moving.items()}
        out = function(jax.tree.unflatten(tree, (dict(enumerate(leaves)) | images).values()))
        reps = outs.of(out, "the function returned", rows)
        backs: dict[Rep | None, ElementMaps] = dict(zip(outs.reps, undo, strict=True))

        def moved_back(leaf: jax.Array, rep: Rep | None) -> _PartialTotal:
            is_bare = rep is not None and jnp.shape(leaf)[-1:] != (rep.dim,)
            parts = reducer.term(leaf[..., None] if is_bare else leaf, rep, backs.get(rep), once)
            return _PartialTotal(part[..., 0] if is_bare else part for part in parts)

        return jax.tree.unflatten(
            jax.tree.structure(out), map(moved_back, jax.tree.leaves(out), reps)
        )

    def each_term(move: dict[int, ElementMaps], undo: list[ElementMaps]) -> PyTree:
        axes = {i: 0 if is_copied else None for i, is_copied in copied.items()}
        given = {
            i: jax.lax.broadcast(a, numbers.shape[1:]) if copied[i] else a
            for i, a in arrays.items()
        }
        return jax.vmap(term, (axes, 0, 0))(given, move, undo)

    def totals(chunk: tuple) -> list[PyTree]:
        move, undo, used = chunk
        outputs = jax.tree.leaves(each_term(move, undo), _is_term)
        return [reducer.total(terms, used) for terms in outputs]

    chunks = (moves, undo, numbers < order)
    total = totals(first := jax.tree.map(lambda table: table[0], chunks))
    if len(numbers) > 1:
        recomputed = jax.checkpoint(totals, prevent_cse=False)
        total, _ = jax.lax.scan(
            lambda total, chunk: (list(map(reducer.merged, total, recomputed(chunk))), None),
            list(map(reducer.empty, total)),  # only the types of the first totals are used
            chunks,
        )
    types, structure = jax.tree.flatten(jax.eval_shape(each_term, *first[:2]), _is_term)
    pairs = zip(total, types, strict=True)
    averages = [reducer.result(summed, order, terms[0].dtype) for summed, terms in pairs]
    return jax.tree.unflatten(structure, averages)


def _chunks(order: int, size: int | None, rows: int) -> np.ndarray:
    """(chunks, size): the elements' numbers, which run past `order` to fill the last chunk."""
    count = -(-order // (size or max(1, profile().averaged_rows // max(1, rows))))
    return np.arange(count * -(-order // count)).reshape(count, -1)


class _PartialTotal(tuple):
    """What a `Reduction` makes of one array, marked to tell it from the outputs' own tree."""


jax.tree_util.register_pytree_node(
    _PartialTotal, lambda term: (term, None), lambda _, parts: _PartialTotal(parts)
)


def _is_term(node: object) -> bool:
    return isinstance(node, _PartialTotal)
