"""Sums, products and extremes along whole axes."""

import math
from functools import partial

import numpy as np
from jax.extend.core import JaxprEqn

from gequiv.interop.onnx.graph import Graph, RowTensor, Value, integers
from gequiv.interop.onnx.rules import Rule, as_result, result_shape


def _reduced(
    operator: str, graph: Graph, equation: JaxprEqn, operands: list[RowTensor]
) -> list[Value]:
    if not (axes := [int(axis) + 1 for axis in equation.params["axes"]]):
        return list(operands)
    if operator == "ReduceSum":  # which alone takes its axes as an operand
        return as_result(equation, graph.node(operator, operands[0], integers(axes), keepdims=0))
    return as_result(equation, graph.node(operator, operands[0], keepdims=0, axes=axes))


def _logical(
    operator: str, graph: Graph, equation: JaxprEqn, operands: list[RowTensor]
) -> list[Value]:
    """`any` or `all`, as the largest or smallest of 0 and 1."""
    if operands[0].dtype != bool:
        raise NotImplementedError
    numbers = graph.cast(operands[0], np.dtype(np.float32))
    [reduced] = _reduced(operator, graph, equation, [numbers])  # type: ignore[list-item]
    return [graph.cast(RowTensor(reduced.name, reduced.shape, numbers.dtype), np.dtype(bool))]  # type: ignore[union-attr]


def _place(
    operator: str, graph: Graph, equation: JaxprEqn, operands: list[RowTensor]
) -> list[Value]:
    name = graph.node(operator, operands[0], axis=equation.params["axes"][0] + 1, keepdims=0)
    places = RowTensor(name, result_shape(equation), np.dtype(np.int64))
    return [graph.cast(places, equation.params["index_dtype"])]


def _product(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    """As a `MatMul` of (rows, *batch, free, summed) with (*batch, summed, free)."""
    summed, batch = equation.params["dimension_numbers"]
    dtype = equation.outvars[0].aval.dtype  # type: ignore[attr-defined]
    swapped = isinstance(operands[0], np.ndarray)
    sides, sizes = [], []
    for side, x in enumerate(operands):
        x = graph.cast(x, dtype) if isinstance(x, RowTensor) else x.astype(dtype)
        free = [axis for axis in range(len(x.shape)) if axis not in (*summed[side], *batch[side])]
        groups = [batch[side], *((free, summed[side]) if side == swapped else (summed[side], free))]
        shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
        sides.append((graph.transposed(x, [axis for group in groups for axis in group]), shape))
        sizes.append(math.prod(x.shape[axis] for axis in free))
    (left, left_shape), (right, right_shape) = reversed(sides) if swapped else sides
    if isinstance(right, np.ndarray) and left_shape[0] == 1:  # a plain layer needs no reshaping
        left_shape = left.shape if left.shape[-1:] == (left_shape[2],) else left_shape[1:]
        right_shape = right_shape[1:]
    name = graph.node(
        "MatMul", graph.reshaped(left, left_shape), graph.reshaped(right, right_shape)
    )
    result = RowTensor(name, (*left_shape[:-1], right_shape[-1]), dtype)
    if swapped:
        batches = math.prod(result.shape) // math.prod(sizes)
        result = graph.transposed(graph.reshaped(result, [batches, *sizes[::-1]]), [0, 2, 1])
    return [graph.reshaped(result, result_shape(equation))]


REDUCTIONS: dict[str, Rule] = {
    **{
        f"reduce_{name}": partial(_reduced, f"Reduce{name.title()}")
        for name in ("sum", "max", "min", "prod")
    },
    "reduce_or": partial(_logical, "ReduceMax"),
    "reduce_and": partial(_logical, "ReduceMin"),
    "argmax": partial(_place, "ArgMax"),
    "argmin": partial(_place, "ArgMin"),
    "dot_general": _product,
}
