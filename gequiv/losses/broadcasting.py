"""Find a loss that broadcasts (rows, 1) against (rows,), and so sets each row against all others.

The table is often averaged away again, so the result's shape does not show it. The trace does.
"""

import os
from collections.abc import Callable, Iterable, Iterator

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from gequiv.jax_tools.jaxprs import equations
from gequiv.jax_tools.types import PyTree

Shape = tuple[int, ...]

ODD_ROWS = 1009
"""A number of rows that no other axis is likely to have."""


def crosses_rows(loss: Callable[[PyTree, PyTree], PyTree], outputs: PyTree, y: PyTree) -> bool:
    """Whether some operation makes a table of rows by rows out of arrays of different ranks.

    A table is meant if its axes are written out, as in `a[:, None] - b[None]`, or if it has more
    axes than the loss was given. A loss that cannot be traced is judged by shapes alone: it must
    not get both a column and a vector, nor return a table.
    """
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves((outputs, y))]
    rows, rank = next((shape[0] for shape in shapes if shape), 1), max([2, *map(len, shapes)])
    if rows < 2:
        return False
    for count in (ODD_ROWS, rows):
        try:
            program = _traced(loss, (outputs, y), rows, count)
        except Exception:  # a loss may work for one number of rows alone, or on NumPy arrays
            continue
        for name, operands, result in _as_written(program):
            of_rows = [shape for shape in operands if shape[:1] == (count,)]
            is_table = all(shape.count(count) < result.count(count) for shape in operands)
            if is_table and len(set(map(len, of_rows))) > 1 and len(result) <= rank:
                return True
            if name in ("mul", "div") and set(operands) == {(count, 1), (rows,)}:
                return True  # a constant for each row, such as a weight
        return False
    if any(shape and (*shape, 1) in shapes for shape in shapes):
        return True
    results = map(jnp.shape, jax.tree.leaves(loss(outputs, y)))
    return (rows, rows) not in shapes and (rows, rows) in results


def _traced(loss: Callable, arguments: tuple, rows: int, count: int) -> ClosedJaxpr:
    def resized(leaf: jax.Array) -> jax.ShapeDtypeStruct:
        shape = jnp.shape(leaf)
        shape = (count, *shape[1:]) if shape[:1] == (rows,) else shape
        return jax.ShapeDtypeStruct(shape, jnp.result_type(leaf))

    with jax.numpy_rank_promotion("allow"):
        return jax.make_jaxpr(lambda *given: loss(*given))(*jax.tree.map(resized, arguments))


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
    traceback, inside = equation.source_info.traceback, jax.__path__[0] + os.sep
    frames: Iterable[tuple] = zip(*traceback.raw_frames(), strict=True) if traceback else ()
    return next((own for own in frames if not own[0].co_filename.startswith(inside)), None)
