"""JAX's elementwise primitives, spelt in ONNX's operators."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from jax.lax import RoundingMethod

from gequiv.interop.onnx.graph import Graph, Value

_ARITHMETIC = ("abs", "add", "sub", "mul", "div", "neg", "sign", "max", "min", "floor", "ceil")
_POWERS = ("exp", "log", "sqrt", "pow", "erf")
_CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan")
_HYPERBOLIC = ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
_LOGICAL = ("and", "or", "not", "xor")
_OPERATORS = {
    **{
        name: name.capitalize()
        for name in _ARITHMETIC + _POWERS + _CIRCULAR + _HYPERBOLIC + _LOGICAL
    },
    "add_any": "Add",
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "gt": "Greater",
    "le": "LessOrEqual",
    "ge": "GreaterOrEqual",
}


Formula = Callable[..., str]
"""`add_node`, given its graph and dtype."""


def add_node(graph: Graph, dtype: np.dtype, operator: str, *operands: str | Value | float) -> str:
    """As `graph.node`, but numbers become constants of that dtype."""
    given = (np.array(x, dtype) if isinstance(x, int | float) else x for x in operands)
    return graph.node(operator, *given)


def _power(f: Formula, x: Value, y: int) -> str:
    product = reduce(lambda left, _: f("Mul", left, x), range(1, abs(y)), f("Identity", x))
    return f("Pow", x, 0) if y == 0 else f("Reciprocal", product) if y < 0 else product


def _log1p(f: Formula, x: Value, **_: Any) -> str:
    """ONNX has none. This restores what rounding `1 + x` loses, as a softplus's tail needs."""
    sum_ = f("Add", small := f("Min", x, 1e9), 1)
    lost = f("Div", f("Sub", f("Sub", sum_, 1), small), f("Max", sum_, 1e-30))
    return f("Sub", f("Log", f("Add", x, 1)), lost)


def _select(f: Formula, which: Value, *cases: Value) -> str:
    if len(cases) != 2 or which.dtype != bool:
        raise NotImplementedError
    if cases[0].dtype == bool:  # onnxruntime's Where takes none
        return f("Or", f("And", which, cases[1]), f("And", f("Not", which), cases[0]))
    return f("Where", which, cases[1], cases[0])


def _round(f: Formula, x: Value, rounding_method: RoundingMethod) -> str:
    if rounding_method != RoundingMethod.TO_NEAREST_EVEN:
        raise NotImplementedError
    return f("Round", x)


def _same(operator: str) -> Callable[..., str]:
    return lambda f, *operands, **_: f(operator, *operands)


FORMULAS: dict[str, Callable[..., str]] = {
    **{name: _same(operator) for name, operator in _OPERATORS.items()},
    "clamp": lambda f, low, x, high: f("Min", f("Max", x, low), high),
    "erfc": lambda f, x, **_: f("Sub", 1, f("Erf", x)),
    "expm1": lambda f, x, **_: f("Mul", f("Tanh", f("Mul", x, 0.5)), f("Add", f("Exp", x), 1)),
    "integer_pow": _power,
    "is_finite": lambda f, x: f("Less", f("Abs", x), np.inf),
    "log1p": _log1p,
    "ne": lambda f, x, y: f("Not", f("Equal", x, y)),
    "round": _round,
    "rsqrt": lambda f, x, **_: f("Reciprocal", f("Sqrt", x)),
    "select_n": _select,
    "square": lambda f, x, **_: f("Mul", x, x),
}
"""Each takes a `Formula`, the operands and the primitive's parameters."""
