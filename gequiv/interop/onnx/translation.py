"""Translate the program that JAX traces for one row into a graph for any number of rows.

Whatever does not depend on the inputs, such as the expansion of shared weights, is computed here,
once. A primitive that only moves entries is run on their numbers, and so becomes one `Gather`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from gequiv.errors import InputError, LimitError
from gequiv.interop.onnx.elementwise import FORMULAS, add_node
from gequiv.interop.onnx.graph import Graph, RowTensor, Value, integers
from gequiv.jax_tools.jaxprs import bound, propagate
from gequiv.jax_tools.keys import is_key

MAX_NODES = 100_000

Rule = Callable[[Graph, JaxprEqn, list[Any]], Sequence[Value]]


def translated(graph: Graph, program: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
    """The program's outputs, with the nodes that compute them added to the graph."""
    return propagate(program, inputs, _constant, partial(_step, graph))


def _constant(value: Any) -> Any:
    return value if is_key(value) else np.asarray(value, jax.numpy.result_type(value))


def _step(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> Sequence[Value]:
    name = equation.primitive.name
    if len(graph.nodes) > MAX_NODES:
        raise LimitError(
            f"The ONNX graph would have over {MAX_NODES:,} nodes, since loops are written out. "
            "Export one step of the loop, or a .jax file."
        )
    if name in _UNCHANGED:
        return operands
    if name == "broadcast_in_dim" and isinstance(operands[0], np.ndarray):  # with no copy
        return [np.broadcast_to(operands[0].reshape(_spread_shape(equation)), _shape(equation))]
    if not any(isinstance(operand, RowTensor) for operand in operands):
        return _evaluated(equation, operands)
    try:
        return (_elementwise if name in FORMULAS else RULES[name])(graph, equation, operands)
    except (KeyError, NotImplementedError):
        raise InputError(
            f"The model applies JAX's {name!r} to its inputs in a way that this ONNX export lacks. "
            "Leave that step out of the model, or use jax.export, as a .jax file does."
        ) from None


def _evaluated(equation: JaxprEqn, operands: Sequence[Any]) -> list[Any]:
    return list(map(_constant, bound(equation, list(map(jax.numpy.asarray, operands)))))


def _shape(equation: JaxprEqn) -> tuple[int, ...]:
    return equation.outvars[0].aval.shape  # type: ignore[attr-defined]


def _result(equation: JaxprEqn, name: str) -> list[Value]:
    return [RowTensor(name, _shape(equation), equation.outvars[0].aval.dtype)]  # type: ignore[attr-defined]


def _expanded(graph: Graph, equation: JaxprEqn, name: str, shape: tuple[int, ...]) -> list[Value]:
    """The result, from a tensor that broadcasts to it."""
    if shape != _shape(equation):
        name = graph.node("Expand", name, integers([1, *_shape(equation)]))
    return _result(equation, name)


def _elementwise(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    aligned = [graph.aligned(operand, len(_shape(equation))) for operand in operands]
    formula = partial(add_node, graph, operands[-1].dtype)
    name = FORMULAS[equation.primitive.name](formula, *aligned, **equation.params)
    return _expanded(
        graph, equation, name, np.broadcast_shapes(*(operand.shape for operand in aligned))
    )


def _spread_shape(equation: JaxprEqn) -> list[int]:
    shape = np.ones(len(_shape(equation)), int)
    shape[list(equation.params["broadcast_dimensions"])] = equation.invars[0].aval.shape  # type: ignore[attr-defined]
    return shape.tolist()


def _broadcast(graph: Graph, equation: JaxprEqn, operands: list[RowTensor]) -> list[Value]:
    spread = graph.reshaped(operands[0], _spread_shape(equation))
    return _expanded(graph, equation, spread.name, spread.shape)


def _moved(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    """The first operand's entries in other places, with one constant in any gaps."""
    x, *others = operands
    if not isinstance(x, RowTensor) or any(isinstance(other, RowTensor) for other in others):
        raise NotImplementedError
    size = math.prod(x.shape)
    numbers = np.arange(1, size + 1, dtype=np.int32).reshape(x.shape)
    params = equation.params | ({"fill_value": 0} if "fill_value" in equation.params else {})
    filler = equation.params.get("fill_value") or 0
    if equation.primitive.name == "pad":
        filler, others = others[0], [np.array(0, np.int32)]
    places = _evaluated(equation.replace(params=params), [numbers, *others])

    def gathered(place: np.ndarray) -> Value:
        if not place.size:
            return np.zeros(place.shape, x.dtype)
        if np.array_equal(place.ravel(), numbers.ravel()):
            return graph.reshaped(x, place.shape)
        flat = graph.reshaped(x, [size]).name
        if not place.all():  # a gap reads the last entry, at -1
            flat = graph.node("Pad", flat, integers([0, 0, 0, 1]), np.array(filler, x.dtype))
        name = graph.node("Gather", flat, integers(place - 1), axis=1)
        return RowTensor(name, place.shape, x.dtype)

    return list(map(gathered, places))


def _transposed(graph: Graph, x: Value, order: Sequence[int]) -> Any:
    if isinstance(x, np.ndarray):
        return x.transpose(order)
    shape = tuple(x.shape[axis] for axis in order)
    long = [axis for axis in order if x.shape[axis] > 1]
    if long == sorted(long):
        return graph.reshaped(x, shape)
    name = graph.node("Transpose", x, perm=[0, *(int(axis) + 1 for axis in order)])
    return RowTensor(name, shape, x.dtype)


def _joined(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    is_stack = equation.primitive.name == "stack"
    axis = equation.params["axis" if is_stack else "dimension"]
    if is_stack:
        shape = (*operands[0].shape[:axis], 1, *operands[0].shape[axis:])
        operands = [graph.reshaped(operand, shape) for operand in operands]
    parts = [graph.for_each_row(operand) for operand in operands if math.prod(operand.shape)]
    return _result(equation, graph.node("Concat", *parts, axis=axis + 1))


def _reduced(
    operator: str, graph: Graph, equation: JaxprEqn, operands: list[RowTensor]
) -> list[Value]:
    if not (axes := [int(axis) + 1 for axis in equation.params["axes"]]):
        return list(operands)
    if operator == "ReduceSum":  # which alone takes its axes as an operand
        return _result(equation, graph.node(operator, operands[0], integers(axes), keepdims=0))
    return _result(equation, graph.node(operator, operands[0], keepdims=0, axes=axes))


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
    places = RowTensor(name, _shape(equation), np.dtype(np.int64))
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
        sides.append((_transposed(graph, x, [axis for group in groups for axis in group]), shape))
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
        result = _transposed(graph, graph.reshaped(result, [batches, *sizes[::-1]]), [0, 2, 1])
    return [graph.reshaped(result, _shape(equation))]


def _convolution(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    x, kernel = operands
    params = equation.params
    is_plain = set(params["lhs_dilation"]) == {1} and params["batch_group_count"] == 1
    if not is_plain or isinstance(kernel, RowTensor):
        raise NotImplementedError
    source, weights, target = params["dimension_numbers"]
    x = _transposed(graph, x, source)
    name = graph.node(
        "Conv",
        graph.node("Reshape", x, integers([-1, *x.shape[1:]])),
        kernel.transpose(weights),
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
        pads=np.transpose(params["padding"]).ravel().tolist(),
    )
    shape = tuple(_shape(equation)[axis] for axis in target)
    result = RowTensor(graph.node("Reshape", name, integers([-1, *shape])), shape, x.dtype)
    return [_transposed(graph, result, np.argsort(target).tolist())]


def _unrolled(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    params, body = equation.params, equation.params["jaxpr"]
    stop = _unstacked(equation.invars, body.in_avals)
    start = stop - _unstacked(equation.outvars, body.out_avals)
    carry, steps = operands[start:stop], []
    direction = -1 if params["reverse"] else 1
    for step in range(params["length"])[::direction]:
        slices = [_at_step(graph, sequence, step) for sequence in operands[stop:]]
        results = translated(graph, body, [*operands[:start], *carry, *slices])
        carry, outputs = results[: len(carry)], results[len(carry) :]
        steps.append([graph.reshaped(graph.for_each_row(y), (1, *y.shape)) for y in outputs])
    return carry + [_stacked(graph, parts) for parts in zip(*steps[::direction], strict=True)]


def _at_step(graph: Graph, sequence: Value, step: int) -> Value:
    if isinstance(sequence, np.ndarray):
        return sequence[step, ...]
    name = graph.node("Gather", sequence, integers(step), axis=1)
    return RowTensor(name, sequence.shape[1:], sequence.dtype)


def _stacked(graph: Graph, steps: Sequence[RowTensor]) -> Value:
    """Each has a first axis of length 1."""
    name = graph.node("Concat", *steps, axis=1)
    return RowTensor(name, (len(steps), *steps[0].shape[1:]), steps[0].dtype)


def _unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    """How many of a scan's operands or results have no axis of steps. They come first."""
    return sum(whole.aval.ndim == step.ndim for whole, step in zip(outer, inner, strict=True))


def _reshape(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    order = equation.params.get("dimensions") if equation.primitive.name == "reshape" else None
    x = _transposed(graph, operands[0], order) if order else operands[0]
    return [graph.reshaped(x, _shape(equation))]


def _transpose(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    return [_transposed(graph, operands[0], equation.params["permutation"])]


def _cast(graph: Graph, equation: JaxprEqn, operands: list[RowTensor]) -> list[Value]:
    return [graph.cast(operands[0], equation.params["new_dtype"])]


def _mixed(graph: Graph, equation: JaxprEqn, operands: list[RowTensor]) -> list[Value]:
    [x], rows, axis = operands, equation.params["rows"], equation.params["axis"]

    def product(x: jax.Array) -> jax.Array:
        matrix = np.array(rows, x.dtype)
        return jax.numpy.moveaxis(jax.numpy.tensordot(matrix, x, (1, axis)), 0, axis)

    return translated(graph, jax.make_jaxpr(product)(jax.ShapeDtypeStruct(x.shape, x.dtype)), [x])


_UNCHANGED = ("stop_gradient", "optimization_barrier", "row_major")
_MOVES = ("dynamic_slice", "gather", "pad", "reorder", "rev", "slice", "split", "tile", "unstack")

RULES: dict[str, Rule] = {
    **dict.fromkeys(_MOVES, _moved),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **dict.fromkeys(("concatenate", "stack"), _joined),
    **{
        f"reduce_{name}": partial(_reduced, f"Reduce{name.title()}")
        for name in ("sum", "max", "min", "prod")
    },
    "reduce_or": partial(_logical, "ReduceMax"),
    "reduce_and": partial(_logical, "ReduceMin"),
    "argmax": partial(_place, "ArgMax"),
    "argmin": partial(_place, "ArgMin"),
    "broadcast_in_dim": _broadcast,
    "conv_general_dilated": _convolution,
    "convert_element_type": _cast,
    "dot_general": _product,
    "mix": _mixed,
    "scan": _unrolled,
    "transpose": _transpose,
}
