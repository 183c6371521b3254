"""What the rules for JAX's primitives share."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from gequiv.interop.onnx.graph import Graph, RowTensor, Shape, Value
from gequiv.jax_tools.jaxprs import bound
from gequiv.jax_tools.keys import is_key

Rule = Callable[[Graph, JaxprEqn, list[Any]], Sequence[Value]]
"""It adds the nodes of one step, and gives its results. Some operand is a `RowTensor`.

For a case that it lacks, it raises `NotImplementedError`.
"""


def constant(value: Any) -> Any:
    return value if is_key(value) else np.asarray(value, jax.numpy.result_type(value))


def evaluated(equation: JaxprEqn, operands: Sequence[Any]) -> list[Any]:
    return list(map(constant, bound(equation, list(map(jax.numpy.asarray, operands)))))


def result_shape(equation: JaxprEqn) -> Shape:
    return equation.outvars[0].aval.shape  # type: ignore[attr-defined]


def as_result(equation: JaxprEqn, name: str) -> list[Value]:
    return [RowTensor(name, result_shape(equation), equation.outvars[0].aval.dtype)]  # type: ignore[attr-defined]
