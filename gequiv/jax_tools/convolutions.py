"""Give every convolution in a traced program its features last.

XLA's quick convolution on a CPU takes that order alone. The compiler reorders the others, such as
those of a gradient, only outside loops. Inside one they take ten times as long.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun

from gequiv.jax_tools.jaxprs import bound, equations
from gequiv.jax_tools.types import PyTree


def with_features_last(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`function(*arguments)`. Derivatives must be taken inside `function` to gain from this."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    results = jaxpr_as_fun(_rewritten(program))(*jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _is_convolution(equation: JaxprEqn) -> bool:
    return equation.primitive is jax.lax.conv_general_dilated_p


def _rewritten(value: Any) -> Any:
    """A program, or the branches of one, with each convolution replaced. Anything else stays."""
    if type(value) is tuple:
        return tuple(map(_rewritten, value))
    if not isinstance(value, ClosedJaxpr | Jaxpr) or not any(
        map(_is_convolution, equations(value))
    ):
        return value
    if not isinstance(value, Jaxpr):
        return value.replace(jaxpr=_rewritten(value.jaxpr))
    return value.replace(eqns=list(map(_step, value.eqns)))


def _step(equation: JaxprEqn) -> JaxprEqn:
    if not _is_convolution(equation):
        params = {name: _rewritten(value) for name, value in equation.params.items()}
        return equation.replace(params=params)
    if equation.params["out_sharding"] is not None:  # it names the axes in their given order
        return equation
    with equation.ctx.manager:
        reordered = jax.jit(partial(_reordered, equation))
        [call] = jax.make_jaxpr(reordered)(*(atom.aval for atom in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _reordered(equation: JaxprEqn, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Each order lists the batch or the outputs, then the features, then the grid's axes."""
    source, weights, target = equation.params["dimension_numbers"]
    last, grid = x.ndim - 1, range(x.ndim - 2)
    cells = 0, last, *(axis + 1 for axis in grid)
    orders = jax.lax.ConvDimensionNumbers(cells, (last, last - 1, *grid), cells)
    x = x.transpose(np.take(source, np.argsort(cells)))
    kernel = kernel.transpose(np.take(weights, np.argsort(orders.rhs_spec)))
    params = equation.params | {"dimension_numbers": orders}
    [y] = bound(equation.replace(params=params), [x, kernel])
    return y.transpose(np.take(cells, np.argsort(target)))
