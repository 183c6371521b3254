"""Find a loss that broadcasts (rows, 1) against (rows,), and so sets each row against all others.

The table is often averaged away again, so the result's shape does not show it. The trace does.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn

from gequiv.ops.types import PyTree
from gequiv.store.traces import propagate

ODD_ROWS = 1009
"""A number of rows that no other axis is likely to have."""


class _Origin(NamedTuple):
    sources: frozenset[int] = frozenset()
    """Which of the loss's arguments an array comes from."""
    row_axes: int = 0
    """Not counting those along which it was only repeated."""
    is_expanded: bool = False
    """Whether the last step gave it an axis, as `[:, None]` does."""
    is_stretched: bool = False
    """Whether the last step made a table of a vector, as `jnp.where` does to its operands."""


def crosses_rows(loss: Callable, outputs: PyTree, y: PyTree, rows: int) -> bool:
    """Whether a mismatch of ranks pairs all rows of one array with all rows of another.

    Pairs that are asked for pass: those of an array with itself, those with every new axis written
    out, and those between vectors of features.
    """

    def traced(count: int, promotion: str) -> ClosedJaxpr:
        def resized(leaf: jax.Array) -> jax.ShapeDtypeStruct:
            shape = tuple(count if n == rows and not i else n for i, n in enumerate(leaf.shape))
            return jax.ShapeDtypeStruct(shape, leaf.dtype)

        with jax.numpy_rank_promotion(promotion):
            return jax.make_jaxpr(lambda *given: loss(*given))(*jax.tree.map(resized, (outputs, y)))

    for count in (ODD_ROWS, rows) if rows > 1 else ():
        with suppress(Exception):  # a loss may work for one number of rows alone
            sizes = [len(jax.tree.leaves(side)) for side in (outputs, y)]
            sides = [side for side, size in enumerate(sizes) for _ in range(size)]
            if not (found := _crossings(traced(count, "allow"), sides, count)):
                return False
            try:
                traced(count, "raise")
            except ValueError:
                return True
            return any(operand.is_stretched for operand in found)
    return False


def _crossings(program: ClosedJaxpr, sides: list[int], rows: int) -> list[_Origin]:
    """The operands of each step that makes a table of rows from arrays of different origins."""
    found = []

    def rule(equation: JaxprEqn, operands: list[_Origin]) -> list[_Origin]:
        name, shapes = equation.primitive.name, [_shape(own) for own in equation.outvars]
        sources = frozenset().union(*(operand.sources for operand in operands))
        if name in ("broadcast_in_dim", "reshape", "convert_element_type") and operands[0].row_axes:
            before, after = _shape(equation.invars[0]), shapes[0]
            if before == after:
                return operands[:1]
            if name == "broadcast_in_dim" or after.count(rows) == 1:
                is_column = after[:2] == (rows, 1) and len(after) > max(len(before), 2)
                is_stretched = len(before) < len(after) and after.count(rows) > 1
                return [_Origin(sources, operands[0].row_axes, is_column, is_stretched)]
        lines = [operand for operand in operands if operand.row_axes]
        is_table = name != "dot_general" and any(shape.count(rows) > 1 for shape in shapes)
        if is_table and all(own.row_axes == 1 and not own.is_expanded for own in lines):
            found.extend(lines if len({own.sources for own in lines}) > 1 else ())
        return [_Origin(sources, shape.count(rows)) for shape in shapes]

    shapes = map(_shape, program.jaxpr.invars)
    inputs = [
        _Origin(frozenset([s]), own.count(rows)) for s, own in zip(sides, shapes, strict=True)
    ]
    propagate(program, inputs, lambda own: _Origin(row_axes=_shape(own).count(rows)), rule)
    return found


def _shape(value: object) -> tuple[int, ...]:
    return tuple(getattr(getattr(value, "aval", value), "shape", ()))
