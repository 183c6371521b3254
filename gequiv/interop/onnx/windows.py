"""Convolutions and pools."""

from functools import partial

import numpy as np
from jax.extend.core import JaxprEqn

from gequiv.interop.onnx.graph import Graph, RowTensor, Value, integers
from gequiv.interop.onnx.moves import padded, picked, taken
from gequiv.interop.onnx.rules import Rule, result_shape


def _convolution(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    (x, kernel), params = operands, equation.params
    if params["batch_group_count"] != 1 or isinstance(kernel, RowTensor):
        raise NotImplementedError
    source, weights, target = params["dimension_numbers"]
    x, kernel = graph.transposed(x, source), kernel.transpose(weights)
    shape = tuple(result_shape(equation)[axis] for axis in target)
    margins, groups = integers(params["padding"]), params["feature_group_count"]
    strides, spacing = params["window_strides"], params["lhs_dilation"]

    def framed(x: Value, widths: np.ndarray) -> Value:
        return padded(graph, x, np.pad(widths, [(2, 0), (0, 1)]))

    def convolved(
        operator: str, x: Value, kernel: np.ndarray, sides: tuple, **how: object
    ) -> Value:
        images = graph.node("Reshape", x, integers([-1, *x.shape[1:]]))
        how |= {"dilations": params["rhs_dilation"], "group": groups}
        name = graph.node(operator, images, kernel, **how)
        full = (*shape[:2], *sides)
        return RowTensor(graph.node("Reshape", name, integers([-1, *full])), full, x.dtype)

    if set(spacing) == {1}:
        x, pads = framed(x, np.minimum(margins, 0)), np.maximum(margins, 0).T.ravel()
        y = convolved("Conv", x, kernel, shape[2:], strides=strides, pads=pads)
    else:  # ONNX's gives every window that meets the input. JAX's margins then crop or extend that.
        reach = (integers(kernel.shape[2:]) - 1) * params["rhs_dilation"]
        sides = (integers(x.shape[2:]) - 1) * spacing + 1 + reach
        y = convolved("ConvTranspose", x, _adjoint(kernel, groups), (*sides,), strides=spacing)
        y = framed(y, margins - reach[:, None])
        y = picked(graph, y, map(partial(range, 0), y.shape, (1, 1, *strides)))
    return [graph.transposed(y, np.argsort(target).tolist())]


def _adjoint(kernel: np.ndarray, groups: int) -> np.ndarray:
    """Mirrored, and with the outputs and inputs of each group exchanged."""
    outputs, inputs, *window = kernel.shape
    blocks = np.flip(kernel, (*range(2, kernel.ndim),)).reshape(groups, -1, inputs, *window)
    return blocks.swapaxes(1, 2).reshape(-1, outputs // groups, *window)


def _pool(operator: str, graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    """Axis by axis, from strided slices. ONNX's own pools lack some layouts and margins."""
    [x], params = operands, equation.params
    if x.dtype.kind != "f":
        raise NotImplementedError
    widths = np.column_stack([params["padding"], np.subtract(params["base_dilation"], 1)])
    x = padded(graph, x, widths, {"Add": 0, "Max": -np.inf, "Min": np.inf}[operator])
    for axis, side in enumerate(result_shape(equation)):
        starts = np.arange(side) * params["window_strides"][axis]
        offsets = np.arange(params["window_dimensions"][axis]) * params["window_dilation"][axis]
        x, *others = [taken(graph, x, axis, starts + offset) for offset in offsets]
        for other in others:
            x = RowTensor(graph.node(operator, x, other), x.shape, x.dtype)
    return [x]


WINDOWS: dict[str, Rule] = {
    "conv_general_dilated": _convolution,
    "reduce_window_max": partial(_pool, "Max"),
    "reduce_window_min": partial(_pool, "Min"),
    "reduce_window_sum": partial(_pool, "Add"),
}
