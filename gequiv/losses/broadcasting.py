"""The rule against a loss that broadcasts (rows, 1) with (rows,), and so pairs all the rows.

No operation may make a table of rows by rows from operands of different ranks. The table is often
averaged away again, so the result's shape does not show it, and the trace is read. JAX's
`numpy_rank_promotion="raise"` is no substitute: it refuses a weight for each output, and lets
`where` through.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from gequiv.jax_tools.jaxprs import equations
from gequiv.jax_tools.types import PyTree

Shape = tuple[int, ...]

ODD_ROWS = 1009
"""The loss is traced for so many rows, which tells their axis from one of as many outputs."""


def crosses_rows(loss: Callable[[PyTree, PyTree], PyTree], outputs: PyTree, y: PyTree) -> bool:
    """A table is meant if its axes are written out, or if it has more axes than any argument."""
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves((outputs, y))]
    rows = next((shape[0] for shape in shapes if shape), 1)
    if rows < 2:
        return False
    if (trace := _traced(loss, outputs, y, rows)) is None:
        # NumPy code must not get both a column and a vector, nor return a table.
        if any(shape and (*shape, 1) in shapes for shape in shapes):
            return True
        results = map(jnp.shape, jax.tree.leaves(loss(outputs, y)))
        return (rows, rows) not in shapes and (rows, rows) in results
    program, count = trace
    for name, operands, result in _as_written(program):
        is_table = all(shape.count(count) < result.count(count) for shape in operands)
        ranks = {len(shape) for shape in operands if shape[:1] == (count,)}
        if is_table and len(ranks) > 1 and len(result) <= max([2, *map(len, shapes)]):
            return True
        if name in ("mul", "div") and set(operands) == {(count, 1), (rows,)}:
            return True  # a constant for each row, such as a weight
    return False


def _traced(
    loss: Callable, outputs: PyTree, y: PyTree, rows: int
) -> tuple[ClosedJaxpr, int] | None:
    """The program and its number of rows. A loss may need the real number, or real arrays."""

    def resized(count: int, leaf: jax.Array) -> jax.ShapeDtypeStruct:
        shape = jnp.shape(leaf)
        shape = (count, *shape[1:]) if shape[:1] == (rows,) else shape
        return jax.ShapeDtypeStruct(shape, jnp.result_type(leaf))

    for count in (ODD_ROWS, rows):
        # A fault in the loss is not hidden, since the real call meets it again.
        with suppress(Exception), jax.numpy_rank_promotion("allow"):
            arguments = jax.tree.map(partial(resized, count), (outputs, y))
            return jax.make_jaxpr(lambda *given: loss(*given))(*arguments), count
    return None


def _as_written(program: ClosedJaxpr) -> Iterator[tuple[str, list[Shape], Shape]]:
    """Each operation's name, its operands' shapes before it broadcast them, and its result's.

    `a - b` and `a - b[None]` trace alike, but only in the first does the new axis come from the
    same expression as the difference.
    """
    broadcasts: dict[object, JaxprEqn] = {}

    def before(operand: PyTree, user: JaxprEqn) -> Shape:
        maker = None if isinstance(operand, Literal) else broadcasts.get(operand)
        if maker and _expression(maker) == _expression(user):
            return before(maker.invars[0], user)
        return getattr(operand.aval, "shape", ())

    for equation in equations(program):
        if equation.primitive.name == "broadcast_in_dim":
            broadcasts[equation.outvars[0]] = equation
        elif len(equation.outvars) == 1:
            operands = [before(operand, equation) for operand in equation.invars]
            yield equation.primitive.name, operands, before(equation.outvars[0], equation)


def _expression(equation: JaxprEqn) -> object:
    """The innermost code outside JAX that led to it, with the place in that code."""
    if traceback := equation.source_info.traceback:
        for code, place in zip(*traceback.raw_frames(), strict=True):
            if not code.co_filename.startswith(jax.__path__[0] + os.sep):
                return code, place
    return None
