"""Primitives that only move entries. Each acts on the axes that it changes, and on no other."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn
from jax.lax import GatherScatterMode
from numpy.typing import ArrayLike

from gequiv.interop.onnx.graph import Graph, RowTensor, Value, integers
from gequiv.interop.onnx.rules import Rule, as_result, evaluated, result_shape
from gequiv.ops.indexing.reorder import GAP


def taken(graph: Graph, x: Value, axis: int, places: ArrayLike, filler: Any = 0) -> Value:
    """As `np.take`, with `filler` for each `GAP`. Evenly spaced places need no table."""
    places = integers(places)
    shape = (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :])
    if not math.prod(shape):
        return np.zeros(shape, x.dtype)
    if np.array_equal(places.ravel(), range(x.shape[axis])):
        return graph.reshaped(x, shape)
    steps = np.unique(np.diff(places.ravel()))
    if GAP in places:  # which reads the last entry, at -1
        x = padded(graph, x, [(0, int(i == axis), 0) for i in range(len(x.shape))], filler)
    elif places.ndim == len(steps) == 1 and steps[0]:
        stop = places[-1] + np.sign(steps[0])
        stop = stop if stop >= 0 else -x.shape[axis] - 1  # a negative one counts from the end
        bounds = integers([places[0], stop, axis + 1, steps[0]])[:, None]
        return RowTensor(graph.node("Slice", x, *bounds), shape, x.dtype)
    return RowTensor(graph.node("Gather", x, places, axis=axis + 1), shape, x.dtype)


def picked(graph: Graph, x: Value, places: Iterable[ArrayLike]) -> Value:
    """`places` has a list for each axis."""
    for axis, along in enumerate(places):
        x = taken(graph, x, axis, along)
    return x


def padded(graph: Graph, x: Value, widths: ArrayLike, filler: Any = 0) -> Value:
    """As `lax.pad`: each axis has a width before, after and between. The first two may crop."""
    before, after, between = integers(widths).reshape(-1, 3).T
    for axis in np.flatnonzero(between).tolist():
        places = np.full((x.shape[axis] - 1) * (between[axis] + 1) + 1, GAP)
        places[:: between[axis] + 1] = range(x.shape[axis])
        x = taken(graph, x, axis, places, filler)
    if (ends := np.maximum([before, after], 0)).any():
        pads = np.pad(ends, [(0, 0), (1, 0)]).ravel()
        name = graph.node("Pad", x, pads, np.array(filler, x.dtype))
        x = RowTensor(name, tuple(ends.sum(axis=0) + x.shape), x.dtype)
    return picked(graph, x, map(range, np.maximum(-before, 0), np.minimum(after, 0) + x.shape))


def _slice(graph: Graph, x: Value, **params: Any) -> list[Value]:
    strides = params["strides"] or [1] * len(x.shape)
    return [picked(graph, x, map(range, params["start_indices"], params["limit_indices"], strides))]


def _dynamic_slice(graph: Graph, x: Value, *starts: Any, slice_sizes: Sequence[int]) -> list[Value]:
    first = np.clip(integers(starts), 0, np.subtract(x.shape, slice_sizes))
    return [picked(graph, x, map(range, first, first + slice_sizes))]


def _reverse(graph: Graph, x: Value, dimensions: Sequence[int]) -> list[Value]:
    steps = (-1 if axis in dimensions else 1 for axis in range(len(x.shape)))
    return [picked(graph, x, map(lambda side, step: range(side)[::step], x.shape, steps))]


def _tile(graph: Graph, x: Value, reps: Sequence[int]) -> list[Value]:
    return [picked(graph, x, map(np.tile, map(np.arange, x.shape), reps))]


def _split(graph: Graph, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    ends = np.cumsum([0, *sizes])
    return [taken(graph, x, axis, places) for places in map(range, ends, ends[1:])]


def _unstack(graph: Graph, x: Value, axis: int) -> list[Value]:
    return [taken(graph, x, axis, place) for place in range(x.shape[axis])]


def _pad(graph: Graph, x: Value, filler: np.ndarray, padding_config: ArrayLike) -> list[Value]:
    return [padded(graph, x, padding_config, filler)]


def _reorder(graph: Graph, x: Value, order: np.ndarray, _: Any, **params: Any) -> list[Value]:
    return [taken(graph, x, params["axis"], order)]


def _by_constants(
    move: Callable[..., list[Value]], graph: Graph, equation: JaxprEqn, operands: list[Value]
) -> list[Value]:
    if any(isinstance(operand, RowTensor) for operand in operands[1:]):
        raise NotImplementedError
    return move(graph, *operands, **equation.params)


def _gather(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    """One `Gather` along the axes that are indexed, which are merged. The others stay whole."""
    (x, indices), params = operands, equation.params
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    axes = range(len(x.shape))
    kept = np.setdiff1d(axes, numbers.collapsed_slice_dims + numbers.operand_batching_dims)
    targets = zip(kept.tolist(), numbers.offset_dims, strict=True)
    whole = {axis: target for axis, target in targets if sizes[axis] == x.shape[axis]}
    indexed = [axis for axis in axes if axis not in whole]
    first, count = min(indexed, default=0), math.prod(x.shape[axis] for axis in indexed)
    rest = [*whole][first:]
    merged = graph.reshaped(
        graph.transposed(x, [*range(first), *indexed, *rest]),
        [*x.shape[:first], count, *(x.shape[axis] for axis in rest)],
    )
    if isinstance(indices, np.ndarray):  # JAX finds the places, with one entry on each whole axis
        shape, sizes = (np.where(np.isin(axes, indexed), n, 1).tolist() for n in (x.shape, sizes))
        small = equation.replace(params=params | {"slice_sizes": tuple(sizes), "fill_value": GAP})
        [places] = evaluated(small, [np.arange(count, dtype=np.int32).reshape(shape), indices])
        y = taken(graph, merged, first, places.squeeze((*whole.values(),)), params["fill_value"])
    elif (*indexed,) == numbers.collapsed_slice_dims == numbers.start_index_map == (first,):
        y = _looked_up(graph, merged, first, indices, params)
    else:
        raise NotImplementedError
    order = [*whole.values()]
    order[first:first] = [axis for axis in range(len(y.shape)) if axis not in order]
    return [graph.transposed(y, np.argsort(order).tolist())]


def _looked_up(graph: Graph, table: Value, axis: int, indices: RowTensor, params: Any) -> Value:
    """An index past either end is clipped or gets the filler, as in JAX. ONNX would fail."""
    if isinstance(table, RowTensor):
        raise NotImplementedError
    table, least = np.moveaxis(table, axis, 0), 0
    if params["mode"] == GatherScatterMode.FILL_OR_DROP:
        table, least = np.insert(table, len(table), params["fill_value"], axis=0), GAP
    places = graph.cast(graph.reshaped(indices, indices.shape[:-1]), np.int64)
    clipped = graph.node("Clip", places, integers(least), integers(len(table) - 1))
    y = RowTensor(graph.node("Gather", table, clipped), places.shape + table.shape[1:], table.dtype)
    order = list(range(len(places.shape), len(y.shape)))
    order[axis:axis] = range(len(places.shape))
    return graph.transposed(y, order)


def _join(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    is_stack = equation.primitive.name == "stack"
    axis = equation.params["axis" if is_stack else "dimension"]
    if is_stack:
        shape = (*operands[0].shape[:axis], 1, *operands[0].shape[axis:])
        operands = [graph.reshaped(operand, shape) for operand in operands]
    parts = [graph.for_each_row(operand) for operand in operands if math.prod(operand.shape)]
    return as_result(equation, graph.node("Concat", *parts, axis=axis + 1))


def _reshape(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    order = equation.params.get("dimensions") if equation.primitive.name == "reshape" else None
    x = graph.transposed(operands[0], order) if order else operands[0]
    return [graph.reshaped(x, result_shape(equation))]


def _transpose(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    return [graph.transposed(operands[0], equation.params["permutation"])]


MOVES: dict[str, Rule] = {
    "concatenate": _join,
    "dynamic_slice": partial(_by_constants, _dynamic_slice),
    "gather": _gather,
    "pad": partial(_by_constants, _pad),
    "reorder": partial(_by_constants, _reorder),
    "reshape": _reshape,
    "rev": partial(_by_constants, _reverse),
    "slice": partial(_by_constants, _slice),
    "split": partial(_by_constants, _split),
    "squeeze": _reshape,
    "stack": _join,
    "tile": partial(_by_constants, _tile),
    "transpose": _transpose,
    "unstack": partial(_by_constants, _unstack),
}
