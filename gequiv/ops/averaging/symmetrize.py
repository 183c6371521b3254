"""The group average of any function, a few elements at a time."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.device.profile import profile
from gequiv.errors import InputError
from gequiv.groups import Field, Rep
from gequiv.groups.field import feature_rep
from gequiv.jax_tools.rep_trees import Reps, RepTree, is_bare, row_shape
from gequiv.jax_tools.trees import is_traced
from gequiv.jax_tools.types import Array, PyTree
from gequiv.ops.averaging.actions import ElementMaps, element_table, moved
from gequiv.ops.averaging.cells import MAX_WRITTEN_OUT, alike_elements, image_shapes, on_cells
from gequiv.ops.averaging.reductions import REDUCTIONS, Reduction

MAX_EAGER_CHUNKS = 32
"""Outside `jit`, a `scan` compiles at every call, which takes longer than this many chunks do."""
MAX_GRID_CHUNKS = 8
"""On grids, the default chunks are written out: a loop would compute each twice for a gradient."""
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

    `function` sees the shapes of `x`, but for the sides of a grid that an element exchanges.
    Neither pass holds the work of more than `chunk_size` elements, if that is given.
    """
    ins, outs = RepTree(rep_in, "rep_in"), RepTree(rep_out, "rep_out")
    reducer = REDUCTIONS[reduction]
    leaves, tree = jax.tree.flatten(x)
    moving = {i: rep for i, rep in enumerate(ins.of(x, "the input has the shapes")) if rep}
    rows = [row_shape(rep, leaves[i].shape) for i, rep in moving.items()]
    order = ins.group.listing.order
    size = chunk_size or _default_chunk_size(
        x, max(math.prod(leaves[i].shape[:-1]) for i in moving)
    )
    written_out = 1
    if ins.fields and not chunk_size and order <= MAX_WRITTEN_OUT:
        size, written_out = max(size, -(-order // MAX_GRID_CHUNKS)), order
    returned = _Outputs(outs, rows)

    def on_image(moved_leaves: dict[int, jax.Array]) -> list[jax.Array]:
        image = jax.tree.unflatten(tree, (dict(enumerate(leaves)) | moved_leaves).values())
        return returned.flattened(function(image))

    def evaluated(among: np.ndarray, chunk: _Chunk) -> list[_Total]:
        # With a copy of `x` for each element, a gradient needs no atomic additions: see `gathers`.
        once = not profile().has_cheap_scatters and len(chunk.elements) > 1
        images = {}
        for i, rep in moving.items():
            if isinstance(rep, Field):
                turned = on_cells(rep, leaves[i][None], chunk.elements, among)
                images[i] = _each_moved(rep.rep, chunk.moves[i], turned)
            else:
                images[i] = _images(rep, once, chunk.moves[i], leaves[i])
        if ins.fields and len(chunk.elements) == 1:  # outside `jit`, `vmap` would add copies
            outputs = [jnp.expand_dims(y, 0) for y in on_image({i: images[i][0] for i in images})]
        else:
            outputs = jax.vmap(on_image)(images)
        returned.require_one_shape(outputs, among)
        backs = dict(zip(outs.reps, chunk.undo, strict=True))
        totals = []
        for action, y in zip(returned.reps, outputs, strict=True):
            back = None if action is None else backs[action]
            if isinstance(action, Field):
                y = on_cells(action, y, chunk.elements, among, inverse=True)
                action = None if action.rep.is_trivial else action.rep
            totals.append(_total(reducer, action, once, back, y, chunk.used))
        return totals

    def merged(totals: list[_Total], others: list[_Total]) -> list[_Total]:
        return list(map(partial(_merged, reducer), totals, others))

    def total_over(among: np.ndarray) -> list[_Total]:
        places = _chunks(len(among), size)
        elements = among[places % len(among)]
        chunks = _Chunk(
            elements,
            {i: element_table(feature_rep(rep)).take(elements) for i, rep in moving.items()},
            [element_table(rep, "inverse").take(elements) for rep in outs.feature_reps],
            places < len(among),
        )
        totals = evaluated(among, chunks.at(0))
        if len(places) <= max(written_out, 1 if is_traced(totals) else MAX_EAGER_CHUNKS):
            for number in range(1, len(places)):
                totals = merged(totals, evaluated(among, chunks.at(number)))
            return totals
        recomputed = jax.checkpoint(partial(evaluated, among), prevent_cse=False)
        # Only the types of the first totals are used.
        empty = [_Total(reducer.empty(total.sums), jnp.zeros_like(total.like)) for total in totals]
        return jax.lax.scan(lambda a, chunk: (merged(a, recomputed(chunk)), None), empty, chunks)[0]

    grids = [(rep, leaves[i].shape) for i, rep in moving.items() if isinstance(rep, Field)]
    totals = reduce(merged, map(total_over, alike_elements(order, grids)))
    return returned.unflattened([_average(reducer, order, total) for total in totals])


class _Chunk(NamedTuple):
    """The elements that are evaluated together. With one more axis, it holds many chunks."""

    elements: Array
    moves: dict[int, ElementMaps]
    """On the features of each input that moves, by its place among the leaves."""
    undo: list[ElementMaps]
    used: Array
    """False on the padding, which repeats elements."""

    def at(self, number: int) -> "_Chunk":
        return jax.tree.map(lambda table: table[number], self)


class _Outputs:
    """What the averaged function returns, as arrays that all have their axis of features."""

    def __init__(self, declared: RepTree, rows: list[tuple]) -> None:
        self._declared, self._rows = declared, rows
        self._shapes: dict[int, np.ndarray] = {}

    def flattened(self, out: PyTree) -> list[jax.Array]:
        self.reps = self._declared.of(out, "the function returned", self._rows)
        leaves, self._structure = jax.tree.flatten(out)
        pairs = zip(self.reps, leaves, strict=True)
        self._bare = [is_bare(rep, np.shape(y), self._rows) for rep, y in pairs]
        marked = zip(self._bare, leaves, strict=True)
        return [jnp.expand_dims(y, -1) if bare else y for bare, y in marked]

    def unflattened(self, arrays: list[jax.Array]) -> PyTree:
        pairs = zip(self._bare, arrays, strict=True)
        return jax.tree.unflatten(self._structure, [y[..., 0] if bare else y for bare, y in pairs])

    def require_one_shape(self, outputs: list[jax.Array], among: np.ndarray) -> None:
        """Moved back, each of a chunk's outputs must be shaped as those of all other chunks."""
        for i, (rep, y) in enumerate(zip(self.reps, outputs, strict=True)):
            shapes = np.array([y.shape[1:]])
            if isinstance(rep, Field):
                shapes = image_shapes(rep, y.shape[1:], inverse=True)[among]
            first = self._shapes.setdefault(i, shapes[0])
            if other := next((s for s in shapes.tolist() if s != first.tolist()), None):
                raise InputError(
                    f"Moved back, an output has shape {tuple(first.tolist())} for one image of the "
                    f"input and {tuple(other)} for another, so they have no average. Describe an "
                    "output on a grid by a Field, and make its sides follow those of the input."
                )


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


@partial(jax.jit, static_argnums=0)
def _each_moved(rep: Rep, elements: ElementMaps, copies: jax.Array) -> jax.Array:
    return copies if rep.is_trivial else jax.vmap(partial(moved, rep, once=True))(elements, copies)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _total(
    reducer: Reduction,
    rep: Rep | None,
    once: bool,
    backs: ElementMaps | None,
    outputs: jax.Array,
    used: jax.Array,
) -> _Total:
    terms = jax.vmap(lambda out, back: reducer.term(out, rep, back, once))(outputs, backs)
    return _Total(reducer.total(terms, used), jnp.zeros((), terms[0].dtype))


@partial(jax.jit, static_argnums=0)
def _merged(reducer: Reduction, total: _Total, other: _Total) -> _Total:
    return total._replace(sums=reducer.merged(total.sums, other.sums))


@partial(jax.jit, static_argnums=(0, 1))
def _average(reducer: Reduction, order: int, total: _Total) -> jax.Array:
    return reducer.result(total.sums, order, total.like.dtype)
