"""Translate the program that JAX traces for one row into a graph for any number of rows.

Whatever does not depend on the inputs, such as the expansion of shared weights, is computed here,
once.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from gequiv.errors import InputError, LimitError
from gequiv.interop.onnx.elementwise import FORMULAS, add_node
from gequiv.interop.onnx.graph import Graph, RowTensor, Value, integers
from gequiv.interop.onnx.moves import MOVES, taken
from gequiv.interop.onnx.reductions import REDUCTIONS
from gequiv.interop.onnx.rules import Rule, as_result, constant, evaluated, result_shape
from gequiv.interop.onnx.windows import WINDOWS
from gequiv.jax_tools.jaxprs import propagate

MAX_NODES = 100_000


def translated(graph: Graph, program: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
    """The program's outputs, with the nodes that compute them added to the graph."""
    return propagate(program, inputs, constant, partial(_step, graph))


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
        return [
            np.broadcast_to(operands[0].reshape(_spread_shape(equation)), result_shape(equation))
        ]
    if not any(isinstance(operand, RowTensor) for operand in operands):
        return evaluated(equation, operands)
    try:
        return (_elementwise if name in FORMULAS else RULES[name])(graph, equation, operands)
    except (KeyError, NotImplementedError):
        raise InputError(
            f"The model applies JAX's {name!r} to its inputs in a way that this ONNX export lacks. "
            "Leave that step out of the model, or use jax.export, as a .jax file does."
        ) from None


def _expanded(graph: Graph, equation: JaxprEqn, name: str, shape: tuple[int, ...]) -> list[Value]:
    """The result, from a tensor that broadcasts to it."""
    if shape != result_shape(equation):
        name = graph.node("Expand", name, integers([1, *result_shape(equation)]))
    return as_result(equation, name)


def _elementwise(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    aligned = [graph.aligned(operand, len(result_shape(equation))) for operand in operands]
    formula = partial(add_node, graph, operands[-1].dtype)
    name = FORMULAS[equation.primitive.name](formula, *aligned, **equation.params)
    return _expanded(
        graph, equation, name, np.broadcast_shapes(*(operand.shape for operand in aligned))
    )


def _spread_shape(equation: JaxprEqn) -> list[int]:
    shape = np.ones(len(result_shape(equation)), int)
    shape[list(equation.params["broadcast_dimensions"])] = equation.invars[0].aval.shape  # type: ignore[attr-defined]
    return shape.tolist()


def _broadcast(graph: Graph, equation: JaxprEqn, operands: list[RowTensor]) -> list[Value]:
    spread = graph.reshaped(operands[0], _spread_shape(equation))
    return _expanded(graph, equation, spread.name, spread.shape)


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
    return taken(graph, sequence, 0, step)


def _stacked(graph: Graph, steps: Sequence[RowTensor]) -> Value:
    """Each has a first axis of length 1."""
    name = graph.node("Concat", *steps, axis=1)
    return RowTensor(name, (len(steps), *steps[0].shape[1:]), steps[0].dtype)


def _unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    """How many of a scan's operands or results have no axis of steps. They come first."""
    return sum(whole.aval.ndim == step.ndim for whole, step in zip(outer, inner, strict=True))


def _cast(graph: Graph, equation: JaxprEqn, operands: list[RowTensor]) -> list[Value]:
    return [graph.cast(operands[0], equation.params["new_dtype"])]


def _mixed(graph: Graph, equation: JaxprEqn, operands: list[RowTensor]) -> list[Value]:
    [x], rows, axis = operands, equation.params["rows"], equation.params["axis"]

    def product(x: jax.Array) -> jax.Array:
        matrix = np.array(rows, x.dtype)
        return jax.numpy.moveaxis(jax.numpy.tensordot(matrix, x, (1, axis)), 0, axis)

    return translated(graph, jax.make_jaxpr(product)(jax.ShapeDtypeStruct(x.shape, x.dtype)), [x])


_UNCHANGED = ("stop_gradient", "optimization_barrier", "row_major")

RULES: dict[str, Rule] = {
    **MOVES,
    **REDUCTIONS,
    **WINDOWS,
    "broadcast_in_dim": _broadcast,
    "convert_element_type": _cast,
    "mix": _mixed,
    "scan": _unrolled,
}
